"""Putting features on one scale."""

import torch
from torch import Tensor

from ..training.loader import Loader
from ..utils.errors import InputError
from .chain import Transform

VALUES_AT_ONCE = 2**18


class Standardize(Transform):
    """Zero mean and unit standard deviation for each feature, as measured on the training rows."""

    name, stored = "standardize", ("mean", "std")
    mean: Tensor
    std: Tensor

    def fit(self, rows: Loader, seed: int) -> None:
        origin = next(rows.blocks(1))[0][0].double()
        total, squares = torch.zeros_like(origin), torch.zeros_like(origin)
        for x, _ in rows.blocks(VALUES_AT_ONCE // rows.features):
            offsets = x - origin  # measured from a real row, so that the squares do not cancel
            total += offsets.sum(0)
            squares += offsets.square().sum(0)
        if not squares.isfinite().all():
            raise InputError("the features are too large to standardise; scale them down")
        std = (squares / len(rows) - (total / len(rows)).square()).clamp(min=0).sqrt()
        self.mean, self.std = origin + total / len(rows), torch.where(std > 0, std, 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).div_(self.std).float()
