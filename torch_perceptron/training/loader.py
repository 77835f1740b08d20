"""Brings rows to the device: once from memory, or block by block from a large mapped file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..kernels import Examples
from ..utils import limits
from ..utils.arrays import CPU, Array, as_rows, slices
from .order import permutation, sample

STREAM_ABOVE = 64 * 2**20  # bytes; a smaller mapped file is simply read
BLOCK_BYTES = 16 * 2**20
RUN_BYTES = 128 * 2**10  # neighbouring rows that are read together, so that a disk keeps up


@dataclass
class Loader:
    """Some rows of x, by index, so that choosing them copies nothing."""

    x: Array
    labels: np.ndarray  # [chosen rows], each one's class
    rows: np.ndarray | None = None  # which rows of x, in rising order; None for all
    sample_weight: np.ndarray | None = None  # [chosen rows]
    device: torch.device = CPU
    transforms: tuple[Callable[[Tensor], Tensor], ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, places: np.ndarray) -> "Loader":
        weight = None if self.sample_weight is None else self.sample_weight[places]
        rows = places if self.rows is None else self.rows[places]
        return replace(self, labels=self.labels[places], rows=rows, sample_weight=weight)

    def map(self, transform: Callable[[Tensor], Tensor]) -> "Loader":
        return replace(self, transforms=(*self.transforms, transform))

    def to(self, device: torch.device) -> "Loader":
        return self if device == self.device else replace(self, device=device)

    def stored(self, places: int | slice | np.ndarray = slice(None)) -> Array:
        """Rows as the data holds them, before any transform."""
        return self.x[places if self.rows is None else self.rows[places]]

    @property
    def features(self) -> int:
        return self._first.shape[1]

    @cached_property
    def streamed(self) -> bool:
        """It depends on the data alone, so the row order is the same on any machine."""
        return isinstance(self.x, np.memmap) and len(self) * self.x[0].nbytes > STREAM_ABOVE

    @cached_property
    def resident(self) -> Examples:
        """All the rows, on the device."""
        if not self.transforms:
            return self._examples(self._load(slice(None)), slice(None))
        limits.check_memory(len(self) * self._first.nbytes, "the features")
        x = self._first.new_empty(len(self), self.features)
        for part in slices(len(self), self._block_rows):
            x[part] = self._load(part)
        return self._examples(x, slice(None))

    def epoch(
        self, number: int, seed: int | None, batch_size: int
    ) -> Iterator[tuple[Examples, Tensor]]:
        """Blocks of examples, each with the order to show them in. No seed means no shuffling."""

        def order(count: int, block: int = 0) -> np.ndarray:
            stream = number + (block << 32)
            return np.arange(count) if seed is None else permutation(count, seed, stream)

        if not self.streamed:
            yield self.resident, self._index(order(len(self)))
            return
        # A block is made of short runs from all over the file, which mixes even a sorted one.
        run = max(1, RUN_BYTES // self.x[0].nbytes)
        places = (order(len(range(0, len(self), run)))[:, None] * run + np.arange(run)).ravel()
        places = places[places < len(self)]
        whole_batches = len(range(0, self._block_rows, batch_size)) * batch_size
        for block, part in enumerate(slices(len(self), whole_batches), 1):
            chosen = np.sort(places[part])
            yield self._examples(self._load(chosen), chosen), self._index(order(len(chosen), block))

    def blocks(self, most_rows: int) -> Iterator[tuple[Tensor, np.ndarray]]:
        """All the features and their labels, in order."""
        for part in slices(len(self), min(most_rows, self._block_rows)):
            yield self._load(part), self.labels[part]

    def sample(self, most_rows: int) -> "Loader":
        """A fixed sample of the features, held in memory."""
        most_rows = min(most_rows, max(1, 2 * BLOCK_BYTES // self._first.nbytes))
        places = sample(len(self), most_rows) if len(self) > most_rows else slice(None)
        return Loader(self._load(places), self.labels[places], device=self.device)

    @cached_property
    def _first(self) -> Tensor:
        return self._load(slice(1))

    @property
    def _block_rows(self) -> int:
        return max(1, BLOCK_BYTES // max(self._first.nbytes, self.x[0].nbytes))

    def _load(self, places: slice | np.ndarray) -> Tensor:
        if "resident" in vars(self):
            return self.resident.x[places]
        x = as_rows(self.stored(places)).to(self.device)
        for transform in self.transforms:
            x = transform(x)
        return x

    def _examples(self, x: Tensor, places: slice | np.ndarray) -> Examples:
        weight = None
        if self.sample_weight is not None:
            weight = torch.from_numpy(self.sample_weight[places]).to(self.device)
        return Examples(x, self._index(self.labels[places]), weight)

    def _index(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device, torch.int64)
