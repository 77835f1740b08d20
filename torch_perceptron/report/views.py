"""What the pictures of every kind of model have in common."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from ..pipeline.experiment import Experiment
from ..pipeline.results import Run
from ..training.snapshot import Snapshot
from ..utils.text import short
from . import charts

MOST_PANELS = 60
HIDDEN_SHOWN = 20

Figures = dict[str, Callable[[], Image.Image]]


class Views:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.schema = experiment, experiment.dataset.schema
        self.class_map, self.settings = experiment.trainer.class_map, experiment.trainer.settings
        self.classes = list(map(short, experiment.dataset.classes))

    def pictures(self, model: Snapshot, subject: str, when: str) -> dict[str, Image.Image]:
        """The model at one moment, by figure name. The last is the most telling."""
        raise NotImplementedError

    def sketch(self, model: Snapshot) -> Any:
        raise NotImplementedError

    def filmstrip(self, sketches: dict[str, Any]) -> Image.Image:
        raise NotImplementedError

    def figures(self, run: Run) -> Figures:
        """How to draw each of a finished run's pictures."""
        figures: Figures = {"weights": lambda: self.final(run)["weights"]}
        confusion = run.evaluations["test" if self.tested else "train"].confusion
        if confusion is not None:
            rows = "test" if self.tested else "training"
            figures["confusion"] = lambda: charts.confusion_matrix(self.classes, confusion, rows)
        return figures

    @cached_property
    def tested(self) -> bool:
        dataset = self.experiment.dataset
        return bool(dataset.test) and not dataset.tests_on_training_rows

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
