"""The small files that a class types by hand."""

import numpy as np
import pytest
from PIL import Image

from torch_perceptron import train
from torch_perceptron.report import charts, drawing

HEIGHTS = [121, 124, 133, 138, 142, 163, 171, 174, 182, 190]


@pytest.mark.parametrize(
    ("name", "values", "is_kept"),
    [
        ("Größe", HEIGHTS, True),
        ("Sample", HEIGHTS, False),
        ("mouse", [*range(101, 106), *range(201, 206)], False),
        ("agent", range(1, 11), False),
        ("score_rank", range(1, 11), False),
        ("hours", range(1, 11), True),
        ("Mass (g)", range(1, 11), True),
        ("pupil", range(1, 11), False),
        ("pupil", [9000 + height for height in HEIGHTS], False),
    ],
)
def test_a_measurement_typed_in_rising_order(tmp_path, name, values, is_kept):
    rows = (f"{value},{at % 3 / 2},{'ab'[at > 4]}\n" for at, value in enumerate(values))
    (tmp_path / "a.csv").write_text(f"{name},noise,label\n" + "".join(rows), encoding="utf-8")
    run = train(tmp_path / "a.csv")
    assert (name in run.model.schema.columns) == (f"read off {name}" in repr(run)) == is_kept


def test_a_trace_says_how_it_differs_from_the_textbook(command, tmp_path):
    (file := tmp_path / "or.csv").write_text("x1,x2,output\n0,0,0\n0,1,1\n1,0,1\n1,1,1\n")
    said = command("--trace --epochs 1 --dataset", file).out
    assert "--batch-size 1 is" in said and "--no-standardize takes" in said
    said = command("--trace --batch-size 1 --no-standardize --dataset", file).out
    assert "x = [0, 1]" in said and "textbook" not in said and "standardised" not in said


def test_the_hint_for_close_classes_separates_them(command, tmp_path):
    weights = {"plum": [45, 60, 70], "apple": [140, 150, 170], "melon": [900, 1200, 1500]}
    rows = (f"{fruit},{weight}\n" for fruit in weights for weight in weights[fruit])
    (file := tmp_path / "fruit.csv").write_text("label,weight\n" + "".join(rows))
    assert "it takes --batch-size 1" in command("--dataset", file).out
    assert command("--batch-size 1 --dataset", file).results["train"]["accuracy"] == 1


def test_a_file_with_no_option_is_pointed_to_its_place(cli):
    assert cli("train", "and.csv").refused("--dataset and.csv")


@pytest.mark.parametrize("value", [-0.0876, -0.000723, -1.23e-7, -123456.0])
@pytest.mark.parametrize("one_sided", [False, True])
def test_a_bars_figure_is_whole(value, one_sided):
    ink = np.asarray(charts.bars(np.array([value]), 124, one_sided=one_sided))
    assert (ink[:, [0, -1]] == 247).all()


def test_a_caption_shrinks_before_it_is_cut():
    tile = Image.new("RGB", (64, 64))
    assert drawing.captioned(tile, "square A", 20) != drawing.captioned(tile, "square B", 20)


def test_weights_for_light_paper_say_so():
    dark = (255 * (np.random.default_rng(0).random((10, 8, 8)) < 0.2)).astype(np.uint8)
    runs = (train((list(map(Image.fromarray, x)), [0, 1] * 5)) for x in (dark, 255 - dark))
    plain, noted = (run.figure("weights").height for run in runs)
    assert noted > plain
