"""Dates and running numbers inside texts, in tables whose classes lie in blocks."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import accuracy_of, assert_equal
from torch_perceptron import InputError, load, train

RANDOM, ROWS = np.random.default_rng(0), 600
BLOCKS, NOISE = np.arange(ROWS) // 200, RANDOM.normal(size=ROWS)
TIMES = pd.date_range("2021-01-01", periods=ROWS, freq="787min")
SHOP = RANDOM.integers(12, size=ROWS)
SHOPS = np.array([f"{a}{b}" for a in ("Ald", "Bor", "Cen", "Dur") for b in ("ia", "ex", "on")])[
    SHOP
]
CHANCE = 0.45


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    "cell",
    [
        lambda at: f"Sample {at}",
        lambda at: f"C{ROWS - at:05}",
        lambda at: f"{['NY', 'LA', 'SF'][SHOP[at] % 3]}-{at:05}",
        lambda at: f"run {at} of the batch",
    ],
)
def test_serial_codes_are_left_out(cell, shuffled):
    frame = pd.DataFrame({"sample": map(cell, range(ROWS)), "label": BLOCKS})
    with pytest.raises(InputError, match="serial codes"):
        train(frame.sample(frac=1, random_state=0) if shuffled else frame)


@pytest.mark.parametrize(
    "form",
    [
        "%d %b %Y",
        "%d%b%Y",
        "%dth of %B %Y",
        "%d de %B de %Y",
        "%d/%m/%Y %a %I:%M %p",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)",
        "Reviewed in the United States on %B %d, %Y",
    ],
)
def test_dates_are_left_out_however_they_are_written(form):
    with pytest.raises(InputError, match=r"description \(date\)"):
        train(pd.DataFrame({"description": TIMES.strftime(form), "label": BLOCKS}))


@pytest.mark.parametrize(
    "form",
    [
        "{time:%d/%m/%Y} {shop}",
        "{time:%b %d %H:%M:%S} a payment went to {shop} by card",
        "{time:%Y-%m-%dT%H:%M:%SZ} [{at}] a payment went to {shop} by card",
        "{at:06}/{shop}",
        "sale {at} on page {page} went to {shop}",
    ],
)
def test_the_words_count_and_the_stamps_do_not(tmp_path, form):
    stamped = enumerate(zip(TIMES, SHOPS, strict=True))
    texts = [form.format(time=time, at=at, page=at // 96, shop=s) for at, (time, s) in stamped]
    frame = pd.DataFrame({"description": texts, "amount": NOISE})
    assert accuracy_of(train(frame.assign(label=BLOCKS))) < CHANCE
    run = train(frame[["description"]].assign(label=SHOP % 3))
    assert accuracy_of(run) == 1
    run.model.save(tmp_path)
    (tmp_path / "a.txt").write_text(texts[0])
    expected = run.model.predict_proba(frame)
    assert_equal(load(tmp_path).predict_proba(texts), expected)
    assert_equal(load(tmp_path).predict_proba([tmp_path / "a.txt"]), expected[:1])


def test_a_text_that_is_named_is_taken_as_it_stands():
    frame = pd.DataFrame({"line": TIMES.strftime("%B %Y, day %d"), "label": BLOCKS})
    assert accuracy_of(train(frame, text=("line",))) > 0.8


@pytest.mark.parametrize("form", ["http://{}.xyz/{}", "{}-{}", "{} returned the status {}"])
def test_sorted_texts_with_numbers_are_no_serial_codes(form):
    texts = sorted(map(form.format, SHOPS, RANDOM.integers(1000, 9999, ROWS)))
    run = train(pd.DataFrame({"url": texts, "label": ["ex" in text for text in texts]}))
    assert run.model.schema.erased is None and accuracy_of(run) > 0.95


def test_a_log_with_few_kinds_of_message():
    events = np.array(["login failed", "disk full", "backup done"])[SHOP % 3]
    frame = pd.DataFrame({"message": TIMES.strftime("%Y-%m-%d %H:%M:%S ") + events})
    assert accuracy_of(train(frame.assign(label=SHOP % 3))) == 1


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        ([f"BMW {n % 3 + 3} Series {2010 + n}" for n in SHOP], SHOP % 3),
        ([f"Slot {n % 3 + 10}:00:00" for n in SHOP], SHOP % 3),
        ([f"INC{at} {['Printer jam', 'No mail'][n % 2]}" for at, n in enumerate(SHOP)], SHOP % 2),
        (
            [f"a patient who is {at // 10} years old" for at in range(ROWS)],
            np.arange(ROWS) // 10 % 2,
        ),
        (
            TIMES.strftime("%F %T the check on this host ")
            + np.where(BLOCKS < 2, "passed", "failed"),
            BLOCKS < 2,
        ),
    ],
)
def test_what_only_looks_like_a_stamp_is_kept(texts, labels):
    assert accuracy_of(train(pd.DataFrame({"line": texts, "label": labels}))) > 0.95


def test_a_text_with_no_counter_keeps_its_numbers():
    texts = [
        f"request {at} came back with status {200 + 100 * (n % 3)}" for at, n in enumerate(SHOP)
    ]
    model = train(pd.DataFrame({"line": texts, "label": SHOP % 3})).model
    assert model.predict([f"came back with status {n}00" for n in (2, 3, 4)]).tolist() == [0, 1, 2]


def test_a_long_counter_that_starts_again_for_each_class():
    labels = np.repeat(["cat", "dog"], 2504)
    names = [f"{label}_{at % 2504}" for at, label in enumerate(labels)]
    with pytest.raises(InputError, match="serial codes"):
        train(pd.DataFrame({"sample": names, "label": labels}))
