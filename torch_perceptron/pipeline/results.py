"""What a run leaves: the `Run`, and its record as `results.json` holds it."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from PIL import Image

from ..training.trainer import Epoch
from ..utils.errors import InputError
from .classifier import Classifier
from .experiment import Experiment
from .metrics import Evaluation

FORMAT_VERSION = 1


@dataclass(repr=False, eq=False)
class Run:
    """What `train` returns.

    Attributes
    ----------
    model : Classifier
        As `load` returns it.
    results : dict
        As in `results.json`.
    history : list of Epoch
        Each epoch's `loss`, `updates` and `validation_accuracy`.
    folder : Path or None
        Where the run was written, if it was given a `logdir`.
    """

    model: Classifier
    results: dict[str, Any]
    history: list[Epoch]
    folder: Path | None
    evaluations: dict[str, Evaluation]
    describe: Callable[[], str] = str  # the reports fill in these two
    figures: dict[str, Callable[[], Image.Image]] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """The lines that the command line prints at the end."""
        return self.describe()

    def figure(self, name: str = "weights") -> Image.Image:
        """One of the run's pictures, as a Pillow image. `figures` has their names."""
        if name not in self.figures:
            raise InputError(f"this run has no figure {name!r}; it has {', '.join(self.figures)}")
        return self.figures[name]()

    def __repr__(self) -> str:
        return self.summary


def record(experiment: Experiment, command: str, scored: dict[str, Evaluation]) -> dict[str, Any]:
    trainer, dataset = experiment.trainer, experiment.dataset
    class_map, history, classes = trainer.class_map, trainer.history, dataset.classes
    results: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "command": command,
        "versions": dict(_versions()),
        "options": experiment.options.flat() | trainer.settings.flat(),
        "dataset": dataset.name,
        "classes": classes,
        "features": dataset.schema.width,
        "notes": dataset.notes,
        "device": str(experiment.device),
        "backend": trainer.learner.backend.name,
        "processes": experiment.world.size,
        "parameters": trainer.learner.size,
        "updates": [epoch.updates for epoch in history],
        "loss": [epoch.loss for epoch in history],
        "stop_reason": trainer.stop_reason,
        "kept_epoch": trainer.kept_epoch.number,
        "train_seconds": experiment.prepare_seconds + sum(epoch.seconds for epoch in history),
        "test": {"n": 0, "accuracy": None},
        **{part: evaluation.summary(classes) for part, evaluation in scored.items()},
    }
    if class_map.paired and class_map.units > 1:
        accuracies = scored.get("test", scored["train"]).pair_accuracy
        assert accuracies is not None
        converged = set(trainer.kept_epoch.converged_units)
        results["pairs"] = [
            {
                "classes": [classes[index] for index in pair],
                "accuracy": float(accuracies[unit]),
                "converged": unit in converged,
            }
            for unit, pair in enumerate(class_map.pairs)
        ]
    return results


@cache
def _versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = {"python": platform.python_version()}
    for package in ("torch-perceptron", "torch", "numba", "numpy"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:  # run from a checkout that was not installed
            versions[package] = None
    return versions
