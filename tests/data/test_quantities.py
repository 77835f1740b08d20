"""Prices, percentages and measures are numbers, if a column has one unit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import assert_equal, read_file
from torch_perceptron import InputError, load, train
from torch_perceptron.data import quantities

SWAPPED = str.maketrans(",.", ".,")
STYLES = {
    "dollars": lambda v: f"-${-v:,.2f}" if v < 0 else f"${v:,.2f}",
    "accounts": lambda v: f" $ {v:,.2f} " if v > 0 else f"(${-v:,.2f})" if v else " $-   ",
    "euros": lambda v: f"{v:,.2f}\xa0€".translate(SWAPPED),
    "reais": lambda v: f"R$ {v:,.2f}".translate(SWAPPED),
    "brackets": lambda v: f"({-v:,.2f})" if v < 0 else f"{v:,.2f}",
    "ledger": lambda v: f"{-v:.2f}-" if v < 0 else f"{v:.2f}",
    "percent": lambda v: f"{v:.2f}%",
    "spaced": lambda v: f"{v:,.2f} m²".replace(",", "\u202f"),
    "words": lambda v: f"{v:.2f} Months",
}


def table(cells):
    return pd.DataFrame({"size": cells, "other": 0.5, "label": np.arange(len(cells)) % 2})


def read(tmp_path, frame, sep=",", **options):
    frame.to_csv(tmp_path / "table.csv", sep=sep, index=False)
    return read_file(tmp_path / "table.csv", **options)[0]


@given(seed=st.integers(0, 999), style=st.sampled_from(list(STYLES)), sep=st.sampled_from(",;\t"))
@settings(max_examples=40)
def test_a_column_gives_its_numbers_whole_and_row_by_row(tmp_path_factory, seed, style, sep):
    folder, random = tmp_path_factory.mktemp("quantities"), np.random.default_rng(seed)
    values = np.r_[0, np.nan, (random.normal(size=40) * 10.0 ** random.integers(7, size=40))]
    values = values.round(2)
    frame = table(["" if np.isnan(v) else STYLES[style](v) for v in values])
    rows = read(folder, frame, sep)
    np.testing.assert_array_equal(rows.x[:, 0], values)
    for row in range(6):
        one = read(folder, frame[row : row + 1], sep, schema=rows.schema, labelled=False)
        np.testing.assert_array_equal(one.x[0], rows.x[row])


@pytest.mark.parametrize(
    "write, cell, value",
    [
        (lambda k: f"{k * 97:,} mi.", "1,250 mi.", 1250),
        (lambda k: f"{k * 97:,} km".translate(SWAPPED), "1.250 km", 1250),
        (lambda k: f"{k / 8} kg", "1.250 kg", 1.25),
        (lambda k: f"{k / 8} kg".translate(SWAPPED), "1,250 kg", 1.25),
        (lambda k: f"{k + 0.125} kg", "0.25 KG", 0.25),
        (lambda k: f"{k}%", "6.125%", 6.125),
        (lambda k: f"${k * 97:,}", "1,200", 1200),
        (lambda k: f"{k + 0.125}%", "1.250%", 1.25),
        (lambda k: f"₹{k},25,000", "₹1,02,50,000", 10_250_000),
        (lambda k: f"${k * 97:,}", "1250.5", 1250.5),
    ],
)
def test_training_settles_what_a_mark_means(tmp_path, write, cell, value):
    schema = read(tmp_path, table([write(k * 20 % 53) for k in range(1, 50)])).schema
    assert read(tmp_path, table([cell]), schema=schema, labelled=False).x[0, 0] == value


@pytest.mark.parametrize("odd", ["12 lb", "850", "about 3 kg", "1,2,3 kg"])
def test_mixed_units_are_left_out_in_training_and_named_later(tmp_path, odd):
    cells = [f"{k * 1.5} kg" for k in range(900)]
    schema = read(tmp_path, table(cells)).schema
    cells[700] = odd
    rows = read(tmp_path, table(cells))
    assert rows.schema.columns == ("other",) and "size (numbers with units)" in rows.notes[-1]
    with pytest.raises(InputError, match=f"row 702, column 'size': '{odd}' is not written like"):
        read(tmp_path, table(cells), schema=schema)


def test_codes_and_a_few_repeating_values_are_no_quantities(tmp_path):
    frame = table(["36 months", "60 months"] * 25)
    for name, code in {"id": "{}A", "seat": "{}a", "file": "{}_img.jpg", "time": "0{}Z"}.items():
        frame[name] = [code.format(k) for k in range(50)]
    schema = read(tmp_path, frame).schema
    assert schema.columns == ("size", "other") and schema.kinds == ("category", "number")


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    amount, rate = random.integers(500, 9000, 200), random.uniform(3, 25, 200).round(1)
    plain = pd.DataFrame({"amount": amount, "rate": rate, "age": random.normal(size=200)})
    plain["label"] = np.where(amount * rate > 60_000, "late", "paid")
    return plain, plain.assign(amount=[f"${a:,}" for a in amount], rate=[f"{r}%" for r in rate])


def test_the_model_is_that_of_the_plain_numbers(tmp_path, loans):
    plain, written = loans
    clean, model = train(plain).model, load(train(written, logdir=tmp_path).folder)
    assert_equal(model.state_dict(), clean.state_dict())
    features, expected = ["amount", "rate", "age"], clean.predict(plain)
    for x in (written, written[features].to_numpy().tolist(), plain[features].to_numpy()):
        np.testing.assert_array_equal(model.predict(x), expected)
    with pytest.raises(InputError, match=r"column 'rate'.* is not written like '1,234.5 %'"):
        model.predict(plain)


def test_a_file_with_no_header_is_read_by_its_own_model(command, cli, tmp_path, loans):
    plain, written = loans
    written.assign(label=plain.label == "late").astype({"label": int})[
        ["age", "amount", "label"]
    ].to_csv(path := tmp_path / "loans.csv", index=False, header=False)
    first = command("--epochs 2 --dataset", path, "--test", path)
    assert load(first.folder).schema.forms == {"column 2": "1,234.5 $"}
    assert command("--epochs 3 --resume", first.folder).status == 0
    assert len(cli("predict", first.folder, path).out.splitlines()) == 201


def test_a_run_that_left_them_out_resumes_and_finds_its_test_rows(
    command, cli, tmp_path, loans, monkeypatch
):
    loans[1].to_csv(path := tmp_path / "loans.csv", index=False)
    x, y = loans[1].drop(columns="label"), loans[1].label
    with monkeypatch.context() as earlier:
        earlier.setattr(quantities, "find_form", lambda *_: None)
        first, whole = (command(f"--epochs {n} --dataset", path) for n in (2, 4))
        in_memory = train((x, y), epochs=2, logdir=tmp_path)
    rest = command("--epochs 4 --resume", first.folder)
    assert_equal(load(rest.folder).state_dict(), load(whole.folder).state_dict())
    assert train((x, y), epochs=4, resume=in_memory.folder).model.schema.columns == ("age",)
    assert f"{first.results['test']['accuracy']:.2%}" in cli("evaluate", first.folder).out
