"""Frames of a training: the weights as they were at growing intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..training.snapshot import Snapshot
from ..training.trainer import Trainer
from .views import Views

IN_A_STRIP = 12


@dataclass
class Frame:
    caption: str
    epoch: int | None  # None inside an epoch
    pictures: dict[str, Image.Image]
    sketch: Any  # what the filmstrip needs, which is far less than the weights


class Film:
    def __init__(self, views: Views) -> None:
        self.views, self.frames = views, list[Frame]()

    @classmethod
    def replay(cls, views: Views) -> "Film":
        """Train again, which gives the same weights. So a run with no logs pays for no frames."""
        film, trainer = cls(views), views.experiment.trainer.again()
        film.opening(trainer)
        for _ in trainer.epochs():
            film.after_epoch(trainer)
        return film

    def opening(self, trainer: Trainer) -> list[Frame]:
        done = len(trainer.history)
        return [self._take(trainer.learner.snapshot(averaged=False), f"epoch {done}", done)]

    def after_epoch(self, trainer: Trainer) -> Frame | None:
        """Every epoch up to 10, then 20, 50, 100, 200, ... and the last: most change is early."""
        epoch = len(trainer.history)
        due = epoch <= 10 or str(epoch).rstrip("0") in ("1", "2", "5") or trainer.stop_reason
        if not due or self.frames[-1].epoch == epoch:
            return None
        return self._take(trainer.learner.snapshot(averaged=False), f"epoch {epoch}", epoch)

    def strip(self) -> Image.Image:
        chosen = np.unique(np.linspace(0, len(self.frames) - 1, IN_A_STRIP).round().astype(int))
        return self.views.filmstrip(
            {self.frames[at].caption: self.frames[at].sketch for at in chosen}
        )

    def _take(self, model: Snapshot, caption: str, epoch: int | None) -> Frame:
        pictures = self.views.pictures(model, "Weights", caption)
        self.frames.append(Frame(caption, epoch, pictures, self.views.sketch(model)))
        return self.frames[-1]
