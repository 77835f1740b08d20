"""Fisher's discriminant as the rule's start: its values, and when it is the default."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.covariance import ledoit_wolf

from tests.helpers import assert_equal, embeddings
from torch_perceptron import InputError, Perceptron, PerceptronClassifier, train
from torch_perceptron.settings import Settings
from torch_perceptron.training import defaults, loader
from torch_perceptron.training.discriminant import discriminant
from torch_perceptron.training.distributed import ALONE
from torch_perceptron.training.loader import Loader
from torch_perceptron.training.trainer import Trainer

X, Y, UNSEEN_X, UNSEEN_Y = embeddings()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("block_bytes", [2**14, 2**24])
def test_it_is_the_textbooks_discriminant(monkeypatch, device, block_bytes):
    monkeypatch.setattr(loader, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr("torch_perceptron.training.discriminant.LEAST_SHRINKAGE", 0)
    means = np.array([X[label == Y].mean(0) for label in range(40)])
    expected = (means - means.mean(0)) @ np.linalg.inv(ledoit_wolf(X - means[Y])[0])
    weight, bias = discriminant(Loader(X, Y, device=torch.device(device)), 40, ALONE)
    np.testing.assert_allclose(weight, expected, atol=1e-3)
    offsets = np.log(np.bincount(Y)) - (expected * (means + means.mean(0))).sum(1) / 2
    np.testing.assert_allclose(bias, offsets - offsets.mean(), atol=1e-2)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e5])
@pytest.mark.parametrize("standardize", [True, False])
def test_it_beats_a_start_from_zero_in_any_units(scale, standardize):
    x, unseen = ((scale * part).astype(np.float32) for part in (X, UNSEEN_X))
    options = {"standardize": standardize, "intercept_scaling": None if standardize else scale}
    default, plain = (
        PerceptronClassifier(init=init, **options).fit(x, Y).score(unseen, UNSEEN_Y)
        for init in (None, "zeros")
    )
    assert default > max(0.8, plain + 0.03)


def test_heavy_rows_decide_the_means_and_the_priors():
    x, y = np.r_[X, -X], np.r_[Y, Y]
    weights = np.r_[np.where(Y == 0, 500.0, 100.0), np.full(len(Y), 1e-9)]
    weight, bias = discriminant(Loader(x, y, sample_weight=weights), 40, ALONE)
    said = (UNSEEN_X @ weight.numpy().T + bias.numpy()).argmax(1)
    assert np.mean(said == UNSEEN_Y) > 0.8 and np.bincount(said).argmax() == 0


@pytest.mark.parametrize("kind", ["one row each", "copies", "collinear", "bytes", "constant"])
def test_degenerate_rows_give_a_sound_model(kind):
    random, y = np.random.default_rng(0), np.arange(40 if kind == "one row each" else 200) % 40
    centres = random.normal(size=(40, 12))[y]
    x = {
        "collinear": np.tile(centres + 0.01 * random.normal(size=centres.shape), 30),
        "bytes": (128 + 30 * centres + random.normal(size=centres.shape)).astype(np.uint8),
        "constant": np.ones_like(centres),
    }.get(kind, centres)
    model = PerceptronClassifier(init="lda").fit(x, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(x, y) == (1 / 40 if kind == "constant" else 1)


def test_a_class_with_no_rows_is_not_predicted():
    said = Trainer(Settings(init="lda"), Loader(X, Y), 41).run().predict(UNSEEN_X)
    assert np.mean(said == 40) < 0.01 and np.mean(said == UNSEEN_Y) > 0.8


def start_of(x, y=Y, **options):
    return Trainer(Settings(**options), Loader(x, y), y.max() + 1).settings.init


def test_it_is_the_default_for_embeddings_in_many_classes():
    assert start_of(X) == "lda"
    assert start_of(X, Y % 30, multiclass="joint") == "zeros"
    assert start_of(X[:, :8]) == "zeros"  # many rows for each weight
    assert start_of(X[:100], np.arange(100) % 40) == "zeros"  # too few to show a class's spread
    assert start_of(np.tile(X[:40], (9, 1)), np.arange(360) % 40) == "zeros"  # copies
    assert start_of(np.round(9 * X)) == "zeros"  # whole numbers stay exact
    assert start_of(X * (np.quantile(X, 0.99, axis=0) < X)) == "zeros"  # rare marks
    assert start_of(sparse.csr_array(X)) == "zeros"


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1},
        {"margin": 0},
        {"penalty": "l1"},
        {"bias": False},
        {"multiclass": "ovr"},
        {"weights": (0.0,) * X.shape[1]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_that_ask_for_the_plain_rule_get_it(options):
    assert start_of(X, **options) == "zeros"


def sensors(rows, classes=2, seed=0):
    """Twelve readings drift together, and the class is in the difference of two."""
    random = np.random.default_rng(seed)
    x = 100 + 5 * random.normal(size=(rows, 1)) + 0.1 * random.normal(size=(rows, 12))
    difference = x[:, 0] - x[:, 1]
    return x, np.digitize(difference, np.quantile(difference, np.arange(1, classes) / classes))


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("scale", [1e-12, 1e6])
def test_collinear_features_are_learnt_by_default(classes, scale):
    (x, y), (unseen, truth) = sensors(1000, classes), sensors(2000, classes, seed=1)
    default, plain = (
        PerceptronClassifier(init=init).fit(scale * x, y).score(scale * unseen, truth)
        for init in (None, "zeros")
    )
    assert default > 0.85 and plain < 0.75


@pytest.mark.parametrize("categories", [3, 90])  # dense, and sparse
def test_collinear_columns_beside_categories(categories):
    x, y = sensors(3000)
    frame = pd.DataFrame(x).add_prefix("s").assign(site=[f"k{k % categories}" for k in range(3000)])
    run = train((frame[:2000], y[:2000]))
    assert "Fisher's discriminant" in run.results["notes"][-1]
    probabilities = run.model.predict_proba(frame[2000:])
    accuracy = np.mean(probabilities.argmax(1) == y[2000:])
    assert accuracy > 0.9 and abs(probabilities.max(1).mean() - accuracy) < 0.06


def test_a_row_in_the_wrong_unit_does_not_spoil_the_start():
    scores = []
    for seed in range(4):
        x = np.random.default_rng(seed).lognormal(0, 0.4, (2500, 6))
        y = x @ [1, -1, 0.5, 0, 0, 0] > 0.5
        x[5] *= 1000
        scores.append(PerceptronClassifier().fit(x[:500], y[:500]).score(x[500:], y[500:]))
    assert np.mean(scores) > 0.85


def test_confidence_on_a_small_collinear_table():
    (x, y), (unseen, truth) = sensors(130, 3), sensors(2000, 3, seed=1)
    probabilities = train((x, y), holdout=0).model.predict_proba(unseen)
    accuracy = np.mean(probabilities.argmax(1) == truth)
    assert accuracy > 0.7 and abs(probabilities.max(1).mean() - accuracy) < 0.15


@pytest.mark.parametrize("seed", range(5))
def test_features_that_hide_nothing_start_from_zero(seed):
    x, random = sensors(600, seed=seed)[0], np.random.default_rng(seed + 9)
    x, wide = x - 100, random.normal(size=(600, 200))
    assert start_of(x, (x.mean(1) > 0).astype(int)) == "zeros"
    assert start_of(x, random.integers(4, size=600)) == "zeros"
    assert start_of(wide, (wide.sum(1) > 0).astype(int)) == "zeros"
    assert start_of(np.full_like(x, 0.5), random.integers(2, size=600)) == "zeros"


def test_a_stream_starts_from_zero():
    streams = (PerceptronClassifier(init=init) for init in (None, "zeros"))
    assert_equal(*(model.partial_fit(X, Y, classes=range(40)).coef_ for model in streams))


def test_what_it_cannot_start_is_refused():
    for x, y, options, lack in (
        (sparse.csr_array(np.tile(X * (np.quantile(X, 0.8) < X), 9)), Y, {}, "dense rows"),
        (X, Y, {"multiclass": "ovr"}, "the joint rule"),
        (X, Y % 2, {"activation": "sigmoid"}, "step units"),
    ):
        with pytest.raises(InputError, match=f"lda needs {lack}"):
            PerceptronClassifier(init="lda", **options).fit(x, y)
    assert PerceptronClassifier(init="lda").fit(X, Y % 5).pairs_ is None  # it picks the joint rule
    with pytest.raises(InputError, match="all the rows at once"):
        PerceptronClassifier(init="lda").partial_fit(X, Y, classes=range(40))
    with pytest.raises(InputError, match="lda needs training rows"):
        Perceptron(3, init="lda")


def test_going_on_equals_one_long_run(tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "LARGE_PROBE", 100)  # where the start decides the batch size
    first = train((X, Y), epochs=2, logdir=tmp_path)
    rest, whole = train((X, Y), epochs=4, resume=first.folder), train((X, Y), epochs=4)
    assert_equal(rest.model.state_dict(), whole.model.state_dict())
    warm = PerceptronClassifier(max_iter=1, warm_start=True).fit(X, Y).fit(X, Y).fit(X, Y)
    np.testing.assert_allclose(warm.coef_, PerceptronClassifier(max_iter=3).fit(X, Y).coef_)


def test_its_confidence_is_honest():
    probabilities = train((X, Y), holdout=0).model.predict_proba(UNSEEN_X)
    accuracy = np.mean(probabilities.argmax(1) == UNSEEN_Y)
    assert accuracy - 0.1 < probabilities.max(1).mean() < accuracy + 0.02


def test_a_wide_spectrum_under_a_drifting_baseline_is_learnt():
    random, y = np.random.default_rng(0), np.arange(1200) % 2
    bands = np.exp(-(((np.linspace(0, 1, 600) - random.random((6, 1))) / 0.1) ** 2))
    amounts = random.normal(size=(1200, 6)) * [0.005, 0.1, 0.1, 0.1, 0.1, 0.1]
    amounts[:, 0] += 0.02 * y
    x = amounts @ bands + random.normal(size=(1200, 1)) + random.normal(0, 1e-3, (1200, 600))
    default, from_zero = (
        PerceptronClassifier(init=init).fit(x[:200], y[:200]).score(x[200:], y[200:])
        for init in (None, "zeros")
    )
    assert default > 0.9 > from_zero


def test_a_noisy_spectrum_with_as_many_rows_as_bands_is_not_learnt_by_heart():
    random, y = np.random.default_rng(0), np.arange(2400) % 2
    band = np.exp(-(((np.linspace(0, 1, 400) - 0.5) / 0.1) ** 2))
    x = y[:, None] * band + 10 * random.normal(size=(2400, 1)) + random.normal(size=(2400, 400))
    run = train((x[:400], y[:400]), holdout=0)
    assert run.results["options"]["init"] == "lda"
    assert np.mean(run.model.predict(x[400:]) == y[400:]) > 0.97
