"""What the pictures of every kind of model have in common."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..pipeline.experiment import Experiment
from ..pipeline.results import Run
from ..training.snapshot import Snapshot
from ..utils.text import short
from . import charts
from . import drawing as draw

MOST_PANELS = 60
HIDDEN_SHOWN = 20
LONGEST_NAME = 12  # characters that fit a tile

Figures = dict[str, Callable[[], Image.Image]]


class Views:
    in_a_strip = 12  # frames
    _final: dict[str, Image.Image] | None = None

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.schema = experiment, experiment.dataset.schema
        self.class_map, self.settings = experiment.trainer.class_map, experiment.trainer.settings
        self.key: dict[str, str] = {}  # what the numbers in the pictures stand for
        names = experiment.dataset.classes[:MOST_PANELS]
        longest = LONGEST_NAME * (2 if len(names) == 2 else 1)
        self._numbered = any(len(str(name)) > longest for name in names)
        self.classes = [self.name_of(index) for index in range(len(names))]

    def name_of(self, index: int) -> str:
        name = self.experiment.dataset.classes[index]
        return self.drawable(name, f"#{index + 1}", numbered=self._numbered)

    def drawable(self, name: object, number: str, *, numbered: bool = False) -> str:
        """A name that the font lacks becomes a number, and one that may be cut gets it in front."""
        text = short(name, 200)
        if draw.can_draw(text) and not numbered:
            return text
        self.key[number] = text
        return f"{number} {text}" if draw.can_draw(text) else number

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

    @property
    def averaged(self) -> bool:
        return self.settings.average and self.settings.model != "mlp"

    @property
    def kept_caption(self) -> str:
        return "averaged" if self.averaged else "kept"

    def final(self, run: Run) -> dict[str, Image.Image]:
        if self._final is None:
            subject, when = f"{self.kept_caption.capitalize()} weights", run.results["kept_epoch"]
            self._final = self.pictures(run.model.snapshot(), subject, f"epoch {when}")
        return {name: picture.copy() for name, picture in self._final.items()}

    def by_class(self, model: Snapshot, name: str = "weight") -> tuple[list[str], np.ndarray]:
        """Titles and values [panels, ...]: a pair's unit, each class's sum, or hidden units."""
        if self.settings.model == "mlp":
            hidden = model.parameters[f"layers.0.{name}"][:HIDDEN_SHOWN]
            return [f"hidden {number + 1}" for number in range(len(hidden))], hidden
        values = model.parameters[name]
        if self.class_map.units == 1:
            return [" vs ".join(self.classes)], values
        if self.class_map.paired:
            signs = torch.from_numpy(self.class_map.signs[:MOST_PANELS]).double()
            values = (signs @ torch.from_numpy(values)).numpy()
        return self.classes[:MOST_PANELS], values[:MOST_PANELS]

    def left_out(self, shown: int) -> list[str]:
        """A note, if only some of the classes have a panel."""
        classes = self.class_map.classes
        is_cut = classes > 2 and shown < classes and self.settings.model != "mlp"
        return [f"The first {shown} of {classes:,} classes."] if is_cut else []

    @property
    def legend(self) -> str:
        if self.class_map.units == 1:
            return f"Blue is for {self.classes[0]} and red for {self.classes[1]}."
        return "Red is for and blue against, each to its own scale."
