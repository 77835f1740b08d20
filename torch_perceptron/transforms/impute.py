"""Filling gaps among numbers."""

import torch
from torch import Tensor

from ..data.schema import Schema
from ..training.loader import Loader
from .chain import Names, OnNumbers

ROWS_FOR_MEDIANS = 20_000


class Impute(OnNumbers):
    """NaN becomes the column's median. A column that had gaps in training gets a 0/1 indicator."""

    name, stored = "impute", ("fill", "indicated")
    fill: Tensor  # [columns]
    indicated: Tensor  # indices of columns

    def fit(self, rows: Loader, seed: int) -> None:
        numbers = self.numbers_of(rows)
        some = numbers.sample(ROWS_FOR_MEDIANS).resident.x.double()
        fill = some.nanmedian(0).values
        has_gaps = torch.zeros_like(fill, dtype=torch.bool)
        for x, _ in numbers.blocks(len(rows)):
            has_gaps |= x.sum(0).isnan()
            if fill.isnan().any():  # a column so empty that the sample missed its values
                fill = torch.where(fill.isnan(), x.double().nanmedian(0).values, fill)
        self.fill, self.indicated = fill.nan_to_num(), has_gaps.nonzero()[:, 0]

    def change(self, x: Tensor) -> Tensor:
        if not len(self.indicated) and not torch.compiler.is_compiling() and not x.sum().isnan():
            return x
        gaps = x.isnan()
        filled = torch.where(gaps, self.fill, x.double())
        if not len(self.indicated):
            return filled
        return torch.cat([filled, gaps[:, self.indicated].double()], 1)

    def names(self, before: Names, schema: Schema) -> Names:
        return [*before, [f"{before[0][column]} is missing" for column in self.indicated.tolist()]]
