"""The loop: order, averaging, stopping, and what may influence them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import assert_equal, dataset
from torch_perceptron import InputError, Perceptron, PerceptronClassifier, train
from torch_perceptron.settings import Settings
from torch_perceptron.training.loader import Loader
from torch_perceptron.training.multiclass import ClassMap
from torch_perceptron.training.order import MANY_ROWS, Stream, hold_out, permutation
from torch_perceptron.training.order import sample as sample_of
from torch_perceptron.training.trainer import Trainer


def test_the_order_is_fixed_for_all_time():
    assert permutation(10, 0, 1).tolist() == [9, 4, 0, 5, 2, 1, 6, 8, 3, 7]


def test_every_order_is_equally_likely():
    _, counts = np.unique([permutation(4, 7, n) for n in range(4800)], axis=0, return_counts=True)
    assert len(counts) == 24 and counts.min() > 150 and counts.max() < 250


@given(sizes=st.lists(st.integers(2, 40), min_size=2, max_size=5), share=st.floats(0.01, 0.99))
def test_holding_out_is_stratified(sizes, share):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    held = np.bincount(labels[hold_out(labels, share, 0, -1)])
    assert (held >= 1).all() and (held < sizes).all()
    assert np.abs(held - share * np.array(sizes)).max() <= 1


def test_the_average_is_the_mean_over_steps_and_a_short_batch_divides_by_the_full_size():
    random = np.random.default_rng(0)
    x, y = torch.tensor(random.integers(-9, 9, (21, 3))), torch.tensor(random.integers(2, size=21))
    unit, after_each_step = Perceptron(3).double(), []
    for rows in 2 * torch.arange(21).split(4):
        unit.update(x[rows], y[rows], lr=len(rows) / 4)
        after_each_step.append(unit.weight.detach().clone())
    ours = PerceptronClassifier(
        max_iter=2, batch_size=4, shuffle=False, standardize=False, margin=0
    ).fit(x, y)
    np.testing.assert_allclose(ours.coef_, torch.stack(after_each_step).mean(0), rtol=1e-14)


@given(seed=st.integers(0, 999), batch_size=st.sampled_from([1, 32]), spare=st.integers(0, 3))
def test_convergence_means_every_row_is_right(seed, batch_size, spare):
    random = np.random.default_rng(seed)
    x = random.integers(-5, 6, (40, 3))
    y = np.digitize(x @ [3, -2, 1], [-4.5, 4.5])
    model = PerceptronClassifier(max_iter=5000, batch_size=batch_size, margin=0).fit(x, y)
    model.set_params(max_iter=model.n_iter_ + spare).fit(x, y)  # too soon for a plain average
    assert model.stop_reason_ == "converged" and model.score(x, y) == 1


def test_patience_restores_the_best_epoch():
    options = {"digits": (3, 5), "validation": 0.2, "average": False}
    run = train("mnist-sample", patience=2, **options)
    kept = run.results["kept_epoch"]
    assert run.results["stop_reason"] == "stalled" and kept == len(run.history) - 2
    assert run.model.head.weight.equal(
        train("mnist-sample", epochs=kept, **options).model.head.weight
    )


@pytest.mark.parametrize("name, association", [("iris", False), ("mnist-sample", True)])
def test_test_rows_influence_nothing(monkeypatch, name, association):
    models = []
    for spoil in (False, True):
        data = dataset(name)
        if spoil:
            data.test.x[slice(None) if data.test.rows is None else data.test.rows] = 77
        monkeypatch.setattr("torch_perceptron.pipeline.runner.load_dataset", lambda *_, d=data: d)
        layer = {"association": True, "filters": 4} if association else {}
        models.append(train(name, epochs=3, validation=0.2, patience=1, **layer).model)
    torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=0)
    assert models[0].temperature == models[1].temperature


def test_from_zero_the_learning_rate_only_scales_the_weights(sample):
    x, y, *_ = sample
    slow, fast = (PerceptronClassifier(eta0=rate, max_iter=2).fit(x, y) for rate in (2**-9, 1))
    np.testing.assert_array_equal(slow.coef_ * 2**9, fast.coef_)


def test_overflowing_weights_stop_the_run():
    with pytest.raises(InputError, match="overflowed"):
        PerceptronClassifier(batch_size=1).fit([[1e308], [-1e308]], [0, 1])


def test_many_classes_default_to_one_unit_each():
    for classes, units in ((30, 435), (31, 31)):
        x = np.eye(classes, dtype=np.uint8)
        assert len(PerceptronClassifier(max_iter=1).fit(x, np.arange(classes)).coef_) == units
    with pytest.raises(InputError, match="joint"):
        ClassMap(500, "ovo")


@given(
    classes=st.sampled_from([2, 3, 4]),
    spread=st.sampled_from([0.01, 1.0]),  # the first converges
    options=st.sampled_from([{}, {"shuffle": False}, {"batch_size": 1}, {"activation": "sigmoid"}]),
    kind=st.sampled_from([np.uint8, np.float64]),
    seed=st.integers(0, 99),
)
def test_epochs_run_together_equal_those_run_one_by_one(classes, spread, options, kind, seed):
    y = np.arange(70) % classes
    x = (np.eye(5)[y] + np.random.default_rng(seed).uniform(0, spread, (70, 5))) * 100
    rows = Loader(x.astype(kind), y, hold=False).subset(np.arange(3, 70))
    together, singly = (Trainer(Settings(epochs=12, **options), rows, classes) for _ in range(2))
    expected = [replace(epoch, seconds=0) for epoch in singly.epochs()]
    assert [replace(epoch, seconds=0) for epoch in together.epochs(watched=False)] == expected
    assert_equal(together.snapshot().parameters, singly.snapshot().parameters)
    assert together.learner.state.steps == singly.learner.state.steps


@pytest.mark.parametrize("threads", [2, 9])
def test_orders_that_are_shuffled_early_are_the_same(monkeypatch, threads):
    monkeypatch.setattr("torch_perceptron.training.order.MANY_ROWS", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    rows = Loader(np.zeros((300, 1)), np.zeros(300, int))
    for seed, number in [(0, 1), (0, 1), (0, 2), (1, 3), (0, 3), (0, 4), (0, 5)]:
        [(_, order)] = rows.epoch(number, seed, 32, epochs_after=5 - number)
        assert_equal(order.numpy(), permutation(300, seed, number))
    assert not [key for key in rows._shuffler._begun if key[1] > 5]


@given(most=st.sampled_from([1, 32, 5000, MANY_ROWS]), extra=st.integers(1, 9999))
def test_a_sample_of_many_rows_is_the_start_of_their_shuffle(most, extra):
    count = MANY_ROWS + extra
    assert_equal(sample_of(count, most), np.sort(permutation(count, 0, Stream.SAMPLE)[:most]))
