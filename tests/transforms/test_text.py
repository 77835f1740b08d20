"""Raw text and LIBSVM files. scikit-learn's vectoriser is the judge."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from tests.helpers import accuracy_of, assert_equal, read_file, table
from torch_perceptron import InputError, PerceptronClassifier, load, train
from torch_perceptron.data import folders
from torch_perceptron.data.schema import Schema
from torch_perceptron.data.table import Table
from torch_perceptron.training.loader import Loader
from torch_perceptron.transforms import Tfidf, text


def vectorised(texts, ngrams=1, spelled=()):
    layer = Tfidf(ngrams, spelled)
    [matrix] = layer.fit(Loader(Table.of_texts(texts), np.zeros(len(texts))), 0).x.encoded
    [terms] = layer.names([], Schema(1, columns=("text",), kinds=("text",)))
    return layer, matrix, [terms[index] for index in range(len(terms))]


@pytest.fixture
def reviews():
    random = np.random.default_rng(0)
    filler = [f"word{number}" for number in range(300)]
    y = random.integers(2, size=400)
    telling = [random.choice([["dull", "awful"], ["superb", "moving"]][label]) for label in y]
    texts = [" ".join(["it was", word, "and", *random.choice(filler, 8)]) for word in telling]
    return pd.DataFrame({"review": texts, "label": np.array(["bad", "good"])[y]})


@given(
    texts=st.lists(
        st.lists(st.sampled_from(["a", "Be", "be", "x_1", "ÖL", "öl", "мир", "7"])).map(", ".join),
        min_size=1,
    ),
    ngrams=st.integers(1, 3),
)
def test_the_features_are_scikit_learns(texts, ngrams):
    texts, new = [*texts, "a"], ["", "unknown", "мир be BE unknown a"]
    layer, matrix, terms = vectorised(texts, ngrams)
    vocabulary = [term.replace(",", "") for term in terms]
    options = {"token_pattern": r"\w+", "ngram_range": (1, ngrams), "sublinear_tf": True}
    every = TfidfVectorizer(**options).fit(texts)
    texts_with = dict(
        zip(
            every.get_feature_names_out(),
            (every.transform(texts) > 0).toarray().sum(0),
            strict=True,
        )
    )
    assert set(vocabulary) == {
        term for term, count in texts_with.items() if count > 1 or " " not in term
    }
    judge = TfidfVectorizer(vocabulary=vocabulary, **options).fit(texts)
    for ours, rows in ((matrix, texts), (layer(Table.of_texts(new)).encoded[0], new)):
        np.testing.assert_allclose(ours.toarray(), judge.transform(rows).toarray(), atol=1e-6)


@pytest.mark.parametrize(
    "sentence, words",
    [
        ("नमस्ते दुनिया!", {"नमस्ते", "दुनिया"}),
        ("我爱猫 ok", {"我", "爱", "猫", "我爱", "爱猫", "ok"}),
        ("Straße STRASSE 한국어 🙂", {"straße", "한국어", "🙂"}),
        ("café がき", {"café", "が", "き", "がき"}),
    ],
)
def test_words_in_any_script_and_either_normal_form(sentence, words):
    _, matrix, terms = vectorised([sentence, unicodedata.normalize("NFD", sentence)])
    assert set(terms) == words
    np.testing.assert_array_equal(*matrix.toarray())


def test_shards_and_a_growing_table_change_nothing(monkeypatch):
    random = np.random.default_rng(0)
    texts = [
        " ".join(map(str, random.integers(10**6, size=size))) for size in (0, 90_000, 5, 70_000)
    ]
    whole, matrix, _ = vectorised(texts, 2)
    assert np.diff(matrix.indptr)[1] >= len(set(texts[1].split())) and matrix.data.min() > 0
    monkeypatch.setattr(text, "SHARD_BYTES", 1000)
    pieces, same, _ = vectorised(texts, 2)
    assert_equal(whole.state_dict(), pieces.state_dict())
    assert (matrix != same).nnz == 0


def test_a_column_of_sentences_is_found_and_shown(command, cli, tmp_path, reviews):
    reviews.to_csv(path := tmp_path / "reviews.csv", index=False)
    run = command("--ngrams 2 --dataset", path)
    assert run.results["test"]["accuracy"] == 1 and "1 text column (review)" in run.out
    assert "superb" in run.out.partition("For good:")[2] and cli("evaluate", run.folder).status == 0
    model = load(run.folder)
    assert model.predict(["so DULL!", "Superb.", "", None])[:2].tolist() == ["bad", "good"]
    assert model.predict("a moving film").tolist() == ["good"]
    (tmp_path / "new.csv").write_text('review\nawful, just awful\n"superb, truly"\n')
    (tmp_path / "one.txt").write_text("A moving\nstory, this.\n")
    said = table(cli("predict", run.folder, tmp_path / "new.csv", tmp_path / "one.txt"))
    assert [row["prediction"] for row in said] == ["bad", "good", "good"]
    assert cli("export", run.folder, tmp_path / "a.onnx").refused("text columns")


def test_words_of_the_test_rows_are_not_in_the_model(tmp_path, reviews):
    reviews.assign(review=reviews.review + " secretword").to_csv(tmp_path / "test.csv")
    train(reviews, test=tmp_path / "test.csv").model.save(tmp_path)
    stored = (tmp_path / "model.safetensors").read_bytes()
    assert b"superb" in stored and b"secretword" not in stored


def test_text_beside_numbers_categories_and_more_text(reviews):
    random = np.random.default_rng(0)
    more = reviews.assign(stars=random.normal(size=400), shop=random.choice(["a", "b"], 400))
    run = train(more.assign(reply=list(reviews.review[::-1])))
    assert accuracy_of(run) > 0.95 and "review: superb" in run.summary


def test_a_folder_of_texts_and_lists_in_memory(tmp_path, reviews):
    for number, (review, label) in enumerate(reviews.to_numpy()):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number}.txt").write_text(review)
    (tmp_path / "README.txt").write_text("about")
    for data in (
        tmp_path,
        (list(reviews.review), list(reviews.label)),
        (reviews.review, reviews.label),
    ):
        run = train(data)
        assert accuracy_of(run) == 1 and set(run.model.predict(tmp_path / "good")) == {"good"}


def messages(count=300):
    kinds = [("ham", "see you at home for tea"), ("spam", "call now to win a free prize")]
    return [(kinds[at % 2][0], f"{kinds[at % 2][1]} {at}") for at in range(count)]


def saved(path, lines):
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("spilt", [0, 1, 90, 299])
def test_a_row_that_spills_over_costs_no_other(tmp_path, spilt):
    lines = [f"{label},{words},,," for label, words in messages()]
    for at in (spilt, 200):
        lines[at] = lines[at].replace(",,,", ",and,some,more")
    rows, _ = read_file(saved(tmp_path / "spam.csv", ["v1,v2,,,", *lines]))
    assert len(rows) == 300 and (rows.schema.label, rows.schema.columns) == ("v1", ("v2",))


@pytest.mark.parametrize("titles", [["sep=,"], ["Our messages,", ",", "May 2026,"], ["Report"]])
def test_a_title_above_two_columns(tmp_path, titles):
    lines = [*titles, "Category,Message", *map(",".join, messages())]
    rows, _ = read_file(saved(tmp_path / "titled.csv", lines))
    assert len(rows) == 300 and rows.schema.header == ("Category", "Message")
    assert "above the table" in rows.notes[0]
    assert len(read_file(tmp_path / "titled.csv", rows.schema, labelled=False)[0]) == 300


def test_a_first_row_with_a_gap_is_no_title(tmp_path):
    lines = ["ham,", *map(",".join, messages())]
    assert len(read_file(saved(tmp_path / "gap.csv", lines), header="no")[0]) == 301


def test_a_second_header_is_no_class(tmp_path):
    lines = ["label,text", *map(",".join, messages())]
    for row, all_lines in ((2, ["Values,Details", *lines]), (302, lines + lines)):
        with pytest.raises(InputError, match=f"row {row}: this looks like a second header"):
            read_file(saved(tmp_path / "twice.csv", all_lines))


def test_a_lone_column_that_spills_over_keeps_its_rows(tmp_path):
    labels, texts = zip(*messages(), strict=True)
    lines = ["text,,,", *(f"{words},,," for words in texts)]
    lines[90] = lines[90].replace(",,,", ",and,some,more")
    said = train((texts, labels)).model.predict(saved(tmp_path / "new.csv", lines))
    assert tuple(said) == labels


def test_a_txt_file_is_a_table_or_one_text(cli, tmp_path):
    tabbed = list(map("\t".join, messages()))
    named = saved(tmp_path / "named.txt", ["Category\tMessage", *tabbed])
    train(named).model.save(model := tmp_path / "model")
    labels = [label for label, _ in messages()]
    commas = saved(tmp_path / "commas.txt", ["Category,Message", *map(",".join, messages())])
    for file in (named, commas, saved(tmp_path / "bare.txt", tabbed)):
        assert load(model).predict(file).tolist() == labels
    plain = saved(tmp_path / "plain.txt", [f"\t{words}" for _, words in messages()])
    assert len(load(model).predict(plain)) == 1
    saved(plain, [words for _, words in messages()])
    assert folders.BY_LINE in cli("predict", model, plain).err
    answers = table(cli("predict", model, plain, *folders.BY_LINE.split()))
    assert [row["prediction"] for row in answers] == labels


def test_texts_with_no_name_in_other_forms():
    labels, texts = map(list, zip(*messages(), strict=True))
    model = train((texts, labels)).model
    for form in (np.array(texts, object)[:, None], list(map(str.encode, texts))):
        assert_equal(train((form, labels)).model.state_dict(), model.state_dict())
        assert model.predict(form).tolist() == labels
    assert model.predict(pd.DataFrame({"Kind": labels, "Message": texts})).tolist() == labels
    with pytest.raises(InputError, match="lacks the model's columns"):
        model.predict(pd.DataFrame({"Subject": texts, "Message": texts}))


def test_a_folder_of_unlabelled_texts_is_no_class(tmp_path):
    for at, (label, words) in enumerate(messages(40) + [("unsup", "see you now")] * 5):
        (tmp_path / label).mkdir(exist_ok=True)
        saved(tmp_path / label / f"{at}.txt", [words])
    assert train(tmp_path).model.classes == ["ham", "spam"]
    assert train(tmp_path, classes=["ham", "unsup"]).model.classes == ["ham", "unsup"]


def test_stray_quote_marks_keep_every_row(tmp_path):
    messages = [
        '"Wait for me at the gate',
        "see you there soon",
        'he said so, "really"',
        '"Yes" she said to him',
    ]
    (path := tmp_path / "sms").write_text(
        "".join(f"{'ham' if k % 2 else 'spam'}\t{m}\n" for k, m in enumerate(messages * 5))
    )
    assert read_file(path)[0].x.texts[0].to_pylist() == messages * 5
    frame = pd.DataFrame(
        {"text": [*messages, "two\nlines of words here"] * 4, "label": [0, 1] * 10}
    )
    for rows in (frame, frame[frame.index % 5 < 4]):
        rows.to_csv(path, sep="\t", index=False)
        assert read_file(path)[0].x.texts[0].to_pylist() == list(rows.text)


def test_a_series_is_a_column_of_texts_or_one_row():
    frame = pd.DataFrame({"note": ["it was very good", "it was very bad"] * 8, "label": [1, 0] * 8})
    model = train(frame).model
    assert model.predict(frame.note).tolist() == frame.label.tolist()
    assert model.predict(frame.iloc[1]).tolist() == [0]


def test_idle_columns_do_not_drown_the_text(tmp_path):
    random, y = np.random.default_rng(0), np.arange(3000) % 10
    own = random.random((3000, 12)) < 0.3
    words = np.where(own, 100 * y[:, None], 1000) + random.integers(100, size=own.shape)
    texts = pd.DataFrame({"note": [" ".join(f"w{w}" for w in row) for row in words], "label": y})
    numbers = pd.DataFrame(random.normal(size=(3000, 10))).add_prefix("number ")
    kinds = pd.DataFrame(random.choice(list("abcdef"), (3000, 5))).add_prefix("kind ")
    alone, beside = train(texts), train(frame := pd.concat([texts, numbers, kinds], axis=1))
    assert accuracy_of(beside) > accuracy_of(alone) - 0.02
    assert accuracy_of(train(frame, standardize=False)) < accuracy_of(alone) - 0.05
    beside.model.save(tmp_path / "model")
    assert_equal(load(tmp_path / "model").state_dict(), beside.model.state_dict())


def test_a_rare_first_feature_is_no_other_numbering(tmp_path):
    (tmp_path / "train").write_text("1 1:1\n-1 2:1\n1 5:1\n" * 20)
    (tmp_path / "test").write_text("1 0:1 1:1\n" + "-1 2:1\n" * 20)
    run = train(tmp_path / "train", test=tmp_path / "test")
    assert accuracy_of(run) == 1 and "may number its features from 0" in repr(run)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_files_of_any_width(command, cli, tmp_path, zero_based):
    x = sparse.random_array((300, 40), density=0.2, format="csr", random_state=0)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    y = np.where(x[:, :5].sum(1) > x[:, 5:10].sum(1), 1, -1)
    for name, width in (("train", 30), ("narrow.t", 20), ("wide.svm", 40)):
        dump_svmlight_file(x[:, :width], y, str(tmp_path / name), zero_based=zero_based)
    for name in ("narrow.t", "wide.svm"):
        run = command("--dataset", tmp_path / "train", "--test", tmp_path / name)
        assert run.results["features"] == 30 and run.results["test"]["accuracy"] > 0.85
    said = [int(row["prediction"]) for row in table(cli("predict", run.folder, tmp_path / name))]
    assert said == load(run.folder).predict(x[:, :30].toarray()).tolist()
    dump_svmlight_file(x[:, :30], y, str(tmp_path / "shifted"), zero_based=not zero_based)
    assert cli("predict", run.folder, tmp_path / "shifted").refused(f"from {int(zero_based)}, and")
    (tmp_path / "bad").write_text("1 1:0.5 2:x\n")
    assert command("--dataset", tmp_path / "bad").refused("LIBSVM")


def test_a_pipeline_with_l1_keeps_only_the_telling_words(reviews, tmp_path):
    words, model = TfidfVectorizer(), PerceptronClassifier(penalty="l1", alpha=0.005)
    assert (
        make_pipeline(words, model)
        .fit(reviews.review, reviews.label)
        .score(reviews.review, reviews.label)
        == 1
    )
    model.save(tmp_path)
    kept = set(words.get_feature_names_out()[load(tmp_path).head.weight[0].numpy() != 0])
    assert {"dull", "awful", "superb", "moving"} <= kept and len(kept) < 30
    with pytest.raises(InputError, match="sparse data trains on the CPU"):
        PerceptronClassifier(device="cuda").fit(words.transform(reviews.review), reviews.label)


def test_a_word_of_one_column_is_never_taken_for_one_of_another():
    frame = pd.DataFrame({"a": ["good", "so"] * 5, "b": ["food", "so"] * 5, "label": [0, 1] * 5})
    model = train(frame, text=("a", "b"), characters="no").model
    assert model.head.weight.shape == (1, 4)
