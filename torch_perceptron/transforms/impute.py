"""Filling gaps among numbers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.schema import Schema
from ..data.table import numbers_in
from ..training.loader import Loader
from ..utils.text import plural, short
from .chain import MOST_NOTES, Names, OnNumbers

ROWS_FOR_MEDIANS = 20_000
FEWEST_TO_BE_EMPTY = 20  # rows; fewer may all have a gap by chance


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

    def notes_on(self, rows: Any, schema: Schema, fewest: int) -> list[str]:
        """Gaps in columns that had none in training, so that the model cannot tell; empty ones."""
        numbers = numbers_in(rows)
        if type(numbers) is not np.ndarray or not np.isnan(numbers.sum()):
            return []
        gaps, names = np.isnan(numbers).sum(0), schema.names_of("number")
        usual = self.indicated.numpy(force=True)
        gaps[usual] *= gaps[usual] >= max(len(numbers), FEWEST_TO_BE_EMPTY)
        return [
            f"{short(names[c])} is missing, and given its median, in {plural(gaps[c], 'row')}."
            for c in np.flatnonzero(gaps >= fewest)[:MOST_NOTES]
        ]

    def names(self, before: Names, schema: Schema) -> Names:
        return [*before, [f"{before[0][column]} is missing" for column in self.indicated.tolist()]]
