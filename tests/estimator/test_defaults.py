"""The estimator on raw features, many classes, streams and penalties."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.helpers import assert_equal
from torch_perceptron import Perceptron, PerceptronClassifier, fit, train
from torch_perceptron.training import loader
from torch_perceptron.transforms import Standardize
from torch_perceptron.utils import limits

WINE, IRIS, CANCER = (load(return_X_y=True) for load in (load_wine, load_iris, load_breast_cancer))


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
@pytest.mark.parametrize("x, y", [WINE, CANCER])
def test_raw_features_at_any_scale(x, y, scale):
    assert cross_val_score(PerceptronClassifier(), x * scale, y).mean() > 0.96


@pytest.mark.parametrize("classes", [3, 4, 31])
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 1}, {"activation": "sigmoid"}, {"fit_intercept": False}]
)
def test_coef_applies_to_the_raw_rows_and_says_what_its_rows_are(classes, options):
    random = np.random.default_rng(0)
    x, y = random.normal(50, 9, (200, 5)), np.arange(200) % classes + 10
    model = PerceptronClassifier(max_iter=2, **options).fit(x, y)
    assert model.intercept_.any() == model.fit_intercept
    if classes == 4:
        assert model.pairs_.tolist()[:2] == [[10, 11], [10, 12]] and len(model.coef_) == 6
    else:
        assert model.pairs_ is None
        np.testing.assert_allclose(x @ model.coef_.T + model.intercept_, model.decision_function(x))


def test_the_estimator_and_train_standardise_alike():
    model, run = PerceptronClassifier().fit(*WINE), train(WINE, holdout=0)
    np.testing.assert_allclose(
        model.decision_function(WINE[0]), run.model.decision_function(WINE[0]), atol=1e-4
    )


def test_two_hundred_classes_with_a_shared_offset():
    random, y = np.random.RandomState(0), np.repeat(range(200), 30)
    x = random.randn(200, 256)[y] + 3 * random.randn(6000, 256) + 3 * random.randn(256)
    x, seen = x / np.linalg.norm(x, axis=1, keepdims=True), np.arange(6000) % 3 > 0
    assert PerceptronClassifier().fit(x[seen], y[seen]).score(x[~seen], y[~seen]) > 0.9


@pytest.mark.parametrize("options", [{}, {"early_stopping": True}])
def test_a_large_x_is_not_copied_and_gives_the_same_weights(monkeypatch, options):
    x = np.random.default_rng(0).normal(size=(40_000, 100)).astype(np.float32)
    model, y = PerceptronClassifier(max_iter=2, **options), x[:, 0] > 0
    held = model.fit(x, y).coef_
    monkeypatch.setattr(loader, "STREAM_ABOVE", 100_000)
    monkeypatch.setattr(loader, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(
        loader.Loader,
        "resident",
        property(
            lambda rows: (
                rows._examples(rows.take(slice(None)), slice(None)) if len(rows) <= 1000 else None
            )
        ),
    )
    tracemalloc.start()
    model.fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3
    np.testing.assert_allclose(model.coef_, held, rtol=1e-6)


@pytest.mark.parametrize("x, y", [WINE, CANCER])
@pytest.mark.parametrize("chunk", [1, 50])
def test_a_stream_that_begins_with_one_row(x, y, chunk):
    model, order = PerceptronClassifier(), np.random.default_rng(0).permutation(len(y))
    for rows in [order[:1], *np.array_split(order[1:], len(y) // chunk - 1)]:
        model.partial_fit(x[rows], y[rows], classes=np.unique(y))
    assert model.score(x, y) > 0.93


def test_a_warm_start_on_floats_is_exact():
    halves = PerceptronClassifier(max_iter=2, warm_start=True).fit(*CANCER).fit(*CANCER)
    np.testing.assert_array_equal(halves.coef_, PerceptronClassifier(max_iter=4).fit(*CANCER).coef_)


@pytest.mark.parametrize("how", ["partial_fit", "fit", "in place", "coef_init"])
def test_assigned_weights_are_gone_on_from(how):
    (x, y), good = CANCER, PerceptronClassifier().fit(*CANCER)
    model, start = PerceptronClassifier(warm_start=True, max_iter=30).fit(x, 1 - y), {}
    if how == "coef_init":
        start = {"coef_init": good.coef_, "intercept_init": good.intercept_}
    elif how == "in place":
        model.coef_[:], model.intercept_[:] = good.coef_, good.intercept_
    else:
        model.coef_, model.intercept_ = good.coef_, good.intercept_
    model.set_params(max_iter=1)
    (model.partial_fit if how == "partial_fit" else model.fit)(x[10:30], y[10:30], **start)
    assert model.score(x, y) > 0.97


def test_class_weights_on_labels_that_look_like_numbers():
    x, y = CANCER
    by_text = PerceptronClassifier(class_weight={"0": 1, "1": 5}).fit(x, y.astype(str))
    by_number = PerceptronClassifier(class_weight={0: 1, 1: 5}).fit(x, y)
    np.testing.assert_array_equal(by_text.coef_, by_number.coef_)


def test_rows_of_weight_zero_count_for_nothing():
    (x, y), weights = CANCER, np.arange(569) % 3
    model = PerceptronClassifier().partial_fit(x, y, classes=[0, 1], sample_weight=0 * weights)
    before = model.partial_fit(x, y).coef_
    np.testing.assert_array_equal(model.partial_fit(x, y, sample_weight=0 * weights).coef_, before)
    stopping = PerceptronClassifier(early_stopping=True, class_weight="balanced")
    pair = [
        stopping.fit(x, labels, sample_weight=weights).coef_
        for labels in (y, np.where(weights, y, 1 - y))
    ]
    np.testing.assert_array_equal(*pair)


def test_early_stopping_on_iris():
    models = (PerceptronClassifier(early_stopping=True, random_state=seed) for seed in range(5))
    scores = [model.fit(*IRIS).score(*IRIS) for model in models]
    assert np.mean(scores) > 0.94 and min(scores) > 0.92


@pytest.mark.parametrize(
    "kind, native", [("Int64", np.int64), ("boolean", bool), ("string", object)]
)
def test_pandas_labels_come_back_as_they_were(kind, native):
    x, y = CANCER[0], pd.Series(CANCER[1]).astype(kind)
    model = PerceptronClassifier().fit(x, y)
    assert model.predict(x).dtype == native and model.score(x, y) > 0.97
    y[3] = pd.NA
    for labels in (y, list(y)):
        with pytest.raises(ValueError, match="label"):
            model.fit(x, labels)


def test_straight_through_under_inference_mode():
    with torch.inference_mode():
        inside = PerceptronClassifier(update="straight-through", max_iter=3).fit(*WINE)
    np.testing.assert_allclose(inside.coef_, PerceptronClassifier(max_iter=3).fit(*WINE).coef_)


def test_scikit_learns_parameters_are_all_accepted(capsys):
    theirs = linear_model.Perceptron().get_params()
    assert theirs.keys() <= inspect.signature(PerceptronClassifier).parameters.keys()
    model = PerceptronClassifier(**theirs | {"verbose": 1, "n_jobs": -1, "penalty": "elasticnet"})
    assert model.fit(*CANCER).score(*CANCER) > 0.97 and "Epoch 1" in capsys.readouterr().out


@pytest.mark.parametrize("penalty", ["l1", "l2", "elasticnet"])
def test_alpha_means_what_it_does_in_scikit_learn(penalty):
    # Every row is right from the start, so only the penalty moves the weights.
    x, y = np.array([[1.0, 1], [-1, -1]] * 20), [1, 0] * 20
    options = {"penalty": penalty, "alpha": 0.001, "max_iter": 2, "eta0": 0.5, "tol": None}
    models = (
        PerceptronClassifier(batch_size=1, average=False, **options),
        linear_model.Perceptron(**options),
    )
    ours, theirs = (model.fit(x, y, coef_init=np.array([2.0, 0.01])).coef_ for model in models)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert ours[0, 0] < 1.97


@pytest.mark.parametrize("penalty", ["l1", "l2", "elasticnet"])
def test_penalties_shrink_dense_and_sparse_weights_alike(penalty):
    random = np.random.default_rng(0)
    x = random.integers(-1, 2, (3000, 60)) * (random.random((3000, 60)) < 0.3)
    y, options = x[:, :3].sum(1) > 0, {"standardize": False, "alpha": 0.01, "l1_ratio": 0.9}
    plain = PerceptronClassifier(**options).fit(x, y)
    dense, thin = (
        PerceptronClassifier(penalty=penalty, **options).fit(rows, y)
        for rows in (x, sparse.csr_array(x))
    )
    np.testing.assert_allclose(dense.coef_, thin.coef_, atol=1e-9)
    assert np.abs(dense.coef_).sum() < np.abs(plain.coef_).sum() and dense.score(x, y) > 0.97
    assert (
        np.count_nonzero(dense.coef_) == 60
        if penalty == "l2"
        else np.count_nonzero(dense.coef_) < 10
    )


@pytest.mark.parametrize("classes", [2, 3, 5, 40])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_and_dense_whole_numbers_give_the_same_bits(classes, index):
    random = np.random.default_rng(classes)
    x, y = random.poisson(0.2, (300, 50)), np.arange(300) % classes
    thin = sparse.csr_array(x)
    thin.indices, thin.indptr = thin.indices.astype(index), thin.indptr.astype(index)
    models = [
        PerceptronClassifier(standardize=False, max_iter=3).fit(rows, y) for rows in (x, thin)
    ]
    assert_equal(*(model.module_.state_dict() for model in models))
    np.testing.assert_allclose(
        models[0].decision_function(x), models[1].decision_function(thin), atol=1e-12
    )
    modules = [Perceptron(50, classes, dtype=torch.float64) for _ in range(2)]
    for module, rows in zip(modules, (x, thin), strict=True):
        fit(module, rows, y, epochs=2)
    assert_equal(*(module.state_dict() for module in modules))
    runs = [train((rows, y), standardize=False, epochs=2) for rows in (x, thin)]
    assert_equal(*(run.model.head.state_dict() for run in runs))


def test_millions_of_sparse_features():
    columns = np.random.default_rng(0).integers(5_000_000, size=2000)
    x = sparse.csr_array((np.ones(2000), columns, np.arange(0, 2001, 10)), (200, 5_000_000))
    assert (
        PerceptronClassifier(max_iter=3).fit(x, np.arange(200) % 2).score(x, np.arange(200) % 2)
        == 1
    )


def test_the_limit_on_entries_is_for_one_row(monkeypatch):
    monkeypatch.setattr(limits, "ROW_ENTRIES", 3)
    assert PerceptronClassifier().fit(sparse.eye(4), [0, 0, 1, 1]).n_features_in_ == 4
    with pytest.raises(ValueError, match="4 entries in a row is past the limit of 3"):
        PerceptronClassifier().fit(sparse.csr_array(np.tri(4)), [0, 0, 1, 1])


@pytest.mark.parametrize("options", [{}, {"activation": "sigmoid"}, {"penalty": "l1"}], ids=str)
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_scale_of_the_sample_weights_does_not_matter(options, scale):
    x, y = load_digits(return_X_y=True)
    plain, scaled = (
        PerceptronClassifier(**options).fit(x[::2], y[::2], sample_weight=np.full(899, weight))
        for weight in (1, scale)
    )
    assert np.mean(plain.predict(x) == scaled.predict(x)) > 0.995


@pytest.mark.parametrize(
    "lay_out",
    [np.asarray, np.asfortranarray, torch.tensor, lambda x: np.repeat(x, 2, 1)[:, ::2], np.int16],
)
def test_scaling_some_rows_equals_plain_torch(lay_out):
    random = np.random.default_rng(0)
    x = random.integers(1000, 1100, (60_000, 13)).astype(np.float32)
    rows, layer = np.flatnonzero(random.random(len(x)) < 0.8), Standardize()
    chosen, exact = loader.Loader(lay_out(x), 0 * rows, rows), torch.tensor(x[rows]).double()
    layer.fit(chosen, 0)
    torch.testing.assert_close([layer.std, layer.mean], torch.std_mean(exact, 0, correction=0))
    for places in (random.permutation(len(rows)), slice(5, 9)):
        expected = ((exact[places] - layer.mean) / layer.std).float()
        assert torch.equal(chosen.map(layer).take(places), expected)


@pytest.mark.parametrize("features, top", [(5, 100), (30, 255), (300, 2)])
def test_bytes_that_are_no_pixels_learn_as_floats_do(features, top):
    x = np.random.default_rng(0).integers(top + 1, size=(500, features))
    y = x.mean(1) > top / 2
    assert_equal(*(PerceptronClassifier().fit(x.astype(kind), y).coef_ for kind in ("u1", "f8")))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rate", [0.2, 0.2 * 2**64])
def test_a_column_that_differs_only_by_rounding_counts_for_nothing(dtype, rate):
    x, y = CANCER[0].astype(dtype), CANCER[1]
    share = dtype(rate) * x[:, 0] / x[:, 0]
    assert len(set(share)) > 1
    data = np.c_[x, share], y
    for model in (PerceptronClassifier().fit(*data), train(data).model):
        assert np.mean(model.predict(np.c_[x, share * 1.001]) == y) > 0.97


def test_small_steps_on_a_large_offset_still_count():
    seconds = 1.7e9 + np.random.default_rng(0).uniform(0, 1e-3, (300, 1))
    late = seconds[:, 0] > np.median(seconds)
    assert PerceptronClassifier().fit(seconds, late).score(seconds, late) > 0.95


def test_importances_do_not_depend_on_units():
    x, y = WINE
    units = 2.0 ** np.arange(-6, 7)
    assert_equal(*(PerceptronClassifier().fit(r, y).feature_importances_ for r in (x, x * units)))


def test_a_failed_fit_leaves_the_earlier_model():
    x, y = pd.DataFrame(WINE[0]).add_prefix("c"), WINE[1]
    model = PerceptronClassifier().fit(x, y)
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(x.iloc[:, ::-1], y[1:])
    assert model.score(x, y) > 0.99


def test_balancing_counts_rows_by_their_weights():
    x, y = CANCER
    weights = np.where(y == 0, 8.0, 1.0)
    model = PerceptronClassifier(class_weight="balanced")
    plain = model.fit(x, y).predict(x)
    assert np.mean(model.fit(x, y, sample_weight=weights).predict(x) == plain) > 0.995


def fraud(seed, rows):
    """Skewed amounts, and 1% of positives that lie a little further out in a few of them."""
    random = np.random.default_rng(seed)
    y = (random.random(rows) < 0.01).astype(int)
    x = np.exp(random.normal(size=(rows, 40)) + 0.7 * y[:, None] * (np.arange(40) < 5))
    return x * (random.random(x.shape) < 0.4 + 0.3 * y[:, None] * (np.arange(40) < 5)), y


@pytest.mark.parametrize("way", ["fit", "stream", "l2"])
def test_a_rare_class_is_ranked_as_logistic_regression_ranks_it(way):
    (x, y), (unseen, truth) = fraud(0, 3000), fraud(1, 20_000)
    model = PerceptronClassifier(penalty="l2" if way == "l2" else None)
    for rows in np.array_split(np.arange(3000), 10) if way == "stream" else ():
        model.partial_fit(x[rows], y[rows], [0, 1])
    model = model if way == "stream" else model.fit(x, y)
    peer = make_pipeline(StandardScaler(), linear_model.LogisticRegression()).fit(x, y)
    ours, theirs = (roc_auc_score(truth, m.decision_function(unseen)) for m in (model, peer))
    assert ours > theirs - 0.03


def test_one_pass_over_ten_classes_comes_near_a_whole_fit():
    x, y = load_digits(return_X_y=True)
    model, order = PerceptronClassifier(), np.random.default_rng(0).permutation(len(y))
    for rows in np.array_split(order[:1400], 14):
        model.partial_fit(x[rows], y[rows], range(10))
    assert model.score(x[order[1400:]], y[order[1400:]]) > 0.93


def test_a_rare_class_is_found_among_word_marks():
    random, y = np.random.default_rng(0), (np.arange(6000) % 20 == 0).astype(int)
    rank, lengths = np.arange(1, 3001), random.lognormal(0, 1, (6000, 1))
    chances = lengths * (20 / rank + 0.06 * y[:, None] * (rank > 2800))
    x = sparse.csr_array(random.random(chances.shape) < chances, dtype=float)
    default, plain = (
        PerceptronClassifier(intercept_scaling=scale).fit(x[:3000], y[:3000]).predict(x[3000::20])
        for scale in (None, 1)
    )
    assert default.mean() > plain.mean() - 0.05 > 0


def test_a_stronger_l1_penalty_is_not_owed_for_earlier_steps():
    x, y = load_digits(return_X_y=True)
    model = PerceptronClassifier(penalty="l1", warm_start=True).fit(x[:600], y[:600])
    before = model.score(x[900:], y[900:])
    model.set_params(max_iter=1).fit(x[600:630], y[600:630])
    assert model.score(x[900:], y[900:]) > before - 0.03
