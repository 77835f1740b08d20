"""Pictures of a model whose features are not an image."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from ..pipeline.results import Run
from ..training.order import sample
from ..training.snapshot import Snapshot
from ..transforms.chain import name_at
from ..utils.arrays import is_sparse
from . import charts
from . import drawing as draw
from .summary import largest
from .views import Figures, Views

MOST_BARS, MOST_PANELS, MOST_POINTS = 30, 10, 1000
MOST_WORD_PANELS = 20
LONGEST_FEATURE = 36  # characters beside a bar
RESOLUTION = 120  # of the decision regions


class TableViews(Views):
    """Weights as labelled bars and, with two features, the decision boundary."""

    @property
    def has_boundary(self) -> bool:
        x = self.experiment.dataset.train.x
        if self.schema.width != 2 or self.schema.kinds or is_sparse(x):
            return False
        return not np.isnan(self._points[0]).any(1).all()  # a row with a gap has no place

    def pictures(self, model: Snapshot, subject: str, when: str) -> dict[str, Image.Image]:
        if self.schema.names_of("text") and self.settings.model != "mlp":
            kind = "features" if self.settings.association else "words"
            title = f"{subject}, {when}: the strongest {kind}"
            notes = self.left_out(MOST_WORD_PANELS)
            return {"weights": draw.titled(self._words(model), title, *notes)}
        titles, weights = self._with_bias(model)
        shown, width = self._largest(weights), 340 if len(titles) == 1 else 150
        bars = (charts.bars(values[shown], width) for values in weights)
        panels = [draw.captioned(*pair) for pair in zip(bars, titles, strict=True)]
        scaled = " (numbers standardised)" if self.experiment.front.standardizes else ""
        page = self._beside_names(shown, panels, 5)
        notes = [self.legend, *self.left_out(len(titles)), *_left_out(weights[0])]
        pictures = {"weights": draw.titled(page, f"{subject}{scaled}, {when}", *notes)}
        if self.has_boundary:
            page = self._plane.chart(
                self._regions(model), [self._name(0), self._name(1)], self.classes
            )
            is_cut = len(self.classes) < self.class_map.classes
            notes = [f"The key has the first {len(self.classes)} classes."] if is_cut else []
            pictures["boundary"] = draw.titled(page, f"{subject}, {when}", *notes)
        return pictures

    def sketch(self, model: Snapshot) -> Any:
        if self.has_boundary:
            return self._plane.picture(self._regions(model), 150)
        titles, weights = self._with_bias(model)
        return titles[0], weights[0].astype(np.float32)

    def filmstrip(self, sketches: dict[str, Any]) -> Image.Image:
        if self.has_boundary:
            tiles = [draw.captioned(tile, when, 18) for when, tile in sketches.items()]
            return draw.titled(draw.wrapped(tiles, 4), "The boundary as the weights learn")
        title, last = list(sketches.values())[-1]
        shown = self._largest(last[None])
        tiles = [draw.captioned(charts.bars(w[shown], 130), t) for t, (_, w) in sketches.items()]
        page = self._beside_names(shown, tiles, 6)
        return draw.titled(
            page, f"The weights of {title} as they learn", self.legend, *_left_out(last)
        )

    def figures(self, run: Run) -> Figures:
        figures = super().figures(run)
        name, least = ("loss", 0) if self.settings.model == "mlp" else ("updates", 1)
        figures["updates"] = lambda: draw.titled(  # in the MLP, every row updates the weights
            charts.curve(run.results[name], name, (380, 200), least), f"{name.title()} per epoch"
        )
        if self.has_boundary:
            figures["boundary"] = lambda: self.final(run)["boundary"]
        return figures

    def _with_bias(self, model: Snapshot) -> tuple[list[str], np.ndarray]:
        (titles, weights), (_, bias) = self.by_class(model), self.by_class(model, "bias")
        return titles[:MOST_PANELS], np.column_stack([weights[:MOST_PANELS], bias[:MOST_PANELS]])

    def _largest(self, weights: np.ndarray) -> list[int]:
        """The features that matter most in any panel, in their own order, and then the bias."""
        sizes = np.abs(weights[:, :-1]).max(0)
        shown = sorted(largest(sizes, MOST_BARS))
        return [*shown, -1] if self.settings.bias else shown

    def _beside_names(
        self, shown: list[int], panels: list[Image.Image], per_row: int
    ) -> Image.Image:
        names = charts.names(["", *("(bias)" if at < 0 else self._name(at) for at in shown)])
        return draw.grid(
            [[names, *panels[at : at + per_row]] for at in range(0, len(panels), per_row)]
        )

    def _words(self, model: Snapshot) -> Image.Image:
        """Each class's strongest words."""
        titles, weights = self.by_class(model)
        signs = [1] * MOST_WORD_PANELS
        if self.class_map.units == 1:
            titles, weights, signs = self.classes, weights[[0, 0]], [-1, 1]
        count, panels = 15 if len(titles) <= 4 else 6, []
        for title, values, sign in zip(titles, weights, signs, strict=False):
            top = [at for at in largest(sign * values, count) if sign * values[at] > 0] or [0]
            pair = [
                charts.names([self._name(at) for at in top], 150),
                charts.bars(values[top], 124, one_sided=True),
            ]
            panels.append(draw.captioned(draw.grid([pair]), title, 15))
        size = panels[0].width, max(panel.height for panel in panels)
        tops = [ImageOps.pad(panel, size, color="white", centering=(0, 0)) for panel in panels]
        return draw.wrapped(tops, 4)

    def _name(self, feature: int) -> str:
        name = name_at(self._names, feature)
        return self.drawable(name, f"[{feature + 1}]", numbered=len(name) > LONGEST_FEATURE)

    @cached_property
    def _names(self) -> Any:
        return self.experiment.transforms.names(self.schema)

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.experiment.trainer.rows
        some = sample(len(rows), MOST_POINTS)
        x, codes = np.asarray(rows.stored(some)[:], float), self.experiment.front.codes
        return codes.cleaned(x) if codes else x, rows.labels[some]

    @cached_property
    def _plane(self) -> charts.Plane:
        return charts.Plane(*self._points)

    @cached_property
    def _grid(self) -> torch.Tensor:
        points = torch.from_numpy(self._plane.grid(RESOLUTION))
        return self.experiment.transforms(points.to(self.experiment.device))

    def _regions(self, model: Snapshot) -> np.ndarray:
        """Each class's logit over the plane [classes, rows, columns]."""
        logits = model.logits(model.scores(self._grid)).numpy()
        return logits.T.reshape(-1, RESOLUTION, RESOLUTION)


def _left_out(weights_and_bias: np.ndarray) -> list[str]:
    features = len(weights_and_bias) - 1
    return [f"The largest {MOST_BARS} of {features:,} weights."] if features > MOST_BARS else []
