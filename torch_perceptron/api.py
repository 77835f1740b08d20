"""`train`: the pipeline and its reports, joined. The command line calls the same `execute`."""

import os
import signal
from typing import Any

import torch

from .kernels.jit import safe_after_fork
from .pipeline.results import Run
from .pipeline.runner import Interrupted, execute
from .report.recorder import Recorder
from .report.terminal import Terminal
from .utils.errors import SettingError


@safe_after_fork
def train(dataset: Any = None, **options: Any) -> Run:
    """Do what `python train.py` does.

    Parameters
    ----------
    dataset : str, path, data frame, (X, y), or torch Dataset or DataLoader, default MNIST
        A built-in set's name, a file or folder, or rows in memory.
    **options
        The command line's flags, with its defaults: `digits=(3, 5)`, `label="species"`,
        `epochs=5`, `average=False`, ... Nothing is written unless `logdir` is given.

    Returns
    -------
    Run
        Its `model`, `results`, `history` and `figure(name)`.

    Examples
    --------
    >>> run = train("mnist-sample", digits=(0, 1))
    >>> run.results["test"]["accuracy"] > 0.99
    True
    """
    if "classes" in options:
        options["digits"] = options.pop("classes")
    given = {name: value for name, value in options.items() if value is not None}
    if "run_name" in given and "logdir" not in given:
        raise SettingError("run_name", "applies only with logdir")
    if isinstance(dataset, str | os.PathLike):
        given["dataset"], dataset = os.fspath(dataset), None
    arguments = ", ".join(f"{name}={value!r}" for name, value in given.items())
    try:
        watchers = [Recorder(), Terminal(quiet=True)]
        with torch.inference_mode(False):  # in which embeddings are often made
            return execute({"logdir": None} | given, f"train({arguments})", watchers, dataset)
    except Interrupted as stop:  # the run is saved; now the signal has its usual effect
        signal.raise_signal(stop.signal)
        raise
