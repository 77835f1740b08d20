import multiprocessing
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from joblib import parallel_config
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from torch_perceptron import PerceptronClassifier

# scikit-learn waives this for its own Perceptron: a row of weight 2 is one step, not two.
WAIVED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are not repetitions"
    for kind in ("dense", "sparse")
}


@pytest.fixture
def digits(sample):
    return sample[0][:640], sample[1][:640]


@parametrize_with_checks([PerceptronClassifier()], expected_failed_checks=lambda _: WAIVED)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_partial_fit_over_whole_batches_is_one_pass(digits, average, multiclass):
    options = {"shuffle": False, "average": average, "multiclass": multiclass}
    whole = PerceptronClassifier(max_iter=1, **options).fit(*digits)
    pieces = PerceptronClassifier(**options)
    for rows in np.split(np.arange(640), [32, 128, 160]):
        pieces = pickle.loads(pickle.dumps(pieces))
        pieces.partial_fit(digits[0][rows], digits[1][rows], classes=range(10))
    np.testing.assert_array_equal(pieces.coef_, whole.coef_)
    np.testing.assert_array_equal(pieces.intercept_, whole.intercept_)


def test_a_warm_start_goes_on_where_the_last_fit_stopped(digits):
    whole = PerceptronClassifier(max_iter=4).fit(*digits)
    halves = PerceptronClassifier(max_iter=2, warm_start=True).fit(*digits).fit(*digits)
    np.testing.assert_array_equal(halves.coef_, whole.coef_)
    assert [e.updates for e in halves.history_] == [e.updates for e in whole.history_[2:]]


def test_given_initial_weights():
    model = PerceptronClassifier(max_iter=1, batch_size=1, average=False, shuffle=False)
    model.fit([[1, 0], [0, 1]], [0, 1], coef_init=[0.5, 3.0], intercept_init=[-0.25])
    assert (model.coef_.tolist(), model.intercept_.tolist()) == ([[-0.5, 3.0]], [-1.25])


@pytest.mark.parametrize(
    "convert",
    [
        torch.tensor,
        lambda x: torch.tensor(x, dtype=torch.float16, requires_grad=True),
        pd.DataFrame,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda x: x.astype(">i4"),
        lambda x: x.astype(np.uint16),
        lambda x: x.astype(object),
        lambda x: x.astype(np.longdouble),
        lambda x: torch.tensor(x).to(torch.uint16),
        sparse.csr_matrix,
        sparse.coo_array,
        sparse.csc_array,
        sparse.lil_array,
        lambda x: torch.tensor(x).to_sparse(),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),  # read-only
    ],
)
def test_every_container_gives_the_same_model(digits, convert):
    x, y = digits
    as_given = {"max_iter": 2, "standardize": False, "margin": 0}
    expected = PerceptronClassifier(max_iter=2).fit(x, y)
    model = PerceptronClassifier(**as_given).fit(convert(x), torch.tensor(y))
    np.testing.assert_array_equal(model.coef_, expected.coef_)
    assert model.score(convert(x), torch.tensor(y)) == expected.score(x, y)


def test_its_module_gives_its_scores(digits):
    model = PerceptronClassifier(multiclass="ovr").fit(*digits)
    scores = model.module_.score(torch.tensor(digits[0])).detach()
    np.testing.assert_allclose(scores, model.decision_function(digits[0]), atol=1e-6)


def test_class_weights_are_sample_weights(digits):
    x, y = digits
    by_class = PerceptronClassifier(class_weight={3: 5}).fit(x, y)
    by_row = PerceptronClassifier().fit(x, y, sample_weight=np.where(y == 3, 5, 1))
    np.testing.assert_array_equal(by_class.coef_, by_row.coef_)
    assert not np.array_equal(by_class.coef_, PerceptronClassifier().fit(x, y).coef_)


def test_early_stopping_and_tol(sample):
    x, y = sample[0], sample[1] % 2
    model = PerceptronClassifier(early_stopping=True, n_iter_no_change=2).fit(x, y)
    accuracies = [epoch.validation_accuracy for epoch in model.history_]
    assert model.stop_reason_ == "stalled" and np.argmax(accuracies) + 3 == model.n_iter_
    assert PerceptronClassifier(tol=0.5, n_iter_no_change=3).fit(x, y).n_iter_ == 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("workers", ["threading", "loky"])
def test_in_a_pipeline_a_search_and_a_calibrator(workers):
    x, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), PerceptronClassifier())
    grid = {"perceptronclassifier__margin": [0, 1]}
    with parallel_config(workers, n_jobs=2):
        together = GridSearchCV(pipeline, grid, n_jobs=2).fit(x, y)
    assert together.best_score_ == GridSearchCV(pipeline, grid).fit(x, y).best_score_ > 0.95
    assert CalibratedClassifierCV(pipeline).fit(x, y).predict_proba(x[:1])[0, 0] > 0.6


def weights_after_two_epochs(x, y):
    return PerceptronClassifier(max_iter=2).fit(x, y).coef_


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_forked_worker_can_train_after_its_parent_has(sample):
    expected = weights_after_two_epochs(*sample[:2])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        got = pool.apply_async(weights_after_two_epochs, sample[:2]).get(timeout=30)
    np.testing.assert_array_equal(got, expected)


def test_it_leaves_the_callers_things_alone(digits):
    x, y, weights = digits[0].astype(float), digits[1].copy(), np.ones(640)

    def world():
        seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return pickle.dumps((seeds, torch.get_num_threads(), x, y, weights))

    before = world()
    options = {"random_state": None, "init": "normal", "class_weight": "balanced"}
    PerceptronClassifier(**options).fit(x, y, sample_weight=weights).predict(x)
    assert world() == before


@pytest.mark.parametrize(
    "name, value",
    [("max_iter", 0), ("eta0", np.nan), ("tol", -1), ("multiclass", "all"), ("average", 10)],
)
def test_a_bad_parameter_is_named(digits, name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        PerceptronClassifier(**{name: value}).fit(*digits)


def test_without_an_intercept_an_initial_one_is_not_kept():
    model = PerceptronClassifier(fit_intercept=False).fit([[-1], [1]], [0, 1], intercept_init=[5])
    assert model.intercept_.tolist() == [0] and model.score([[-1], [1]], [0, 1]) == 1


def test_partial_fit_refuses_a_rate_of_zero():
    with pytest.raises(ValueError, match=r"^eta0 must"):
        PerceptronClassifier(eta0=0).partial_fit([[0], [1]], [0, 1], classes=[0, 1])
