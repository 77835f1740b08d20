"""`train` as people run it: the run's folder, its logs, and its refusals."""

import io
import os
import subprocess
import sys
from importlib.util import find_spec

import numba
import numpy as np
import pytest
import torch
from PIL import Image

from tests.helpers import TRAIN_PY, events
from torch_perceptron import load
from torch_perceptron.kernels import jit
from torch_perceptron.report import drawing

SAMPLE = "--dataset mnist-sample"


def test_the_run_folder(command):
    run = command(SAMPLE, "--digits 7 2 --epochs 3")
    results, log = run.results, events(run.folder)
    assert results["classes"] == [2, 7] and results["parameters"] == 785
    assert (results["train"]["n"], results["test"]["n"]) == (1000, 200)
    assert results["stop_reason"] == "epochs" and results["options"]["batch_size"] == 32
    assert f"{results['test']['accuracy']:.2%}" in run.out and "tensorboard --logdir" in run.out
    assert [e.value for e in log.Scalars("updates/train")] == results["updates"]
    assert results["loss"] == [updates / 1000 for updates in results["updates"]]
    assert log.Scalars("accuracy/test")[-1].value == pytest.approx(results["test"]["accuracy"])
    assert [e.step for e in log.Images("by_epoch/weights")] == [0, 1, 2, 3]
    assert len(log.Histograms("parameters/weight")) == 4 and log.PluginTagToContent("hparams")
    assert {"final/filmstrip", "final/mistakes", "final/confusion"} < set(log.Tags()["images"])
    assert not any(path.is_dir() for path in run.folder.iterdir())  # one run, not two
    logged = Image.open(io.BytesIO(log.Images("final/weights")[-1].encoded_image_string))
    with Image.open(run.folder / "weights.png") as saved:
        np.testing.assert_array_equal(logged, saved)


def test_heatmaps_show_both_signs_and_zero():
    blue, white, red = np.asarray(drawing.colours(np.array([[-2.0, 0, 2]])))[0].tolist()
    assert (tuple(blue), tuple(red)) == (drawing.BLUE, drawing.RED)
    assert (np.asarray(drawing.colours(np.zeros((2, 2)))) == white).all()


def test_ten_digits_report_their_pairs(digit_model):
    assert (digit_model / "pairs.png").exists()
    assert load(digit_model).head.weight.shape == (45, 784)


@pytest.mark.parametrize(
    "other",
    [
        "--digits 2 7",
        "--classes 7 2 --backend torch",
        "--digits 7 2 --update straight-through",
        "--digits 7 2 --backend triton",
    ],
)
def test_the_same_job_gives_the_same_model(command, other):
    if "triton" in other and not find_spec("triton"):
        pytest.skip("no Triton")
    runs = [command(SAMPLE, "--epochs 2 --seed 5", how) for how in ("--digits 7 2", other)]
    assert runs[0].results["updates"] == runs[1].results["updates"]
    torch.testing.assert_close(*(load(r.folder).state_dict() for r in runs), rtol=0, atol=0)


def test_runs_never_share_a_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "same-second")
    command = ["train", *SAMPLE.split(), "--epochs", 1, "--logdir", tmp_path]
    assert cli(*command).status == cli(*command).status == 0
    first, _ = sorted(tmp_path.iterdir())
    assert cli(*command, "--run-name", first.name).refused("never overwritten")


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--digits 3 3", "named twice"),
        ("--digits 3 12", "no class '12'"),
        ("--digits 3", "two classes"),
        *((f"--lr {value}", "--lr must") for value in (0, -1, "nan", "inf", 1e300)),
        *((f"--{name} 0", f"--{name} must") for name in ("epochs", "batch-size", "patience")),
        *((f"--{name} nan", f"--{name} must") for name in ("margin", "loss-threshold", "holdout")),
        ("--model mlp --lr 1e30", "overflowed"),
        ("--seed -1", "--seed must"),
        ("--validation 1", "--validation must"),
        ("--device gpu", "--device must"),
        ("--device cuda:99", "cuda:99 was asked for"),
        ("--weights 1 2", "--weights needs 784"),
        ("--run-name ../up", "--run-name must"),
        ("--model mlp --activation step", "--activation does not apply"),
        ("--model mlp --no-average", "--no-average does not apply"),
        ("--activation sigmoid --margin 1", "--margin does not apply"),
        ("--update straight-through --backend numba", "no autograd"),
        ("--filters 8", "only with --association"),
        ("--holdout 0.1", "its own test rows"),
        ("--label x", "--label does not apply"),
        ("--trace", "up to 200 rows"),
        ("--no-bias --bias-input 5", "does not apply with --no-bias"),
        ("--dataset iris --association --filters 8", "only to images"),
        ("--alpha 0.1", "only with --penalty"),
        ("--ngrams 2", "only to text"),
        ("--multiclass joint --activation sigmoid", "does not apply"),
        ("--dataset mnsit", "no file, folder or data set"),
    ],
)
def test_bad_options_get_one_message_and_no_run(command, options, cause):
    run = command(SAMPLE, options)
    assert run.refused(cause) and not run.folder.exists()


def test_an_unwritable_log_folder(command, tmp_path):
    (tmp_path / "file").touch()
    assert command(SAMPLE, "--logdir", tmp_path / "file" / "runs").refused("cannot write a run")


def test_running_out_of_memory(command, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate")

    monkeypatch.setattr("torch_perceptron.pipeline.runner.Experiment", fail)
    assert command(SAMPLE).refused("out of memory", "--device cpu")


@pytest.mark.parametrize("argument, status", [("--help", 0), ("--epohcs", 2), ("--lr=0", 2)])
def test_help_and_typos_import_no_torch(argument, status):
    command = [sys.executable, "-X", "importtime", TRAIN_PY, argument]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status and "tyro" in imported and "torch" not in imported


def test_train_py_runs_without_the_slow_imports(tmp_path):
    command = [sys.executable, "-X", "importtime", TRAIN_PY, *SAMPLE.split(), "--device", "cpu"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "Test accuracy" in done.stdout
    assert not imported & {"torchvision", "sklearn", "matplotlib", "triton", "pyarrow"}


def test_kernels_compile_where_no_cache_can_be_written():
    scope = {}
    exec("def double(x): return 2 * x", scope)  # with no source file, Numba finds no cache folder
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(scope["double"], cache=True)
    assert jit.compiled(scope["double"])(21) == 42
