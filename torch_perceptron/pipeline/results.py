"""What a run leaves: the `Run`, and its record as `results.json` holds it."""

import base64
import html
import io
import os
import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from PIL import Image

from ..training.trainer import Epoch
from ..utils.errors import InputError
from ..utils.files import write_atomically
from .classifier import Classifier
from .experiment import Experiment
from .metrics import Evaluation
from .theorem import mistake_bound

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
    key : dict
        The names that the pictures so far have had to show as numbers.
    """

    model: Classifier
    results: dict[str, Any]
    history: list[Epoch]
    folder: Path | None
    evaluations: dict[str, Evaluation]
    describe: Callable[[], str] = str  # the reports fill in the rest
    figures: dict[str, Callable[[], Image.Image]] = field(default_factory=dict)
    animate: Callable[[], bytes] = bytes
    key: dict[str, str] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """The lines that the command line prints at the end."""
        return self.describe()

    def figure(self, name: str | None = None) -> Image.Image:
        """A picture, as a Pillow image. `figures` has their names; the default is the main one."""
        name = name or ("boundary" if "boundary" in self.figures else "weights")
        if name not in self.figures:
            known = ", ".join(self.figures) or "none, since it was pickled or copied"
            raise InputError(f"this run has no figure {name!r}; it has {known}")
        return self.figures[name]()

    def save_animation(self, path: str | os.PathLike[str]) -> None:
        """Write a GIF of the main picture, from the first update to the kept model."""
        if Path(path).suffix.lower() != ".gif":
            raise InputError(f"the animation's file must end in .gif, and {path} does not")
        if not self.figures:
            raise InputError("this run has no pictures, since it was pickled or copied")
        write_atomically(Path(path), self.animate())

    def __getstate__(self) -> dict[str, Any]:
        """The pictures are drawn from the data, which a pickle leaves behind."""
        lost = {"figures": {}, "animate": bytes}
        return vars(self) | lost | {"describe": partial(str, self.summary)}

    def __repr__(self) -> str:
        return "\n".join([*self.results["notes"], self.summary])

    def _repr_html_(self) -> str:
        png = base64.b64encode(as_png(self.figure())).decode()
        words = "\n".join([repr(self), *map("  ".join, self.key.items())])
        return f'<pre>{html.escape(words)}</pre><img src="data:image/png;base64,{png}">'


def as_png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()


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
    if bound := mistake_bound(trainer):
        results["theorem"] = bound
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
