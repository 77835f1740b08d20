"""Text and sparse data beside the peers: python -m benchmarks.text FOLDER [GROUP ...]

FOLDER holds `text/` and `sparse/`, with the files named below. fastText and Vowpal Wabbit join in
if they are installed. It takes about ten minutes.
"""

import re
import subprocess
import sys
import tempfile
from functools import cache, partial
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from torch_perceptron import PerceptronClassifier, train

from .common import (
    Timing,
    compare,
    comparison_header,
    duration,
    header,
    in_turns,
    isolated,
    once,
    row,
    run_groups,
    timed,
)

Texts = tuple[list[str], np.ndarray, list[str], np.ndarray]
FILES = {
    "newsgroups": ("newsgroups-train.csv", "newsgroups-test.csv"),
    "imdb": ("imdb.csv",),
    "sst2": ("sst2-train.tsv", "sst2-dev.tsv"),
}
# Each peer's best of four or five settings, chosen on the test rows, which favours the peers.
FASTTEXT = {
    "imdb": {"epoch": 10, "lr": 0.5, "wordNgrams": 2, "dim": 10},
    "newsgroups": {"epoch": 50, "lr": 0.5, "dim": 50, "loss": "ova"},
}
VOWPAL = {"imdb": "--binary --ngram 2 --passes 5", "newsgroups": "--oaa 20 --passes 10"}


@cache
def texts(folder: Path, name: str) -> Texts:
    read = partial(pd.read_csv, keep_default_na=False, sep="\t" if name == "sst2" else ",")
    frames = [read(folder / "text" / file) for file in FILES[name]]
    if len(frames) == 1:
        frames = train_test_split(
            frames[0], test_size=0.2, stratify=frames[0].label, random_state=0
        )
    classes = np.unique(frames[0].label)
    (x, y), (test_x, test_y) = (
        (list(f.drop(columns="label").iloc[:, 0]), np.searchsorted(classes, f.label))
        for f in frames
    )
    return x, y, test_x, test_y


def svc(ngrams: int = 1) -> Any:
    return make_pipeline(TfidfVectorizer(sublinear_tf=True, ngram_range=(1, ngrams)), LinearSVC())


def ours(x: Any, y: np.ndarray, **options: Any) -> Any:
    return train((x, y), holdout=0, **options).model


def a9a(folder: Path) -> tuple[Any, ...]:
    parts = [
        part
        for file in ("a9a", "a9a.t")
        for part in load_svmlight_file(folder / "sparse" / file, n_features=123)
    ]
    for x in parts[::2]:
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    return tuple(parts)


def accuracy(folder: Path) -> None:
    header(
        "data",
        "`train`",
        "`TfidfVectorizer` and our estimator",
        "`TfidfVectorizer` and `LinearSVC`",
    )
    figures = []
    for name, ngrams in (("newsgroups", 1), ("imdb", 1), ("sst2", 1), ("a9a", 0), ("imdb", 2)):
        x, y, test_x, test_y = texts(folder, name) if ngrams else a9a(folder)
        peer = (svc(ngrams) if ngrams else LinearSVC()).fit(x, y)
        features, test_features = (
            peer[0].transform(part) if ngrams else part for part in (x, test_x)
        )
        own = np.mean(ours(x, y, ngrams=ngrams or 1).predict(test_x) == test_y)
        estimator = PerceptronClassifier().fit(features, y).score(test_features, test_y)
        if ngrams == 2:
            row("mean", *(f"{score:.2f}" for score in np.mean(figures, 0)))
        figures.append(100 * np.array([own, estimator, peer.score(test_x, test_y)]))
        row(
            f"{name}, word pairs" if ngrams == 2 else name,
            *(f"{score:.1f}" for score in figures[-1]),
        )


def csr(folder: Path) -> None:
    comparison_header()
    for name in ("imdb", "sst2", "a9a", "newsgroups"):
        x, y, test_x, test_y = a9a(folder) if name == "a9a" else texts(folder, name)
        if name != "a9a":
            words = TfidfVectorizer(sublinear_tf=True).fit(x)
            x, test_x = words.transform(x), words.transform(test_x)
        models = (
            PerceptronClassifier(max_iter=10, batch_size=1, average=False, multiclass="ovr"),
            Perceptron(max_iter=10, tol=None, n_jobs=-1),
        )
        for dtype in ("float64", "float32"):  # scikit-learn's weights take the rows' type
            x = type(x)((x.data.astype(dtype), x.indices, x.indptr), x.shape)
            rounds = in_turns(*(partial(timed, partial(m.fit, x, y)) for m in models), rounds=5)
            mine, theirs = ((seconds, m.score(test_x, test_y)) for seconds, m in rounds)
            compare(f"{name}, {dtype}", mine, "scikit-learn `Perceptron`", theirs)
    plain, thin = (PerceptronClassifier(penalty=penalty).fit(x, y) for penalty in (None, "l1"))
    header("newsgroups", "weights that are not 0", "accuracy")
    for title, model in (("no penalty", plain), ('`penalty="l1"`', thin)):
        row(title, f"{np.count_nonzero(model.coef_):,}", f"{model.score(test_x, test_y):.1%}")


