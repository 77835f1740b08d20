"""Tables as databases, survey tools, laboratories and data frames write them."""

import gzip
import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from scipy.sparse import csr_array

from tests.helpers import accuracy_of, assert_equal, labels_of, read_file
from torch_perceptron import InputError, load, train
from torch_perceptron.data.dataset import Request
from torch_perceptron.data.loading import read_path

RANDOM = np.random.default_rng(0)
LEVEL = RANDOM.integers(40, 200, 300)
CLEAN = pd.DataFrame(
    {
        "level": LEVEL,
        "noise": RANDOM.normal(size=300).round(2),
        "site": RANDOM.choice(["north", "south", "east"], 300),
        "label": np.where(LEVEL > 120, "high", "low"),
    }
)


def read(tmp_path, **columns):
    CLEAN.assign(**columns).to_csv(tmp_path / "table.csv", index=False)
    return read_file(tmp_path / "table.csv")[0]


def lines(separator):
    return CLEAN.to_csv(index=False, sep="\0").replace("\0", separator).splitlines()


RULE = "+-------+-------+------+-------+"
BOXED = [f"| {line} |" for line in lines(" | ")]
WRITTEN = {
    "psql.txt": [lines(" | ")[0], RULE[1:-1], *lines(" | ")[1:], "(300 rows)", ""],
    "unaligned.txt": [*lines("|"), "(300 rows)"],
    "sqlcmd.csv": [
        lines(",")[0],
        "-----,-----,----,-----",
        *lines(",")[1:],
        "",
        "(300 rows affected)",
    ],
    "mysql.txt": [RULE, BOXED[0], RULE, *BOXED[1:], RULE, "300 rows in set (0.00 sec)"],
    "markdown.txt": [BOXED[0], "| ---: | ---: | --- | --- |", *BOXED[1:]],
    "savetxt.txt": ["# " + lines(" ")[0], *lines(" ")[1:]],
    "lines.jsonl": CLEAN.to_json(orient="records", lines=True).splitlines(),
    "lines.ndjson.gz": CLEAN.to_json(orient="records", lines=True).splitlines(),
    "list.JSON": CLEAN.to_json(orient="records", indent=2).splitlines(),
    "lists.json": [json.dumps(CLEAN.to_dict("list"))],
    **{
        f"{side}-{index}.json": [CLEAN.rename(index=index.format).to_json(orient=side)]
        for side in ("columns", "index", "split")
        for index in ("{}", "key{}")
    },
}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", WRITTEN)
def test_an_export_gives_the_clean_files_model(tmp_path, name, end):
    data = "".join(line + end for line in WRITTEN[name]).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    found, clean = train(tmp_path / name).model, train(CLEAN).model
    assert found.schema.columns == clean.schema.columns
    assert_equal(found.state_dict(), clean.state_dict())


@pytest.mark.parametrize(
    "text", ["[1, 2]", '{"a": 1}\n{"a": ', "[" * 10**5, '{"columns": 1, "data": 1}'], ids=len
)
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "data.json").write_text(text)
    with pytest.raises(InputError, match="not a table in JSON"):
        train(tmp_path / "data.json")


@pytest.mark.parametrize("side", ["columns", "index", "split", "records"])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_few_rows_of_json_are_predicted(tmp_path, side, rows):
    CLEAN[:rows].to_json(tmp_path / "few.json", orient=side)
    predict = train(CLEAN).model.predict_proba
    np.testing.assert_array_equal(predict(tmp_path / "few.json"), predict(CLEAN[:rows]))


@pytest.mark.parametrize(
    "record",
    [
        lambda v: {"a": [v / 7] * 32, "b": [-v / 7] * 32},
        lambda v: {"answers": {str(k): v / k for k in range(1, 9)}},
        lambda v: {f"point{k}": {"x": v / 7, "y": k / v} for k in range(21)},
        lambda v: {"tokens": [f"w{v // 40}"] * 20, "tags": ["noun"] * 20},
    ],
)
def test_one_record_is_not_taken_for_a_table(tmp_path, record):
    model = train((pd.DataFrame(map(record, LEVEL.tolist())), CLEAN.label)).model
    (tmp_path / "one.json").write_text(json.dumps(record(190)))
    assert model.predict(tmp_path / "one.json").tolist() == ["high"]


