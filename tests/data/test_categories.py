"""Tables with categories and gaps, in the forms that people download."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from tests.helpers import accuracy_of, assert_equal, labels_of, read_file, table
from torch_perceptron import InputError, load, train
from torch_perceptron.training.order import Stream, hold_out


@pytest.fixture
def voyage():
    random = np.random.default_rng(0)
    sex, age = random.choice(["female", "male"], 300), random.integers(1, 70, 300) + 0.5
    return pd.DataFrame(
        {
            "PassengerId": np.arange(300) + 1,
            "Survived": ((sex == "female") ^ (random.random(300) < 0.1)).astype(int),
            "Name": [f"Family{k}, Mr. Given Other" for k in range(300)],
            "Sex": sex,
            "Age": np.where(random.random(300) < 0.2, np.nan, age),
            "Ticket": [f"PC {k}" if k % 4 == 0 else str(7919 * k % 9973) for k in range(300)],
            "Fare": random.random(300).round(3) * 50,
            "Port": random.choice(["S", "C", "Q", None], 300),
        }
    )


def test_categories_and_gaps_are_learnt_from(command, cli, tmp_path, voyage):
    voyage.to_csv(tmp_path / "train.csv", index=False)
    run = command("--label Survived --dataset", tmp_path / "train.csv")
    assert "Name (near-unique text), Ticket (near-unique text)" in run.out
    assert "For 1: Sex = female" in run.out and run.results["test"]["accuracy"] > 0.8
    assert run.results["parameters"] == 2 + 1 + 2 + 4 + 1  # numbers, indicator, sexes, ports, bias
    assert cli("evaluate", run.folder).status == 0

    new = voyage.drop(columns="Survived").assign(
        PassengerId=lambda f: f.PassengerId.map("{:04}".format)
    )
    new.loc[0, ["Fare", "Port"]], new.loc[1, "Sex"] = (np.nan, "Dover"), new.Sex[1].upper()
    new.to_csv(tmp_path / "new.csv", index=False)
    said = cli(
        "predict", run.folder, tmp_path / "new.csv", "--keep", "PassengerId", "--probabilities"
    )
    assert (
        "Port is new to the model, and ignored, in 1 row: Dover" in said.err
        and "Sex" not in said.err
    )
    answers = pd.read_csv(io.StringIO(said.out), dtype={"PassengerId": str})
    assert len(new.merge(answers, on="PassengerId")) == 300
    np.testing.assert_allclose(
        answers.filter(like="probability_"), load(run.folder).predict_proba(new), atol=1e-6
    )
    assert cli("export", run.folder, tmp_path / "a.onnx").refused("category columns")


def test_only_the_training_rows_are_remembered(tmp_path, voyage):
    held = hold_out(voyage.Survived.to_numpy(), 0.2, 0, Stream.TEST)
    spoilt = voyage.assign(Port=voyage.Port.mask(held, "Secret"), Fare=voyage.Fare.mask(held))
    for name, frame in (("a", voyage), ("b", spoilt)):
        train(frame, label="Survived").model.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_options_overrule(voyage):
    def kinds(**options):
        schema = train(voyage, label="Survived", epochs=1, **options).model.schema
        return dict(zip(schema.columns, schema.kinds or ["number"] * 9, strict=False))

    assert kinds(exclude=("Sex", "Port")) == {"Age": "number", "Fare": "number"}
    assert kinds(categorical="Age", text="Name")["Age"] == "category"
    assert kinds(features=("Sex", "Name", "PassengerId")) == {
        "Sex": "category",
        "Name": "text",
        "PassengerId": "number",
    }


@pytest.mark.parametrize("mark", ["", "NA", "?"])
def test_rows_with_no_label_are_left_out_and_counted(tmp_path, mark):
    (path := tmp_path / "a.csv").write_text("a,label\n" + f"0.5,x\n1.5,y\n2.5,{mark}\n" * 3)
    results = train(path).results
    assert results["train"]["n"] == 6 and "Left out 3 rows with no label" in results["notes"][1]
    assert not mark or train(path, classes=("x", "y", mark)).results["train"]["n"] == 9


@pytest.mark.parametrize("row", [0, 5000])
@pytest.mark.parametrize("values", [2, 1000])
def test_a_stray_cell_among_numbers_is_named_wherever_it_is(tmp_path, row, values):
    cells = [str(k * 7919 % values) for k in range(5001)]
    cells[row] = "oops"
    text = "".join(f"0.5,0.5,{cell},0.5,{'xy'[k % 2]}\n" for k, cell in enumerate(cells))
    (path := tmp_path / "a.csv").write_text("a,b,c,d,label\n" + text)
    with pytest.raises(InputError, match=f"row {row + 2}, column 'c': 'oops'"):
        read_file(path)


def test_late_cells_of_a_wider_type(tmp_path):
    rows = [[1, 2, k % 9, k % 7, k % 5, k % 3, k % 2] for k in range(900)]
    rows[-2][2:6] = 300, 0.5, "n/a", -1
    frame = pd.DataFrame(rows, columns=[*"abcdef", "label"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_array_equal(
        read_file(tmp_path / "a.csv")[0].x[-2], [1, 2, 300, 0.5, np.nan, -1]
    )


def test_a_header_over_words_and_one_that_ends_in_a_comma(tmp_path):
    body = "e,x,s\np,b,s\ne,b,y\np,x,y\n" * 3
    for header in ("type,cap,skin\n", '"type","cap","skin",\n', ""):
        (path := tmp_path / "a.csv").write_text(header + body)
        rows, _ = read_file(path, label="1")
        assert len(rows) == 12 and rows.schema.named == bool(header)
    assert len(read_file(path, label="1", header="yes")[0]) == 11


def test_a_delimiter_settles_the_doubt(tmp_path):
    (path := tmp_path / "a.csv").write_text("a:b:label\n1:2:x\n3:4:y\n")
    assert read_file(path, delimiter=":")[0].x.tolist() == [[1, 2], [3, 4]]


def test_workbooks_arff_and_frames_give_the_csvs_model(tmp_path, voyage):
    frame = voyage[["Sex", "Age", "Port", "Survived"]].replace("S", "Sète")
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["Please cite"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="rows", index=False, startrow=2, startcol=1)
    attributes = ["Sex {female,male}", "Age numeric", "Port {Sète,C,Q}", "Survived {0,1}"]
    head = "% comment\n@relation r\n" + "".join(f"@attribute {a}\n" for a in attributes) + "@data\n"
    (tmp_path / "a.arff").write_text(
        head + frame.to_csv(header=False, index=False, na_rep="?"), "utf-8"
    )
    forms = [tmp_path / f"a.{suffix}" for suffix in ("csv", "xlsx", "arff")]
    first, *others = (
        train(form, label="Survived") for form in [*forms, frame, frame.astype({"Sex": "category"})]
    )
    for run in others:
        assert_equal(run.model.state_dict(), first.model.state_dict())
    for name in ("bad.xlsx", "bad.ods", "bad.arff"):
        (tmp_path / name).write_text("PK not what it says")
        with pytest.raises(InputError, match=name):
            train(tmp_path / name)


def test_thousands_of_categories_stay_sparse():
    random = np.random.default_rng(0)
    shop = random.integers(3000, size=20_000)
    frame = pd.DataFrame(
        {"shop": [f"s{k}" for k in shop], "x": random.random(20_000), "label": shop % 2}
    )
    run = train(frame)
    assert run.model.transforms[-1].sparse and accuracy_of(run) > 0.95


def test_balanced_weights_and_roc_auc(tmp_path):
    random = np.random.default_rng(0)
    y = (random.random(3000) < 0.1).astype(int)
    x = (random.normal(size=(3000, 2)) + y[:, None] * 0.7).round(1)
    np.savez(tmp_path / "test.npz", X=x[2000:], y=y[2000:])
    runs = [
        train((x[:2000], y[:2000]), test=tmp_path / "test.npz", class_weight=w)
        for w in (None, "balanced")
    ]
    plain, balanced = (run.results["test"] for run in runs)
    assert plain["per_class"]["1"]["recall"] < 0.2 < 0.6 < balanced["per_class"]["1"]["recall"]
    assert plain["roc_auc"] == pytest.approx(
        roc_auc_score(y[2000:], runs[0].model.decision_function(x[2000:]))
    )


def test_association_units_bend_the_boundary():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(side=np.where(x[:, 1] > 0, "up", "down"))
    frame["label"] = (x[:, 0] > 0) ^ (x[:, 1] > 0)
    assert accuracy_of(train(frame)) < 0.7 < 0.95 < accuracy_of(train(frame, association=True))


def test_a_version_1_model_still_passes_over_text_columns(cli, tmp_path, iris_csv):
    old = Path(__file__).parents[1] / "pipeline/models/v1-table.safetensors"
    pd.read_csv(iris_csv).assign(colour=["red", "blue"] * 75).to_csv(tmp_path / "more.csv")
    first, second = (table(cli("predict", old, path)) for path in (iris_csv, tmp_path / "more.csv"))
    assert [row["confidence"] for row in first] == [row["confidence"] for row in second]
    assert labels_of(read_file(iris_csv)[0])[0] == first[0]["prediction"]
    assert "of 30 wrong" in cli("evaluate", old).out


def written(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    ("header", "rows", "label"),
    [
        ("color,smoker,label", ["red,smoker,no", "blue,non-smoker,yes"], "3"),
        ("age,smoker,label", ["31,smoker,no", "45,non-smoker,yes"], None),
        ("length,links,spam", ["9,1,spam", "3,0,ham"], "spam"),
    ],
)
def test_a_column_may_hold_its_own_name(tmp_path, header, rows, label):
    run = train(written(tmp_path, "\n".join([header, *rows * 9])), label=label)
    assert len(run.model.classes) == 2 and run.model.schema.label == header.split(",")[-1]


def test_a_lone_word_above_sentences_may_be_their_name(tmp_path):
    rows = [
        f"message number {n * 37 % 101} says hello,{'spam' if n % 2 else 'ham'}" for n in range(18)
    ]
    with pytest.raises(InputError, match="--header"):
        train(path := written(tmp_path, "\n".join(["text,spam", *rows])))
    model = train(path, label="spam").model
    for name in ("review", "Text", "Review Text", "tweet_text"):
        assert len(model.predict(written(tmp_path, f"{name}\none two three\nfour\n"))) == 2
    assert len(model.predict(written(tmp_path, "Inbox\n\ntext\none two three\nfour\n"))) == 2
    for name in ("opinion", "Customer feedback", "Inbox\nMessage"):
        with pytest.raises(InputError, match="--header"):
            model.predict(written(tmp_path, f"{name}\none two three\nfour five six\n"))
    rows = [
        f"{('question', 'answer')[n % 2]},what is number {n * 37 % 101} doing here"
        for n in range(30)
    ]
    path = written(tmp_path, "\n".join(rows))
    assert len(train(path, label=1).model.predict(path)) == 30
    assert len(model.predict(pd.DataFrame({"review": ["a b", "c"]}))) == 2


def test_texts_in_other_containers(tmp_path):
    model = train((iter(["great film", "awful film"]), iter([1, 0]))).model
    texts = ["great \ud83d", "awful", "awful"]
    files = [written(tmp_path, text[:5], f"{at}.txt") for at, text in enumerate(texts)]
    for form in (
        texts,
        iter(texts),
        files,
        pd.DataFrame({"text": np.array(texts, object)}, dtype=object),
    ):
        assert model.predict(form).tolist() == [1, 0, 0]


@pytest.mark.parametrize("values", [["3.1", "3.10"], ["None", "NA"], pd.cut([1, 9], 2)])
def test_different_categories_stay_apart(values):
    frame = pd.DataFrame({"v": values, "label": [0, 1]}).iloc[[0, 1] * 9]
    assert train(frame, categorical="v").results["train"]["accuracy"] == 1


def test_none_matches_a_gap_where_training_had_only_one_of_them(tmp_path):
    path = written(tmp_path, "pool,label\n" + "None,a\nbig,b\nsmall,b\n" * 6)
    model = train(path).model
    np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(pd.read_csv(path)))


def test_names_that_only_end_like_identifiers():
    values = np.random.default_rng(0).choice(10**6, (100, 3), replace=False)
    frame = pd.DataFrame(values, columns=["amount_paid", "casino", "order_no"])
    assert train(frame.assign(label=[0, 1] * 50)).model.schema.columns == ("amount_paid", "casino")


def test_rows_to_predict_are_not_misread(tmp_path, cli):
    frame = pd.DataFrame({"x": [1, 2, 8, 9], "z": [1, 3, 2, 1], "label": list("aabb")})
    model = train(frame).model
    assert len(model.predict(written(tmp_path, "x,z\n1,1\n1,2\n1,1\n0,1\n3,5\n"))) == 5  # no totals
    model.save(tmp_path)
    assert "1 empty row" in cli("predict", tmp_path, written(tmp_path, "x,z\n1,1\n,\n9,2\n")).err
    libsvm = train(written(tmp_path, "0 1:1\n1 2:1\n", "rows.svm")).model
    with pytest.raises(InputError, match="takes 2 features"):
        libsvm.predict(sparse.eye_array(3))  # numbered from 0, with an empty first feature


def test_arff_whose_first_row_has_no_quotes(tmp_path):
    text = "@relation r\n@attribute c {p,'x y'}\n@attribute class {a,b}\n@data\np,a\n'x y',b\n"
    assert train(written(tmp_path, text, "t.arff")).model.predict([["x y"]]).tolist() == ["b"]


def test_an_arrow_table_is_a_data_frame():
    run = train(pa.table({"size": [1.0, 2, 8, 9], "label": list("aabb")}))
    assert run.model.schema.columns == ("size",)
