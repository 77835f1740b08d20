"""Putting features on one scale."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels.jit import compiled, is_worth_compiling
from ..training.loader import Loader
from ..utils.arrays import KERNEL_TYPES, as_rows, at_once, is_sparse
from ..utils.errors import InputError
from .chain import OnNumbers

VALUES_AT_ONCE = 2**18
OUTSIZED, LARGE = 8, 2  # times the length of a sparse row whose entries are all small ones


class Standardize(OnNumbers):
    """Zero mean and unit standard deviation for each feature, as measured on the training rows.

    Uncentred, it only divides by the root mean square. Another `fit` adds to the rows seen so far.
    """

    name, stored = "standardize", ("mean", "std")
    mean: Tensor
    std: Tensor

    def __init__(self, *, centred: bool = True) -> None:
        super().__init__()
        self.centred, self.rows_seen, self.variance = centred, 0, torch.zeros(())

    def fit(self, rows: Loader, seed: int) -> None:
        numbers, count = self.numbers_of(rows), len(rows)
        first = numbers.take(slice(1))[0].double()
        origin = first if self.centred else torch.zeros_like(first)
        total, squares = torch.zeros_like(origin), torch.zeros_like(origin)
        for x, _ in numbers.blocks(at_once(VALUES_AT_ONCE, rows.device) // len(origin)):
            offsets = x - origin  # measured from a real row, so that the squares do not cancel
            total += offsets.sum(0)
            squares += offsets.square_().sum(0)
        origin, total, squares = origin.cpu(), total.cpu(), squares.cpu()
        if not squares.isfinite().all():
            raise InputError("the features are too large to standardise; scale them down")
        shift = total / count if self.centred else torch.zeros_like(total)
        mean, variance = origin + shift, (squares / count - shift.square()).clamp(min=0)
        if self.rows_seen:
            new, gap = count / (count + self.rows_seen), mean - self.mean.cpu()
            variance = self.variance.lerp(variance, new) + new * (1 - new) * gap.square()
            mean = self.mean.cpu() + new * gap
        self.rows_seen, self.variance = self.rows_seen + count, variance
        self.mean, self.std = mean, torch.where(variance > 0, variance.sqrt(), 1.0)

    def forward(self, x: Any) -> Any:
        if not is_sparse(x) or self.mean.any():
            return super().forward(x)
        x = as_rows(x)
        values = x.data / self.std.numpy(force=True)[x.indices]
        return type(x)((values.astype(x.dtype, copy=False), x.indices, x.indptr), x.shape)

    def change(self, x: Tensor) -> Tensor:
        plain = type(x) is Tensor and not torch.compiler.is_compiling() and not x.requires_grad
        fits = plain and x.is_cpu and x.dtype in KERNEL_TYPES and x.shape[1:] == self.std.shape
        if fits and is_worth_compiling(x.numel(), _scale):
            out = np.empty(x.shape, np.float32)
            _scale(x.contiguous().numpy(), self.mean.numpy(), self.std.numpy(), out)
            return torch.from_numpy(out)
        return (x - self.mean).div_(self.std).float()


class ScaleDown(Standardize):
    """For sparse rows in which a few columns, such as incomes beside one-hot ones, drown the rest.

    Only those are scaled. Unit deviation for all would make rare words count the most.
    """

    @classmethod
    def if_needed(cls, rows: Loader) -> "ScaleDown | None":
        x = rows.sample(1000).resident.x
        filled = x.data != 0
        sizes, columns = np.abs(x.data[filled]).astype(np.float64), x.indices[filled]
        if not len(sizes):
            return None
        small = np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]
        length = np.sqrt(len(sizes) / x.shape[0])  # in small entries
        if sizes.max() <= OUTSIZED * length * small:
            return None
        used, places = np.unique(columns, return_inverse=True)
        size = np.sqrt(np.bincount(places, (sizes / small) ** 2) / np.bincount(places))
        std = np.ones(rows.features)
        std[used] = np.where(size > LARGE * length, 2 ** np.log2(size).round(), 1)  # so, exactly
        layer = cls(centred=False)
        layer.mean, layer.std = torch.from_numpy(np.zeros_like(std)), torch.from_numpy(std)
        return layer

    def fit(self, rows: Loader, seed: int) -> None:
        """Its scales are settled already."""


@compiled
def _scale(x: np.ndarray, mean: np.ndarray, std: np.ndarray, out: np.ndarray) -> None:
    """The same in one pass."""
    for row in range(len(x)):
        for j in range(len(mean)):
            out[row, j] = (x[row, j] - mean[j]) / std[j]