def test_a_few_rows_as_lists(tmp_path):
    for few in (CLEAN[:5], CLEAN[["site", "label"]][:5]):
        (tmp_path / "few.json").write_text(json.dumps(few.to_dict("list")))
        assert len(train(tmp_path / "few.json").model.predict(tmp_path / "few.json")) == 5


@pytest.mark.parametrize("separator", ",;|\t")
def test_one_space_in_every_row_is_not_the_separator(tmp_path, separator):
    frame = CLEAN.assign(level=[f"{v} g" for v in LEVEL]).rename(columns={"level": "level (g)"})
    frame.drop(columns="noise").to_csv(tmp_path / "a.csv", sep=separator, index=False)
    assert read_file(tmp_path / "a.csv")[0].schema.columns == ("level (g)", "site")


def test_a_column_may_be_called_by_a_hash(tmp_path):
    (tmp_path / "rows.txt").write_text("\n".join(["# #items site label", *lines(" ")[1:]]))
    assert read_file(tmp_path / "rows.txt")[0].schema.header == ("#", "#items", "site", "label")


def test_labels_in_exponent_notation_are_found(tmp_path):
    np.savetxt(tmp_path / "rows.txt", np.c_[CLEAN.noise, LEVEL / 7, LEVEL > 120])
    assert labels_of(read_file(tmp_path / "rows.txt")[0]) == list(LEVEL > 120)


@pytest.mark.parametrize("code", [-99, -999, 999, 9999, 998, 999.9, 99999999])
def test_a_code_far_from_the_rest_is_a_gap(tmp_path, code):
    lost = np.arange(300) % 30 == 7
    coded, empty = (CLEAN.assign(level=np.where(lost, v, LEVEL)) for v in (code, np.nan))
    train(coded).model.save(tmp_path / "model")
    model = load(tmp_path / "model")
    np.testing.assert_array_equal(
        model.predict_proba(coded), train(empty).model.predict_proba(empty)
    )
    plain, x = train(coded.drop(columns="site")).model, coded[["level", "noise"]].to_numpy()
    np.testing.assert_array_equal(plain.predict(x[::-1]), plain.predict(csr_array(x))[::-1])
    assert not model.notes_on(read(tmp_path, level=coded.level).x)


@pytest.mark.parametrize(
    "values", [LEVEL, LEVEL % 5 + 95, LEVEL * 5 + 4, LEVEL - 200, 999 * (LEVEL > 120)]
)
def test_nines_among_their_like_are_values(values):
    assert np.isin(values, [99, 999, -99]).any()
    assert train(CLEAN.assign(level=values)).model.transforms[0].name == "impute"


def test_gap_codes_are_resumed_and_exported(tmp_path, command, cli):
    runtime = pytest.importorskip("onnxruntime")
    frame = CLEAN.drop(columns="site").assign(level=np.where(LEVEL % 20, LEVEL, [-999, 999] * 150))
    frame.to_csv(tmp_path / "coded.csv", index=False)
    first = command("--epochs 1 --dataset", tmp_path / "coded.csv")
    assert "-999 in level" in first.out + first.err
    whole = command("--epochs 3 --dataset", tmp_path / "coded.csv")
    resumed = command("--epochs 3 --resume", first.folder)
    assert_equal(load(resumed.folder).state_dict(), load(whole.folder).state_dict())
    assert cli("export", whole.folder, tmp_path / "model.onnx").status == 0
    x = frame[["level", "noise"]].to_numpy(np.float32)
    _, found = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})
    np.testing.assert_allclose(found, load(whole.folder).predict_proba(x), atol=1e-4)


