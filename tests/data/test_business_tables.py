"""Tables as offices keep them, and files to predict that another program has written."""

import os
import sys
import threading

import numpy as np
import pandas as pd
import pyarrow
import pytest

from tests.helpers import read_file, table
from torch_perceptron import InputError, train

AMOUNTS = np.random.default_rng(0).integers(100, 3000, 200)
LABELS = np.where(AMOUNTS > 1500, "big", "small")
NOISE = np.random.default_rng(1).normal(size=200).round(2)
ANSWERS = ["1", "2", "1,2", "2"] * 50


def read(tmp_path, sep=",", schema=None, **columns):
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", sep=sep, index=False)
    return read_file(tmp_path / "table.csv", schema=schema, labelled=not schema)[0]


@pytest.mark.parametrize("sep, other", [(",", ANSWERS), (";", NOISE), (";", 1)])
def test_a_comma_before_three_digits_is_in_doubt_beside_whole_numbers(tmp_path, sep, other):
    with pytest.raises(InputError, match=r"'amount': '\d,\d{3}' is ambiguous"):
        read(tmp_path, sep, amount=[f"{a:,}" for a in AMOUNTS], other=other, label=LABELS)


def test_a_list_of_answers_leaves_other_columns_their_points(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, x=NOISE, a=ANSWERS, label=LABELS).x[:, 0], NOISE)


@pytest.mark.parametrize("proof, value", [("7,007,100", 7_007_100), ("1,065.5", 1065.5)])
def test_one_cell_can_show_that_commas_part_thousands(tmp_path, proof, value):
    rows = read(tmp_path, amount=["850", "2,900", proof], label=list("aba"))
    assert rows.x[:, 0].tolist() == [850, 2900, value]


@pytest.mark.parametrize(
    "sep, cells, other, values",
    [
        ("\t", ["8.380,59", "0"], "49,90", [8380.59, 0]),
        (";", ["48,559.15", "0"], "1", [48559.15, 0]),
        (";", ["2.970.204", "1.500"], "1", [2970204, 1500]),
        ("|", ["8,679", "0"], "18,27", [8.679, 0]),
        (";", ["2,925", "3"], "1", [2.925, 3]),
        (";", ["2,925", "850"], "2.919,19", [2.925, 850]),
    ],
)
def test_marks_that_leave_little_doubt(tmp_path, sep, cells, other, values):
    assert read(tmp_path, sep, a=cells, b=other, label=["x", "y"]).x[:, 0].tolist() == values


def test_arrows_threads_hold_none_of_pythons_memory(tmp_path, monkeypatch):
    """One that did could hang the process as it exits."""
    given, reader = [], pyarrow.BufferReader
    monkeypatch.setattr(pyarrow, "BufferReader", lambda data: given.append(data) or reader(data))
    read(tmp_path, x=NOISE, label=LABELS)
    assert [data.is_mutable for data in given] == [True]  # bytes are not


def test_ids_with_gaps_do_not_leak_from_a_nearly_sorted_file(tmp_path):
    random = np.random.default_rng(0)
    patient = np.sort(random.choice(300, 200, replace=False))
    label = patient + random.normal(0, 60, 200) > 150
    codes = [f"CAD{1001 + k}" for k in range(200)]
    assert read(tmp_path, patient=patient, c=codes, x=NOISE, label=label).schema.columns == ("x",)


def test_bare_money_is_read_in_the_marks_of_its_own_file(tmp_path):
    euros = [f"{a:,.2f} €".translate(str.maketrans(",.", ".,")) for a in AMOUNTS]
    schema = read(tmp_path, ";", amount=euros, x=1, label=LABELS).schema
    assert read(tmp_path, ",", schema, amount=["850.5", "3"], x=1).x[:, 0].tolist() == [850.5, 3]
    assert read(tmp_path, ";", schema, amount=["1.200"], x=1).x[0, 0] == 1200
    with pytest.raises(InputError, match=r"'850\.125' is ambiguous"):
        read(tmp_path, ",", schema, amount=["850.125"], x=1)


@pytest.mark.parametrize("style", ["${:,}", "USD {}", "{} EUR"])
def test_money_keeps_a_bare_amount_and_names_a_stray_word(tmp_path, style):
    cells = [style.format(a) for a in AMOUNTS]
    np.testing.assert_array_equal(read(tmp_path, a=cells, x=1, label=LABELS).x[:, 0], AMOUNTS)
    cells[7] = "TBD"
    with pytest.raises(InputError, match="row 9, column 'a': 'TBD'"):
        read(tmp_path, a=cells, x=1, label=LABELS)
    cells[7] = str(AMOUNTS[7])
    np.testing.assert_array_equal(read(tmp_path, a=cells, x=1, label=LABELS).x[:, 0], AMOUNTS)


