import itertools

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageOps

from tests.drawings import FRAMED, KINDS, save_drawing
from tests.helpers import labels_of, read_file
from torch_perceptron import InputError, load, train
from torch_perceptron.utils import limits


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: x,
        lambda x: x.reshape(-1, 28, 28).astype(np.int64),
        lambda x: x.reshape(-1, 28, 28, 1).astype(np.float32) / 255,
        lambda x: x.reshape(-1, 1, 28, 28) / 255,
    ],
)
def test_pixels_in_any_usual_form(tmp_path, sample, digit_model, shape):
    x, y, test_x, test_y = (part[:200] for part in sample)
    arrays = {"x_train": shape(x), "y_train": np.eye(10)[y], "x_test": shape(test_x)}
    np.savez(tmp_path / "keras.npz", **arrays, y_test=test_y[:, None])
    train, test = read_file(tmp_path / "keras.npz")
    assert train.schema.image_shape == (28, 28) and train.schema.centred
    for got, expected in zip(
        (train.x, labels_of(train), test.x, labels_of(test)), (x, y, test_x, test_y), strict=True
    ):
        np.testing.assert_array_equal(got, expected)
    model = load(digit_model)
    np.testing.assert_array_equal(model.predict(torch.tensor(shape(x))), model.predict(x))
    assert model.predict(shape(x)[0]).tolist() == [model.predict(x)[0]]


def test_npy_labels_beside_the_file_or_in_a_column(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) % 3
    for name, array in {"X_a": x, "y_a": y, "other": x, "both": np.column_stack([x, y])}.items():
        np.save(tmp_path / name, array)
    for name, label in [("X_a", None), ("other", "y_a.npy"), ("both", "-1")]:
        rows, _ = read_file(tmp_path / f"{name}.npy", label=label)
        assert (rows.x.tolist(), labels_of(rows)) == (x.tolist(), y.tolist())
    with pytest.raises(InputError, match="has no labels"):
        read_file(tmp_path / "other.npy")


