"""A stream may begin with too few rows to judge their scale on."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits

from torch_perceptron import PerceptronClassifier


@pytest.fixture(scope="module")
def late_incomes():
    """Word counts beside an income, which the first rows lack."""
    random, y = np.random.default_rng(0), np.arange(600) % 2
    x = random.poisson(0.05 + 0.4 * (np.arange(100) // 20 == y[:, None])).astype(float)
    x[3:, -1] = random.lognormal(10, 1, len(y) - 3)
    return sparse.csr_array(x), y


def streamed(x, y, size=1, weights=None, **options):
    model = PerceptronClassifier(**options)
    for rows in (slice(start, start + size) for start in range(0, len(y), size)):
        model.partial_fit(
            x[rows], y[rows], np.unique(y), None if weights is None else weights[rows]
        )
    return model


@pytest.mark.parametrize("activation", ["step", "sigmoid"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_large_column_may_come_late(late_incomes, size, activation):
    x, y = late_incomes
    model = streamed(x[:150], y[:150], size, activation=activation)
    assert model.score(x[150:], y[150:]) > 0.9
    assert len(model.history_) == 150 // size


def test_on_a_new_scale_the_rows_so_far_count_as_one_call(late_incomes):
    x, y = late_incomes
    weights = np.r_[np.ones(3), np.arange(97) % 3]
    model = PerceptronClassifier().partial_fit(chunk := x[:3], y[:3], [0, 1])
    chunk.data[:] = 7  # a caller may reuse its buffer
    model = pickle.loads(pickle.dumps(model)).partial_fit(x[3:100], y[3:100], None, weights[3:])
    np.testing.assert_array_equal(model.coef_, streamed(x[:100], y[:100], 100, weights).coef_)


def test_assigned_weights_are_not_learnt_over(late_incomes):
    x, y = late_incomes
    model = streamed(x[:3], y[:3])
    model.coef_[0, 50] = 1e9
    assert model.partial_fit(x[3:9], y[3:9]).coef_[0, 50] > 0.9e9


def test_faint_images_may_come_one_at_a_time(sample):
    x, y, test_x, test_y = sample
    train, test = np.random.default_rng(0).permutation(np.flatnonzero(y < 2))[:100], test_y < 2
    model = streamed(200 - x[train] // 8, y[train])
    assert model.score(200 - test_x[test] // 8, test_y[test]) > 0.97


@pytest.mark.parametrize("forms", ["sd", "ds", "sb", "bs", "bd"])
def test_the_form_of_the_rows_may_change(late_incomes, forms):
    counts, y = late_incomes[0][:, :-1], late_incomes[1]
    x = {"s": counts, "d": counts.toarray(), "b": counts.toarray().astype(np.uint8)}
    model = streamed(x[forms[0]][:2], y[:2]).partial_fit(x[forms[1]][2:], y[2:])
    assert model.score(counts, y) > 0.9


def test_a_settled_stream_holds_no_rows(late_incomes):
    x, y = sparse.vstack([late_incomes[0]] * 2), np.tile(late_incomes[1], 2)
    for model in (streamed(x, y, 600), streamed(x[:600], y[:600], 600, standardize=False)):
        assert len(pickle.dumps(model)) < x.data.nbytes / 5


def test_a_dense_chunk_leaves_a_sparse_stream_sparse(late_incomes):
    x, y = late_incomes[0][:, :-1], late_incomes[1]
    models = streamed(x[:50], y[:50], 50), streamed(x[:50], y[:50], 50)
    models[0].partial_fit(x[50:51], y[50:51])
    models[1].partial_fit(x[50:51].toarray(), y[50:51])
    np.testing.assert_array_equal(*(m.partial_fit(x[51:], y[51:]).coef_ for m in models))


def test_a_later_rate_does_not_apply_to_earlier_rows(late_incomes):
    x, y = late_incomes
    model = streamed(x[:3], y[:3], 3, average=False)
    before = model.coef_[0, :-1]
    model.set_params(eta0=1e-15).partial_fit(x[3:9], y[3:9])
    np.testing.assert_allclose(model.coef_[0, :-1], before, atol=1e-9)


def test_a_large_second_chunk_is_not_copied(sample):
    x, y = np.tile(sample[0][::10], (100, 1)), np.tile(sample[1][::10] % 2, 100)
    streamed(x, y, len(y))
    model = streamed(x[:8], y[:8], 8)
    tracemalloc.start()
    model.partial_fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2


@pytest.mark.parametrize("wild", [lambda row: 1000 * row, lambda row: row * 0 - 999])
def test_one_wild_row_leaves_a_model_as_good(wild):
    x, y = load_breast_cancer(return_X_y=True)
    model = PerceptronClassifier().fit(x, y)
    before = model.predict(x)
    assert np.mean(model.partial_fit(wild(x[:1]), y[:1]).predict(x) == before) > 0.99
    for _ in range(4):
        assert model.partial_fit(x, y).score(x, y) > 0.97


def test_a_sensor_that_is_idle_at_first_does_not_take_over():
    x = np.random.default_rng(0).normal(size=(4000, 6))
    x[:400, -1] *= 1e-4
    y = (x[:, :3].sum(1) > 0).astype(int)
    assert streamed(x, y, 200).score(x, y) > 0.97


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("start", ["quiet", "wild"])
def test_a_stream_goes_on_learning_after_its_scale_jumps(start, size):
    random = np.random.default_rng(0)
    x = random.normal(size=(2400, 20))
    y, shown = (x @ random.normal(size=(20, 5))).argmax(1), x[:1400].copy()
    clean = streamed(shown, y[:1400], size).score(x[1400:], y[1400:])
    shown[slice(100) if start == "quiet" else 150] *= 0.01 if start == "quiet" else 1e6
    assert streamed(shown, y[:1400], size).score(x[1400:], y[1400:]) > clean - 0.06


@pytest.mark.parametrize("filled", [1, 0.2])
@pytest.mark.parametrize("chunk", [10, 58])
def test_one_chunk_in_the_wrong_units_does_little_harm(chunk, filled):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 40)) * (random.random((3000, 40)) < filled)
    y, shown = (x @ random.normal(size=40) > 0).astype(int), x.copy()
    shown[50 * chunk : 50 * (chunk + 1)] *= 1000
    assert streamed(shown, y, 50).score(x, y) > streamed(x, y, 50).score(x, y) - 0.06


def test_a_warm_start_in_other_units_catches_up():
    x, y = load_digits(return_X_y=True)
    model = PerceptronClassifier(warm_start=True).fit(x[:200] / 255, y[:200])
    assert model.fit(x, y).score(x, y) > 0.98


def test_columns_that_were_constant_may_come_alive_in_a_few_rows():
    random = np.random.default_rng(0)
    x, business = random.normal(size=(4000, 8)), np.arange(4000) % 10 == 9
    x[:, 4:] *= 1e5 * (business & (np.arange(4000) > 1000))[:, None]
    y = (x[:, 0] > 0).astype(int)
    assert streamed(x, y, 50).score(x[business], y[business]) > 0.9


def test_a_short_stream_predicts_its_rare_class():
    x, digit = load_digits(return_X_y=True)
    kept = np.random.default_rng(0).permutation(np.flatnonzero((digit > 0) | (x[:, 10] > 13)))
    x, y = x[kept], (digit[kept] == 0).astype(int)
    assert 0.03 < y.mean() < 0.08
    assert streamed(x[:1000], y[:1000], 200).predict(x[1000:][y[1000:] == 1]).mean() > 0.8


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}])
def test_rows_that_are_right_leave_a_converged_model_as_it_is(options):
    x, y = (part[:300] for part in load_digits(return_X_y=True))
    model = PerceptronClassifier(margin=0, standardize=False, **options).fit(x, y)
    assert model.stop_reason_ == "converged"
    before = model.coef_
    model.partial_fit(x[:1], y[:1])
    assert np.abs(model.coef_ - before).max() < 0.001 * np.abs(before).max()