@pytest.mark.parametrize(
    "name, values",
    [
        ("Customer Key", 1000 + 7 * np.arange(200)),
        ("Ticket #", 1000 + 7 * np.arange(200)),
        ("CustomerNum", 1000 + 7 * np.arange(200)),
        ("day", pd.date_range("2023", periods=40).repeat(5).strftime("%Y%m%d")),
        ("created_at", 1.7e9 + 1000.5 * np.arange(200)),
        ("Order Date", 45_000 + np.arange(200) / 8),
    ],
)
def test_keys_and_dates_as_numbers_are_left_out_unless_chosen(name, values):
    frame = pd.DataFrame({name: values, "x": NOISE, "label": np.arange(200) // 100})
    frame = frame.sample(frac=1, random_state=0)
    assert train(frame).model.schema.columns == ("x",)
    assert train(frame, features=[name]).results["test"]["accuracy"] > 0.9


def test_what_only_resembles_a_key_or_a_date_is_a_feature(tmp_path):
    shift = np.array(["06:00-14:00", "14:00-22:00"])[AMOUNTS % 2]
    columns = {"turkey": 11 * AMOUNTS, "time": 40_000 + AMOUNTS, "code": AMOUNTS % 9, "at": shift}
    columns |= {"lines_of_code": 11 * AMOUNTS, "sales_to_date": 40_000.5 + AMOUNTS}
    assert read(tmp_path, **columns, label=LABELS).schema.columns == tuple(columns)


def test_a_category_called_average_is_no_summary(tmp_path):
    flags = {name: np.r_[AMOUNTS[1:] % k > 0, 1].astype(int) for name, k in (("a", 2), ("b", 3))}
    assert len(read(tmp_path, credit=["Poor", "Average"] * 100, **flags, label=LABELS)) == 200


@pytest.mark.parametrize(
    "taught, given",
    [
        (("Yes", "No"), (True, False)),
        (("Y", "N"), (1, 0)),
        (("t", "f"), ("yes", "no")),
        (("$9.99", "$49.00"), (9.99, 49)),
    ],
)
def test_flags_and_prices_match_as_other_programs_write_them(taught, given):
    old, new = (
        pd.DataFrame({"c": np.where(LABELS == "big", *words), "x": NOISE})
        for words in (taught, given)
    )
    np.testing.assert_array_equal(train((old, LABELS)).model.predict(new), LABELS)


def test_a_column_that_is_lost_is_named(tmp_path, cli):
    frame = pd.DataFrame({"amount": AMOUNTS, "sex": ["m", "f"] * 100})
    run = train((frame, LABELS), logdir=tmp_path)
    with pytest.warns(UserWarning, match="sex is new to the model, and ignored, in 200 rows: 0"):
        run.model.predict(frame.assign(sex=0))
    with pytest.warns(UserWarning, match="amount is missing") as caught:
        run.model.predict_proba(frame.assign(amount=np.nan))
    assert caught[0].filename == __file__
    (path := tmp_path / "new.csv").write_text("amount,sex\n,m\n5,f\n")
    assert (
        "amount is missing, and given its median, in 1 row" in cli("predict", run.folder, path).err
    )


@pytest.fixture
def passengers():
    random, numbers = np.random.default_rng(0), np.arange(1, 6001)
    tickets = [f"A/{n}" if n % 4 == 0 else str(7 * n) for n in random.permutation(numbers)]
    age = np.where(numbers % 9 == 0, np.nan, random.uniform(1, 80, len(numbers)))
    fare = random.uniform(5, 90, len(numbers))
    columns = {"id": numbers, "label": np.where(fare > 40, "+", "-"), "age": age}
    return pd.DataFrame(columns | {"ticket": tickets, "fare": fare})


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX pipes")
def test_a_pipe_is_read_whole(cli, tmp_path, passengers):
    train(passengers).model.save(model := tmp_path / "model")
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[passengers.to_csv()], daemon=True).start()
    answers = [row["prediction"] for row in table(cli("predict", model, pipe))]
    assert np.mean(answers == passengers.label) > 0.97


@pytest.mark.parametrize("dropped", [[], ["label"]])
def test_codes_that_are_mostly_numbers_keep_their_place_without_a_header(
    tmp_path, passengers, dropped
):
    model, path = train(passengers).model, tmp_path / "rows.csv"
    passengers.drop(columns=dropped).to_csv(path, header=False, index=False)
    assert model.predict(path).tolist() == model.predict(passengers).tolist()


def test_a_column_that_had_gaps_is_missed_when_it_is_empty(passengers):
    with pytest.warns(UserWarning, match="age is missing"):
        train(passengers).model.predict(passengers.assign(age=np.nan))
