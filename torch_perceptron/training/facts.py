"""What the defaults need to know about the training rows, measured on samples of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..kernels.jit import compiled
from ..utils.arrays import dense, is_sparse
from . import collinearity
from .distributed import World
from .loader import Loader
from .order import sample

MOST_OVO_CLASSES = 30
MOST_SKEW = 3  # the mean of the rows' squared lengths, over their median
MOST_KURTOSIS = 30
MOST_COLLINEAR_FEATURES, BANDS = 256, 32  # looking at more would take longer than learning
WIDE, THIN = 14 * 14, 0.1  # features; and the share of them that is not 0
GLANCED_ROWS = 32
UNEVEN, UNEVEN_IF_NORMALISED = 0.2, 0.05  # the deviation of the rows' entries, over their mean
USUAL_ROWS = 20_000  # shown in all


@dataclass
class Facts:
    """The rows are looked at only if a default needs it."""

    rows: Loader
    classes: int
    divisor: float
    world: World
    rows_before: int = 0  # of a stream
    partial: bool = False  # more rows will come
    classes_before: Any = 0  # each one's weight in the stream so far

    @cached_property
    def count(self) -> int:
        return self.world.total(len(self.rows)) + self.rows_before

    @property
    def pixels(self) -> bool:
        return self.divisor != 1

    @cached_property
    def _sampled(self) -> Loader:
        return self.rows.sample(1000)

    @cached_property
    def _sample(self) -> Any:
        x = self._sampled.resident.x
        if not self.rows.sparse:
            return x.numpy(force=True).astype(np.float64)  # too small to repay torch's threads
        # A vectoriser leaves its rows unsorted, and sorting them takes as long as a small fit.
        repeats = not x.has_canonical_format and _repeats_a_column(
            x.indptr, x.indices, np.zeros(x.shape[1], np.int32)
        )
        x = x.astype(np.float64, copy=repeats)
        if repeats:
            x.sum_duplicates()
        return x

    @cached_property
    def square_length(self) -> float:
        """Of a typical row: the mean, unless a few long rows make it, as in word counts."""
        squares = _row_sums(self._sample, np.square)
        mean, median = squares.mean(), np.median(squares[squares > 0]) if squares.any() else 0.0
        return self.world.average(median if mean > MOST_SKEW * median else mean) / self.divisor**2

    @property
    def length(self) -> float:
        """Of a typical row, as a power of two, which keeps whole numbers exact."""
        return 2.0 ** round(math.log2(self.square_length or 1) / 2)

    @cached_property
    def row_weight(self) -> float:
        """The mean, which scales every update."""
        weights = self.rows.sample_weight
        return 1.0 if weights is None else self.world.average(weights.mean())

    @property
    def least_share(self) -> float:
        """The rarest class's share of the weight. A stream's first rows do not show it."""
        counts = class_counts(self.rows, self.classes, self.world, self.rows.sample_weight)
        counts = counts + self.classes_before
        return 0.5 if self.partial and self.count < 100 else float(counts.min() / counts.sum())

    @cached_property
    def entries(self) -> float:
        """How many of a row's features are not 0."""
        return self.world.average(_filled(self._sample) / self._sample.shape[0])

    @property
    def bell_shaped(self) -> bool:
        """Are the features mostly measurements, as in embeddings, and not rare marks or counts?"""
        values = torch.from_numpy(self._sample)
        squares = (values - values.mean(0)).square_()
        kurtosis = (squares.square().mean(0) / squares.mean(0).square()).nan_to_num(math.inf)
        varied = 2 * len(values.sum(1).unique()) > len(values)  # copies have no spread to measure
        return self._on_all_ranks(kurtosis.median() < MOST_KURTOSIS and varied and self._fractional)

    @cached_property
    def collinear(self) -> bool:
        """Do features that nearly agree hide the classes from the rule?"""
        features, most = self.rows.features, min(MOST_COLLINEAR_FEATURES, self.count // 3)
        if min(features, most) < 2 or (features > most and self.classes > MOST_OVO_CLASSES):
            return False
        x = dense(self._sample) if self.rows.sparse else torch.from_numpy(self._sample)
        if features > most:  # in a spectrum, a few bands show it
            x = x[:, :: math.ceil(features / min(most, BANDS))]
        labels = torch.from_numpy(self._sampled.labels)
        shown, few = usual_epochs(self.count) * self.count, self.count < 3 * features
        hidden = self._fractional and collinearity.hides_classes(x, labels, shown, few_rows=few)
        return self._on_all_ranks(hidden)

    @cached_property
    def _glance(self) -> Any:
        return self.rows.take(sample(len(self.rows), GLANCED_ROWS))

    @cached_property
    def thin(self) -> bool:
        """Are the rows wide and mostly zeros, as words are, in whichever format?"""
        if self.rows.features < WIDE or self.pixels:
            return False
        return self.world.average(_filled(self._glance) / math.prod(self._glance.shape)) < THIN

    @cached_property
    def wordy(self) -> bool:
        """Are the rows thin and unevenly filled? Texts are, and one-hot rows are not."""
        if not self.thin:
            return False
        lengths = _row_sums(self._sample, lambda values: values != 0)
        least = UNEVEN_IF_NORMALISED if self.square_length < 1.01 else UNEVEN
        return self._on_all_ranks(lengths.std() > least * lengths.mean())

    @property
    def counts_repeats(self) -> bool:
        """Are the entries whole numbers, of which a fair part are not just 1?"""
        values = self._glance.data if self.rows.sparse else self._glance.cpu().numpy()
        sizes = np.abs(values[values != 0].astype(np.float64))
        return self._on_all_ranks(not (sizes % 1).any() and 10 * (sizes > 1).sum() > len(sizes))

    @cached_property
    def largest_shares(self) -> tuple[float, float]:
        """Of the rows' squared length along one direction: as they are, and without their mean."""
        shares = collinearity.largest_shares(self._glance)
        return self.world.average(shares[0]), self.world.average(shares[1])

    @property
    def whole(self) -> bool:
        return self._on_all_ranks(not self._fractional)

    @property
    def _fractional(self) -> bool:
        """Whole numbers start from zero, and so keep their exactness."""
        values = self._sample.data if self.rows.sparse else self._sample
        return any((part != part.round()).any() for part in (values[:1], values))

    def _on_all_ranks(self, fact: Any) -> bool:
        return self.world.total(int(fact)) == self.world.size


def class_counts(rows: Loader, classes: int, world: World, weights: Any = None) -> np.ndarray:
    """Each class's rows, or their summed weights, over all ranks."""
    return world.sum(torch.from_numpy(np.bincount(rows.labels, weights, classes))).numpy()


def usual_epochs(rows: int, shown: int = USUAL_ROWS) -> int:
    """Ten passes, or more where a pass is only a few steps."""
    return min(200, max(10, shown // rows))


@compiled
def _repeats_a_column(starts: np.ndarray, columns: np.ndarray, last_row: np.ndarray) -> bool:
    for row in range(1, len(starts)):
        for column in columns[starts[row - 1] : starts[row]]:
            if last_row[column] == row:
                return True
            last_row[column] = row
    return False


def _filled(x: Any) -> int:
    return int(((x.data if is_sparse(x) else x) != 0).sum())


def _row_sums(x: Any, term: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    if not is_sparse(x):
        return term(x).sum(1)
    sums = np.add.reduceat(np.append(term(x.data), 0), x.indptr[:-1])  # far sooner than SciPy's
    return np.where(np.diff(x.indptr), sums, 0)
