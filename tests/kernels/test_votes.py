"""The short cuts of prediction give what the plain definitions give."""

import numpy as np
import pandas as pd
import pytest
import torch

from torch_perceptron import InputError, PerceptronClassifier
from torch_perceptron.kernels import scoring, votes
from torch_perceptron.training.multiclass import ClassMap
from torch_perceptron.training.snapshot import Snapshot

FORMS = [np.uint8, np.float32, np.int64, np.asfortranarray, torch.tensor]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
@pytest.mark.parametrize(("classes", "noise"), [(4, 0), (7, 1), (12, 30)])
def test_the_search_equals_the_vote(form, classes, noise):
    """Small whole numbers make ties, and noise makes classes that beat each other in a ring."""
    random, class_map = np.random.default_rng(classes), ClassMap(classes)
    own = class_map.signs.T @ random.integers(-3, 4, (classes, 20))
    pairs = (own + random.integers(-noise, noise + 1, own.shape)).astype(float)
    x, weight, bias = random.integers(4, size=(6000, 19)).astype(float), pairs[:, 1:], pairs[:, 0]
    expected = class_map.decision(torch.tensor(x @ weight.T / 2 + bias)).argmax(1)
    model = Snapshot({"weight": weight, "bias": bias}, class_map, divisor=2)
    np.testing.assert_array_equal(model.predict(form(x)), expected)
    found = votes.unbeaten(form(x), weight, 2 * bias, *class_map.own_units)
    assert (found < 0).any() and np.mean(found >= 0) > (0.5 if noise < 2 else 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("units", [1, 3, 40])
def test_columns_score_as_rows_do(dtype, units):
    random = np.random.default_rng(units)
    x, weight = (random.integers(-9, 9, (count, 70)).astype(dtype) for count in (9000, units))
    columns, expected = pd.DataFrame(x).to_numpy(), x @ weight.T
    assert np.isfortran(columns)
    np.testing.assert_array_equal(scoring.scores(columns, weight), expected)
    np.testing.assert_array_equal(scoring.scores(columns[5:-5], weight), expected[5:-5])
    np.testing.assert_array_equal(
        scoring.best_unit(columns, weight, np.zeros(units)), expected.argmax(1)
    )


@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_gap_in_a_large_frame_is_named(classes, value):
    frame, y = pd.DataFrame(np.eye(70)[np.arange(9000) % classes]), np.arange(9000) % classes
    model = PerceptronClassifier(max_iter=1).fit(frame, y)
    frame.iloc[8000, 50] = value  # in a column whose weights are 0
    for call in (model.predict, lambda x: model.fit(x, y)):
        with pytest.raises(InputError, match="row 8001, column 51"):
            call(frame)


@pytest.mark.parametrize("classes", [3, 4, 13])
def test_counting_equals_the_class_map(classes):
    class_map = ClassMap(classes)
    scores = np.random.default_rng(classes).integers(-3, 4, (9000, class_map.units)) / 4
    expected = class_map.decision(torch.tensor(scores)), class_map.logits(torch.tensor(scores))
    np.testing.assert_array_equal(votes.count(scores, classes), expected)
