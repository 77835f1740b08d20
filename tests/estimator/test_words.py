"""Defaults on word counts, and streams of hashed text."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from tests.helpers import assert_equal
from torch_perceptron import InputError, PerceptronClassifier, train
from torch_perceptron.training.learner import Learner


def counts(y, length=100, own=0.05, words=3000):
    """Words by Zipf's law, of which a share `own` comes from the class's own 40."""
    random, chances = np.random.default_rng(0), 1 / np.arange(1, words + 1)
    rows = np.repeat(np.arange(len(y)), random.poisson(length, len(y)))
    common = random.choice(words, len(rows), p=chances / chances.sum())
    special = 500 + 40 * y[rows] + random.integers(40, size=len(rows))
    columns = np.where(random.random(len(rows)) < own, special, common)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (len(y), words))


UNEVEN = (np.arange(6000) % 8 == 0).astype(int)


def test_the_smaller_class_is_found_in_raw_counts():
    x, y = counts(UNEVEN, own=0.02), UNEVEN
    ours, theirs = (
        f1_score(y[3000:], model.fit(x[:3000], y[:3000]).predict(x[3000:]))
        for model in (PerceptronClassifier(), LinearSVC())
    )
    assert ours > theirs - 0.05


def test_a_rare_class_is_found_in_word_marks():
    y = (np.arange(8000) % 25 == 0).astype(int)
    x = counts(y, length=40, own=0.07).sign()
    ours, theirs = (
        f1_score(y[3000:], model.fit(x[:3000], y[:3000]).predict(x[3000:]))
        for model in (PerceptronClassifier(), LinearSVC())
    )
    assert ours > theirs - 0.03
    assert PerceptronClassifier().fit(normalize(x), y).n_iter_ == 10


def test_one_pass_finds_it_too():
    x, y = normalize(counts(UNEVEN, own=0.1)), UNEVEN
    models = PerceptronClassifier(), SGDClassifier(random_state=0)
    for model in models:
        for start in range(0, 5000, 500):
            model.partial_fit(x[start : start + 500], y[start : start + 500], [0, 1])
    ours, theirs = (f1_score(y[5000:], model.predict(x[5000:])) for model in models)
    assert ours > theirs - 0.05


def test_a_few_short_texts_in_many_classes():
    y = np.arange(2200) % 20
    x = counts(y, length=10, own=0.4, words=1500)
    ours, theirs = (
        model.fit(x[:200], y[:200]).score(x[200:], y[200:])
        for model in (PerceptronClassifier(), LinearSVC())
    )
    assert ours > theirs - 0.02


def lead_over_svc(x, y):
    ours, theirs = (
        model.fit(x[::2], y[::2]).score(x[1::2], y[1::2])
        for model in (PerceptronClassifier(), LinearSVC())
    )
    return ours - theirs


def test_texts_of_classes_with_a_long_tail():
    y = np.random.default_rng(0).zipf(1.5, 5000)
    y = y[y <= 20] - 1
    assert lead_over_svc(TfidfTransformer().fit_transform(counts(y, own=0.04)), y) > -0.01


def test_scaled_counts_that_point_one_way():
    y = np.arange(3000) // 2 % 2
    lengths = np.random.default_rng(0).integers(50, 400, len(y))
    assert lead_over_svc(normalize(counts(y, lengths, own=0.01)), y) > -0.01


def test_a_small_vocabulary_gets_the_joint_rule_and_categories_get_pairs():
    y = np.arange(4000) % 5
    words = counts(y, length=10, own=0.2, words=800)
    columns = 80 * np.arange(10) + np.random.default_rng(0).integers(80, size=(len(y), 10))
    one_hot = np.zeros((len(y), 800))
    np.put_along_axis(one_hot, columns, 1, 1)
    assert [len(PerceptronClassifier().fit(x, y).coef_) for x in (words, one_hot)] == [5, 10]


def test_tfidf_learns_the_same_when_dense():
    y = np.arange(600) % 3
    x = TfidfTransformer().fit_transform(counts(y, length=10, own=0.2))
    for learn in (PerceptronClassifier().fit, lambda *data: train(data).model):
        scores = [learn(rows, y).decision_function(x) for rows in (x, x.toarray())]
        np.testing.assert_allclose(*scores, atol=1e-6)


def test_counts_get_the_same_defaults_when_dense():
    x, y = counts(UNEVEN[:500]), (np.arange(500) % 20 == 0)
    model = PerceptronClassifier(standardize=False)
    assert_equal(model.fit(x, y).coef_, model.fit(x.toarray(), y).coef_)


@pytest.mark.parametrize("form", ["one-hot", "tfidf"])
def test_only_counts_are_learnt_for_longer(form):
    x = counts(UNEVEN[:2000], words=800)
    x = (x > 0) * 1.0 if form == "one-hot" else TfidfTransformer().fit_transform(x)
    assert train((x, UNEVEN[:2000])).results["options"]["batch_size"] == 32


@pytest.mark.parametrize("change", [{"batch_size": 32}, {"activation": "sigmoid"}])
def test_the_margin_for_counts_does_not_outlive_their_rule(change):
    y = np.arange(3000) % 2
    x, model = counts(y), PerceptronClassifier(warm_start=True)
    twin = copy.deepcopy(model.fit(x[:200], y[:200])).set_params(intercept_scaling=1, **change)
    assert_equal(model.set_params(**change).fit(x, y).coef_, twin.fit(x, y).coef_)
    assert model.score(x, y) > 0.85


def test_a_long_call_that_is_cut_short_leaves_a_stream_as_it_was(monkeypatch):
    x, y = normalize(counts(UNEVEN)), UNEVEN
    model, expected = (PerceptronClassifier().partial_fit(x[:1000], y[:1000], [0, 1]) for _ in "ab")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Learner, "finish_epochs", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(x, y)
    assert_equal(model.coef_, expected.coef_)


def chunks(classes, words=3000):
    y = np.arange(2000) % classes
    x = normalize(counts(y, length=20, own=0.2, words=words))
    return [(x[at : at + 200], y[at : at + 200], range(classes)) for at in range(0, 2000, 200)]


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("options", [{}, {"average": False}, {"eta0": 0.3}])
def test_looking_at_the_weights_changes_nothing(classes, options):
    watched, alone = PerceptronClassifier(**options), PerceptronClassifier(**options)
    for x, y, known in chunks(classes):
        watched.partial_fit(x, y, known)
        seen, said = watched.coef_, alone.partial_fit(x, y, known).decision_function(x[:20])
        np.testing.assert_allclose(said, watched.decision_function(x[:20]), atol=1e-12)
    assert_equal(alone.coef_, seen)
    assert_equal(alone.intercept_, watched.intercept_)


@pytest.mark.parametrize("twin", [copy.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_a_stream_goes_its_own_way(twin):
    *first, last = chunks(3)
    model, expected = PerceptronClassifier(), PerceptronClassifier()
    for chunk in first:
        model.partial_fit(*chunk)
        expected.partial_fit(*chunk)
    other = twin(model)
    model.partial_fit(*first[0]).partial_fit(*first[1])
    assert_equal(other.coef_, expected.coef_)
    assert_equal(other.partial_fit(*last).coef_, expected.partial_fit(*last).coef_)


def test_weights_may_be_assigned_in_the_middle_of_a_stream():
    model = PerceptronClassifier(average=False)
    for x, y, known in chunks(2):
        model.partial_fit(x, y, known)
    model.coef_ = np.full((1, 3000), 7.0)
    assert (model.predict(x) == 1).all()
    assert np.median(model.partial_fit(x[:1], y[:1]).coef_) == 7


def test_an_overflow_leaves_a_stream_as_it_was():
    model, expected = PerceptronClassifier(margin=1), PerceptronClassifier(margin=1)
    for x, y, known in chunks(2):
        model.partial_fit(x, y, known)
        expected.partial_fit(x, y, known)
    with pytest.raises(InputError, match="overflowed"):
        model.partial_fit(x * 1e150, 1 - y)
    assert_equal(model.coef_, expected.coef_)


def test_a_call_on_a_few_words_does_not_read_out_every_weight():
    *first, (x, *_) = chunks(2, words=2**18)
    model = PerceptronClassifier()
    for chunk in first:
        model.partial_fit(*chunk)
    tracemalloc.start()
    model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < model.coef_.nbytes / 2