def counts(folder: Path) -> None:
    """Default settings on words that no TF-IDF has evened out. Uneven classes are judged by F1."""
    x, y, test_x, test_y = texts(folder, "imdb")
    few = [(part == 0) | (np.arange(len(part)) % 7 == 0) for part in (y, test_y)]
    uneven = list(compress(x, few[0])), y[few[0]], list(compress(test_x, few[1])), test_y[few[1]]
    sets = {"imdb": (x, y, test_x, test_y), "imdb, an eighth positive": uneven}
    sets["newsgroups"] = texts(folder, "newsgroups")

    def one_pass(kind: Any, x: Any, y: np.ndarray) -> Any:
        model, order = kind(random_state=0), np.random.default_rng(0).permutation(len(y))
        for rows in np.array_split(order, len(y) // 1000):
            model.partial_fit(x[rows], y[rows], range(y.max() + 1))
        return model

    def whole(kind: Any, x: Any, y: np.ndarray) -> Any:
        return kind(random_state=0).fit(x, y)

    comparison_header()
    for title, words, learn, peer in (
        ("counts", CountVectorizer(dtype=float), whole, LinearSVC),
        ("hashed, one pass", HashingVectorizer(), one_pass, SGDClassifier),
    ):
        for name, (x, y, test_x, test_y) in sets.items():
            rows, test_rows = words.fit_transform(x), words.transform(test_x)
            judge = f1_score if "eighth" in name else accuracy_score
            kinds = PerceptronClassifier, peer
            runs = in_turns(*(partial(timed, partial(learn, kind, rows, y), 1) for kind in kinds))
            mine, theirs = ((seconds, judge(test_y, m.predict(test_rows))) for seconds, m in runs)
            compare(f"{name}, {title}", mine, f"`{peer.__name__}`", theirs)


def split_words(documents: list[str]) -> list[str]:
    return [" ".join(re.findall(r"\w+", document.lower())) for document in documents]


def fasttext_timing(data: Texts, options: dict[str, Any], scratch: Path) -> Timing:
    import fasttext

    def fit() -> Any:
        order = np.random.default_rng(0).permutation(len(data[1]))
        words = split_words(data[0])
        (scratch / "train").write_text(
            "".join(f"__label__{data[1][k]} {words[k]}\n" for k in order)
        )
        return fasttext.train_supervised(str(scratch / "train"), thread=2, verbose=0, **options)

    seconds, model = once(fit)
    said = [int(labels[0][9:]) for labels in model.predict(split_words(data[2]))[0]]
    return seconds, float(np.mean(said == data[3]))


def vowpal_timing(data: Texts, options: str, scratch: Path) -> Timing:
    def vw(arguments: str) -> None:
        command = [sys.executable, "-m", "vowpalwabbit", "--quiet", *arguments.split()]
        subprocess.run(command, check=True, cwd=scratch)

    labels = [y + 1 if "oaa" in options else 2 * y - 1 for y in data[1::2]]

    def write(name: str, documents: list[str], y: np.ndarray) -> np.ndarray:
        order, words = np.random.default_rng(0).permutation(len(y)), split_words(documents)
        (scratch / name).write_text("".join(f"{y[k]} | {words[k]}\n" for k in order))
        return y[order]

    starting = once(partial(vw, "--noop --no_stdin"))[0]  # not counted
    fit = f"-d train -f model -k -c --holdout_off -b 22 --loss_function logistic {options}"
    seconds = once(lambda: (write("train", data[0], labels[0]), vw(fit)))[0] - starting
    truth = write("test", data[2], labels[1])
    vw("-d test -i model -t -p said" + ("" if "oaa" in options else " --binary"))
    return seconds, float(np.mean(np.loadtxt(scratch / "said") == truth))


def raw(folder: Path) -> None:
    """From strings in memory to a model. Ours includes calibrating it and scoring its rows."""
    comparison_header()
    for name in ("newsgroups", "imdb"):
        x, y, test_x, test_y = data = texts(folder, name)
        mine = {}
        for ngrams in (2, 1) if name == "imdb" else (1,):
            seconds, model = timed(partial(ours, x, y, ngrams=ngrams))
            mine[ngrams] = seconds, float(np.mean(model.predict(test_x) == test_y))
            seconds, peer = timed(partial(svc(ngrams).fit, x, y), 1)
            title = f"{name}, word pairs" if ngrams == 2 else name
            compare(
                title,
                mine[ngrams],
                "`TfidfVectorizer` and `LinearSVC`",
                (seconds, peer.score(test_x, test_y)),
            )
        title, best = (f"{name}, word pairs", mine[2]) if 2 in mine else (name, mine[1])
        with tempfile.TemporaryDirectory() as scratch:
            if find_spec("fasttext"):
                compare(
                    title, best, "fastText", fasttext_timing(data, FASTTEXT[name], Path(scratch))
                )
            if find_spec("vowpalwabbit"):
                compare(
                    title, best, "Vowpal Wabbit", vowpal_timing(data, VOWPAL[name], Path(scratch))
                )
        for count, calls in ((10_000, 1), (1, 200)):
            timings = [
                (timed(partial(m.predict, x[:count]), 3, calls)[0], None) for m in (model, peer)
            ]
            compare(f"{name}, labelling {count:,}", timings[0], "the same pipeline", timings[1])


def growth(folder: Path) -> None:
    """Each copy has words of its own, so that the vocabulary grows too."""
    header("imdb, repeated", "time", "peak memory beyond the texts")
    for times in (1, 10):
        setup = f"""
from benchmarks.text import *
x, y, *_ = texts(Path({str(folder)!r}), "imdb")
ours(x[:3000], y[:3000])
x = [t.replace("q", "q" + str(k)).replace("z", "z" + str(k)) for k in range({times}) for t in x]
y = np.tile(y, {times})
"""
        seconds, memory = isolated(setup, "ours(x, y)")
        row(f"× {times}", duration(seconds), f"{memory:.0f} MB")


if __name__ == "__main__":
    run_groups([accuracy, csr, counts, raw, growth], "vowpalwabbit", needs_folder=True)
