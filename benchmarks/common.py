"""Timing, tables and data, shared by the benchmarks."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from torch_perceptron.data.dataset import Dataset
from torch_perceptron.data.loading import load_dataset
from torch_perceptron.pipeline.classifier import Classifier
from torch_perceptron.pipeline.experiment import Experiment
from torch_perceptron.settings import DataOptions, Options
from torch_perceptron.training.distributed import ALONE

Timing = tuple[float, float | None]  # seconds and accuracy
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # x, y, test x, test y


def timed(work: Callable[[], Any], repeats: int = 5, calls: int = 1) -> tuple[float, Any]:
    """The median seconds per call after one warm-up, and the last result."""
    time.sleep(0.3)  # lets the spinning threads of the last contestant go to sleep
    result, samples = work(), []
    for _ in range(repeats):
        started = time.perf_counter()
        for _ in range(calls):
            result = work()
        samples.append((time.perf_counter() - started) / calls)
    return statistics.median(samples), result


def in_turns(*measures: Callable[[], Any], rounds: int = 3) -> list[Any]:
    """Each measure's quickest round, so that a busy spell on the machine hits no side alone.

    A measure returns its seconds first, as `timed` does.
    """
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [min(own, key=lambda result: result[0]) for own in zip(*results, strict=True)]


def duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    parts = [f"Python {platform.python_version()}"]
    for package in ("torch", "numba", "numpy", "scikit-learn", *packages):
        try:
            parts.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            parts.append(f"no {package}")
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores; {', '.join(parts)}"
    )


def dataset(name: str = "mnist", classes: Sequence[object] = ("all",), seed: int = 0) -> Dataset:
    return load_dataset(DataOptions(dataset=name, digits=tuple(map(str, classes))), seed)


def arrays(name: str = "mnist", classes: Sequence[object] = ("all",)) -> Arrays:
    data = dataset(name, classes)
    assert data.test
    train, test = ((np.array(s.stored()), s.labels) for s in (data.train, data.test))
    return *train, *test


def trained(data: Dataset, **options: Any) -> Classifier:
    """From rows in memory to a calibrated model: `train` without its reading and testing."""
    experiment = Experiment(data, Options.of({"device": "cpu"} | options))
    model = experiment.model(experiment.trainer.run())
    experiment.calibrate(model, ALONE)
    return model


def accuracy_on(model: Classifier, data: Dataset) -> float:
    assert data.test
    truth = np.array(data.classes)[data.test.labels]
    return float(np.mean(model.predict(data.test.stored()) == truth))


def once(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds of one call, for work that is slow or warm already, and its result."""
    time.sleep(0.1)
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def compare(work: str, ours: Timing, peer: str, theirs: Timing) -> None:
    cells = [duration(s) + (f" ({a:.1%})" if a is not None else "") for s, a in (ours, theirs)]
    row(work, cells[0], peer, cells[1], f"{theirs[0] / ours[0]:.3g}x")


def comparison_header() -> None:
    header("work", "ours (accuracy)", "peer", "peer (accuracy)", "speed-up")


def run_groups(
    groups: Sequence[Callable[..., None]], *packages: str, needs_folder: bool = False
) -> None:
    """The command line of a benchmark: a folder of data if it needs one, then names of groups."""
    by_name, names = {group.__name__: group for group in groups}, sys.argv[1 + needs_folder :]
    if len(sys.argv) <= needs_folder or not by_name.keys() >= set(names):
        sys.exit(
            f"give {'the data folder and ' if needs_folder else ''}any of: {', '.join(by_name)}"
        )
    warnings.simplefilter("ignore")  # the peers warn that they did not converge
    print(machine(*packages))
    for name in names or by_name:
        by_name[name](*map(Path, sys.argv[1 : 1 + needs_folder]))


def isolated(setup: str, work: str) -> tuple[float, float]:
    """Seconds, and peak MB beyond what `setup` left, of some code in its own process (Linux)."""
    script = f"""
import re, time, warnings
warnings.simplefilter("ignore")
{setup}
memory = lambda name: int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
open("/proc/self/clear_refs", "w").write("5")
before, started = memory("VmRSS"), time.perf_counter()
{work}
print(time.perf_counter() - started, (memory("VmHWM") - before) / 1000)
"""
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", script]).split()[-2:]
    return float(seconds), float(megabytes)
