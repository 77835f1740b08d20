"""Putting features on one scale."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..data.schema import Schema
from ..data.table import numbers_in
from ..kernels import moments
from ..kernels.jit import TOY_WORK, is_worth_compiling
from ..training.facts import THIN, WIDE
from ..training.loader import Loader
from ..utils.arrays import KERNEL_TYPES, as_rows, at_once, is_sparse
from ..utils.errors import InputError
from ..utils.text import plural, short
from .chain import MOST_NOTES, OnNumbers

VALUES_AT_ONCE = 2**18
JUDGED_ROWS = 1000  # show the scales of sparse columns
OUTSIZED, LARGE = 8, 2  # times the length of a sparse row whose entries are all small ones
FAINT = 16  # a shared background's square, over the variance; black ink on white has about 12
ROUNDING, IN_FLOAT32 = 2**-46, 1.5 * 2**-23  # a deviation, over the mean, that is only noise
DEAD, DUST = 1e-5, 1e-6  # of the other columns' deviation, and of 1
FAR = 100  # standard deviations
MANY_FLAGS = 10
FLAG_ROUNDING = 1e-6  # of the variance p(1 − p), which gives a flag away
PIXEL_SPREAD = 64  # as in MNIST, which the defaults for pixels suit


class Standardize(OnNumbers):
    """Zero mean and unit standard deviation for each feature, as measured on the training rows.

    Where many are flags, of 0 or 1, each of those has its rarer value at 1 from the mean.
    Uncentred, it only divides by the root mean square. Another `fit` adds to the rows seen so far.
    """

    name, stored = "standardize", ("mean", "std")
    mean: Tensor
    std: Tensor
    frozen = False  # if so, `fit` leaves it as it is
    named: Sequence[int] = ()
    flags: Any = False  # those columns, as the first `fit` found them

    def __init__(
        self,
        *,
        centred: bool = True,
        finds_flags: bool = True,
        may_be_words: bool = True,
        named: Sequence[int] = (),  # columns whose names show that they are no embedding's units
    ) -> None:
        super().__init__()
        self.finds_flags, self.may_be_words, self.named = finds_flags, may_be_words, named
        self.centred, self.rows_seen, self.variance = centred, 0, torch.zeros(())

    @classmethod
    def restore(cls, schema: Schema, tensors: dict[str, Tensor]) -> Self:
        layer = super().restore(schema, tensors)
        layer.centred = bool(layer.mean.any())
        return layer

    def fit(self, rows: Loader, seed: int) -> None:
        if self.frozen:
            return
        numbers, count = self.numbers_of(rows), len(rows)
        first = numbers.take(slice(1))[0]
        # Offsets are measured from a real row, so that their squares do not cancel.
        origin = first.double() if self.centred else torch.zeros_like(first).double()
        total, squares = torch.zeros_like(origin), torch.zeros_like(origin)
        for x, _ in numbers.blocks(at_once(VALUES_AT_ONCE, rows.device) // len(origin)):
            if x.is_cpu and count * len(origin) > TOY_WORK:
                moments.add_sums(*(part.numpy() for part in (x, origin, total, squares)))
            else:
                offsets = x - origin
                total += offsets.sum(0)
                squares += offsets.square_().sum(0)
        noise = IN_FLOAT32 if first.dtype == torch.float32 else ROUNDING
        self._add(count, noise, *(part.numpy(force=True) for part in (origin, total, squares)))

    def _add(self, count: int, noise: float, origin: Any, total: Any, squares: Any) -> None:
        """In NumPy, which is quicker than torch on arrays so small."""
        if not np.isfinite(squares).all():
            raise InputError("the features are too large to standardise; scale them down")
        shift = total / count if self.centred else 0.0
        mean, variance = origin + shift, np.maximum(squares / count - shift**2, 0)
        if self.rows_seen:
            new, earlier = count / (count + self.rows_seen), self.mean.numpy(force=True)
            variance += (1 - new) * (self.variance.numpy() - variance + new * (mean - earlier) ** 2)
            mean = earlier + new * (mean - earlier)
        std, size = np.sqrt(variance), np.abs(mean)
        # Shares that sum to 1 differ only by rounding, which must not be blown up into a feature.
        std = np.where(std > noise * size, std, np.maximum(size * (std > 0), 1))
        std = _without_dead_units(std, size, self.named) if len(std) >= WIDE else std
        if not self.rows_seen and self.finds_flags:
            self.flags = _many_flags(mean, variance, self.may_be_words)
        std = np.maximum(std, self.flags * np.maximum(mean, 1 - mean).clip(max=1))
        self.mean, self.std, self.variance = map(torch.from_numpy, (mean, std, variance))
        self.rows_seen += count

    def forward(self, x: Any) -> Any:
        if self.centred or not is_sparse(x):
            return super().forward(x)
        if isinstance(x, Tensor):
            return x.to_sparse_coo() * self.std.reciprocal()
        x = as_rows(x)
        values = x.data / self.std.numpy(force=True)[x.indices]
        return type(x)((values.astype(x.dtype, copy=False), x.indices, x.indptr), x.shape)

    def change(self, x: Tensor, rows: np.ndarray | None = None) -> Tensor:
        plain = type(x) is Tensor and not torch.compiler.is_compiling() and not x.requires_grad
        fits = plain and x.is_cpu and x.dtype in KERNEL_TYPES and x.shape[1:] == self.std.shape
        if fits and is_worth_compiling(x.numel(), moments.scale):
            rows, values = np.arange(len(x)) if rows is None else rows, x.contiguous().numpy()
            return torch.from_numpy(
                moments.scaled(values, rows, self.mean.numpy(), self.std.numpy())
            )
        return (
            ((x if rows is None else x[rows]) - self.mean)
            .div_(self.std)
            .clamp_(-moments.LARGEST, moments.LARGEST)
            .float()
        )

    on_rows = change  # a `Loader` lets it pick the rows too, which saves a pass

    def notes_on(self, rows: Any, schema: Schema, fewest: int) -> list[str]:
        """Values far from all that training saw, as in another unit."""
        x = numbers_in(rows)
        if type(x) is not np.ndarray or schema.image_shape:
            return []
        mean, std = (part.numpy(force=True)[: x.shape[1]] for part in (self.mean, self.std))
        low, high = mean - FAR * std, mean + FAR * std
        some = x[:: max(1, fewest // 8)]  # where many must be far, a few rows will show it
        suspects = np.flatnonzero((np.fmin.reduce(some) < low) | (np.fmax.reduce(some) > high))
        counts = {
            c: np.count_nonzero((x[:, c] < low[c]) | (x[:, c] > high[c])) for c in suspects.tolist()
        }
        return [
            f"{short(schema.names_of('number')[c])} is over {FAR} standard deviations from "
            f"training's mean in {plural(int(count), 'row')}."
            for c, count in counts.items()
            if count >= fewest
        ][:MOST_NOTES]


def _without_dead_units(std: np.ndarray, size: np.ndarray, named: Sequence[int]) -> np.ndarray:
    """An embedding's columns are alike, but for a few that hold only dust. Those stay small."""
    low, high = np.sort(std)[[len(std) // 10, -len(std) // 10]]
    dead = (std + size < min(DEAD * low, DUST)) & (high < 4 * low)
    dead[list(named)] = False
    return np.where(dead, low, std)


def _many_flags(mean: np.ndarray, variance: np.ndarray, may_be_words: bool) -> np.ndarray:
    """Columns of 0 and 1, if by their small deviations they would drown the rest.

    Marks of words are left out: most are so rare that they must be magnified to be learnt.
    """
    flags = np.abs(variance - mean * (1 - mean)) < FLAG_ROUNDING * variance
    are_words = may_be_words and flags.sum() >= WIDE and mean[flags].mean() < THIN
    return flags & (flags.sum() >= MANY_FLAGS and not are_words)


class Contrast(Standardize):
    """Takes the background off faint images. Pixels share one scale, so heatmaps stay true."""

    def fit(self, rows: Loader, seed: int) -> None:
        super().fit(rows, seed)
        self.std = torch.full_like(self.std, float(self.variance.mean().sqrt()) / PIXEL_SPREAD or 1)


def is_faint(x: np.ndarray) -> bool:
    """Do these rows have far more in common than not? Each update is then mostly background."""
    mean, square = x.mean(0), np.square(x, dtype=np.float32).mean()
    background = np.square(mean).mean()
    return bool(background > FAINT * (square - background) > 0)


class ScaleDown(Standardize):
    """For sparse rows in which a few columns, such as incomes beside one-hot ones, drown the rest.

    Only those are scaled. Unit deviation for all would make rare words count the most.
    """

    frozen = True

    @classmethod
    def if_needed(cls, rows: Loader) -> "ScaleDown | None":
        x = rows.sample(JUDGED_ROWS).resident.x
        if not (small := small_entry(x.data, x.shape[0])):
            return None
        filled = x.data != 0
        used, places = np.unique(x.indices[filled], return_inverse=True)
        size = np.sqrt(np.bincount(places, (x.data[filled] / small) ** 2) / np.bincount(places))
        large = size > LARGE * np.sqrt(len(places) / x.shape[0])
        if not large.any():
            return None
        std = np.ones(rows.features)
        std[used[large]] = 2 ** np.log2(size[large]).round()  # dividing by it is exact
        layer = cls(centred=False)
        layer.mean, layer.std = torch.from_numpy(np.zeros_like(std)), torch.from_numpy(std)
        return layer


def is_dense_tfidf(rows: Loader) -> bool:
    """Are the rows wide, mostly zeros and of length 1? Scaled, rare words would count the most."""
    if rows.sparse or rows.features < WIDE:
        return False
    x = rows.take(slice(0, len(rows), 1 + len(rows) // 16)).cpu().numpy()
    if np.count_nonzero(x) >= THIN * x.size or not (x % 1).any():
        return False
    return bool(np.allclose(np.linalg.norm(x[x.any(1)], axis=1), 1, atol=0.01))


def small_entry(values: np.ndarray, rows: int) -> np.float64 | None:
    """The size of a small entry of these rows, if some entry dwarfs a whole row of such."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return None
    small = np.float64(np.partition(sizes, len(sizes) // 4)[len(sizes) // 4])
    if 10 * np.count_nonzero(sizes == 1) > len(sizes):  # one-hot columns
        small = min(small, np.float64(1))
    return small if sizes.max() > OUTSIZED * small * np.sqrt(len(sizes) / rows) else None
