"""Sets of pictures as people have them: photographs, cut-outs, scans and instruments' files."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image

from tests.helpers import assert_equal
from torch_perceptron import InputError, PerceptronClassifier, load, train


@pytest.fixture(scope="module")
def digits(sample):
    x, y = sample[:2]
    return x[y < 2][:200].reshape(-1, 28, 28), y[y < 2][:200]


def saved(folder, pictures, labels, suffix="png"):
    files = [folder / str(label) / f"{at:04}.{suffix}" for at, label in enumerate(labels)]
    for picture, file in zip(pictures, files, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        picture.save(file)
    return files


def views(classes, seed):
    """Each class is a spot of one photograph, a little shifted, in changing light."""
    random, photograph = np.random.default_rng(seed), load_sample_image("china.jpg")[::4, ::4]
    y = np.arange(20 * classes) % classes
    corners = 16 * np.c_[y // 8, y % 8] + 10 + random.integers(2, size=(len(y), 2))
    x = np.stack([photograph[top : top + 16, left : left + 16] for top, left in corners])
    return (x * random.uniform(0.5, 1, (len(y), 1, 1, 1))).astype(np.uint8), y


@pytest.mark.parametrize("classes", [10, 40])
@pytest.mark.parametrize("way", ["train", "bytes", "floats"])
def test_photographs_are_learnt(classes, way):
    (x, y), (unseen, truth) = views(classes, 0), views(classes, 1)
    if way != "train":
        x, unseen = (part.reshape(len(y), -1) for part in (x, unseen))
        x, unseen = (x / 255, unseen / 255) if way == "floats" else (x, unseen)
    model = train((x, y)).model if way == "train" else PerceptronClassifier().fit(x, y)
    assert np.mean(model.predict(unseen) == truth) > 0.9


def test_digits_keep_their_batches(digits):
    assert train(digits).results["options"]["batch_size"] == 32


def test_a_stream_goes_on_from_photographs_with_steps_of_the_same_size():
    x, y = views(10, 0)
    x = x.reshape(len(y), -1)
    model = PerceptronClassifier().fit(x, y)
    assert model.partial_fit(x, y).score(x, y) > 0.95


def sideways(image):
    picture = Image.fromarray(np.rot90(image))
    picture.getexif()[ExifTags.Base.Orientation] = 6
    return picture


@pytest.mark.parametrize(
    "store",
    [
        sideways,
        lambda image: Image.fromarray(255 - image).convert("RGB").quantize(16),
        lambda image: Image.fromarray(image).convert("RGBA"),
        lambda image: Image.fromarray(image).convert("CMYK"),
        lambda image: Image.fromarray(image.astype(np.uint16) * 257),
    ],
)
def test_pictures_are_learnt_as_they_are_predicted(digits, store):
    x, y = digits
    model = train((list(map(store, x[:150])), y[:150])).model
    assert np.mean(model.predict(list(map(store, x[150:]))) == y[150:]) > 0.95


def test_cut_outs_of_any_shade_share_one_paper(tmp_path, digits):
    x, y = digits
    shades = np.random.default_rng(0).integers(100, 220, len(x))
    pictures = [
        Image.fromarray(np.dstack([np.full_like(image, shade), image]))
        for image, shade in zip(x, shades, strict=True)
    ]
    files = saved(tmp_path / "set", pictures, y)
    model = load(train(tmp_path / "set", logdir=tmp_path / "runs").folder)
    assert np.mean(model.predict(files) == y) > 0.97


@pytest.mark.parametrize(
    ("kind", "black", "white"),
    [("i4", -900, -200), ("f4", -25, -5), ("f4", 0, 0.001), ("f4", -1, 1), ("u2", 29000, 29100)],
)
def test_an_instruments_range_is_kept(tmp_path, digits, kind, black, white):
    x, y = digits
    levels = (black + x / 255 * (white - black)).astype(kind)
    if kind == "f4":
        levels[:, 0, 0] = -9999
    files = saved(tmp_path / "set", map(Image.fromarray, levels), y, "tif")
    run = train(tmp_path / "set", logdir=tmp_path / "runs")
    assert run.results["test"]["accuracy"] > 0.95
    assert np.mean(load(run.folder).predict(files) == y) > 0.95


@pytest.mark.parametrize(("tint", "every"), [((60, -30, 0), 250), ((7, 0, -7), 2)])
def test_rare_or_pale_colour_is_kept(tmp_path, tint, every):
    y = (np.arange(500) % every == 1).astype(int)
    x = np.random.default_rng(0).integers(100, 150, (500, 8, 8, 1)) + y[:, None, None, None] * tint
    files = saved(tmp_path, map(Image.fromarray, x.astype(np.uint8)), y)
    model = train(tmp_path, holdout=0).model
    assert model.schema.image_shape == (8, 8, 3)
    assert_equal(model.predict(files), y)


def test_runs_inside_the_folder_are_no_class(tmp_path, digits, cli):
    saved(tmp_path, map(Image.fromarray, digits[0]), digits[1])
    first, second = (train(tmp_path, logdir=tmp_path / "runs") for _ in range(2))
    assert_equal(first.model.state_dict(), second.model.state_dict())
    assert cli("evaluate", first.folder).status == 0


def test_an_empty_folder_hides_no_classes(tmp_path, digits):
    saved(tmp_path / "images", map(Image.fromarray, digits[0]), digits[1])
    (tmp_path / "annotations").mkdir()
    assert train(tmp_path).model.classes == [0, 1]


def test_a_class_may_be_called_train(tmp_path, digits):
    saved(tmp_path, map(Image.fromarray, digits[0]), np.array(["train", "test_tube"])[digits[1]])
    with pytest.raises(InputError, match="--classes all"):
        train(tmp_path)
    assert train(tmp_path, digits="all").model.classes == ["test_tube", "train"]


def test_grids_that_are_no_pixels_are_said_to_be_numbers(digits):
    x, y = digits
    assert "plain numbers" in train((x / 127.5 - 1, y)).results["notes"][0]
    assert not train((x, y)).results["notes"]


@pytest.mark.parametrize("stray", [-999, -500])
def test_one_stray_pixel_does_not_set_the_scale(tmp_path, digits, stray):
    levels = digits[0].astype(np.float32) / 255
    levels[7, 0, 0] = stray
    saved(tmp_path, map(Image.fromarray, levels), digits[1], "tif")
    assert train(tmp_path).results["test"]["accuracy"] > 0.95


def test_a_trace_of_colour_leaves_digits_like_mnist(tmp_path, digits):
    x = digits[0][..., None] * [1, 1, 0.96]
    saved(tmp_path, map(Image.fromarray, x.astype(np.uint8)), digits[1])
    assert train(tmp_path).model.schema.centred


def test_an_empty_training_folder_is_refused(tmp_path, digits):
    saved(tmp_path / "test", map(Image.fromarray, digits[0]), digits[1])
    (tmp_path / "train").mkdir()
    with pytest.raises(InputError, match="train holds no images"):
        train(tmp_path)


def test_one_long_row_does_not_pass_for_photographs():
    x = np.random.default_rng(0).normal(size=(30, 200))
    x[3] *= 100
    assert train((x, np.arange(30) % 2), holdout=0).results["options"]["batch_size"] == 32
