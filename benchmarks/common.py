"""Timing, tables and data, shared by the benchmarks."""

import os
import platform
import re
import statistics
import time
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
