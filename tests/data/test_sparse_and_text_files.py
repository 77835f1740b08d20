"""Sparse rows and texts, in the forms that other tools save them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from tests.helpers import accuracy_of, assert_equal, table
from torch_perceptron import InputError, train

RANDOM = np.random.default_rng(0)
X = sparse.random_array((200, 1000), density=0.05, format="csr", rng=0)
Y = (X[:, :50].sum(1) > X[:, 50:100].sum(1)).astype(int)
TITLES = [
    f"{'Aa'[at % 2]}{chr(97 + at % 23)}{chr(97 + at % 19)} Big {['Boots', 'Chair'][y]}"
    for at, y in enumerate(Y)
]


def assert_same_model(data, clean):
    assert_equal(train(data).model.state_dict(), train(clean).model.state_dict())


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
def test_a_saved_matrix_has_its_labels_beside_it(command, cli, tmp_path, form):
    sparse.save_npz(file := tmp_path / "X_train.npz", X.asformat(form))
    assert command("--dataset", file).refused("no labels", "y.npy")
    np.save(tmp_path / "y_train.npy", Y)
    run, expected = command("--dataset", file), train((X, Y))
    assert f"{accuracy_of(expected):.2%}" in cli("evaluate", run.folder).out
    said = [int(row["prediction"]) for row in table(cli("predict", run.folder, file))]
    assert said == expected.model.predict(X.todok()).tolist()


def test_a_damaged_matrix_is_refused(tmp_path):
    parts = {"data": X.data, "indices": X.indices + 500, "indptr": X.indptr}
    np.savez(tmp_path / "X.npz", format="csr", shape=X.shape, **parts)
    with pytest.raises(InputError, match="not a sound sparse matrix"):
        train(tmp_path / "X.npz")


def test_a_sparse_frame_stays_sparse_and_goes_by_name():
    frame = pd.DataFrame.sparse.from_spmatrix(X).add_prefix("word")
    assert_same_model((frame, Y), (X, Y))
    model = train((frame, Y)).model
    for rows in (frame.iloc[:, ::-1], frame.sparse.to_dense().fillna(0)):
        np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(X), atol=1e-6)
    with pytest.raises(InputError, match="word7"):
        model.predict(frame.drop(columns="word7"))


def test_a_sparse_frame_with_gaps_or_an_identifier_is_a_table():
    frame = pd.DataFrame(X[:, :200].toarray()).add_prefix("word")
    kind = pd.SparseDtype(float, 0)
    assert train((frame.assign(id=range(200)).astype(kind), Y)).model.schema.skipped == ("id",)
    assert train((frame.mask(frame > 0.99).astype(kind), Y)).model.schema.gaps
    assert train((frame.mask(frame == 0).astype("Sparse[float]"), Y)).model.schema.gaps


def test_a_table_with_fasttexts_labels_is_a_table(tmp_path):
    lines = (f"__label__very {y}\t{title} for you\n" for y, title in zip(Y, TITLES, strict=True))
    (tmp_path / "a.tsv").write_text("".join(lines))
    run = train(tmp_path / "a.tsv", header="no", label="1")
    assert run.model.classes == ["__label__very 0", "__label__very 1"]


def test_labels_may_be_a_lazy_frame():
    class Relation:
        columns = ("label",)

        def to_arrow_table(self):
            return pa.table({"label": Y})

    assert_same_model((X, Relation()), (X, Y))


def test_libsvm_with_tabs(tmp_path):
    rows = (map("{}:{}".format, row.indices, row.data) for row in sparse.csr_matrix(X))
    text = "\n".join(" ".join([str(y), *row]) for y, row in zip(Y, rows, strict=True))
    (tmp_path / "spaces").write_text(text)
    (tmp_path / "tabs").write_text(text.replace(" ", "\t"))
    assert_same_model(tmp_path / "tabs", tmp_path / "spaces")


@pytest.mark.parametrize("mark", [" ", " , "])
def test_fasttext_lines(tmp_path, mark):
    lines = [f"__label__{y}{mark}{title}, and so on" for y, title in zip(Y, TITLES, strict=True)]
    (file := tmp_path / "train.txt").write_text("\r\n".join([*lines, "", ""]))
    model = train(file).model
    assert model.predict(file).tolist() == Y.tolist() == model.predict(TITLES).tolist()
    file.write_text("\n".join([lines[0], f"__label__2 {lines[1]}"]))
    with pytest.raises(InputError, match="row 2: it must begin with just one"):
        train(file)


def test_documents_whose_names_end_in_a_point(tmp_path):
    for at, (y, title) in enumerate(zip(Y, TITLES, strict=True)):
        (tmp_path / str(y)).mkdir(exist_ok=True)
        (tmp_path / str(y) / f"{at}.").write_text(title)
    assert accuracy_of(train(tmp_path)) == 1


@pytest.mark.parametrize(
    ("end", "is_text"),
    [("", False), (" PM Pacific Time", False), (" - Ann: the disk is {}", True)],
)
def test_a_date_with_a_sentence_is_text(end, is_text):
    times = pd.date_range("2024-01-01", periods=len(Y), freq="77min").astype(str)
    lines = [time + end.format(["full", "fine"][y]) for time, y in zip(times, Y, strict=True)]
    frame = pd.DataFrame({"a": lines, "size": RANDOM.normal(size=len(Y)), "label": Y})
    assert ("a" in train(frame).model.schema.columns) == is_text


def test_titles_count_beside_a_few_columns_but_names_and_codes_do_not():
    frame = pd.DataFrame({"name": TITLES, "product": map("X{}".format, range(len(Y))), "label": Y})
    frame["subject"] = [f"{['Patient', 'Control'][y]} {at}" for at, y in enumerate(Y)]
    frame = frame.assign(title=TITLES, price=RANDOM.normal(size=len(Y)))
    run = train(frame)
    assert run.model.schema.columns == ("title", "price") and accuracy_of(run) == 1
    more = {f"size{k}": RANDOM.normal(size=len(Y)) for k in range(5)}
    assert "title (near-unique text)" in repr(train(frame.assign(**more)))
