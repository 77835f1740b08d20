"""CPU speed beside the peers, in one run: python -m benchmarks.speed [GROUP ...]

Both sides do the same work: ten shuffled epochs at batch 1, unaveraged, unless a row says
otherwise. Each peer gets its best input type and all cores. It takes about ten minutes.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from torch_perceptron import Perceptron, PerceptronClassifier, fit
from torch_perceptron.data.dataset import Request
from torch_perceptron.data.loading import read_path

from . import peers
from .common import (
    Arrays,
    Timing,
    arrays,
    compare,
    comparison_header,
    dataset,
    in_turns,
    once,
    run_groups,
    timed,
    trained,
)

Ours = partial(PerceptronClassifier, max_iter=10, batch_size=1, average=False, multiclass="ovr")
Theirs = partial(linear_model.Perceptron, max_iter=10, tol=None, n_jobs=-1)


def fitting(
    model: Any, data: Arrays, dtype: Any = None, repeats: int = 5, calls: int = 1
) -> Timing:
    x, y, test_x, test_y = data
    x = x if dtype is None else x.astype(dtype, copy=False)
    seconds, _ = timed(lambda: model.fit(x, y), repeats, calls)
    return seconds, model.score(test_x.astype(x.dtype), test_y)


def module_fitting(data: Arrays) -> Timing:
    x, y = map(torch.from_numpy, data[:2])
    settings = {"epochs": 10, "batch_size": 1, "average": False}
    return timed(lambda: fit(Perceptron(784), x, y, **settings), 15)[0], None


def mlpack_fitting(data: Arrays) -> Timing:
    import mlpack

    x, y, test_x, test_y = data
    x, test_x = x.astype(np.float64), test_x.astype(np.float64)
    seconds, result = timed(lambda: mlpack.perceptron(training=x, labels=y, max_iterations=10), 3)
    said = mlpack.perceptron(input_model=result["output_model"], test=test_x)["predictions"]
    return seconds, float(np.mean(said == test_y))


def pair() -> None:
    for name, classes in (("mnist", (3, 5)), ("fashion-mnist", (2, 4))):
        data, work = arrays(name, classes), "{} {} vs {}".format(name, *classes)
        ours, averaged, module, theirs = in_turns(
            partial(fitting, Ours(), data, repeats=15),
            partial(fitting, Ours(average=True), data, repeats=15),
            partial(module_fitting, data),
            partial(fitting, Theirs(), data, np.float32),
            rounds=5,
        )
        compare(work, ours, "scikit-learn", theirs)
        if name != "mnist":
            continue
        compare(f"{work}, averaged", averaged, "the same", theirs)
        compare(f"{work}, `fit(module, ...)`", module, "the same", theirs)
        if find_spec("mlpack"):
            compare(work, ours, "mlpack", mlpack_fitting(data))


def ten() -> None:
    for name in ("mnist", "fashion-mnist"):
        data = arrays(name)
        our_pairs, their_pairs, ours, theirs = in_turns(
            partial(fitting, Ours(multiclass="ovo"), data),
            partial(fitting, OneVsOneClassifier(Theirs(), n_jobs=-1), data, np.float32, 1),
            partial(fitting, Ours(), data),
            partial(fitting, Theirs(), data, np.float32, 1),
        )
        compare(f"{name}, one-vs-one", our_pairs, "scikit-learn", their_pairs)
        compare(f"{name}, one-vs-rest", ours, "scikit-learn", theirs)
        if find_spec("mlpack"):
            compare(f"{name}, one-vs-rest", ours, "mlpack", mlpack_fitting(data))


def noisy_classes(rows: int, features: int, classes: int, dtype: Any, tests: int = 1000) -> Arrays:
    """Gaussian clouds, with a tenth of the labels drawn again so that learning never ends early."""
    random = np.random.default_rng(rows + features + classes)
    y = random.integers(classes, size=rows + tests)
    x = random.standard_normal((len(y), features), np.float32)
    x += (3 / np.sqrt(features) * random.standard_normal((classes, features))).astype(np.float32)[y]
    y = np.where(random.random(len(y)) < 0.1, random.integers(classes, size=len(y)), y)
    x = x.astype(dtype, copy=False)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def read_bandwidth(cores: int) -> float:
    """Bytes per second that this many cores can read from memory."""
    parts = np.array_split(np.ones(2**27, np.int64), cores)
    with ThreadPoolExecutor(cores) as pool:
        return 2**30 / timed(lambda: list(pool.map(np.max, parts)))[0]


def floats() -> None:
    one_core, all_cores = read_bandwidth(1), read_bandwidth(os.cpu_count() or 1)
    shapes = [(1_000_000, 20, 2), (1_000_000, 20, 10), (100_000, 300, 2), (20_000, 500, 100)]
    for rows, features, classes in [*shapes, (5_000, 20_000, 2), (5_000, 20_000, 10)]:
        for dtype in (np.float32, np.float64):
            data, model = noisy_classes(rows, features, classes, dtype), Ours()
            ours = fitting(model, data, repeats=3)
            theirs = fitting(Theirs(max_iter=model.n_iter_), data, repeats=1 if classes > 2 else 3)
            work = f"{rows:,} × {features:,} {dtype.__name__}, {classes} classes"
            work += f", converged in {model.n_iter_} epochs" if model.n_iter_ < 10 else ""
            rate = (model.n_iter_ + 1) * data[0].nbytes / ours[0]  # one more pass checks for NaN
            if theirs[0] < 3 * ours[0]:
                work += f" (reads {rate / 1e9:.0f} GB/s; one core can read {one_core / 1e9:.0f}"
                work += f", and all {all_cores / 1e9:.0f})"
            compare(work, ours, "scikit-learn", theirs)


def defaults() -> None:
    """With nothing set, so that each side standardises."""
    import pandas as pd

    for rows, features, classes in (1_000_000, 20, 2), (400_000, 100, 2), (400_000, 100, 10):
        x, y, test_x, test_y = noisy_classes(rows, features, classes, np.float64, 100_000)
        for form, convert in ("array", np.asarray), ("data frame", pd.DataFrame):
            kinds = Theirs, linear_model.LogisticRegression
            models = [
                PerceptronClassifier(),
                *(make_pipeline(StandardScaler(), k()) for k in kinds),
            ]
            fits = (partial(once, partial(m.fit, convert(x), y)) for m in models)
            ours, *others = ((t, m.score(test_x, test_y)) for t, m in in_turns(*fits))
            work = f"by default, {rows:,} × {features} {form}, {classes} classes"
            for name, theirs in zip(("Perceptron", "LogisticRegression"), others, strict=True):
                compare(work, ours, f"standardised `{name}`", theirs)


def small() -> None:
    x, y = load_iris(return_X_y=True)
    for classes, labels in ((3, y), (2, y == 1)):
        data = (x, labels, x, labels)
        ours, theirs = (fitting(model, data, calls=100) for model in (Ours(), Theirs(n_jobs=None)))
        compare(f"150 × 4, {classes} classes", ours, "scikit-learn", theirs)


def autograd() -> None:
    data = arrays("mnist", (3, 5))
    seconds, unit = timed(partial(peers.autograd_perceptron, peers.loader(*data[:2], 64)))
    theirs = seconds, peers.accuracy_of(unit, *data[2:])
    for update in ("manual", "straight-through"):
        ours = fitting(Ours(batch_size=64, update=update), data, repeats=9)
        compare(f"mnist 3 vs 5, batch 64, {update}", ours, "`DataLoader` and autograd", theirs)


def predict() -> None:
    x, y, images, _ = arrays()
    floats = images.astype(np.float32)
    contests = {
        "a pair": (Ours(), Theirs(), y == 3),
        "one-vs-rest": (Ours(), Theirs(), y),
        "one-vs-one": (Ours(multiclass="ovo"), OneVsOneClassifier(Theirs()), y),
    }
    saved = trained(dataset(), multiclass="ovr")
    for name, (ours, theirs, labels) in contests.items():
        ours.fit(x[:5000], labels[:5000])
        theirs.fit(x[:5000].astype(np.float32), labels[:5000])
        for count, calls in ((10_000, 5), (1, 200)):
            peer = timed(partial(theirs.predict, floats[:count]), calls=calls)[0], None
            models = {name: ours} | ({f"{name}, `load()`": saved} if name == "one-vs-rest" else {})
            for label, model in models.items():
                seconds, _ = timed(partial(model.predict, images[:count]), calls=calls)
                compare(f"predict {count:,}, {label}", (seconds, None), "scikit-learn", peer)


def table() -> None:
    import pandas as pd

    x, y, *_ = arrays()
    frame = pd.DataFrame(x[:42_000], columns=[f"pixel{k}" for k in range(784)])
    frame.insert(0, "label", y[:42_000])
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "train.csv"), index=False)
        readers = partial(read_path, request=Request()), pd.read_csv
        ours, theirs = (timed(partial(read, path), 3)[0] for read in readers)
    compare("read a 42,000 × 785 CSV", (ours, None), "`pandas.read_csv`", (theirs, None))


WHOLE_SKLEARN_SCRIPT = """
import sys, numpy as np
from sklearn.linear_model import Perceptron
data = np.load(sys.argv[1])
print(Perceptron(max_iter=10, tol=None).fit(data["x"].astype("f"), data["y"]).n_iter_)
"""


def python(*arguments: object, repeats: int = 7) -> Timing:
    command = [sys.executable, *map(str, arguments)]
    seconds, _ = timed(partial(subprocess.run, command, check=True, capture_output=True), repeats)
    return seconds, None


def uncached(folder: str) -> list[str]:
    """Python's arguments to run train.py with a new, empty kernel cache in that folder."""
    script = "import os, runpy, tempfile"
    script += f"; os.environ['NUMBA_CACHE_DIR'] = tempfile.mkdtemp(dir={folder!r})"
    return ["-c", f"{script}; runpy.run_path('train.py', None, '__main__')"]


