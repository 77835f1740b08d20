"""Frames of a training: the weights as they were at growing intervals, before any averaging."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..training.preview import preview
from ..training.snapshot import Snapshot
from ..training.trainer import Trainer
from ..utils.text import short
from .views import Views

EVERY_ROW_UP_TO = 8
MOST_PREVIEWED = 5_000_000  # weights; each look inside an epoch copies them
FRAME_MILLISECONDS, LAST_MILLISECONDS = 450, 2500


@dataclass
class Frame:
    caption: str
    rows: int  # shown so far
    epoch: int | None  # None inside an epoch
    pictures: dict[str, Image.Image]
    sketch: Any  # what the filmstrip needs, which is far less than the weights

    @property
    def main(self) -> Image.Image:
        return list(self.pictures.values())[-1]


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
        """The start, and then the first epoch, in which most of the learning happens."""
        done, last = len(trainer.history), trainer.learner.snapshot(averaged=False)
        self._take(last, f"epoch {done}", done * len(trainer.train), done)
        if done or trainer.learner.size > MOST_PREVIEWED:
            return self.frames
        examples, order = next(trainer.blocks())
        labels = examples.labels[order].cpu().numpy()
        newcomer = int(np.argmax(labels != labels[0])) + 1  # the first row of a second class
        named = {
            1,
            2,
            3,
            newcomer,
            *(range(1, len(order)) if len(order) <= EVERY_ROW_UP_TO else ()),
        }
        stops = named | {8 * 4**power for power in range(15)}
        for moment in preview(trainer, sorted(stop for stop in stops if stop < len(trainer.train))):
            if not all(map(np.array_equal, *(m.parameters.values() for m in (last, moment.model)))):
                label = short(self.views.name_of(moment.label), 12)
                caption = f"row {moment.rows:,}" + (f": {label}" if moment.rows in named else "")
                self._take(last := moment.model, caption, moment.rows, None)
        return self.frames

    def after_epoch(self, trainer: Trainer) -> Frame | None:
        """Every epoch up to 10, then 20, 50, 100, 200, ... and the last: most change is early."""
        epoch = len(trainer.history)
        due = epoch <= 10 or str(epoch).rstrip("0") in ("1", "2", "5") or trainer.stop_reason
        if not due or self.frames[-1].epoch == epoch:
            return None
        model = trainer.learner.snapshot(averaged=False)
        return self._take(model, f"epoch {epoch}", epoch * len(trainer.train), epoch)

    def strip(self, kept: Snapshot | None) -> Image.Image:
        """The first frames, some of the rest, and the `kept` model if it is not the last frame."""
        sketches = {} if kept is None else {self.views.kept_caption: self.views.sketch(kept)}
        count, last = self.views.in_a_strip - len(sketches), len(self.frames) - 1
        first = min(count // 3 + 1, last)
        later = np.geomspace(first + 1, last + 1, count - first).round().astype(int) - 1
        frames = self.frames if last < count else [self.frames[at] for at in np.r_[:first, later]]
        return self.views.filmstrip({frame.caption: frame.sketch for frame in frames} | sketches)

    def animation(self, kept: Image.Image) -> bytes:
        """A GIF of every frame, which ends on the kept model."""
        pictures = [*(frame.main for frame in self.frames), kept]
        size, pages = (max(p.width for p in pictures), max(p.height for p in pictures)), []
        for picture in pictures:
            page = Image.new("RGB", size, "white")
            page.paste(picture, ((size[0] - picture.width) // 2, 0))
            pages.append(page.quantize(method=Image.Quantize.FASTOCTREE))
        times, file = [FRAME_MILLISECONDS] * len(self.frames) + [LAST_MILLISECONDS], io.BytesIO()
        options = {"append_images": pages[1:], "duration": times, "loop": 0, "optimize": False}
        pages[0].save(file, "GIF", save_all=True, **options)
        return file.getvalue()

    def _take(self, model: Snapshot, caption: str, rows: int, epoch: int | None) -> Frame:
        pictures = self.views.pictures(model, "Current weights", caption)
        self.frames.append(Frame(caption, rows, epoch, pictures, self.views.sketch(model)))
        return self.frames[-1]
