"""Sparse rows as they come: some columns far larger than the rest, or some rows far longer."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.preprocessing import normalize

from tests.helpers import as_version, assert_equal
from torch_perceptron import PerceptronClassifier, load, train
from torch_perceptron.data import loading
from torch_perceptron.pipeline import classifier
from torch_perceptron.transforms import ScaleDown


def as_sparse_tensor(x):
    return torch.tensor(x).to_sparse()


@pytest.fixture(scope="module")
def counts():
    """Word counts, whose class shows in the first hundred words."""
    random, y = np.random.default_rng(0), np.arange(1200) % 2
    rates = np.full((2, 600), 0.03)
    rates[0, :50] = rates[1, 50:100] = 0.12
    return random.poisson(rates[y]).astype(float), y


@pytest.fixture(scope="module")
def with_incomes(counts):
    x, y = counts
    incomes = np.random.default_rng(0).lognormal(10, 1, len(y))
    return sparse.csr_array(np.column_stack([x, incomes])), y


@pytest.mark.parametrize("options", [{}, {"activation": "sigmoid"}, {"penalty": "l1"}], ids=str)
def test_a_few_long_rows_do_not_set_the_defaults(counts, options):
    x, y = counts[0].copy(), counts[1]
    x[:5, -1] = 5000  # as in a post that holds an encoded picture
    model = PerceptronClassifier(standardize=False, **options)
    assert model.fit(sparse.csr_array(x[:900]), y[:900]).score(x[900:], y[900:]) > 0.85


def test_a_large_column_does_not_drown_the_others(with_incomes, tmp_path):
    x, y = with_incomes
    plain = PerceptronClassifier(standardize=False).fit(x[:900], y[:900])
    model = PerceptronClassifier().fit(x[:900], y[:900])
    assert plain.score(x[900:], y[900:]) < 0.6 < 0.85 < model.score(x[900:], y[900:])
    np.testing.assert_allclose(model.decision_function(x), x @ model.coef_[0] + model.intercept_)
    for rows in (x[:900], x[:900].toarray()):
        assert model.partial_fit(rows, y[:900]).score(x[900:], y[900:]) > 0.85

    run = train((x[:900], y[:900]))
    run.model.save(tmp_path / "model")
    said = load(tmp_path / "model").predict(x[900:])
    assert np.mean(said == y[900:]) > 0.85 and "Scaled down" in str(run.results["notes"])
    np.testing.assert_array_equal(said, run.model.predict(x[900:].toarray()))
    assert sparse.issparse(load(tmp_path / "model").transforms(x))
    rows = torch.tensor(x.toarray())
    for model in (run.model, train((x.toarray(), y)).model):
        torch.testing.assert_close(model(rows.to_sparse()), model(rows), rtol=1e-5, atol=1e-4)


def test_one_hot_columns_count_where_they_are_few():
    random, y = np.random.default_rng(0), np.arange(600) % 2
    columns = [np.eye(2)[y], random.uniform(0, 1000, (600, 8)), np.zeros((600, 10))]
    x = sparse.csr_array(np.column_stack(columns))
    assert PerceptronClassifier().fit(x, y).score(x, y) > 0.99


def test_a_table_of_bytes_learns_as_its_floats_do():
    random, y = np.random.default_rng(0), np.arange(600) % 2
    x = np.column_stack([np.eye(2)[y], random.integers(18, 90, (600, 3))]).astype(np.uint8)
    models = [PerceptronClassifier().fit(r, y).partial_fit(r, y) for r in (x, x.astype(float))]
    assert_equal(*(model.module_.state_dict() for model in models))


@pytest.mark.parametrize("change", [np.sign, normalize, lambda x: 1e6 * normalize(x)])
def test_even_columns_are_left_alone(counts, change):
    x, y = sparse.csr_array(change(counts[0])), counts[1]
    assert_equal(*(train((x, y), standardize=on).model.state_dict() for on in (True, False)))


def test_a_run_resumes_on_the_scale_that_it_had(with_incomes, tmp_path, monkeypatch):
    def resumed(folder):
        return train(with_incomes, resume=folder, epochs=4).model.state_dict()

    first = train(with_incomes, epochs=2, logdir=tmp_path)
    assert_equal(resumed(first.folder), train(with_incomes, epochs=4).model.state_dict())

    with monkeypatch.context() as patch:  # a run of version 1
        patch.setattr(ScaleDown, "if_needed", lambda _: None)
        first = train(with_incomes, epochs=2, logdir=tmp_path, run_name="old")
    as_version(first, 1)
    whole = train(with_incomes, epochs=4, standardize=False)
    assert_equal(resumed(first.folder), whole.model.state_dict())


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, as_sparse_tensor])
def test_a_filled_table_learns_the_same_in_a_sparse_format(form):
    x, y = load_wine(return_X_y=True)
    for fit in (
        lambda rows: PerceptronClassifier().fit(rows, y).module_,
        lambda rows: PerceptronClassifier().partial_fit(rows, y, [0, 1, 2]).module_,
        lambda rows: train((rows, y)).model,
    ):
        assert_equal(fit(form(x)).state_dict(), fit(x).state_dict())


def test_a_filled_table_resumes_from_version_2_uncentred(tmp_path, monkeypatch):
    x, y = load_wine(return_X_y=True)
    data = sparse.csr_array(x), y
    with monkeypatch.context() as patch:
        patch.setattr(loading, "is_thin", sparse.issparse)
        first, whole = train(data, epochs=2, logdir=tmp_path), train(data, epochs=6)
    as_version(first, 2)
    second = train(data, resume=first.folder, epochs=4, logdir=tmp_path)
    third = train(data, resume=second.folder, epochs=6)
    assert_equal(third.model.state_dict(), whole.model.state_dict())


def test_sparse_rows_are_centred_a_block_at_a_time(counts, monkeypatch):
    x, y = counts
    model, heights = train((x, y)).model, []
    model.transforms.register_forward_hook(lambda _, given, rows: heights.append(len(rows)))
    monkeypatch.setattr(classifier, "VALUES_AT_ONCE", 100 * x.shape[1])
    np.testing.assert_array_equal(model.predict(sparse.csr_array(x)), model.predict(x))
    assert max(heights) == 100


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "lay_out",
    [lambda w: np.repeat(w, 2, 1)[:, ::2], lambda w: w[:, ::-1].copy()[:, ::-1], np.asfortranarray],
)
def test_assigned_weights_may_lie_any_way_in_memory(counts, classes, lay_out):
    x, y = sparse.csr_array(counts[0]), np.arange(1200) % classes
    model = PerceptronClassifier(max_iter=1).fit(x, y)
    expected, model.coef_ = model.decision_function(x), lay_out(model.coef_)
    np.testing.assert_array_equal(model.decision_function(x), expected)


def test_other_forms_of_the_same_rows(counts):
    x, y = counts[0][:200, :60], counts[1][:200]
    model = train((sparse.csr_array(x), y)).model
    expected = model.predict(x)
    np.testing.assert_array_equal(model.predict(torch.tensor(x).to_sparse(1)), expected)
    assert model.predict(sparse.coo_array(x[3])) == expected[3]
    frames = pd.DataFrame(x), pd.DataFrame(x).astype(pd.SparseDtype(float, 0))
    assert_equal(*(train((frame, y)).model.state_dict() for frame in frames))