def commands() -> None:
    imports, peer = python("-c", "import torch, torchvision"), "`import torch, torchvision`"
    with tempfile.TemporaryDirectory() as folder:
        train = ["train.py", "--logdir", folder, "--device", "cpu"]
        default = python(*train)
        compare("`python train.py`", default, peer, imports)
        compare("`python train.py --digits all`", python(*train, "--digits", "all"), peer, imports)
        compare("`python train.py --help`", python("train.py", "--help"), peer, imports)
        first = python(*uncached(folder), *train[1:], repeats=3)
        compare("`python train.py`, first run, compiling", first, "a later run", default)
        x, y, *_ = arrays("mnist", (0, 1))
        np.savez(path := Path(folder, "pair.npz"), x=x, y=y)
        script = python("-c", WHOLE_SKLEARN_SCRIPT, path)
        compare("`python train.py`", default, "a whole scikit-learn script", script)


def toys() -> None:
    """With an empty kernel cache."""
    imports = python("-c", "import torch")
    for name in ("and", "or", "nand", "xor", "l-vs-7", "iris"):
        with tempfile.TemporaryDirectory() as folder:
            ours = python(*uncached(folder), "--dataset", name, "--logdir", folder, repeats=5)
        compare(f"`--dataset {name}`, empty kernel cache", ours, "`import torch`", imports)


if __name__ == "__main__":
    comparison_header()
    run_groups(
        [pair, ten, floats, defaults, small, autograd, predict, table, commands, toys],
        "mlpack",
        "pandas",
    )
