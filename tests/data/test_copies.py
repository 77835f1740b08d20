"""A model is neither tested nor calibrated on copies of its training rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tests.helpers import accuracy_of, assert_equal
from torch_perceptron import load, train
from torch_perceptron.data import copies
from torch_perceptron.pipeline import checkpoint, tensor_file
from torch_perceptron.training.loader import Loader
from torch_perceptron.training.order import hold_out

RANDOM = np.random.default_rng(0)
NOISE, Y = RANDOM.normal(size=(200, 300)), np.arange(200) % 2
TEXTS = np.array([" ".join(f"w{k}" for k in RANDOM.integers(2000, size=12)) for _ in Y], object)
THRICE = RANDOM.permutation(600) % 200


@pytest.mark.parametrize(
    "x",
    [
        NOISE[THRICE],
        sparse.csr_array(NOISE * (NOISE > 1))[THRICE],
        TEXTS[THRICE],
        pd.DataFrame({"said": TEXTS, "size": np.r_[np.nan, NOISE[1:, 0]]}).iloc[THRICE],
    ],
    ids=["dense", "sparse", "texts", "table"],
)
def test_repeated_noise_scores_as_noise(x):
    run = train((x, Y[THRICE]), validation=0.2)
    assert accuracy_of(run) < 0.7 and run.history[-1].validation_accuracy < 0.7
    assert accuracy_of(train((x, Y[THRICE]), group_copies=False)) > 0.9


def test_repeated_noise_claims_little():
    model = train((NOISE[THRICE], Y[THRICE])).model
    unseen = np.random.default_rng(1).normal(size=NOISE.shape)
    assert np.median(model.predict_proba(unseen).max(1)) < 0.7


@given(seed=st.integers(0, 999), share=st.floats(0.1, 0.5))
def test_no_row_is_on_both_sides(seed, share):
    random = np.random.default_rng(seed)
    x = random.integers(2, size=(300, 40), dtype=np.uint8)[random.integers(300, size=900)]
    labels = x[:, 0] ^ (random.random(900) < 0.02)
    held = hold_out(labels, share, seed, -1, copies.groups(Loader(x, labels)))
    assert not set(map(bytes, x[held])) & set(map(bytes, x[~held]))
    assert abs(held.mean() - share) < 0.05


def test_a_small_oversampled_class_is_tested():
    places = np.r_[np.arange(196), np.repeat(np.arange(196, 200), 8)]
    labels = np.where(places < 196, Y[places], 2)
    held = hold_out(labels, 0.1, 0, -1, copies.groups(Loader(NOISE[places], labels)))
    assert np.count_nonzero(labels[held] == 2) == 8


def test_a_huge_column_hides_no_other():
    assert (
        copies.groups(Loader(np.c_[1e18 + 1e9 * (THRICE % 150), np.arange(600) / 7], Y[THRICE]))
        is None
    )


def test_few_copies_or_few_patterns_are_split_row_by_row():
    assert copies.groups(Loader(NOISE[np.arange(205) % 200], np.zeros(205, int))) is None
    assert copies.groups(Loader(NOISE[THRICE, :6] > 0, Y[THRICE])) is None


def rare_and_oversampled():
    x = np.random.default_rng(0).normal(size=(2000, 300))
    places = np.r_[np.arange(2000), np.repeat(np.arange(20), 4)]
    return x[places], (places < 20).astype(int)


def test_an_oversampled_rare_class_of_noise_is_not_found():
    x, y = rare_and_oversampled()
    for grouped, found in ((True, False), (False, True)):
        assert (train((x, y), group_copies=grouped).results["test"]["roc_auc"] > 0.9) == found


@pytest.mark.parametrize("words", [False, True])
def test_training_rows_among_the_test_rows_are_counted(tmp_path, words):
    frame = pd.DataFrame(NOISE[:, :3]).add_prefix("x").assign(label=Y)
    if words:
        frame = frame.assign(said=TEXTS, town=RANDOM.choice(["Lund", "Oslo", "Riga"], 200))
    frame[:150].to_csv(first := tmp_path / "first.csv", index=False)
    for start, expected in ((120, ["30"]), (150, [])):
        frame[start:][::-1].to_csv(second := tmp_path / "second.csv", index=False)
        notes = train(first, test=second).results["notes"]
        assert [note.split()[0] for note in notes if "flatter" in note] == expected


def test_copies_of_a_few_measurements_are_no_test():
    run = train((NOISE[THRICE % 60], Y[THRICE % 60]))
    assert accuracy_of(run) < 0.8
    assert np.median(run.model.predict_proba(NOISE[60:]).max(1)) < 0.7


def test_rows_that_repeat_by_chance_are_no_leak():
    x = RANDOM.integers(2, size=(2000, 10))
    assert copies.leaked(Loader(x[:1000], x[:1000, 0]), Loader(x[1000:], x[1000:, 0])) == 0


@pytest.mark.parametrize("version", [3, 4, 7])
def test_an_earlier_run_keeps_its_split(command, cli, tmp_path, version):
    rows = THRICE % 50 if version == 7 else THRICE
    x, y = rare_and_oversampled() if version == 4 else (NOISE[rows], Y[rows])
    np.savez(path := tmp_path / "noise.npz", X=x, y=y)
    as_then = "--no-group-copies --bias-input 1"
    first, whole = (command(as_then, f"--epochs {n} --dataset", path) for n in (1, 3))
    file, model = first.folder / checkpoint.FILE_NAME, load(first.folder)
    with tensor_file.read(file, checkpoint.FORMAT, checkpoint.VERSION) as (about, tensors):
        for options in (about["options"], model.origin["data"]):
            del options["group_copies"], options["copies_by_class"], options["copies_of_few"]
            options |= {"group_copies": True} if version >= 4 else {}
            options |= {"copies_by_class": True} if version == 7 else {}
    tensor_file.write(file, checkpoint.FORMAT, version, about, tensors)
    model.save(first.folder)
    rest = command("--epochs 3 --resume", first.folder)
    assert_equal(load(rest.folder).state_dict(), load(whole.folder).state_dict())
    assert f"{first.results['test']['accuracy']:.2%}" in cli("evaluate", first.folder).out
