"""Pictures of a model that looks at images."""

import math
from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from ..pipeline.experiment import Experiment
from ..pipeline.results import Run
from ..training.loader import Loader
from ..training.order import sample
from ..training.snapshot import Snapshot
from ..transforms import Association
from . import drawing as draw
from .views import MOST_PANELS, Figures, Views

MOST_PAIRED = 16  # classes in the triangle of pairs
MOST_STRIPS = 12
GREEN = (0, 135, 60)
MOST_MISTAKES = 28
LIGHT_PAPER = 200  # of 255


class ImageViews(Views):
    """Weights as heatmaps. Behind association units, the heatmaps show evidence instead."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        assert self.schema.image_shape
        self.shape = self.schema.image_shape
        self.layer = next((t for t in experiment.transforms if isinstance(t, Association)), None)
        self.in_colour = len(self.shape) == 3 and not self.layer
        if self.class_map.units > 1 or self.layer or self.in_colour:  # a frame is a column of tiles
            self.in_a_strip = 8

    def pictures(self, model: Snapshot, subject: str, when: str) -> dict[str, Image.Image]:
        names, maps = self._maps(model)
        if len(maps) == 1:
            tile, sides = draw.heatmap(maps[0], 336), (f"for {name}" for name in self.classes)
            bar = draw.colour_bar(max(336, tile.width), np.abs(maps[0]).max(), *sides)
            page = draw.column([tile, bar])
            return {"weights": draw.titled(page, f"{subject}, {when}", *self._about_ink)}
        tiles = [draw.heatmap(values, 112) for values in maps]
        size = draw.fitting(names, tiles[0].width, 20)
        tiles = [draw.captioned(*pair, size) for pair in zip(tiles, names, strict=True)]
        if self.layer:  # each class's mean image, to find one's way in its evidence
            looks = (draw.enlarged(Image.fromarray(x.reshape(self.shape)), 56) for x in self._looks)
            tiles = [draw.column(pair, gap=2) for pair in zip(tiles, looks, strict=False)]
            subject = f"Evidence of {subject.lower()}"
        page = draw.wrapped(tiles, max(5, math.isqrt(3 * len(tiles) // 2)))
        notes = self.legend, *self._about_ink, *self.left_out(len(names))
        return {"weights": draw.titled(page, f"{subject}, {when}", *notes)}

    def sketch(self, model: Snapshot) -> dict[str, Image.Image]:
        names, maps = self._maps(model)
        side = 112 if len(names) == 1 else 56
        return {n: draw.heatmap(m, side) for n, m in zip(names, maps[:MOST_STRIPS], strict=False)}

    def filmstrip(self, sketches: dict[str, dict[str, Image.Image]]) -> Image.Image:
        first = next(iter(sketches.values()))
        if len(first) == 1:
            tiles = [
                draw.captioned(t, when, 16) for when, s in sketches.items() for t in s.values()
            ]
            notes = self.legend, *self._about_ink
            return draw.titled(draw.wrapped(tiles, 4), "The weights as they learn", *notes)
        captions = ([*when.split(" ", 1), ""][:2] for when in sketches)
        heads = [
            draw.column([draw.text(w, 74, size=draw.fitting([w], 74, 15)) for w in pair], 0)
            for pair in captions
        ]
        width = min(130, max(draw.width_of(name, 18) for name in first) + 8)
        size = draw.fitting(first, width, 18)
        rows: draw.Grid = [[None, *heads]]
        for name in first:
            rows.append([draw.text(name, width, size=size), *(s[name] for s in sketches.values())])
        notes = self.legend, *self._about_ink, *self.left_out(len(first))
        return draw.titled(draw.grid(rows, 2), "The weights as they learn", *notes)

    def figures(self, run: Run) -> Figures:
        figures = super().figures(run)
        if self.tested:
            figures["mistakes"] = lambda: self._mistakes(run.evaluations["test"].predicted)
        if self.layer:
            figures["filters"] = self._filters
        elif "pairs" in run.results and len(self.classes) <= MOST_PAIRED:
            figures["pairs"] = lambda: self._triangle(run)
        return figures

    @property
    def legend(self) -> str:
        if self.in_colour:
            return "Each shows the colours that count for it. Grey counts for nothing."
        return "Red is for the class, and blue against." if self.layer else super().legend

    @cached_property
    def _about_ink(self) -> list[str]:
        some = np.asarray(self.experiment.trainer.rows.stored(slice(20)))
        on_paper = np.median(some) > LIGHT_PAPER and not (self.layer or self.in_colour)
        return ["The weights are for light. Dark ink counts the other way."] if on_paper else []

    @cached_property
    def _typical(self) -> np.ndarray:
        features = _class_means(self.experiment.trainer.train) / self.schema.divisor
        return features - features.mean(0)

    @cached_property
    def _looks(self) -> np.ndarray:
        return _class_means(self.experiment.trainer.rows).astype(np.uint8)

    def _maps(self, model: Snapshot) -> tuple[list[str], np.ndarray]:
        """Titles, and maps [panels, height, width], which may have three colours too."""
        names, weights = self.by_class(model)
        is_pair = self.class_map.units == 1
        if is_pair and (self.layer or self.in_colour):  # each of the two gets a map
            names, weights = self.classes, weights * [[-1], [1]]
        if not self.layer:
            return names, weights.reshape(len(names), *self.shape)
        # What each place adds to a class's score on its own images, beyond what it adds on any.
        # In a pair, one's lack is the other's excess, so each shows its excess.
        typical = self._typical.clip(0) if is_pair else self._typical
        return names, self.layer.in_the_image(weights * typical)

    def _filters(self) -> Image.Image:
        assert self.layer
        filters = self.layer.filters[:256].movedim(1, -1).squeeze(-1).float().cpu().numpy()
        tiles = [draw.heatmap(f, 56) for f in filters]
        page = draw.wrapped(tiles, math.isqrt(2 * len(tiles)))
        return draw.titled(page, "The association units' filters")

    def _triangle(self, run: Run) -> Image.Image:
        classes, pairs = self.classes, run.results["pairs"]
        weights = run.model.snapshot().parameters["weight"].reshape(len(pairs), *self.shape)
        hardest = min(range(len(pairs)), key=lambda unit: pairs[unit]["accuracy"])
        rows: draw.Grid = [[None] * len(classes) for _ in classes]
        for index, name in enumerate(classes):
            rows[index][index] = draw.text(name, 112, size=draw.fitting(classes, 112, 56))
        for unit, (negative, positive) in enumerate(self.class_map.pairs):
            figure = f"{100 * pairs[unit]['accuracy']:.1f}".replace("100.0", "100")
            colour = GREEN if pairs[unit]["converged"] else draw.INK
            both = draw.heatmap(weights[unit], 84), draw.text(figure, 112, colour, 44)
            rows[positive][negative], rows[negative][positive] = both
            for tile in both if unit == hardest else ():
                ImageDraw.Draw(tile).rectangle((0, 0, tile.width - 1, tile.height - 1), None, 0, 5)
        names = " vs ".join(classes[index] for index in self.class_map.pairs[hardest])
        meaning = "The colours shown are" if self.in_colour else "Red is"
        return draw.titled(
            draw.grid(rows, gap=2),
            f"Pairs and their accuracy. Hardest: {names}",
            f"{meaning} for the row's class. Green pairs converged.",
        )

    def _mistakes(self, predicted: np.ndarray) -> Image.Image:
        test = self.experiment.dataset.test
        assert test is not None
        wrong, tiles = np.flatnonzero(predicted != test.labels), []
        size = draw.fitting([f"→ {name}" for name in self.classes], 84, 20)
        for row in wrong[sample(len(wrong), MOST_MISTAKES)]:  # the first may all be of one class
            image = Image.fromarray(
                np.asarray(test.stored(slice(row, row + 1))).reshape(self.shape)
            )
            true, said = self.name_of(test.labels[row]), self.name_of(predicted[row])
            lines = [true, f"→ {said}"] if max(map(len, self.classes)) > 3 else [f"{true} → {said}"]
            captions = [draw.text(line, 84, size=size) for line in lines]
            tiles.append(draw.column([*captions, draw.enlarged(image, 84)], gap=0))
        page = draw.wrapped(tiles, 7) if tiles else draw.text("None", 336)
        shown = f"{len(tiles)} of " if len(wrong) > len(tiles) else ""
        return draw.titled(
            page, f"Misclassified test images: {shown}{len(wrong):,}", "true → predicted"
        )


def _class_means(rows: Loader) -> np.ndarray:
    """[classes, features], from a sample of the rows."""
    some, classes = rows.sample(3000), min(rows.labels.max() + 1, MOST_PANELS)
    x, labels = some.resident.x.cpu().numpy(), some.labels
    return np.stack([x[labels == c].sum(0) / max(1, (labels == c).sum()) for c in range(classes)])
