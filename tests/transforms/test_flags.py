"""Columns of 0 and 1, which standardising must not magnify."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import as_version, assert_equal
from torch_perceptron import InputError, PerceptronClassifier, train
from torch_perceptron.training.loader import Loader
from torch_perceptron.transforms import Standardize, standardize


def beside_rare_flags(rows, seed=0):
    random = np.random.default_rng(seed)
    x = np.c_[random.normal(size=(rows, 5)), random.random((rows, 150)) < 0.02]
    return x, x[:, :5].sum(1) > 0


def fitted(*parts):
    layer = Standardize()
    for x in parts:
        layer.fit(Loader(x, np.zeros(len(x), np.int64)), 0)
    return layer


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
@pytest.mark.parametrize("rows", [200, 300_000])
def test_each_of_many_flags_has_its_rarer_value_at_1(dtype, rows):
    at = np.arange(rows)
    columns = [at % 50 == 0, at % 50 != 3, at % 2, 2 * (at % 50 == 0), at % 3]
    x = np.column_stack(columns).astype(dtype)
    wanted = [0.98, 0.98, 0.5, 0.28, columns[-1].std()]
    many = np.tile(x, 4)
    for layer in (fitted(many), fitted(*np.array_split(many, 7))):
        np.testing.assert_allclose(layer.std, 4 * wanted)
    np.testing.assert_allclose(fitted(x).std, x.std(0, float))


def test_a_later_count_of_2_does_not_magnify_its_column():
    flags = (np.arange(1000) % 100 == 0)[:, None] * np.ones(10)
    assert fitted(flags, 2 * flags).std[0] == pytest.approx(0.985)
    assert fitted(flags, 900 * flags).std[0] == pytest.approx(np.r_[flags, 900 * flags].std())


def test_rare_flags_do_not_drown_the_measurements():
    data, (x, y) = beside_rare_flags(400), beside_rare_flags(2000, seed=1)
    assert PerceptronClassifier().fit(*data).score(x, y) > 0.95
    assert np.mean(train(data).model.predict(x) == y) > 0.95


def test_word_marks_are_magnified_unless_beside_categories():
    x = (np.random.default_rng(0).random((500, 300)) < 0.02) * 1.0
    np.testing.assert_allclose(fitted(x).std, x.std(0))
    y = np.arange(500) % 2
    frame = pd.DataFrame(x).add_prefix("has ").assign(kind=np.where(y, "a", "b"))
    assert train((frame, y)).model.state_dict()["transforms.1.std"].min() > 0.9


def test_a_stream_learns_rare_flags_beside_noise():
    random, model = np.random.default_rng(0), PerceptronClassifier()
    x = np.c_[random.random((4000, 12)) < 0.03, random.normal(size=(4000, 30))]
    y = x[:, :8].any(1)
    for rows in np.split(np.arange(3000), 30):
        model.partial_fit(x[rows], y[rows], [False, True])
    assert model.score(x[3000:], y[3000:]) > 0.98


def test_a_run_of_version_6_resumes_with_its_flags_magnified(tmp_path, monkeypatch):
    data = beside_rare_flags(300)
    with monkeypatch.context() as patch:
        patch.setattr(standardize, "FLAG_ROUNDING", 0)
        first, whole = train(data, epochs=2, logdir=tmp_path), train(data, epochs=5)
    as_version(first, 6)
    rest = train(data, epochs=5, resume=first.folder)
    assert_equal(rest.model.state_dict(), whole.model.state_dict())
    (first.folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"needs the model\.safetensors"):
        train(data, epochs=5, resume=first.folder)
