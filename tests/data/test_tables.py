"""Tables as people save them give the clean file's rows, or a message that names the cause."""

import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import datasets

from tests.helpers import accuracy_of, labels_of, read_file
from torch_perceptron import InputError, load, train
from torch_perceptron.utils import limits


def read(tmp_path, content, name="table.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_file(path, **options)[0]


def lines(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def assert_is_iris(rows):
    flowers = datasets.load_iris()
    np.testing.assert_array_equal(rows.x, flowers.data)
    np.testing.assert_array_equal(labels_of(rows), flowers.target_names[flowers.target])


@given(
    separator=st.sampled_from([",", ";", "\t", "|", ", "]),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Fisher's irises, mesurés"]], [["Irises", "", "", "", ""], []]]),
    gap=st.sampled_from([[], [[]], [[""] * 5], [[" "]]]),
    numbered=st.sampled_from([None, "Id", "", "Unnamed: 0"]),
    header=st.booleans(),
    decimal_comma=st.booleans(),
    quoted=st.booleans(),
)
def test_iris_however_it_is_saved(
    tmp_path_factory,
    iris_rows,
    separator,
    end,
    encoding,
    title,
    gap,
    numbered,
    header,
    decimal_comma,
    quoted,
):
    rows = iris_rows
    if numbered is not None:
        rows = [[str(number or numbered), *row] for number, row in enumerate(rows)]
    if decimal_comma and "," not in separator:
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    if quoted and " " not in separator:
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    rows = [*title, *rows[not header : 30], *gap, *rows[30:], *gap]
    content = lines(rows, separator, end).encode(encoding)
    assert_is_iris(read(tmp_path_factory.mktemp("iris"), content))


def test_other_containers(tmp_path, iris_csv, iris_rows):
    assert_is_iris(read(tmp_path, gzip.compress(iris_csv.read_bytes()), "iris.CSV.GZ"))
    assert_is_iris(read(tmp_path, lzma.compress(iris_csv.read_bytes()), "iris.csv.xz"))
    assert_is_iris(read(tmp_path, lines(iris_rows[1:], "   "), "iris.data"))
    with zipfile.ZipFile(tmp_path / "iris.zip", "w") as archive:
        archive.write(iris_csv, "iris.csv")
    assert_is_iris(read_file(tmp_path / "iris.zip")[0])
    frame = pd.read_csv(iris_csv)
    assert_is_iris(read(tmp_path, frame.set_axis([0, 1, 2, 3, "kind"], axis=1).to_csv()))
    assert_is_iris(read(tmp_path, frame.to_csv(index_label=False)))  # as R writes it
    assert_is_iris(read(tmp_path, frame.astype({"kind": "category"}).to_parquet(), "iris.parquet"))
    vectors = pd.DataFrame({"vector": frame.iloc[:, :4].to_numpy().tolist(), "kind": frame.kind})
    assert_is_iris(read(tmp_path, vectors.to_parquet(), "embeddings.parquet"))


def test_a_messy_file_gives_the_clean_files_model(command, tmp_path, iris_csv):
    messy = tmp_path / "messy.csv"
    text = iris_csv.read_text().replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;;\r\n")
    messy.write_bytes(f"My irises\r\n{text}".encode("utf-8-sig"))
    runs = [command("--epochs 5 --dataset", path) for path in (iris_csv, messy)]
    assert load(runs[0].folder).head.weight.equal(load(runs[1].folder).head.weight)
    assert "120 training and 30 test rows of 4" in runs[1].out and "Label 'kind'" in runs[1].out


@pytest.mark.parametrize("header", ["pixel{2}", "{0}x{1}", None])
def test_mnist_as_csv(tmp_path, sample, digit_model, header):
    x, y = sample[0][:300], sample[1][:300]
    names = [header.format(k // 28 + 1, k % 28 + 1, k) for k in range(784)] if header else None
    frame = pd.DataFrame(x, columns=names)
    unlabelled = frame.to_csv(index=False, header=bool(header))
    frame.insert(0, "label", y)
    labelled = frame.to_csv(index=False, header=bool(header))
    rows = read(tmp_path, labelled)
    assert rows.schema.image_shape == (28, 28) and rows.schema.centred and rows.x.dtype == np.uint8
    np.testing.assert_array_equal(
        np.column_stack([rows.x, labels_of(rows)]), np.column_stack([x, y])
    )
    for schema in (rows.schema, load(digit_model).schema):
        for text in (labelled, unlabelled):
            np.testing.assert_array_equal(read(tmp_path, text, schema=schema, labelled=False).x, x)


@pytest.mark.parametrize(
    "cell, cause",
    [
        ("oops", "'oops' is not a number"),
        ("inf", "'inf' is not a number"),
        ("3.1 cm", "'3.1 cm' is not a number"),
        ('"1,234"', "'1,234' is ambiguous"),
    ],
)
@pytest.mark.parametrize("row", [1, 140])
def test_a_bad_cell_is_named(tmp_path, iris_rows, cell, cause, row):
    rows = [list(cells) for cells in iris_rows]
    rows[row][1] = cell
    with pytest.raises(InputError, match=f"row {row + 4}, column 'sepal width': {cause}"):
        read(tmp_path, "Title\n" + lines([rows[0], [], [" "], *rows[1:]]))


@pytest.mark.parametrize(
    "content, options, cause",
    [
        ("", "", "no rows"),
        ("a,b,label\n", "", "no rows"),
        (b"\x00\x01\x02\xff" * 50, "", "not a text table"),
        ("a,b,label\n1,2,x\n3,4,y\n5,6\n7,8,y\n", "", "row 4: 2 cells"),
        ("a,b,label\n1,2,x\n3,4,\n", "", "two classes"),
        ("a,b,label\n1,2,x\n3,4,x\n", "", "two classes"),
        ("a,a,label\n1,2,x\n3,4,y\n", "", "more than one column named 'a'"),
        ("a,b,label\n1,2,Cat\n3,4,cat\n", "", "both 'Cat' and 'cat'"),
        ("a,price\n1,2.5\n2,3.5\n3,1.5\n", "--label price", "column 'price' holds 1.5"),
        ("a,price\n1.5,2.5\n2.5,3.5\n3.5,1.5\n", "", "'price' looks continuous"),
        ("a,age\n" + "".join(f"0.5,{k}\n" for k in range(50)), "--label age", "age of"),
        ("sex,a,ill\n" + "m,1.5,0\nf,2.5,1\n" * 3, "", "could be 'sex' or 'ill'"),
        ("a,b,label\n1,2,x\n3,4,y\n", "--label c", "no column 'c'"),
        ("a;label\n3.562;x\n850;y\n", "", "'3.562' is ambiguous"),
        ("a;label\n85.000;x\n21.500;y\n", "", "'85.000' is ambiguous"),
        ("age,pay,label\n30,85,000,x\n41,21,500,y\n", "", "first row has 3 cells"),
        ("age,pay,label\n30,8,5,x\n30,2,1,y\n", "", "first row has 3 cells"),
        (
            "label,a,b\nx,1,2\ny,2,4\nx,2,1\ny,4,4\nAverage,2.25,\n",
            "",
            "row 6: this looks like a row of totals",
        ),
        ("label,a,b\nx,1,2\ny,2,4\n,,\nSource: us,,\n", "", "row 5: this looks like a footnote"),
        (
            "a,label\n" + "".join(f"{k}.5,x\nunknown,y\nunknown,x\n" for k in range(40)),
            "",
            "'unknown' is not a number",
        ),
        ("a,label\n1,x\n2,y\n3,Total\n", "", "row 4: this looks like a row of totals"),
        ("a,Class,Outcome\n" + "1.5,x,0\n2.5,y,1\n" * 3, "", "could be 'Class' or 'Outcome'"),
        (
            "id,Lived,Sex,Age,Port\n1,0,m,2.5,S\n2,1,f,3.5,C\n3,1,f,1.5,S\n4,0,m,7,S\n",
            "",
            "could be",
        ),
        ("red,round\ngreen,long\nblue,flat\n", "", "--header"),
        (
            'text,label\n"never closed,a\nsecond row,b\n"third" row,a\nlast row,b\n',
            "",
            "line 2: a quote",
        ),
        ("age,sex,charges\n" + "1.5,m,2.5\n2.5,f,3.5\n" * 3, "", "no column looks like a label"),
        ("a;b;label\n1,5;1.234;x\n2,5;987;y\n", "", "'1.234' is ambiguous"),
    ],
)
def test_refusals(command, tmp_path, content, options, cause):
    (path := tmp_path / "bad.csv").write_bytes(
        content if type(content) is bytes else content.encode()
    )
    assert command("--dataset", path, options).refused(cause)


@pytest.mark.parametrize("gap", ["\\N", "(null)", "[NULL]", "--"])
def test_the_gaps_of_databases(tmp_path, gap):
    rows = read(tmp_path, "a,label\n" + f"1.5,x\n{gap},y\n{gap},x\n" * 3)
    np.testing.assert_array_equal(rows.x[:3, 0], [1.5, np.nan, np.nan])


@pytest.mark.parametrize("other", [0, 2])
def test_another_columns_decimal_point_settles_three_digits(tmp_path, other):
    rows = [["a", "b", "c", "d", "e", "label"], *(["1", "2", "3", "1.250", "4", y] for y in "xy")]
    rows[1][other] = "0.5"
    assert read(tmp_path, lines(rows, ";")).x[:, 3].tolist() == [1.25, 1.25]


def test_a_last_row_may_be_average_or_sparse(tmp_path):
    text = "grade,a,b,label\n" + "good,1,2,x\nvery poor,2,4,y\n" * 3
    for last in ("average,7,,x\n", "quite poor,,,\n"):
        assert len(read(tmp_path, text + last)) == 7


@pytest.mark.parametrize("names", [range(40), range(400, 0, -10), [f"S{k}" for k in range(40)]])
def test_row_names_beside_three_digits(tmp_path, names):
    text = "height,label\n" + "".join(f"{n},{150 + k % 7},{k % 2}\n" for k, n in enumerate(names))
    assert read(tmp_path, text, label="label").x[:3, -1].tolist() == [150, 151, 152]


def test_no_byte_is_lost_in_decoding(tmp_path, caplog):
    rows = read(tmp_path, b"a,label\n1,\x81\xe9\n2,\x81\xe8\n")
    assert labels_of(rows) == ["\x81é", "\x81è"]
    with pytest.raises(InputError, match="no rows"):
        read(tmp_path, b"")
    assert not caplog.records


def test_columns_that_are_left_out_are_named(tmp_path):
    rows = read(tmp_path, "id,diagnosis,size,note,\n842,M,1.5,big,\n17,B,0.5,odd,\n5,B,0.7,ok,\n")
    assert "Left out: id (identifier), note (near-unique text), column 5 (empty)." in rows.notes[1]
    assert (rows.schema.label, rows.schema.columns) == ("diagnosis", ("size",))


@pytest.mark.parametrize(
    "written, labels",
    [("1.0 -1", [1, -1]), ("007 7", ["007", "7"]), ("NA EU", ["NA", "EU"]), ("é 猫", ["é", "猫"])],
)
def test_labels_keep_their_meaning(tmp_path, written, labels):
    text = "a,label\n0.5,{}\n1.5,{}\n".format(*written.split())
    assert labels_of(read(tmp_path, text)) == labels


@pytest.mark.parametrize("cells", ["1,065.5 2.5", "1.065,5 2,5", "1\xa0065,5 2,5", "1'065.5 2.5"])
def test_thousands_that_leave_no_doubt(tmp_path, cells):
    text = "a;b;label\n{};1;x\n{};2;y\n".format(*cells.split(" "))
    assert read(tmp_path, text).x[:, 0].tolist() == [1065.5, 2.5]


def test_spellings_of_a_label(command, tmp_path):
    (path := tmp_path / "genes.csv").write_text("a,label\n1,AA\n2,Aa\n3,bb\n")
    (test := tmp_path / "test.csv").write_text("A,LABEL\n1,AA\n3,BB\n")
    results = command("--classes AA Aa bb --dataset", path, "--test", test).results
    assert [row["n"] for row in results["test"]["per_class"].values()] == [1, 0, 1]
    assert len(set(labels_of(read(tmp_path, "a,label\n1,\xe9\n2,e\u0301\n")))) == 1


def test_a_packed_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 10_000)
    with pytest.raises(InputError, match="past the limit"):
        read(tmp_path, gzip.compress(b"1,2\n" * 10_000), "bomb.csv.gz")


@pytest.mark.parametrize("name", ["wine", "breast_cancer"])
def test_default_accuracy(tmp_path, name):
    path = tmp_path / "table.csv"
    getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(path, index=False)
    assert np.mean([accuracy_of(train(path, seed=seed)) for seed in range(5)]) >= 0.95


@pytest.mark.parametrize("header", ["400,410,420,variety", "0,1,2,kind", "# a,b,c,kind", None])
def test_headers_of_numbers_and_first_rows_that_count(tmp_path, header):
    rows = read(tmp_path, f"{header}\n" * bool(header) + "0,1,2,x\n5,3,4,y\n" * 4)
    assert labels_of(rows) == ["x", "y"] * 4


@pytest.mark.parametrize(
    "name, cell",
    [
        *((name, "{}") for name in ("CustomerID", "RowNumber", "S.No", "patient_id")),
        ("day", "01.0{}.2020"),
        ("day", "2020-01-0{}"),
    ],
)
def test_identifiers_and_dates_are_neither_features_nor_labels(tmp_path, name, cell):
    body = "".join(f"{k}.5,{k % 2},{cell.format(k // 3 + 1)}\n" for k in range(12))
    schema = read(tmp_path, f"acid,ill,{name}\n{body}").schema
    assert (schema.columns, schema.label) == (("acid",), "ill")


def test_columns_that_are_no_use_do_no_harm(tmp_path, iris_csv):
    frame = pd.read_csv(iris_csv)
    assert_is_iris(read(tmp_path, frame.assign(note=[""] * 149 + ["odd"]).to_csv()))
    extras = frame.assign(picture=b"\x89\xff", tags=[[{"a": "b"}]] * 150)
    assert_is_iris(read(tmp_path, extras.to_parquet(), "extras.parquet"))


def test_named_counts_are_not_pixels(tmp_path):
    counts = pd.DataFrame(np.random.default_rng(0).integers(200, size=(6, 100))).add_prefix("gene")
    assert read(tmp_path, counts.assign(label=[0, 1] * 3).to_csv()).schema.image_shape is None


@given(
    headers=st.tuples(st.booleans(), st.booleans()),
    numbered=st.tuples(st.booleans(), st.booleans()),
    features=st.sampled_from([(0, 1, 2, 3), (3, 2, 1, 0), (2, 3)]),
    label=st.sampled_from([None, "text", "number", "named"]),
    count=st.sampled_from([1, 150]),
)
@settings(max_examples=150)
def test_new_rows_meet_the_right_features_or_are_refused(
    tmp_path_factory, headers, numbered, features, label, count
):
    folder, flowers = tmp_path_factory.mktemp("pair"), datasets.load_iris()
    frame = pd.DataFrame(flowers.data, columns=list("abcd"))
    text = flowers.target_names[flowers.target]
    first = frame.assign(kind=text).to_csv(header=headers[0], index=numbered[0])
    positions = tuple(str(column + 1 + numbered[0]) for column in features)
    schema = read(folder, first, features=positions).schema
    if label:
        frame["kind"] = flowers.target if label == "number" else text
    second = frame[:count].to_csv(header=headers[1], index=numbered[1])
    options = {"labelled": False, "label": "-1" if label == "named" else None}
    try:
        x = read(folder, second, schema=schema, **options).x
    except InputError:
        assert count == 1 and numbered[1] and not headers[1]  # one number is no sequence
    else:
        np.testing.assert_array_equal(x, flowers.data[:count, features])


def test_a_test_file_without_the_label_is_refused(command, tmp_path):
    (first := tmp_path / "train.csv").write_text("Survived,a,flag\n0,1.5,0\n1,2.5,1\n")
    (second := tmp_path / "test.csv").write_text("a,flag\n" + "1.5,0\n2.5,1\n" * 3)
    run = command("--label Survived --features a --dataset", first, "--test", second)
    assert run.refused("no label column 'Survived'")


@pytest.mark.parametrize("count", [1, 2, 10])
def test_a_few_labelled_digits_without_a_header(tmp_path, sample, digit_model, count):
    x, y, schema = sample[0][:count], sample[1][:count], load(digit_model).schema
    for table in (np.column_stack([y, x]), np.column_stack([x, y])):
        rows = read(tmp_path, lines(table.astype(str)), schema=schema)
        assert (rows.x.tolist(), labels_of(rows)) == (x.tolist(), y.tolist())


def test_a_header_cell_of_two_lines_and_an_odd_first_row(tmp_path):
    assert read(tmp_path, 'Title\n"size\n(cm)",b,kind\n1,2,x\n3,4,y\n').x.tolist() == [
        [1, 2],
        [3, 4],
    ]
    assert len(read(tmp_path, "5.1,3.5,1.4,rare\n" + "1,2,4,x\n5,3,4,y\n" * 4).x) == 9


@given(
    words=st.lists(st.sampled_from(["µm", "ø", "Öl", "€", "—", "naïve", "°"]), min_size=2),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_no_encoding_garbles_a_label(tmp_path_factory, words, encoding):
    content = lines([["a", "label"], *(["0.5", word] for word in words)]).encode(encoding)
    assert labels_of(read(tmp_path_factory.mktemp("words"), content)) == words