@pytest.mark.parametrize("rows", [5, 30_000])
@pytest.mark.parametrize("wild", [1e6, 1e300])
def test_a_wild_value_is_noted_and_gets_its_sides_answer(wild, rows):
    model, x = train(CLEAN.drop(columns="site")).model, np.tile([wild, 0], (rows, 1))
    with pytest.warns(UserWarning, match="level is over 100 standard deviations"):
        assert (model.predict_proba(x)[:, 0] > 0.5).all()


def test_a_column_with_no_values_still_gets_its_pictures(tmp_path, command):
    CLEAN.assign(noise=None).to_csv(tmp_path / "table.csv", index=False)
    assert command("--features level noise --dataset", tmp_path / "table.csv").status == 0


@pytest.mark.parametrize("unit", ["", " mg/dL"])
def test_a_limit_of_detection_counts_as_its_value(tmp_path, unit):
    cells = [
        f"<50{unit}" if v < 50 else f">= 190{unit}" if v > 190 else f"{v}{unit}" for v in LEVEL
    ]
    assert read(tmp_path, level=cells).x.numbers[:, 0].tolist() == LEVEL.clip(50, 190).tolist()


def test_a_few_values_and_a_limit_are_categories(tmp_path):
    for cells in (["1", "2", ">2"], [".c", ".h", ".c"]):
        assert read(tmp_path, level=cells * 100).schema.kinds[0] == "category"


@pytest.mark.parametrize(
    "cells",
    [
        [f"{v} H" if v > 160 else str(v) for v in LEVEL],
        ["hemolysed", *(f"{v // 2} mg/dL" for v in LEVEL[1:])],
    ],
)
def test_remarks_among_measurements_are_named(tmp_path, cells):
    with pytest.raises(InputError, match=r"row \d+, column 'level': '(\d+ H|hemolysed)'"):
        read(tmp_path, level=cells)


@pytest.mark.parametrize("gap", [".a", "#NULL!", "\\N"])
def test_other_programs_gaps(tmp_path, gap):
    assert np.isnan(read(tmp_path, level=[gap, *LEVEL[1:]]).x.numbers[0, 0])


@pytest.mark.parametrize("gap", ["\\N", "#NULL!", "-999"])
def test_a_gap_is_no_class(gap):
    assert train(CLEAN.assign(label=[gap] * 9 + list(CLEAN.label[9:]))).model.classes == [
        "high",
        "low",
    ]


def test_postgresqls_booleans_and_nulls_match_a_frames(tmp_path):
    frame = CLEAN.assign(noise=CLEAN.noise > 0, label=LEVEL > 120).replace({"site": {"east": None}})
    text = frame.to_csv(index=False, na_rep="\\N").replace("True", "t").replace("False", "f")
    (tmp_path / "copy.csv").write_text(text)
    run = train(frame, test=tmp_path / "copy.csv")
    np.testing.assert_array_equal(*map(run.model.predict_proba, (frame, tmp_path / "copy.csv")))
    assert accuracy_of(run) == run.results["train"]["accuracy"]


