"""What the pictures of every kind of model have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from ..pipeline.experiment import Experiment
from ..pipeline.results import Run
from ..training.snapshot import Snapshot
from . import charts

MOST_PANELS = 60
HIDDEN_SHOWN = 20

Figures = dict[str, Callable[[], Image.Image]]


class Views:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.schema = experiment, experiment.dataset.schema
        self.class_map, self.settings = experiment.trainer.class_map, experiment.trainer.settings
        self.classes = list(map(str, experiment.dataset.classes))

    def pictures(self, model: Snapshot, subject: str, when: str) -> dict[str, Image.Image]:
        """The model at one moment, by figure name. The last is the most telling."""
        raise NotImplementedError

    def sketch(self, model: Snapshot) -> Any:
        raise NotImplementedError

    def filmstrip(self, sketches: dict[str, Any]) -> Image.Image:
        raise NotImplementedError

    def figures(self, run: Run) -> Figures:
        """How to draw each of a finished run's pictures."""
        part = "test" if "test" in run.evaluations else "train"
        confusion = run.evaluations[part].confusion
        return {
            "weights": lambda: self.final(run)["weights"],
            "confusion": lambda: charts.confusion_matrix(self.classes, confusion, part),
        }

    def final(self, run: Run) -> dict[str, Image.Image]:
        averaged = self.settings.average and self.settings.model != "mlp"
        subject = "Averaged weights" if averaged else "Weights"
        return self.pictures(run.model.snapshot(), subject, f"epoch {run.results['kept_epoch']}")

    def by_class(self, model: Snapshot, name: str = "weight") -> tuple[list[str], np.ndarray]:
        """Titles and values [panels, ...]: a pair's unit, each class's sum, or hidden units."""
        if self.settings.model == "mlp":
            hidden = model.parameters[f"layers.0.{name}"][:HIDDEN_SHOWN]
            return [f"hidden {number + 1}" for number in range(len(hidden))], hidden
        values = model.parameters[name]
        if self.class_map.units == 1:
            return [" vs ".join(self.classes)], values
        if self.class_map.paired:
            values = np.einsum("cu,u...->c...", self.class_map.signs[:MOST_PANELS], values)
        return self.classes[:MOST_PANELS], values[:MOST_PANELS]

    @property
    def legend(self) -> str:
        if self.class_map.units == 1:
            return f"Blue is for {self.classes[0]} and red for {self.classes[1]}."
        return "Red is for, and blue against. Each tile has its own scale."
