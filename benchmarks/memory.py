"""Inputs that tempt a program to waste time or memory (Linux): python -m benchmarks.memory

Each is run at two sizes, ten times apart. Memory is the peak beyond the imports and the input in
memory. It writes files of up to 1 GB, and takes about five minutes.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from .common import duration, header, isolated, row, run_groups

IMPORTS = """
import numpy as np, pandas as pd
from torch_perceptron import PerceptronClassifier, load, train
random = np.random.default_rng(0)
train(pd.DataFrame(random.random((9000, 70))).add_prefix("c").assign(label=np.arange(9000) % 2))
"""


def measure(
    title: str, sizes: tuple[int, int], case: Callable[[int, Path], tuple[str, str]]
) -> None:
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            setup, work = case(size, Path(folder))
            seconds, memory = isolated(IMPORTS + setup, work)
        row(title.format(size), duration(seconds), f"{memory:.0f} MB")


def images() -> None:
    def case(count: int, folder: Path) -> tuple[str, str]:
        x = np.random.default_rng(0).integers(256, size=(count, 224, 224, 3), dtype=np.uint8)
        np.savez(folder / "a.npz", X=x, y=np.arange(count) % 30)
        return "", f"train('{folder}/a.npz', logdir='{folder}')"

    measure(
        "{:,} colour images of 224×224 in 30 classes; the weights are 524 MB", (300, 3000), case
    )


def predict() -> None:
    def rows(count: int, _: Path) -> tuple[str, str]:
        setup = f"x = random.random(({count}, 16)); m = PerceptronClassifier()"
        setup += ".fit(x[:9000], np.arange(9000) % 26)"
        return f"{setup}; m.predict(x[:9000])", "m.predict(x)"

    def columns(count: int, folder: Path) -> tuple[str, str]:
        frame = pd.DataFrame(np.random.default_rng(0).random((20, count)).round(3)).add_prefix("c")
        frame.iloc[:, ::-1].to_csv(folder / "a.csv", index=False)
        setup = f"m = train((pd.read_csv('{folder}/a.csv').iloc[:, ::-1], np.arange(20) % 2)).model"
        return setup, f"m.predict('{folder}/a.csv')"

    measure("the estimator's `predict` on {:,} × 16, 26 classes", (1_000_000, 10_000_000), rows)
    measure("`predict` on {:,} named columns", (20_000, 200_000), columns)


def tables() -> None:
    def long_label(rows: int, folder: Path) -> tuple[str, str]:
        (folder / "a.csv").write_text(
            "a,label\n" + "0.5,x\n1.5,y\n" * (rows // 2) + f"9,{'z' * 1000}\n"
        )
        return "", f"train('{folder}/a.csv')"

    def large(megabytes: int, folder: Path) -> tuple[str, str]:
        frame = pd.DataFrame(
            np.random.default_rng(0).normal(size=(21_500, 50)).round(6)
        ).add_prefix("c")
        head, _, body = frame.assign(label=frame.c0 > 0).to_csv(index=False).partition("\n")
        (folder / "a.csv").write_text(f"{head}\n{body * round(megabytes * 1e6 / len(body))}")
        return "", f"train('{folder}/a.csv', logdir='{folder}')"

    measure("{:,} rows, with one label of 1,000 characters", (270_000, 2_700_000), long_label)
    measure("a CSV of {:,} MB", (100, 1000), large)


if __name__ == "__main__":
    header("input", "time", "peak memory")
    run_groups([images, predict, tables])