@pytest.mark.parametrize("letters, count", [("TFNY", 150), ("ANY", 0), ("NY?", 200)])
def test_letters_are_not_taken_for_booleans(tmp_path, letters, count):
    rows = read(tmp_path, label=list(letters) * (300 // len(letters)))
    assert np.count_nonzero(rows.labels.among(["F", "T"]) >= 0) == count


@pytest.mark.parametrize("form", ["%d%b%Y", "%d%b%Y:%H:%M:%S", "%b %d, %Y", "%A, %d %B %Y"])
def test_dates_with_the_months_name_are_left_out(tmp_path, form):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(LEVEL // 4, "D")
    assert "seen" not in read(tmp_path, seen=days.strftime(form)).schema.columns


@pytest.mark.parametrize("jump", [0, 2**33])
def test_row_numbers_are_known_in_a_shuffled_sample(tmp_path, jump):
    numbers = RANDOM.choice(1000, 300, replace=False)
    given = numbers + jump * (numbers // 100)
    for name in ("Obs", "Unnamed: 0.1", "level_0", "S/N", "V1"):
        assert name not in read(tmp_path, **{name: given}, label=numbers > 400).schema.columns
    noisy = numbers + 100 * CLEAN.noise > 400
    assert "row_length" in read(tmp_path, row_length=given, label=noisy).schema.columns
    assert "score" in read(tmp_path, score=given, label=numbers > 400).schema.columns


def test_a_rare_count_is_no_identifier_whatever_its_name(tmp_path):
    assert "acid" in read(tmp_path, acid=[0] * 99 + [1] + [0] * 99 + [2] + [0] * 100).schema.columns


@pytest.mark.parametrize("mark", [";", "|", ","])
def test_ticked_boxes_are_learnt(mark):
    ticked = RANDOM.random((300, 9)) < 0.5
    cells = [mark.join(np.array(list("abcdefghi"), object)[row] * 3) for row in ticked]
    assert accuracy_of(train(CLEAN.assign(boxes=cells, label=ticked[:, 0]))) > 0.9


def test_a_surveys_questions_under_its_header_are_named(tmp_path):
    text = "Q1,Q2,Q3\nDo you walk?,Do you run?,Do you swim?\n" + "Yes,No,No\nNo,Yes,Yes\n" * 20
    (tmp_path / "survey.csv").write_text(text)
    with pytest.raises(InputError, match="row 2: this looks like a second header"):
        train(tmp_path / "survey.csv", label="Q1")


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_durations_agree_in_any_unit(unit):
    frame = CLEAN.assign(level=pd.to_timedelta(LEVEL, "s").as_unit("us")).sort_values("level")
    model, other = train(frame).model, frame.assign(level=frame.level.dt.as_unit(unit))
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(other))
    assert list(model.predict(frame.astype({"level": "int64"}))) == list(model.predict(frame))


def test_records_and_lists_are_read(tmp_path):
    columns = {
        "a": [{"level": v, "b": {"codes": [1] * (v % 3), "raw": b"\xff"}} for v in LEVEL],
        "tags": [["x", site] for site in CLEAN.site],
        "vector": [None, *([v, -v] for v in CLEAN.noise[1:])],
        "label": CLEAN.label,
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "nested.parquet")
    rows = read_file(tmp_path / "nested.parquet")[0]
    assert rows.schema.columns == ("a.level", "tags", "vector[0]", "vector[1]")
    expected = [[LEVEL[0], np.nan, np.nan], [LEVEL[1], CLEAN.noise[1], -CLEAN.noise[1]]]
    np.testing.assert_array_equal(rows.x.numbers[:2], expected)
    assert "a.b.codes (lists that differ in length), a.b.raw (bytes)" in " ".join(rows.notes)
    assert read_file(tmp_path / "nested.parquet", exclude=("a", "vector"))[0].schema.width == 1


def test_lists_that_cannot_be_read_are_refused_if_asked_for():
    with pytest.raises(InputError, match="'a': lists that differ in length"):
        train(CLEAN.assign(a=[[1.0] * (2 + v % 2) for v in LEVEL]), features=["a"])


def test_json_with_keys_that_are_data_and_labels_that_are_missing(tmp_path):
    rows = [
        {"a": k / 7, "votes": {f"user{k}": 1}, "label": [1, "no", None][k % 3]} for k in range(90)
    ]
    (tmp_path / "rows.json").write_text(json.dumps({"data": rows}))
    model = train(tmp_path / "rows.json").model
    assert (model.schema.columns, model.classes) == (("a",), ["1", "no"])


def test_records_with_a_few_of_many_keys():
    frame = CLEAN.assign(level=[{f"item{v // 4}": 1} for v in LEVEL])
    assert accuracy_of(train(frame)) > 0.9
    with pytest.raises(InputError, match="keys vary too much"):
        train(CLEAN.assign(a=[{k: 1} for k in range(300)]), features=["a"])


@pytest.mark.parametrize("gap", [None, np.nan, {}, {"site": "east"}])
def test_a_row_that_lacks_fields_gets_the_same_answer_alone(gap):
    about = [
        {"site": s, "more": {"level": v}, "list": [v, 1]}
        for s, v in CLEAN[["site", "level"]].values
    ]
    about[:30] = [gap] * 30
    rows = CLEAN[["noise", "label"]].assign(about=about)
    model = train(rows).model
    assert "about.more.level" in model.schema.columns
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_allclose(model.predict_proba(rows[:1]), model.predict_proba(rows)[:1])
    with pytest.raises(InputError, match=r"lacks the model's columns about.list\[1\]"):
        model.predict(rows[:1].assign(about=[{"list": [1]}]))
    with pytest.raises(InputError, match="lacks the model's columns"):
        model.predict(rows[:1].assign(about=[{"renamed": 1}]))


def test_a_record_in_the_last_column_is_not_taken_for_the_label():
    frame = CLEAN.drop(columns="site").rename(columns={"label": "kind"})
    assert (
        train(frame.assign(about=[{"site": site} for site in CLEAN.site])).model.schema.label
        == "kind"
    )


def test_json_keeps_values_as_they_are_written(tmp_path):
    rows = [
        {
            "key": 2**63 + at,
            "day": "2022-09-01",
            "about": {"level": int(v)},
            "label": [y] if at % 2 else y,
        }
        for at, (v, y) in enumerate(zip(LEVEL, CLEAN.label, strict=True))
    ]
    rows[0]["about"]["level"], rows[1]["about"]["level"] = "NA", np.nan
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "b.json").write_text(json.dumps({"version": 1, "data": rows}))
    for name in ("a.jsonl", "b.json"):
        found = read_file(tmp_path / name)[0]
        np.testing.assert_array_equal(found.x[:, 0], [np.nan, np.nan, *LEVEL[2:]])
        assert labels_of(found) == list(CLEAN.label)
        kept = read_path(tmp_path / name, Request(schema=found.schema, keep=("key", "day")))[0].kept
        assert (kept["key"][1].as_py(), kept["day"][1].as_py()) == (str(2**63 + 1), "2022-09-01")


@pytest.mark.parametrize(
    "extra",
    [
        {"LabelCode": (LEVEL > 120) * 7},
        {"label_text": np.where(LEVEL > 120, "big", "small")},
        {"label_text": np.where(LEVEL > 120, "big", "small"), "label": [None, *CLEAN.label[1:]]},
        {"label_text": [None, *CLEAN.label[1:]]},
        {"label_text": np.where(LEVEL > 120, "None", "Some")},
        {"label_code": LEVEL > 120, "label": np.where(LEVEL > 120, "+", "-")},
        {"label_text": CLEAN.label, "label": [None] * 200 + list(CLEAN.label[200:])},
        {"low": LEVEL <= 80, "middle": (LEVEL > 80) & (LEVEL <= 120), "label": LEVEL > 120},
    ],
)
def test_the_label_under_another_name_is_left_out(tmp_path, extra):
    assert read(tmp_path, **extra).schema.columns == ("level", "noise", "site")
    asked = tuple(name for name in extra if name != "label")
    assert train(CLEAN.assign(**extra), features=asked).model.schema.columns == asked


@pytest.mark.parametrize("kinds", [2, 3])
def test_dummies_of_the_label_are_left_out(kinds):
    kind = pd.Series(LEVEL * kinds // 200).astype(str).mask(np.arange(300) < 2)
    frame = pd.get_dummies(CLEAN[["noise"]].assign(kind=kind, rare=LEVEL < 50))
    assert train(frame, label="kind_1").model.schema.columns == ("noise", "rare")


def test_a_flag_that_is_only_named_like_the_label_is_kept():
    frame = CLEAN[["noise"]].assign(has_left=LEVEL > 120, has_contract=LEVEL < 119)
    assert train(frame, label="has_left").model.schema.width == 2


def test_a_twin_under_an_unrelated_name_is_kept_and_named(tmp_path):
    rows = read(tmp_path, alarm=LEVEL > 120)
    assert "alarm" in rows.schema.columns and "read off alarm" in " ".join(rows.notes)


def test_a_flag_that_only_says_much_about_the_label_is_kept(tmp_path):
    assert read(tmp_path, a=(LEVEL > 121) * 1, b=(LEVEL < 60) * 1).schema.width == 5
    assert (
        read(tmp_path, a=LEVEL < 60, b=LEVEL > 180, label=abs(LEVEL - 120) > 60).schema.width == 5
    )


def test_a_stored_model_keeps_a_class_that_looks_like_a_gap(tmp_path, command, cli):
    CLEAN.assign(label=LEVEL // 80 * 999 - 999).to_csv(tmp_path / "table.csv", index=False)
    run = command("--classes -999 0 999 --dataset", tmp_path / "table.csv")
    model = load(run.folder)
    del model.origin["data"]["digits"]  # an earlier release needed no list
    model.save(run.folder)
    assert f"{run.results['test']['accuracy']:.2%}" in cli("evaluate", run.folder).out


@pytest.mark.parametrize(
    "form",
    [
        *("{} sq ft,{}", "{} g,dark {}", "{} fl oz\t{}", "{} g;12 fl oz;{}"),
        *("{};12 951 634;{}", "{} 000 kg;Paris;{}", "{},10 20 30 40,{}", "{}\t1 2 3 4\t{}"),
    ],
)
def test_more_spaces_than_separators(tmp_path, form):
    (tmp_path / "a.txt").write_text("\n".join(map(form.format, LEVEL, CLEAN.label)))
    classes = train(tmp_path / "a.txt", label="-1", header="no", features=("1",)).model.classes
    assert [name.removeprefix("dark ") for name in classes] == ["high", "low"]
    assert ("dark" in form) == ("dark" in classes[0])


@pytest.mark.parametrize("site", ["Austin,TX", "A|T", "Austin,78701"])
def test_a_mark_inside_one_of_many_cells_is_not_the_separator(tmp_path, site):
    rows = (f"{row.level} {row.noise} {site} {row.label}" for row in CLEAN.itertuples())
    (tmp_path / "a.txt").write_text("\n".join(rows))
    assert train(tmp_path / "a.txt").model.classes == ["high", "low"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"emb": [[v / 7, 1.0] for v in LEVEL]}),
        pd.DataFrame(
            {"text": [f"这部电影真的非常好看我们都很{'喜厌'[int(v > 120)]}" for v in LEVEL]}
        ),
    ],
)
@pytest.mark.parametrize("orient", ["dict", "list"])
def test_columns_of_lists_or_of_unspaced_texts_are_many_rows(tmp_path, frame, orient):
    if orient == "list" and "emb" in frame:
        frame = CLEAN[["site"]].assign(text="good")
    model = train((frame, CLEAN.label), text=tuple({"text"} & set(frame))).model
    (tmp_path / "all.json").write_text(json.dumps(frame.to_dict(orient)))
    np.testing.assert_array_equal(model.predict(tmp_path / "all.json"), model.predict(frame))


@pytest.mark.parametrize("key", ["name", "address", "tags"])
def test_a_lone_list_of_words_is_one_row_if_training_had_lists(tmp_path, key):
    (tmp_path / "a.json").write_text(json.dumps({key: ["north", "south"]}))
    frame = pd.DataFrame({key: CLEAN.site, "label": CLEAN.label})
    with pytest.raises(InputError, match="one row or several"):
        train(frame, text=(key,)).model.predict(tmp_path / "a.json")
    frame[key] = [[site, "x"] for site in CLEAN.site]
    train(frame, text=(key,)).model.save(tmp_path)
    assert len(load(tmp_path).predict(tmp_path / "a.json")) == 1


def test_a_records_field_is_no_list(tmp_path):
    rows = [{"review": {"text": f"it lies to the {site} of here"}} for site in CLEAN.site]
    model = train((pd.DataFrame(rows), CLEAN.label)).model
    (tmp_path / "a.json").write_text(json.dumps({"review.text": ["to the north", "far south"]}))
    assert len(model.predict(tmp_path / "a.json")) == 2
