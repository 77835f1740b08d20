"""Going on from a run, and that nothing costs a run its last finished epoch."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from tests.helpers import TRAIN_PY, as_version, assert_equal
from torch_perceptron import InputError, load, train
from torch_perceptron.pipeline import checkpoint, folder, tensor_file
from torch_perceptron.report.board import Board
from torch_perceptron.report.recorder import Recorder
from torch_perceptron.training.learner import Learner

PAIR = "--dataset mnist-sample --digits 3 5"


def model_bytes(run):
    return (run.folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        PAIR,
        f"{PAIR} --no-average --init uniform --activation sigmoid",
        f"{PAIR} --validation 0.2 --patience 4",
        f"{PAIR} --association --filters 4",
        f"{PAIR} --model mlp",
        "--dataset iris",
        "--dataset iris --classes setosa virginica --margin 0",  # converges at once
    ],
)
def test_three_epochs_and_four_more_equal_seven(command, options):
    whole, first = command(options, "--epochs 7"), command(options, "--epochs 3")
    rest = command("--epochs 7 --resume", first.folder)
    assert rest.results["updates"] == whole.results["updates"]
    assert model_bytes(rest) == model_bytes(whole)


def test_what_cannot_be_resumed(command, iris_csv, tmp_path):
    first = command("--epochs 3 --dataset", iris_csv)
    assert command("--lr 2 --resume", first.folder).refused("--lr cannot change")
    assert command("--epochs 2 --resume", first.folder).refused("has done 3")
    assert command("--resume", tmp_path).refused("checkpoint")
    iris_csv.write_text(iris_csv.read_text() + "5,3,1,0.2,setosa\n")
    assert command("--epochs 5 --resume", first.folder).refused("is not the data")


def test_rows_from_memory_are_given_again(tmp_path):
    data = np.random.default_rng(0).normal(size=(99, 3)), np.arange(99) % 2
    first = train(data, epochs=3, logdir=tmp_path)
    rest = train(data, epochs=7, resume=first.folder)
    assert_equal(rest.model.state_dict(), train(data, epochs=7).model.state_dict())
    with pytest.raises(InputError, match="needs the data again"):
        train(epochs=7, resume=first.folder)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("slow, kept", [(False, 3), (True, 2)])
def test_signals_in_the_third_epoch(command, monkeypatch, name, slow, kept):
    expected, finish = command(PAIR, f"--epochs {kept}"), Learner.finish_epochs
    number, epochs = getattr(signal, name), []
    before = signal.signal(number, signal.default_int_handler)  # whatever pytest inherited

    def signal_twice(learner, *arguments):
        epochs.append(learner)
        if len(epochs) == 3:
            signal.raise_signal(number)
            signal.raise_signal(number)
        return finish(learner, *arguments)

    monkeypatch.setattr(Learner, "finish_epochs", signal_twice)
    monkeypatch.setattr(folder.RunFolder, "checkpoint_is_due", slow)
    run = command(PAIR)
    signal.signal(number, before)
    results = json.loads((run.folder / "results.json").read_text())
    assert run.status == 128 + number and results["stop_reason"] == "interrupted"
    assert results["updates"] == expected.results["updates"]
    assert load(run.folder).head.weight.equal(load(expected.folder).head.weight)
    assert model_bytes(command("--resume", run.folder)) == model_bytes(command(PAIR))


def test_a_killed_run_goes_on_from_its_checkpoint(command, tmp_path):
    arguments = [*PAIR.split(), "--margin", "99", "--epochs", "999999", "--device", "cpu"]
    killed = tmp_path / "killed"
    place = ["--logdir", tmp_path, "--run-name", killed.name]
    with subprocess.Popen([sys.executable, TRAIN_PY, *arguments, *place]) as job:
        deadline = time.monotonic() + 120
        while not (killed / checkpoint.FILE_NAME).exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        job.kill()
    total = len(checkpoint.load(killed)["state"]["history"]) + 2
    assert load(killed).classes == [3, 5]
    rest = train(resume=killed, epochs=total)
    whole = train("mnist-sample", digits=(3, 5), margin=99, epochs=total)
    assert_equal(rest.model.state_dict(), whole.model.state_dict())


@pytest.mark.parametrize("error", [OSError(28, os.strerror(28)), RuntimeError("cannot draw")])
@pytest.mark.parametrize("method", ["text", "scalar", "hyperparameters"])
def test_a_failing_log_never_costs_the_model(command, monkeypatch, error, method):
    def fail(*_):
        raise error

    expected = command(PAIR)
    monkeypatch.setattr(Board, method, fail)
    run = command(PAIR)
    assert run.refused(f"the model is in {run.folder}", str(error))
    assert model_bytes(run) == model_bytes(expected)


def test_files_are_read_again_as_they_were_for_training(command, cli, tmp_path):
    x = np.c_[np.arange(60), np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2]
    dump_svmlight_file(x[:, :3], x[:, 3], str(tmp_path / "dense.svm"), zero_based=False)
    np.savetxt(tmp_path / "bare.csv", x, "%g", ",")
    for name, options in {"dense.svm": "", "bare.csv": "--features 1 2 --label 4"}.items():
        first = command("--epochs 2 --dataset", tmp_path / name, options)
        assert command("--epochs 3 --resume", first.folder).status == 0
        assert f"{first.results['test']['accuracy']:.2%}" in cli("evaluate", first.folder).out


@pytest.mark.parametrize("margin", [None, 700.0])
def test_a_run_of_version_4_keeps_its_constant_input_and_margin(tmp_path, margin):
    x = np.random.default_rng(0).uniform(0, 100, (200, 3))
    data, options = (x, x.mean(1) > 50), {"standardize": False, "bias_input": 1, "margin": margin}
    first = train(data, epochs=2, logdir=tmp_path, **options)
    file = first.folder / checkpoint.FILE_NAME
    with tensor_file.read(file, checkpoint.FORMAT, checkpoint.VERSION) as (about, tensors):
        about["options"] |= {"bias_input": None, "margin": None}
        del about["options"]["copies_by_class"]
    tensor_file.write(file, checkpoint.FORMAT, 4, about, tensors)
    runs = train(data, epochs=5, resume=first.folder), train(data, epochs=5, **options)
    assert_equal(*(run.model.state_dict() for run in runs))


@pytest.mark.parametrize("rows", ["photographs", "collinear"])
def test_a_run_of_version_5_keeps_its_batches_and_its_pairs(tmp_path, rows):
    random, y = np.random.default_rng(0), np.arange(400) % 5
    x = random.integers(100, 200, (400, 16, 16), np.uint8)
    if rows == "collinear":
        x = 100 * random.normal(size=(400, 1)) + random.normal(size=(400, 2)) + np.c_[y, -y]
    data, options = (x, y), {"standardize": False, "batch_size": 32}
    used = train(data, standardize=False).results["options"]
    assert used["init"] == "lda" if rows == "collinear" else used["batch_size"] == 1
    first = train(data, epochs=2, logdir=tmp_path, **options)
    as_version(first, 5, batch_size=None)
    runs = train(data, epochs=5, resume=first.folder), train(data, epochs=5, **options)
    assert_equal(*(run.model.state_dict() for run in runs))


@pytest.mark.parametrize("version", [5, 8])
def test_a_killed_run_of_an_earlier_version_keeps_its_pairs(tmp_path, version):
    data = [f"w{n} w{n + 200} class{n % 5}" for n in range(200)], np.arange(200) % 5
    assert train(data).model.class_map.scheme == "joint"
    first = train(data, epochs=2, multiclass="ovo", logdir=tmp_path)
    as_version(first, version, multiclass=None)
    (first.folder / "results.json").unlink()
    runs = train(data, epochs=5, resume=first.folder), train(data, epochs=5, multiclass="ovo")
    assert_equal(*(run.model.state_dict() for run in runs))


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_a_signal_before_the_first_epoch_frees_the_name(command, monkeypatch):
    monkeypatch.setattr(Recorder, "start", lambda *_: signal.raise_signal(signal.SIGTERM))
    run = command("--dataset iris")
    assert run.status == 128 + signal.SIGTERM and not run.folder.exists()
