"""Several rows for each subject, which a test must not share with training."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import accuracy_of, read_file
from torch_perceptron import InputError, train
from torch_perceptron.data.loading import load_dataset
from torch_perceptron.settings import DataOptions
from torch_perceptron.training.order import hold_out_subjects

RANDOM = np.random.default_rng(0)
SUBJECT = RANDOM.permutation(1000) // 10
# Each subject has a build of its own, which says nothing about its class.
BUILDS = RANDOM.normal(size=(100, 90))[SUBJECT] + RANDOM.normal(0, 0.1, (1000, 90))
FRAME = pd.DataFrame(BUILDS).add_prefix("x").assign(label=SUBJECT % 2)


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("subject", [f"P{n:02}" for n in SUBJECT], {}),
        ("PatientID", SUBJECT, {}),
        ("cage", SUBJECT, {"group": "Cage"}),
    ],
)
def test_a_subject_is_in_training_or_in_the_test(tmp_path, cli, name, cells, options):
    FRAME.assign(**{name: cells}).to_csv(path := tmp_path / "a.csv", index=False)
    run = train(path, logdir=tmp_path, epochs=5, **options)
    assert accuracy_of(run) < 0.75 and accuracy_of(train(FRAME)) > 0.9
    assert name not in run.model.schema.columns and len(run.model.predict(FRAME)) == 1000
    assert f"{accuracy_of(run):.2%}" in cli("evaluate", run.folder).out
    resumed = train(resume=run.folder, epochs=6)
    assert resumed.results["test"] == train(path, epochs=6, **options).results["test"]


@pytest.mark.parametrize("seed", range(3))
def test_subjects_with_several_classes_or_with_gaps(seed):
    frame = FRAME.assign(label=np.arange(1000) % 3, who=np.where(SUBJECT < 5, np.nan, SUBJECT))
    data = load_dataset(DataOptions(group="who"), seed, data=frame)
    seen, unseen = (set(frame.who[rows.rows].dropna()) for rows in (data.train, data.test))
    assert not seen & unseen and 100 < len(data.test) < 250


@given(st.integers(8, 30), st.integers(2, 7), st.integers(0, 99))
def test_a_share_of_the_subjects_is_held_out_and_every_class_is_learnt(count, classes, seed):
    random = np.random.default_rng(seed)
    subjects = random.permutation(60 * count) // 60
    labels = (subjects + random.integers(1 + seed % classes, size=len(subjects))) % classes
    held = hold_out_subjects(labels, 0.2, seed, -1, subjects)
    assert set(labels[~held]) == set(labels) and not set(subjects[held]) & set(subjects[~held])
    assert 0.05 * count < len(set(subjects[held])) < 0.4 * count
    renamed = hold_out_subjects(labels, 0.2, seed, -1, random.permutation(count)[subjects])
    assert (renamed == held).all()


@pytest.mark.parametrize("counts", [(57, 3), (4,) * 5, (3,) * 4])
def test_every_class_with_three_subjects_is_tested(counts):
    classes = np.repeat(range(len(counts)), counts)
    subjects = np.arange(6 * len(classes)) // 6
    for seed in range(5):
        held = hold_out_subjects(classes[subjects], 0.2, seed, -1, subjects)
        assert set(classes[subjects[held]]) == set(classes)


def test_a_sorted_measurement_is_no_clock_and_a_repeated_range_no_leak():
    times = np.sort(RANDOM.normal(20, 3, 1000).round(1))
    assert accuracy_of(train(pd.DataFrame({"time": times, "label": times > 20}))) > 0.95
    ages = pd.DataFrame({"age": np.arange(240) % 120, "label": np.arange(240) // 120})
    assert "leak" not in str(train(ages.assign(x=BUILDS[:240, 0])))


def test_test_rows_of_subjects_that_training_has_are_pointed_out(tmp_path):
    frame = FRAME.assign(patient=SUBJECT)
    frame[800:].astype({"patient": float}).to_csv(test := tmp_path / "test.csv", index=False)
    assert "200 of the test rows share a group" in str(train(frame[:800], test=test))
    frame[SUBJECT < 20].to_csv(test, index=False)
    assert "flatter" not in str(train(frame[SUBJECT >= 20], test=test))


def test_a_column_that_is_no_subject_is_learnt_from(tmp_path):
    products = [f"p{n}" for n in SUBJECT]
    frame = FRAME.assign(product_id=products, patient=SUBJECT, sample=SUBJECT / 7)
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    schema = read_file(path, categorical=("patient",))[0].schema
    assert {"product_id", "patient", "sample"} <= set(schema.columns) and schema.grouped_by is None


@pytest.mark.parametrize(
    ("data", "group", "cause"),
    [
        (FRAME, "nobody", "no column"),
        (FRAME.assign(site=SUBJECT % 2), "site", "too few groups"),
        ((BUILDS, SUBJECT % 2), "1", "only to tables"),
    ],
)
def test_groups_that_cannot_be_had(data, group, cause):
    with pytest.raises(InputError, match=cause):
        train(data, group=group)


@pytest.mark.parametrize("name", ["time_s", "Time (s)", "t", "ElapsedTime", "sentiment"])
def test_a_recordings_clock_does_not_give_its_classes_away(name):
    frame = FRAME.iloc[:, :1].assign(**{name: 0.02 * np.arange(1000)}, label=np.sort(FRAME.label))
    run = train(frame)
    assert "can be read off sent" in str(run) if name == "sentiment" else accuracy_of(run) < 0.65
