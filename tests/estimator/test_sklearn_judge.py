"""scikit-learn as the judge: on whole numbers, equality."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model, metrics
from sklearn.multiclass import OneVsOneClassifier

from torch_perceptron import PerceptronClassifier, load

ROSENBLATT = {"batch_size": 1, "shuffle": False, "average": False}


def judge(epochs, **options):
    return linear_model.Perceptron(max_iter=epochs, shuffle=False, tol=None, **options)


@pytest.mark.parametrize("digits", ["3 5", "all --multiclass ovr"])
def test_the_command_line_on_pixels(command, sample, digits):
    run = command(f"--dataset mnist-sample --digits {digits} --epochs 3 --batch-size 1")
    plain = command(
        f"--dataset mnist-sample --digits {digits} --epochs 3 --batch-size 1",
        "--no-shuffle --no-average",
    )
    x, y, *_ = sample
    rows = np.isin(y, plain.results["classes"])
    with_constant = np.column_stack([x[rows], np.full(rows.sum(), 255.0)])
    expected = judge(3, fit_intercept=False).fit(with_constant, y[rows]).coef_ / 255
    head = load(plain.folder).head
    np.testing.assert_array_equal(np.column_stack([head.weight, head.bias]), expected)
    assert run.results["test"]["accuracy"] > plain.results["test"]["accuracy"]


def test_every_one_vs_one_unit_and_the_vote(sample):
    x, y, test_x, _ = sample
    ours = PerceptronClassifier(max_iter=2, **ROSENBLATT).fit(x, y)
    theirs = OneVsOneClassifier(judge(2)).fit(x.astype(float), y)
    np.testing.assert_array_equal(ours.coef_, [unit.coef_[0] for unit in theirs.estimators_])
    np.testing.assert_array_equal(ours.intercept_, [u.intercept_[0] for u in theirs.estimators_])
    np.testing.assert_array_equal(ours.decision_function(test_x), theirs.decision_function(test_x))
    np.testing.assert_array_equal(ours.predict(test_x), theirs.predict(test_x))


@given(
    seed=st.integers(0, 999),
    classes=st.integers(2, 4),
    fit_intercept=st.booleans(),
    weighted=st.booleans(),
    dtype=st.sampled_from([np.int64, np.float32, np.float64]),
)
def test_small_integers_full_of_ties(seed, classes, fit_intercept, weighted, dtype):
    random = np.random.default_rng(seed)
    x, y = random.integers(-2, 3, (40, 3)), np.arange(40) % classes
    weights = random.integers(1, 4, 40) if weighted else None
    options = {"fit_intercept": fit_intercept, "eta0": 0.5}
    ours = PerceptronClassifier(max_iter=5, multiclass="ovr", **ROSENBLATT, **options)
    ours.fit(x.astype(dtype), y, sample_weight=weights)
    theirs = judge(5, **options).fit(x.astype(float), y, sample_weight=weights)
    np.testing.assert_array_equal(ours.coef_, theirs.coef_)
    np.testing.assert_array_equal(ours.intercept_, theirs.intercept_)
    np.testing.assert_array_equal(ours.predict(x), theirs.predict(x))


@pytest.mark.parametrize("digits", [(3, 5), (0, 1), range(10)])
def test_the_average(sample, digits):
    x, y, *_ = sample
    x, y = x[np.isin(y, digits)], y[np.isin(y, digits)]
    ours = PerceptronClassifier(max_iter=40 if digits == (0, 1) else 3, multiclass="ovr")
    ours.set_params(batch_size=1, shuffle=False).fit(x, y)
    theirs = linear_model.SGDClassifier(
        "perceptron", penalty=None, learning_rate="constant", eta0=1, average=True, shuffle=False
    )
    theirs.set_params(tol=None, max_iter=ours.max_iter).fit(x.astype(float), y)
    assert (ours.stop_reason_ == "converged") == (digits == (0, 1))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)  # theirs rounds as it goes
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8)


@pytest.mark.parametrize("digits", ["4 9", "all", "3 5 8 --multiclass ovr"])
def test_the_metrics(command, sample, digits):
    run = command(f"--dataset mnist-sample --digits {digits} --epochs 2")
    ours, model, (*_, x, y) = run.results["test"], load(run.folder), sample
    x, y = x[np.isin(y, model.classes)], y[np.isin(y, model.classes)]
    said, probabilities = model.predict(x), model.predict_proba(x)
    assert ours["accuracy"] == metrics.accuracy_score(y, said)
    assert ours["confusion_matrix"] == metrics.confusion_matrix(y, said).tolist()
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities))
    by_class = metrics.precision_recall_fscore_support(y, said, average=None)
    for name, values in zip(("precision", "recall", "f1", "n"), by_class, strict=True):
        assert [row[name] for row in ours["per_class"].values()] == pytest.approx(values)
        assert ours[name] == pytest.approx(values.sum() if name == "n" else values.mean())
    assert probabilities.max(1).mean() == pytest.approx(ours["accuracy"], abs=0.05)  # calibrated