@pytest.mark.parametrize(
    "arrays, cause",
    [
        ({"data": [[1]]}, "needs arrays X and y"),
        ({"X": [[1], [2]], "y": [0]}, "has 2 rows"),
        ({"X": [[1, 2], [3, np.nan]], "y": [0, 1]}, "NaN in row 2, column 2"),
        ({"X": [[1], [2]], "y": [0.5, 1]}, "not continuous"),
        ({"X": [["a"], ["b"]], "y": [0, 1]}, "must hold numbers"),
        ({"X": [[1], [2]], "y": np.array([{}, {}])}, "plain arrays"),
        ({"X": np.zeros((2, 1_000_001), bool), "y": [0, 1]}, "past the limit"),
        ({"X": np.zeros((75003, 1)), "y": np.arange(75003) % 25001}, "25,001 classes"),
    ],
)
def test_bad_archives(command, tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    assert command("--dataset", tmp_path / "bad.npz").refused(cause)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.parquet", "x.csv.gz"])
def test_files_that_are_not_what_their_names_say(command, tmp_path, name):
    (tmp_path / name).write_bytes(b"\x93NUMPY cut short")
    assert command("--dataset", tmp_path / name).refused(name)


def test_a_folder_of_colour_images(command, cli, tmp_path):
    random = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (tmp_path / "paint" / name).mkdir(parents=True)
        for number in range(10):
            pixels = random.integers(90, size=(*random.integers(40, 90, 2), 3), dtype=np.uint8)
            pixels[5:30, :, channel] += 150
            Image.fromarray(pixels).save(tmp_path / "paint" / name / f"{number}.JPG")
    (tmp_path / "paint" / "notes.txt").touch()
    for options in ("--epochs 3", "--epochs 3 --association --filters 8"):
        run = command(options, "--dataset", tmp_path / "paint")
        assert run.results["test"]["accuracy"] == 1 and "notes.txt" in run.out
        assert cli("predict", run.folder, tmp_path / "paint" / "red").out.count(",red,") == 10


@pytest.mark.parametrize("parts", [("train", "val"), ("Training", "Testing")])
def test_folders_of_splits_are_not_classes(tmp_path, parts):
    for part, label in itertools.product(parts, "ab"):
        (tmp_path / part / label).mkdir(parents=True)
        Image.new("L", (9, 9)).save(tmp_path / part / label / "one.png")
    assert [labels_of(rows) for rows in read_file(tmp_path)] == [["a", "b"]] * 2


def test_a_label_column_applies_to_the_test_array_too(command, cli, tmp_path):
    np.save(path := tmp_path / "both.npy", [[0.5, 0], [2.5, 1]])
    run = command("--label -1 --dataset", path, "--test", path)
    assert run.results["test"]["accuracy"] == 1
    assert cli("predict", run.folder, path, "--label", -1).out.count("\n") == 3


@pytest.mark.parametrize("kind", KINDS)
def test_drawings_are_read_about_as_well_as_the_originals(tmp_path, sample, digit_model, kind):
    x, y, model, random = (
        sample[2][:50],
        sample[3][:50],
        load(digit_model),
        np.random.default_rng(0),
    )
    for number, pixels in enumerate(x):
        save_drawing(pixels, kind, tmp_path / f"{number:03}", random)
    assert np.sum(model.predict(tmp_path) == y) >= np.sum(model.predict(x) == y) - 3


@pytest.mark.parametrize("kind", FRAMED)
def test_what_surrounds_a_digit_is_not_taken_for_ink(sample, digit_model, kind):
    x, y, model = sample[2][:40], sample[3][:40], load(digit_model)
    digits = (Image.fromarray(row.reshape(28, 28)).resize((280, 280)) for row in x)
    said = model.predict([FRAMED[kind](digit) for digit in digits])
    assert np.sum(said == y) >= np.sum(model.predict(x) == y) - 3


def test_an_array_on_light_paper_is_read_as_its_picture_is(sample, digit_model):
    x, model = sample[2][:20].reshape(-1, 28, 28), load(digit_model)
    np.testing.assert_array_equal(model.predict((255 - x) / 255), model.predict(x))
    shifted = 255 - np.roll(x, 3, 2)
    pictures, before = [Image.fromarray(image.copy()) for image in shifted], shifted.copy()
    np.testing.assert_array_equal(model.predict_proba(shifted), model.predict_proba(pictures))
    np.testing.assert_array_equal(shifted, before)


def test_digits_saved_as_jpeg_are_still_like_mnist(tmp_path, sample, command, cli):
    for number, (row, label) in enumerate(zip(sample[0][:60], sample[1], strict=False)):
        (tmp_path / "jpg" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(row.reshape(28, 28)).save(tmp_path / f"jpg/{label}/{number}.jpg")
    Image.fromarray(np.roll(row.reshape(28, 28), 4, 1)).save(tmp_path / f"jpg/{label}/aside.png")
    run = command("--epochs 1 --dataset", tmp_path / "jpg")
    assert load(run.folder).schema.centred
    assert f"{run.results['test']['accuracy']:.2%}" in cli("evaluate", run.folder).out


@pytest.mark.parametrize("form", [list, np.array, lambda paths: list(map(Image.open, paths))])
def test_paths_and_pictures_train_as_their_folder_does(tmp_path, form):
    random = np.random.default_rng(0)
    for number in range(24):
        (folder := tmp_path / "ab"[number // 12]).mkdir(exist_ok=True)
        pixels = random.integers(256, size=(9 + number, 12), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number:02}.png")
    paths = sorted(map(str, tmp_path.glob("*/*")))
    model, expected = train((form(paths), ["a"] * 12 + ["b"] * 12)).model, train(tmp_path).model
    np.testing.assert_array_equal(model.predict_proba(form(paths)), expected.predict_proba(paths))


def seven(paper, ink, mode="L", width=3):
    picture = Image.new(mode, (300, 200), paper)
    ImageDraw.Draw(picture).line([(30, 20), (110, 20), (60, 140)], ink, width)
    return picture


@pytest.mark.parametrize(
    "picture",
    [
        seven(255, 0, width=1),
        seven(0, 255, width=20),
        seven(150, 110),
        ImageOps.expand(seven(255, 0), 2, 0),
        seven("white", "blue", "RGB").convert("P"),
        seven((0, 0, 0, 0), (255, 255, 255, 255), "RGBA"),
        seven(60_000, 9_000, "I").convert("I;16"),
        seven(255, 0, width=16).crop((28, 10, 120, 142)),
    ],
)
def test_a_drawn_seven_is_prepared_as_mnist_was(cli, tmp_path, digit_model, picture):
    picture.save(tmp_path / "seven.png")
    run = cli("predict", digit_model, tmp_path / "seven.png", "--save-inputs", tmp_path)
    assert run.out.splitlines()[1].split(",")[2] == "7"
    assert load(digit_model).predict(picture).tolist() == [7]
    with Image.open(tmp_path / "seven-2.png") as saved:  # the user's own file is not replaced
        seen = np.asarray(saved)
    assert np.ptp(np.nonzero(seen)[0]) + 1 == 20 and 40 < seen.sum() / 255 < 130
    assert np.abs((np.indices((28, 28)) * seen).sum((1, 2)) / seen.sum() - 14).max() <= 1


def test_blank_broken_and_huge_images_are_refused(cli, tmp_path, digit_model, monkeypatch):
    grain = np.random.default_rng(0).normal(180, 8, (400, 400)) + np.linspace(-40, 40, 400)
    path = tmp_path / "picture.png"
    blanks = [
        Image.new("L", (28, 28)),
        Image.new("RGBA", (90, 1)),
        Image.fromarray(grain.astype("u1")),
    ]
    for blank in blanks:
        blank.save(path)
        assert cli("predict", digit_model, path).refused("picture.png is blank")
    path.write_bytes(path.read_bytes()[:500])
    assert cli("predict", digit_model, path).refused("cannot be read as an image")
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 1000)
    assert cli("predict", digit_model, path).refused("160,000 pixels")
