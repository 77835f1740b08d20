"""The classic experiments give their known answers. The slow ones are in benchmarks/."""

import re

import numpy as np
import pytest

from tests.helpers import accuracy_of
from torch_perceptron import load, train


def mean_accuracy(name, classes, seeds=5, **settings):
    runs = (train(name, digits=classes, seed=seed, **settings) for seed in range(seeds))
    return np.mean([accuracy_of(run) for run in runs])


@pytest.mark.parametrize(
    "name, classes, settings, least",
    [
        ("mnist", (0, 1), {}, 0.999),
        ("mnist", (3, 5), {}, 0.96),
        ("mnist", (4, 9), {}, 0.965),
        ("mnist", ("all",), {"seeds": 1}, 0.943),
        ("mnist", ("all",), {"seeds": 1, "batch_size": 256}, 0.943),
        ("mnist", ("all",), {"seeds": 1, "batch_size": 1, "multiclass": "ovr"}, 0.919),
        ("fashion-mnist", ("all",), {"seeds": 1}, 0.85),
    ],
)
def test_accuracy_on_the_full_sets(needs, name, classes, settings, least):
    needs(name)
    assert mean_accuracy(name, classes, **settings) >= least


def test_the_textbook_recipe_stops_on_its_threshold(needs):
    needs("mnist")
    textbook = {"init": "uniform", "batch_size": 1, "lr": 0.002, "average": False}
    run = train("mnist", loss_threshold=0.0009, **textbook)
    assert (run.results["train"]["n"], run.results["test"]["n"]) == (12_665, 2_115)
    assert run.results["stop_reason"] == "loss-threshold" and 30 <= len(run.history) <= 70
    assert accuracy_of(run) >= 0.9972


def test_zero_against_one_shows_a_stroke_in_a_ring():
    weights = train("mnist-sample").model.head.weight.reshape(28, 28)
    assert weights[12:17, 13:16].min() > 0 > max(weights[14, 7:10].max(), weights[14, 19:22].max())


@pytest.mark.parametrize("variant", [{"activation": "sigmoid"}, {"margin": 1.0}, {"bias": False}])
@pytest.mark.parametrize("init", ["zeros", "uniform", "normal"])
def test_variants_need_no_hunt_for_a_rate(variant, init):
    assert mean_accuracy("mnist-sample", (4, 9), seeds=2, init=init, **variant) > 0.9


def test_l_against_seven_step_by_step(command):
    run = command(
        "--dataset l-vs-7 --trace --weights 0.5 0.9 -0.3 0.5",
        "--no-bias --batch-size 1 --no-shuffle --no-average",
    )
    assert re.findall(r"class (.) +score +(\S+) +(\w+) +w = (.*)", run.out)[:3] == [
        ("L", "0.7", "wrong", "[-0.5, 0.9, -1.3, -0.5]"),
        ("7", "-0.1", "wrong", "[0.5, 1.9, -1.3, 0.5]"),
        ("L", "-0.3", "right", "[0.5, 1.9, -1.3, 0.5]"),
    ]
    assert run.results["parameters"] == 4


def test_a_trace_changes_nothing(command):
    plain, traced = (command("--dataset iris --epochs 2", extra) for extra in ("", "--trace"))
    assert load(plain.folder).head.weight.equal(load(traced.folder).head.weight)
    assert traced.out.count("score") == 2 * 120 * 3  # epochs, rows, units per row


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "gate, settings",
    [("and", {}), ("or", {}), ("nand", {}), ("and", {"activation": "sigmoid", "init": "uniform"})],
)
def test_gates(gate, settings, seed):
    assert accuracy_of(train(gate, seed=seed, **settings)) == 1


def test_a_gate_prints_its_truth_table(command):
    run = command("--dataset nand --features a b")
    assert re.search(r"a +b +wanted +learnt *\n(\s*[01]){12}\s+1 +1 +0 +0", run.out)
    assert run.results["stop_reason"] == "converged" and (run.folder / "boundary.png").exists()


def test_xor_says_that_there_is_no_line(command):
    run = command("--dataset xor --epochs 3")
    assert run.results["stop_reason"] == "epochs" and "not linearly" in run.out
    assert accuracy_of(train("xor", model="mlp")) == 1
    assert accuracy_of(train("xor", association=True)) == 1


@pytest.mark.parametrize(
    "lr, updates", [(0.1, [2, 2, 3, 2, 1, 0]), (0.0001, [34, 16, 13, 11, 10, 8, 6, 5, 5, 5])]
)
def test_iris(command, lr, updates):
    run = command(
        "--dataset iris --classes setosa versicolor --features sepal_length petal_length",
        "--holdout 0 --no-standardize --no-shuffle --batch-size 1 --epochs 10",
        f"--weights 0.01624345 -0.00611756 --lr {lr}",
    )
    assert run.results["updates"] == updates and run.results["train"]["n"] == 100


def test_the_mlp(command):
    results = command("--dataset mnist-sample --digits all --model mlp --epochs 5").results
    assert results["parameters"] == 269_322 and results["test"]["accuracy"] > 0.88
