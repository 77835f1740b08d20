"""Test accuracy with default options, over five seeds: python -m benchmarks.accuracy"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

from tests.drawings import KINDS, save_drawing
from torch_perceptron import train

from .common import arrays, header, machine, row

TEXTBOOK = {"init": "uniform", "batch_size": 1, "lr": 0.002, "average": False}


def over_seeds(
    title: str,
    name: str,
    classes: Sequence[object] = ("all",),
    **settings: Any,
) -> None:
    scores, epochs = [], set()
    for seed in range(5):
        run = train(name, digits=classes, seed=seed, **settings)
        scores.append(100 * run.results["test"]["accuracy"])
        epochs.add(len(run.history))
    span = "–".join(map(str, sorted({min(epochs), max(epochs)})))
    row(title, f"{np.mean(scores):.2f}%", f"{min(scores):.2f}–{max(scores):.2f}", span)


def drawings(folder: Path, count: int = 1000) -> None:
    model = train("mnist", digits="all").model
    *_, images, labels = (part[:count] for part in arrays())
    header(f"first {count:,} test digits", "accuracy")
    row("originals", f"{np.mean(model.predict(images) == labels):.1%}")
    random = np.random.default_rng(0)
    for kind in KINDS:
        files = (save_drawing(image, kind, folder / "digit", random) for image in images)
        row(kind, f"{np.mean([model.predict(file)[0] for file in files] == labels):.1%}")


def confidence() -> None:
    def report(title: str, x: Any, y: np.ndarray, test_x: Any, test_y: np.ndarray) -> None:
        model = train((x, y), holdout=0).model
        claims, right = model.predict_proba(test_x).max(1), model.predict(test_x) == test_y
        sure = right[claims >= 0.99]
        share = f"{sure.mean():.1%}" if len(sure) else ""
        row(title, f"{right.mean():.1%}", f"{np.median(claims):.2f}", f"{len(sure):,}", share)

    header("training rows", "accuracy", "median claim", "of 10,000, claim 0.99", "right of those")
    x, y, *test = arrays()
    for count in (1000, 60_000):
        report(f"MNIST, {count:,}", x[:count], y[:count], *test)
    random, y = np.random.default_rng(0), np.arange(10_500) % 2
    noise, direction = random.normal(size=(10_500, 384)), random.normal(size=384)
    for title, x in (("two clouds", noise + 0.2 * y[:, None] * direction), ("pure noise", noise)):
        report(f"500 × 384, {title}", x[:500], y[:500], x[500:], y[500:])


if __name__ == "__main__":
    print(machine())
    header("task", "mean", "range", "epochs")
    for pair in ((0, 1), (3, 5), (4, 9)):
        over_seeds("MNIST {} vs {}".format(*pair), "mnist", pair)
    over_seeds("MNIST 0 vs 1, textbook recipe", "mnist", (0, 1), loss_threshold=0.0009, **TEXTBOOK)
    over_seeds("MNIST, one-vs-one", "mnist")
    for batch_size in (1, 256):
        over_seeds(f"MNIST, one-vs-one, batch {batch_size}", "mnist", batch_size=batch_size)
    over_seeds("MNIST, one-vs-rest", "mnist", multiclass="ovr")
    over_seeds("MNIST, one-vs-rest, batch 1", "mnist", multiclass="ovr", batch_size=1)
    over_seeds("Fashion-MNIST, one-vs-one", "fashion-mnist")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("wine", "breast_cancer"):
            path = Path(folder, f"{name}.csv")
            getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(path, index=False)
            over_seeds(f"{name.replace('_', ' ')}, from CSV", str(path))
        for title, name in (("MNIST", "mnist"), ("Fashion-MNIST", "fashion-mnist")):
            over_seeds(f"{title}, association", name, association=True)
        drawings(Path(folder))
    confidence()
