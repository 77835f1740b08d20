"""With no number of epochs given, a run on many rows ends once its loss is level."""

import numpy as np
import pytest

from tests.helpers import assert_equal
from torch_perceptron import PerceptronClassifier, train


@pytest.fixture(scope="module")
def noisy():
    random, y = np.random.default_rng(0), np.arange(350_000) % 2
    return random.standard_normal((len(y), 4), np.float32) + y[:, None].astype(np.float32), y


def test_a_level_loss_ends_it_and_costs_no_accuracy(noisy):
    short, full = (PerceptronClassifier(max_iter=epochs).fit(*noisy) for epochs in (None, 10))
    assert (short.n_iter_, short.stop_reason_, full.n_iter_) == (3, "stalled", 10)
    assert short.score(*noisy) == pytest.approx(full.score(*noisy), abs=0.001)


def test_a_falling_loss_does_not():
    random = np.random.default_rng(0)
    x = random.standard_normal((350_000, 10))
    mixed = x * np.geomspace(1, 0.005, 10) @ np.linalg.qr(random.standard_normal((10, 10)))[0]
    assert PerceptronClassifier().fit(mixed, x.sum(1) > 0).n_iter_ == 10


@pytest.mark.parametrize(
    "options", [{"average": False}, {"shuffle": False}, {"penalty": "l1"}, {}], ids=str
)
def test_what_needs_every_epoch_gets_them(noisy, options):
    x, y = noisy
    labels = y if options else y * (np.arange(len(y)) < 2000)  # a rare class
    assert PerceptronClassifier(**options).fit(x, labels).n_iter_ == 10


def test_such_a_run_can_be_extended(noisy, tmp_path):
    first = train(noisy, logdir=tmp_path)
    assert "stalled, as the loss is level" in first.summary and len(first.history) < 6
    runs = train(noisy, resume=first.folder, epochs=6), train(noisy, epochs=6)
    assert_equal(*(run.model.state_dict() for run in runs))
