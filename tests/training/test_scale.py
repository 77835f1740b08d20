"""Streaming from a mapped file, and several processes on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import TRAIN_PY, embeddings
from torch_perceptron import PerceptronClassifier, load
from torch_perceptron.training import loader
from torch_perceptron.training.distributed import World

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and the lo interface")


@pytest.fixture
def sorted_file(tmp_path, sample):
    by_class = np.argsort(sample[1], kind="stable")
    np.save(tmp_path / "X.npy", sample[0][by_class])
    np.save(tmp_path / "y.npy", sample[1][by_class])
    np.savez(tmp_path / "test.npz", X=sample[2], y=sample[3])
    return tmp_path / "X.npy"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(loader, "STREAM_ABOVE", 10_000)
    monkeypatch.setattr(loader, "BLOCK_BYTES", 500_000)
    monkeypatch.setattr(loader, "RUN_BYTES", 4_000)


def test_a_streamed_epoch_shows_each_row_once_in_mixed_blocks(sorted_file, small_blocks):
    x, rows = np.load(sorted_file, mmap_mode="r"), np.arange(3, 5000, 2)
    seen = []
    for block, order in loader.Loader(x, np.arange(5000)).subset(rows).epoch(1, 0, 32):
        assert block.x.nbytes < 600_000 and len(np.unique(block.labels // 500)) == 10
        np.testing.assert_array_equal(block.x, x[block.labels])
        seen += block.labels[order].tolist()
    assert sorted(seen) == rows.tolist()


def test_unshuffled_streaming_equals_memory(sorted_file, small_blocks):
    y = np.load(sorted_file.with_name("y.npy"))
    sources = np.load(sorted_file), np.load(sorted_file, mmap_mode="r")
    models = [PerceptronClassifier(shuffle=False, max_iter=2).fit(x, y) for x in sources]
    np.testing.assert_array_equal(models[0].coef_, models[1].coef_)


@pytest.mark.parametrize("kind", ["pixels", "floats", "association"])
def test_a_sorted_file_trains_when_streamed(command, cli, sorted_file, small_blocks, kind):
    if kind == "floats":
        np.save(sorted_file, np.load(sorted_file) / 7 - 1)
    options = "--association --filters 4" * (kind == "association")
    run = command("--epochs 4 --dataset", sorted_file, options)
    assert run.results["test"]["accuracy"] > 0.85
    assert cli("predict", run.folder, sorted_file).out.count("\n") == 5001


@pytest.mark.parametrize("rows", [5, 999, 300_001])
def test_shares_are_even_and_disjoint(monkeypatch, rows):
    monkeypatch.setattr(World, "total", lambda world, count: world.size * count)
    everything = loader.Loader(np.zeros((rows, 1)), np.arange(rows))
    shares = [World(rank, 3).share(everything, 0).labels for rank in range(3)]
    assert sorted(np.concatenate(shares)) == list(range(rows))
    assert np.ptp([len(share) for share in shares]) <= max(1, rows / 1000)


def torchrun(folder, *arguments):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--rdzv-backend", "c10d"]
    launcher += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = [*launcher, TRAIN_PY, "--device", "cpu", "--logdir", folder / "team", *arguments]
    return subprocess.Popen(
        [sys.executable, *map(str, command)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def two_ranks(folder, *arguments, classes=10):
    with torchrun(folder, *arguments) as job:
        output, _ = job.communicate(timeout=300)
    assert job.returncode == 0 and output.count("Test accuracy") == 1, output
    [run] = (folder / "team").iterdir()
    assert load(run).classes == list(range(classes))
    return json.loads((run / "results.json").read_text())


@on_linux
def test_two_ranks_on_a_sorted_file(command, sorted_file, tmp_path):
    options = ["--dataset", sorted_file, "--test", tmp_path / "test.npz", "--validation", "0.1"]
    alone, world = command(*options).results, two_ranks(tmp_path, *options)
    assert world["processes"] == 2 and world["train"]["n"] + world["validation"]["n"] == 5000
    assert world["test"]["accuracy"] == pytest.approx(alone["test"]["accuracy"], abs=0.015)


@on_linux
def test_two_ranks_share_one_discriminant(command, tmp_path):
    x, y, test_x, test_y = embeddings()
    np.savez(tmp_path / "train.npz", x=x, y=y)
    np.savez(tmp_path / "test.npz", x=test_x, y=test_y)
    options = ["--dataset", tmp_path / "train.npz", "--test", tmp_path / "test.npz"]
    alone, world = command(*options).results, two_ranks(tmp_path, *options, classes=40)
    assert world["test"]["accuracy"] == pytest.approx(alone["test"]["accuracy"], abs=0.01)


@on_linux
def test_two_ranks_come_within_0_3_points_on_all_of_mnist(command, needs, tmp_path):
    needs("mnist")
    options = ["--dataset", "mnist", "--digits", "all"]
    alone, world = command(*options).results, two_ranks(tmp_path, *options)
    assert world["test"]["accuracy"] == pytest.approx(alone["test"]["accuracy"], abs=0.003)


@on_linux
def test_a_killed_rank_ends_the_job_with_an_error(tmp_path):
    endless = ["--dataset", "xor", "--epochs", 10**9]
    with torchrun(tmp_path, *endless) as job:
        try:
            deadline = time.monotonic() + 120
            while not list(tmp_path.glob("team/*/events*")):
                assert job.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
            os.kill(int(ranks[-1]), signal.SIGKILL)
            job.communicate(timeout=90)
        finally:
            job.terminate()
    assert job.returncode > 0
