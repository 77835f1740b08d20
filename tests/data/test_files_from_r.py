"""Tables as R and Weka write them."""

import csv

import numpy as np
import pandas as pd
import pytest

from tests.helpers import read_file
from torch_perceptron import InputError

ROWS = 200
RANDOM = np.random.default_rng(0)
SORTED = np.repeat(["mine", "rock"], ROWS // 2)
SIZE = RANDOM.normal(size=ROWS).round(3)
WORDS = pd.DataFrame({"vote": RANDOM.choice(["y", "n"], ROWS), "class": SORTED})


def read(tmp_path, frame, **options):
    frame.to_csv(tmp_path / "t.csv", quoting=csv.QUOTE_NONNUMERIC, **options)
    return read_file(tmp_path / "t.csv")[0]


@pytest.mark.parametrize("options", [{}, {"sep": " ", "index_label": False}])
def test_a_header_over_row_numbers_and_words(tmp_path, options):
    rows = read(tmp_path, WORDS, **options)
    assert (len(rows), rows.schema.columns, rows.schema.label) == (ROWS, ("vote",), "class")


@pytest.mark.parametrize(
    "name, values",
    [
        ("", [*range(1, ROWS), 1.1]),
        ("", [f"{k:E}" for k in range(ROWS)]),
        ("id", ["1e+05", *range(100_001, 100_000 + ROWS)]),
        ("X", RANDOM.permutation(5 * ROWS)[:ROWS]),
        ("subject", np.arange(ROWS) // 4),
        ("id_str", RANDOM.integers(10**8, 10**9, ROWS)),
    ],
)
def test_row_names_and_identifiers_are_no_features(tmp_path, name, values):
    frame = pd.DataFrame({name: np.array(values, object), "size": SIZE, "class": SORTED})
    assert read(tmp_path, frame, index=False).schema.columns == ("size",)


@pytest.mark.parametrize(
    "name, values",
    [
        ("X", RANDOM.permutation(100 * ROWS)[:ROWS]),
        ("X", RANDOM.integers(5 * ROWS, size=ROWS)),
        ("X", 500 + 10 * RANDOM.permutation(ROWS)),
        ("rank", RANDOM.permutation(3 * ROWS)[:ROWS]),
        ("", RANDOM.normal(size=ROWS)),
        ("subject", np.arange(ROWS) // 40),
        ("ID", RANDOM.uniform(5, 9, ROWS)),
        ("id_verified", RANDOM.integers(2, size=ROWS)),
    ],
)
def test_measurements_that_look_like_them_are_kept(tmp_path, name, values):
    frame = pd.DataFrame({name: values, "size": SIZE, "class": SORTED})
    assert read(tmp_path, frame, index=False).schema.columns == (name or "column 1", "size")


def test_codes_that_repeat_are_categories(tmp_path):
    codes = [f"{k % 40}{'ABCD'[k % 4]}" for k in range(1000)]
    frame = pd.DataFrame({"sponsor": codes, "class": np.resize(SORTED, 1000)})
    assert read(tmp_path, frame).schema.kinds == ("category",)


def test_the_question_about_the_label_offers_the_last_column(tmp_path):
    frame = pd.DataFrame({f"q{k}": np.roll(WORDS.vote, k) for k in range(9)} | {"last": SIZE > 0})
    with pytest.raises(InputError, match="'q3' or 'last' or 5 more"):
        read(tmp_path, frame)


def test_arff_with_a_stray_space_and_a_name_of_one_letter(tmp_path):
    text = "@relation r\n@attribute 'K' real\n@attribute class {a,b, c}\n@data\n.5,a\n.2,c\n"
    (tmp_path / "t.arff").write_text(text)
    rows = read_file(tmp_path / "t.arff")[0]
    assert (rows.schema.columns, rows.labels.values) == (("K",), ["a", "c"])
    (tmp_path / "t.arff").write_text(text.replace("real", "string"))
    with pytest.raises(InputError, match="save it as CSV"):
        read_file(tmp_path / "t.arff")
