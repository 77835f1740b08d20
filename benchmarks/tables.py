"""Public tables beside scikit-learn: python -m benchmarks.tables FOLDER [GROUP ...]

FOLDER/tables holds the files named below, as they are downloaded. It takes about five minutes.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from torch_perceptron import PerceptronClassifier, train

from .common import (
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

FILES = {  # name: file, label, how pandas reads it
    "titanic": ("titanic-train.csv", "Survived", {}),
    "penguins": ("penguins.csv", "species", {}),
    "adult": ("adult.data", 14, {"header": None}),
    "mushrooms": ("mushrooms.csv", "type", {}),
    "sonar": ("sonar.all-data", 60, {"header": None}),
    "ionosphere": ("ionosphere.csv", 34, {"header": None}),
    "bank": ("bank.csv", "y", {"sep": ";"}),
    "winequality-red": ("winequality-red.csv", "quality", {"sep": ";"}),
    "letter-recognition": ("letter-recognition.data", 0, {"header": None}),
    "spambase": ("spambase.data", 57, {"header": None}),
}
NO_USE = ["PassengerId", "Name", "Ticket", "Cabin"]  # the peers are spared what we leave out


def read(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    file, label, options = FILES[name]
    frame = pd.read_csv(folder / "tables" / file, **options)
    y = pd.factorize(frame.pop(label), sort=True)[0]
    return frame.rename(columns=lambda c: c if isinstance(c, str) else f"x{c}"), y


def splits(x: Any, y: np.ndarray) -> Iterator[list[Any]]:
    """Stratified 80/20: ten splits, or three of a large table."""
    for seed in range(10 if len(y) < 5000 else 3):
        yield train_test_split(x, y, test_size=0.2, stratify=y, random_state=seed)


def with_our_steps(model: Any, sparse_below: float = 0) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        sparse_threshold=sparse_below,
    )
    return make_pipeline(columns, model)


def accuracy(folder: Path) -> None:
    def ours(x: Any, y: Any, **options: Any) -> Any:
        return train((x, y), holdout=0, device="cpu", **options).model

    def peer(kind: Any, x: Any, y: Any) -> Any:
        return with_our_steps(kind()).fit(x.drop(columns=NO_USE, errors="ignore"), y)

    fits = [
        ours,
        partial(peer, LogisticRegression),
        partial(ours, association=True),
        partial(peer, HistGradientBoostingClassifier),
    ]
    header(
        "table",
        "default",
        "`LogisticRegression`",
        "`--association`",
        "`HistGradientBoostingClassifier`",
    )
    figures = []  # [tables, models, (accuracy, seconds)]
    for name in FILES:
        runs, frame = [], read(folder, name)
        for fit in fits:
            fit(*next(splits(*frame))[::2])  # a warm-up
        for x, test_x, y, test_y in splits(*frame):
            timings = [once(partial(fit, x, y)) for fit in fits]
            runs.append([(100 * np.mean(m.predict(test_x) == test_y), s) for s, m in timings])
        figures.append(np.mean(runs, 0))
        row(name, *(f"{score:.1f}" for score in figures[-1][:, 0]))
    row("mean", *(f"{score:.2f}" for score in np.mean(figures, 0)[:, 0]))
    row("training time, in all", *map(duration, np.sum(figures, 0)[:, 1]))


def raw(folder: Path) -> None:
    """The estimator on unscaled numbers."""
    numeric = ("sonar", "ionosphere", "winequality-red", "letter-recognition", "spambase")
    tables = {
        name: (frame.to_numpy(float), y) for name in numeric for frame, y in [read(folder, name)]
    }
    tables |= {
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    }
    header("table", "raw", "× 0.0001", "× 10,000", "standardised `LogisticRegression`")
    figures = []
    for name, data in tables.items():
        runs = []
        for x, test_x, y, test_y in splits(*data):
            ours = [
                PerceptronClassifier().fit(x * s, y).score(test_x * s, test_y)
                for s in (1, 1e-4, 1e4)
            ]
            theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
            runs.append([*ours, theirs.score(test_x, test_y)])
        figures.append(100 * np.mean(runs, 0))
        row(name, *(f"{score:.1f}" for score in figures[-1]))
    row("mean", *(f"{score:.2f}" for score in np.mean(figures, 0)))


def small(folder: Path) -> None:
    """Fits of a few milliseconds, as a grid search makes by the hundred."""
    tables = {
        "iris": datasets.load_iris(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
    }
    tables |= {name: read(folder, name) for name in ("sonar", "winequality-red", "spambase")}
    comparison_header()
    for name, (frame, labels) in tables.items():
        x, test_x, y, test_y = next(splits(np.ascontiguousarray(frame), labels))
        models = PerceptronClassifier(), make_pipeline(StandardScaler(), LogisticRegression())
        with threadpool_limits(1, "blas"):  # the peer is quicker so
            rounds = in_turns(*(partial(timed, partial(m.fit, x, y)) for m in models))
        mine, theirs = ((seconds, model.score(test_x, test_y)) for seconds, model in rounds)
        title = f"{name}, {len(x):,} × {x.shape[1]}"
        compare(title, mine, "standardised `LogisticRegression`", theirs)


def collinear(folder: Path) -> None:
    """Readings that share a drift 50 times their noise. The class is in a contrast of three."""
    header("sensors", "rows", "default", '`init="zeros"`', "standardised `LogisticRegression`")
    fits = (
        PerceptronClassifier(),
        PerceptronClassifier(init="zeros"),
        make_pipeline(StandardScaler(), LogisticRegression()),
    )
    for sensors, rows in ((3, 300), (30, 2000), (30, 50_000)):
        random = np.random.default_rng(0)
        noise = random.normal(size=(rows + 10_000, sensors))
        x = noise + 50 * random.normal(size=(len(noise), 1))
        y = noise[:, :3] @ [2, -1, -1] + random.logistic(size=len(x)) > 0
        timings = [timed(partial(model.fit, x[:rows], y[:rows])) for model in fits]
        cells = (f"{m.score(x[rows:], y[rows:]):.1%}, {duration(s)}" for s, m in timings)
        row(str(sensors), f"{rows:,}", *cells)


def million(folder: Path) -> None:
    """From file to model, imports and a warm-up apart. Both sides learn from every row."""
    small = folder / "tables/adult.data"
    sides = {
        "ours": ("from torch_perceptron import train", "train({!r}, holdout=0, device='cpu')"),
        "pandas and `LogisticRegression`": (
            "from benchmarks.tables import *",
            "f = pd.read_csv({!r}, header=None); y = f.pop(14); "
            "with_our_steps(LogisticRegression(), 0.3).fit(f, y)",
        ),
    }
    header("Adult × 31: 1,009,391 rows", "time", "peak memory beyond the imports")
    with tempfile.TemporaryDirectory() as scratch:
        (large := Path(scratch, "adult.csv")).write_text((small.read_text().strip() + "\n") * 31)
        for name, (imports, work) in sides.items():
            seconds, memory = isolated(
                f"{imports}\n{work.format(str(small))}", work.format(str(large))
            )
            row(name, duration(seconds), f"{memory:.0f} MB")


if __name__ == "__main__":
    run_groups([accuracy, raw, small, collinear, million], "pandas", needs_folder=True)
