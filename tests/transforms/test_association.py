import numpy as np
import pytest
import torch

from tests.helpers import accuracy_of
from torch_perceptron import train
from torch_perceptron.training.loader import Loader
from torch_perceptron.transforms import Association


def fitted(x, shape=(28, 28), filters=8, seed=0, labels=None):
    labels = np.zeros(len(x), int) if labels is None else labels
    layer = Association(shape, filters)
    layer.fit(Loader(x, labels), seed)
    return layer


def test_it_beats_the_pixels_by_far():
    pixels, units = (train("mnist-sample", digits="all", association=on) for on in (False, True))
    assert accuracy_of(units) > 0.97 > 0.92 > accuracy_of(pixels)


def test_it_depends_on_the_seed_and_not_on_the_labels(sample):
    x, y, *_ = sample
    assert fitted(x).filters.equal(fitted(x, labels=y).filters)
    assert not fitted(x).filters.equal(fitted(x, seed=1).filters)
    assert not list(fitted(x).parameters())


def test_its_bytes_do_not_depend_on_how_the_sums_are_done(sample, monkeypatch):
    layer, x = fitted(sample[0], filters=64), torch.from_numpy(sample[2][:100])
    usual, convolve = layer(x), torch.nn.functional.conv2d
    assert usual.equal(torch.cat([layer(row) for row in x.split(1)]))
    with torch.autocast("cpu"):
        assert usual.equal(layer(x))
    monkeypatch.setattr(
        torch.nn.functional, "conv2d", lambda a, b, **k: convolve(a.double(), b.double(), **k)
    )
    assert usual.dtype == torch.uint8 and usual.equal(layer(x))


@pytest.mark.parametrize("shape", [(2, 2), (8, 8), (5, 40), (33, 20, 3), (64, 64)])
@pytest.mark.parametrize("top", [0, 255])
def test_any_size_of_image_even_blank(shape, top):
    x = np.random.default_rng(0).integers(top + 1, size=(3, np.prod(shape)), dtype=np.uint8)
    layer = fitted(x, shape)
    features = layer(torch.from_numpy(x))
    assert features.shape == (3, layer.out_features) and features.any() == bool(top)
    assert layer.in_the_image(features.numpy()).shape == (3, *shape[:2])


@pytest.mark.parametrize("digits", ["4 9", "1 2 3 --multiclass ovo"])
def test_its_run_shows_the_filters_and_can_be_evaluated(command, cli, digits):
    run = command(f"--dataset mnist-sample --association --filters 8 --epochs 2 --digits {digits}")
    assert f"{run.results['test']['accuracy']:.2%}" in cli("evaluate", run.folder).out
    assert (run.folder / "filters.png").exists()
