"""Association units for tables: a fixed layer, made without labels, in front of the same rule.

Ramps let each number count in its own way over each part of its range. Radial units answer to
how near a row is to some training rows, which lets features count together, as XOR needs.
"""

from typing import Any

import torch
from torch import Tensor

from ..data.schema import Schema
from ..training.loader import Loader
from ..training.order import Stream, permutation
from ..utils import limits
from ..utils.arrays import dense
from ..utils.errors import SettingError
from ..utils.text import Numbered
from .chain import Names, Transform

# Chosen on validation rows of ten public tables, once for all of them.
CENTRES, RAMPS = 800, 8
LINEAR_SHARE, RAMP_SHARE, RADIAL_SHARE = 0.6, 2.0, 3.0  # each part's typical length
RIDGE = 1e-3
SAMPLED = 4000


class Radial(Transform):
    """[rows, features] → the features, ramps over the first `numbers` of them, and radial units."""

    name = "radial"
    stored = (
        "ramp_columns",
        "ramp_starts",
        "ramp_widths",
        "centres",
        "reach",
        "whitening",
        "offset",
        "size",
    )
    ramp_columns: Tensor
    ramp_starts: Tensor
    ramp_widths: Tensor
    centres: Tensor  # [centres, features]
    reach: Tensor  # the usual distance between two rows
    whitening: Tensor  # [centres, centres]: undoes the overlap of neighbouring units
    offset: Tensor  # these two centre and scale the outputs
    size: Tensor

    def __init__(self, numbers: int = 0) -> None:
        super().__init__()
        self.numbers = numbers

    def fit(self, rows: Loader, seed: int) -> None:
        if rows.features > limits.ASSOCIATED_FEATURES:
            raise SettingError(
                "association",
                f"takes up to {limits.ASSOCIATED_FEATURES:,} features, not {rows.features:,}",
            )
        chosen = permutation(len(rows), seed, Stream.SAMPLE)[:SAMPLED]
        x = dense(rows.take(chosen)).double()
        edges = [_edges(column) for column in x.T[: self.numbers]]
        self.ramp_columns = torch.tensor(
            [at for at, e in enumerate(edges) for _ in e[1:]], dtype=torch.int64
        )
        self.ramp_starts = torch.cat([x.new_empty(0), *(e[:-1] for e in edges)])
        self.ramp_widths = torch.cat([x.new_empty(0), *(e.diff() for e in edges)])

        self.centres = x[:CENTRES].unique(dim=0)
        self.reach = (2 * self.centres.var(0, correction=0).sum()).sqrt().clamp(min=1e-30)
        overlap = self._nearness(self.centres) + RIDGE * torch.eye(len(self.centres))
        factor = torch.linalg.cholesky(overlap, upper=True)
        self.whitening = torch.linalg.solve_triangular(
            factor, torch.eye(len(factor)).double(), upper=True
        ).contiguous()

        parts = self._parts(x[-1000:])
        self.offset = torch.cat([part.mean(0) for part in parts])
        sizes = []
        for part, share in zip(parts, (LINEAR_SHARE, RAMP_SHARE, RADIAL_SHARE), strict=True):
            length = (part - part.mean(0)).square().sum(1).mean().sqrt()
            sizes.append(torch.where(length > 0, length / share, 1.0).expand(part.shape[1]))
        self.size = torch.cat(sizes)

    def forward(self, x: Any) -> Tensor:
        parts = self._parts(dense(x).to(self.offset.dtype))
        return torch.cat(parts, 1).sub_(self.offset).div_(self.size).float()

    def names(self, before: Names, schema: Schema) -> Names:
        columns = self.ramp_columns.tolist()
        ramps = [
            f"{before[0][column]}, range {at - columns.index(column) + 1}"
            for at, column in enumerate(columns)
        ]
        return [*before, ramps, Numbered("radial unit ", 1, len(self.centres))]

    def _parts(self, x: Tensor) -> list[Tensor]:
        ramps = ((x[:, self.ramp_columns] - self.ramp_starts) / self.ramp_widths).clamp(0, 1)
        return [x, ramps, self._nearness(x) @ self.whitening]

    def _nearness(self, x: Tensor) -> Tensor:
        """exp(−distance / reach) to each centre. The floor hides rounding at a distance of 0."""
        origin = self.centres[0]
        rows, centres = (x - origin) / self.reach, (self.centres - origin) / self.reach
        squares = torch.addmm(centres.square().sum(1) + 1e-6, rows, centres.T, alpha=-2)
        return squares.add_(rows.square().sum(1, keepdim=True)).clamp_(min=0).sqrt_().neg_().exp_()


def _edges(column: Tensor) -> Tensor:
    """Quantiles of the rows and of the different values: most rows may share one value."""
    levels = torch.linspace(0, 1, RAMPS + 1, dtype=column.dtype)
    both = (
        values.quantile(levels, interpolation="nearest") for values in (column, column.unique())
    )
    return torch.cat(list(both)).unique()
