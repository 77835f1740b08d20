"""Texts whose words seldom repeat, and so are learnt by their runs of characters too."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from tests.helpers import accuracy_of, as_version, assert_equal
from tests.transforms.test_text import vectorised
from torch_perceptron import InputError, load, train
from torch_perceptron.data.table import Table
from torch_perceptron.utils import limits

RANDOM, Y = np.random.default_rng(0), np.arange(600) % 3


def strings(letters, length):
    return ["".join(row) for row in RANDOM.choice(list(letters), (len(Y), length))]


NAMES = [
    stem + ["ski", "sson", "ová"][y] for stem, y in zip(strings("abdeklmoru", 5), Y, strict=True)
]
SHOPS = [f"{word.upper()}{'XYZ'[at % 3]}" for at, word in enumerate(strings("abdeklmoru", 4)[:30])]
PAYMENTS = [f"{SHOPS[at % 30]}{RANDOM.integers(10**5)}" for at in range(len(Y))]
GENES = [
    gene[: at % 250] + 4 * ["TATAAT", "GGCGGC", "CCAATC"][at % 3] + gene[at % 250 :]
    for at, gene in enumerate(strings("ACGT", 250))
]


@given(st.lists(st.text("aBöÖя.7 \t\r\n"), max_size=9))
def test_the_runs_of_characters_are_scikit_learns(texts):
    texts, new = [*texts, "a"], ["", "b.a  ö7", "unknown"]

    def spaced(text):
        return " ".join(["|", *text.lower().split(), "|"])[1:-1]

    layer, matrix, terms = vectorised(texts + texts, spelled=[0])
    options = {"ngram_range": (1, 5), "sublinear_tf": True, "preprocessor": spaced}
    judge = TfidfVectorizer(analyzer="char", **options).fit(texts + texts)
    runs = layer.term_columns.numpy() == 1
    assert runs.sum() == len(judge.vocabulary_) and "…a" in terms
    for ours, rows in ((matrix, texts + texts), (layer(Table.of_texts(new)).encoded[0], new)):
        expected = np.sort(judge.transform(rows).toarray()) / 2**0.5
        np.testing.assert_allclose(np.sort(ours.toarray()[:, runs]), expected, atol=1e-6)


@pytest.mark.parametrize("texts", [NAMES, PAYMENTS, GENES], ids=["names", "payments", "genes"])
def test_texts_of_one_word_are_learnt(texts, tmp_path):
    run = train((texts, Y), logdir=tmp_path)
    assert accuracy_of(run) > 0.9 > 0.5 > accuracy_of(train((texts, Y), characters="no"))
    assert_equal(load(run.folder).predict_proba(texts[:9]), run.model.predict_proba(texts[:9]))


def test_each_column_is_judged_alone_and_copies_do_not_count():
    prose = [f"it was a {RANDOM.choice(['fine', 'dull'])} day for all of us" for _ in Y]
    frame = pd.DataFrame({"note": prose + prose, "name": 2 * NAMES, "label": [*Y, *Y]})
    frame["note"] += [f" w{at % 20} w{at % 23}" for at in range(len(frame))]
    run = train(frame, text=("name",))
    assert run.model.transforms[0].spelled.tolist() == [1] and accuracy_of(run) > 0.9
    [terms] = run.model.transforms.names(run.model.schema)[1:]
    assert {"name: …ski", "note: fine"} <= {terms[at] for at in range(len(terms))}


@pytest.mark.parametrize("form", ["repeated", "dated", "beside a number"])
def test_such_a_column_is_found_in_a_table(form):
    frame = pd.DataFrame({"description": PAYMENTS, "label": Y})
    if form == "repeated":
        frame = pd.concat(3 * [frame])
    elif form == "dated":
        frame["description"] = [
            f"2024-09-{10 + at % 19} {line}" for at, line in enumerate(PAYMENTS)
        ]
    else:
        frame.insert(0, "amount", RANDOM.normal(size=len(Y)))
    assert accuracy_of(train(frame)) > 0.9


def test_a_run_that_learnt_words_alone_resumes_with_them(tmp_path):
    first = train((NAMES, Y), characters="no", epochs=1, logdir=tmp_path)
    as_version(first, 9, characters=None)
    resumed = train((NAMES, Y), epochs=3, resume=first.folder)
    straight = train((NAMES, Y), characters="no", epochs=3)
    assert_equal(resumed.model.state_dict(), straight.model.state_dict())


def test_what_cannot_be_learnt_by_its_characters_is_refused(monkeypatch):
    with pytest.raises(InputError, match="only to text"):
        train("iris", characters="yes")
    monkeypatch.setattr(limits, "SPELLED_BYTES", 1000)
    with pytest.raises(InputError, match="--characters no"):
        train((NAMES, Y))


@pytest.mark.parametrize("name", ["customer", "sequence", "description"])
@pytest.mark.parametrize(
    "cell",
    [
        lambda at: f"C{at:05}",
        lambda at: f"{at + 10**6:x}",
        lambda at: f"{'abcdefghijkl'[at // 50]}_{at % 50:03}",
    ],
)
def test_serial_codes_never_give_a_sorted_tables_classes_away(name, cell):
    frame = pd.DataFrame({name: map(cell, range(len(Y))), "label": np.sort(Y)})
    with pytest.raises(InputError, match="no column to learn from"):
        train(frame)
    assert train(frame.assign(surname=NAMES), label="label").model.schema.columns == ("surname",)


@pytest.mark.parametrize("form", ["%m/%d/%Y %a at %I:%M %p", "%B %d, %Y at %I:%M %p"])
def test_dates_with_a_few_words_stay_out_and_routes_stay_categories(form):
    days = pd.date_range("2021-01-01", periods=len(Y), freq="7h")
    frame = pd.DataFrame({"when": days.strftime(form), "label": np.sort(Y)})
    frame["route"] = ["-".join(pair) for pair in RANDOM.choice(SHOPS[:14], (len(Y), 2))]
    schema = train(frame).model.schema
    assert (schema.columns, schema.kinds) == (("route",), ("category",))


def test_equivalent_unicode_has_the_same_runs():
    name = "김민준 de la Peña"
    forms = [name, unicodedata.normalize("NFD", name), name.replace(" ", "\xa0")]
    matrix = vectorised(forms, spelled=[0])[1].toarray()
    assert (matrix == matrix[0]).all()


def test_association_units_are_not_swamped_by_runs():
    assert train((NAMES, Y), association=True, epochs=1).model.transforms[0].spelled.tolist() == []


def test_a_model_that_was_pickled_before_runs_of_characters():
    model = train((NAMES, Y), characters="no").model
    expected = model.predict_proba(NAMES)
    del model.transforms[0].spelled, model.transforms[0].salt
    assert_equal(pickle.loads(pickle.dumps(model)).predict_proba(NAMES), expected)
