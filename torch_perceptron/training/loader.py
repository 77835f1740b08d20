"""Brings rows to the device: once from memory, or block by block from a large mapped file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels import Examples
from ..utils import limits
from ..utils.arrays import (
    CPU,
    Array,
    Mapped,
    is_contiguous,
    is_ready,
    is_sparse,
    on_device,
    send,
    slices,
    take,
)
from .order import Shuffler, hold_out, hold_out_subjects, permutation, sample, shuffle

STREAM_ABOVE = 64 * 2**20  # bytes; a smaller mapped file is simply read
BLOCK_BYTES = 16 * 2**20
SHARE_OF_A_GPU = 1 / 16  # that a copy may take, since the card would spend longer on remaking it
SPARSE_ROWS = 2**17  # transformed at once
RUN_BYTES = 128 * 2**10  # neighbouring rows that are read together, so that a disk keeps up


@dataclass
class Loader:
    """Some rows of x, by index, so that choosing them copies nothing."""

    x: Array
    labels: np.ndarray  # [chosen rows], each one's class
    rows: np.ndarray | None = None  # which rows of x, in rising order; None for all
    sample_weight: np.ndarray | None = None  # [chosen rows]
    device: torch.device = CPU
    transforms: tuple[Callable[[Any], Any], ...] = ()
    hold: bool = True  # False: save a copy, by making large features anew for every epoch
    groups: np.ndarray | None = None  # [chosen rows]; rows that are held out together share one
    of_subjects: bool = False  # the groups are patients or the like, and not copies of a row

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, places: np.ndarray) -> "Loader":
        weight = None if self.sample_weight is None else self.sample_weight[places]
        rows = places if self.rows is None else self.rows[places]
        groups = None if self.groups is None else self.groups[places]
        labels = self.labels[places]
        return replace(self, labels=labels, rows=rows, sample_weight=weight, groups=groups)

    def split(self, share: float, seed: int, stream: int) -> tuple["Loader", "Loader"]:
        """The rows that are kept, and those that are held out."""
        choose: Callable[..., np.ndarray] = hold_out_subjects if self.of_subjects else hold_out
        held = choose(self.labels, share, seed, stream, self.groups)
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    def map(self, transform: Callable[[Any], Any]) -> "Loader":
        return replace(self, transforms=(*self.transforms, transform))

    def to(self, device: torch.device) -> "Loader":
        return self if device == self.device else replace(self, device=device)

    def ready(self) -> "Loader":
        """The same features, with no transform left to apply unless they are too large to hold."""
        if not self.is_one_block:
            return self
        return Loader(
            self.resident.x, self.labels, None, self.sample_weight, self.device, hold=False
        )

    def stored(self, places: slice | np.ndarray = slice(None)) -> Array:
        """Rows as the data holds them, before any transform."""
        if self.rows is None and self._is_all(places):
            return self.x
        rows = places if self.rows is None else self.rows[places]
        if isinstance(rows, slice):
            return self.x[rows]
        if isinstance(self.x, Tensor):  # both ways to take rows are faster than x[rows]
            return take(self.x, send(torch.from_numpy(rows), self.x.device))
        return self.x.take(rows, 0) if is_contiguous(self.x) else self.x[rows]

    @property
    def row_weights(self) -> np.ndarray:
        """`sample_weight`, or ones if there is none."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    @property
    def features(self) -> int:
        return (self._first if self.transforms else self.x).shape[1]

    @property
    def sparse(self) -> bool:
        return is_sparse(self._first if self.transforms else self.x)

    @property
    def of_bytes(self) -> bool:
        """Are the features bytes by type, as pixels are, and not just small whole numbers?"""
        kind = (self._first if self.transforms else self.x).dtype
        return (kind is torch.uint8 or kind == np.uint8) and not self.sparse

    @cached_property
    def dtype(self) -> torch.dtype:
        """Of dense features, as the kernels get them."""
        return torch.float64 if self.sparse else self._first.dtype

    @cached_property
    def fractional(self) -> bool:
        """Are the features float32 fractions of a usual size? One fraction settles that."""
        if self.dtype != torch.float32:
            return False
        some = self.take(sample(len(self), min(256, self._block_rows)))
        return bool((some != some.round()).any() and 1e-9 < some.abs().max() < 1e9)

    @cached_property
    def streamed(self) -> bool:
        """It depends on the data alone, so the row order is the same on any machine."""
        return (
            isinstance(self.x, np.memmap | Mapped) and len(self) * _row_bytes(self.x) > STREAM_ABOVE
        )

    @property
    def is_one_block(self) -> bool:
        return not (self._remade or self.streamed)

    @cached_property
    def resident(self) -> Examples:
        """All the rows, on the device."""
        if not self.transforms or len(self) <= (SPARSE_ROWS if self.sparse else self._block_rows):
            return self._examples(self.take(slice(None)), slice(None))
        if self.sparse:
            from scipy.sparse import vstack

            blocks = [self.take(part) for part in slices(len(self), SPARSE_ROWS)]
            return self._examples(vstack(blocks, "csr"), slice(None))
        limits.check_memory(len(self) * self._first.nbytes, "the features")
        x = self._first.new_empty(len(self), self.features)
        for part in slices(len(self), self._block_rows):
            x[part] = self.take(part)
        return self._examples(x, slice(None))

    def epoch(
        self,
        number: int,
        seed: int | None,
        batch_size: int,
        *,
        compiled: bool = False,
        epochs_after: int = 0,
    ) -> Iterator[tuple[Examples, Tensor]]:
        """Blocks of examples, each with the order to show them in. No seed means no shuffling."""

        def order(count: int, block: int = 0) -> np.ndarray:
            if seed is None:
                return np.arange(count)
            if self.streamed:
                return permutation(count, seed, number + (block << 32), often=compiled)
            return self._shuffler.order(seed, number, epochs_after, often=compiled)

        if self.is_one_block:
            yield self._in_order(order(len(self)))
            return
        whole_batches = len(range(0, self._block_rows, batch_size)) * batch_size
        if self._remade:  # the same order as if they were held, so the same weights
            places = order(len(self))
            for chosen in (places[part] for part in slices(len(self), whole_batches)):
                as_they_are = self._index(np.arange(len(chosen)))
                yield self._examples(self.take(chosen), chosen), as_they_are
            return
        # A block is made of short runs from all over the file, which mixes even a sorted one.
        run = max(1, RUN_BYTES // _row_bytes(self.x))
        places = (order(len(range(0, len(self), run)))[:, None] * run + np.arange(run)).ravel()
        places = places[places < len(self)]
        for block, part in enumerate(slices(len(self), whole_batches), 1):
            chosen = np.sort(places[part])
            yield self._examples(self.take(chosen), chosen), self._index(order(len(chosen), block))

    def several_epochs(self, first: int, count: int, seed: int | None) -> tuple[Examples, Tensor]:
        """The one block, with its orders [count, rows] from that epoch on."""
        orders = np.tile(np.arange(len(self)), (count, 1))
        if seed is not None:
            shuffle(orders, seed, first)
        return self._in_order(orders)

    def _in_order(self, order: np.ndarray) -> tuple[Examples, Tensor]:
        if self.rows is None or self.transforms or self.hold:
            return self.resident, self._index(order)
        return self._in_place, self._index(self.rows[order])

    def blocks(self, most_rows: int) -> Iterator[tuple[Any, np.ndarray]]:
        """All the features and their labels, in order."""
        held = "resident" in vars(self) and self.sparse  # its blocks would be copies
        for part in slices(len(self), most_rows if held else min(most_rows, self._block_rows)):
            yield self.take(part), self.labels[part]

    def sample(self, most_rows: int) -> "Loader":
        """A fixed sample of the features, held in memory."""
        most_rows = min(most_rows, max(1, 2 * BLOCK_BYTES // _row_bytes(self._first)))
        places = sample(len(self), most_rows) if len(self) > most_rows else slice(None)
        weight = None if self.sample_weight is None else self.sample_weight[places]
        return Loader(self.take(places), self.labels[places], None, weight, self.device)

    @cached_property
    def _shuffler(self) -> Shuffler:
        return Shuffler(len(self))

    @cached_property
    def _first(self) -> Any:
        return self.take(slice(1))

    @cached_property
    def _block_rows(self) -> int:
        # A GPU needs larger blocks to outlast its launches. A stream's decide its order.
        size = BLOCK_BYTES if self.device == CPU or self.streamed else 8 * BLOCK_BYTES
        return max(1, size // max(_row_bytes(self._first), _row_bytes(self.x)))

    @cached_property
    def _remade(self) -> bool:
        """Would holding the features mean a large copy that is not wanted?"""
        if not self.transforms or self.hold or self.streamed or self.sparse:
            return False
        if self.device.type == "cuda":  # its free memory would make the rounding vary between runs
            _, whole = torch.cuda.mem_get_info(self.device)
            return len(self) * self._first.nbytes > SHARE_OF_A_GPU * whole
        if not is_contiguous(self.x):  # a data frame's rows take ten times as long to pick
            return len(self) * self._first.nbytes > limits.BYTES_IN_MEMORY
        return len(self) * _row_bytes(self.x) > STREAM_ABOVE

    @cached_property
    def _in_place(self) -> Examples:
        """All of x, of which the order picks the chosen rows."""
        labels = np.zeros(self.x.shape[0], np.int64)
        labels[self.rows], weight = self.labels, None
        if self.sample_weight is not None:
            weight = np.zeros(len(labels))
            weight[self.rows] = self.sample_weight
        return Loader(self.x, labels, None, weight, self.device).resident

    def take(self, places: slice | np.ndarray) -> Any:
        """The features of some rows."""
        if "resident" in vars(self):
            return self.resident.x if self._is_all(places) else self.resident.x[places]
        rows, left = places if self.rows is None else self.rows[places], self.transforms
        on_rows = getattr(left[0], "on_rows", None) if left and self.device == CPU else None
        if on_rows and isinstance(rows, np.ndarray) and is_ready(self.x):
            x, left = on_rows(on_device(self.x, CPU), rows), left[1:]
        else:
            x = on_device(self.stored(places), self.device)
        for transform in left:
            x = transform(x)
        return x

    def _is_all(self, places: slice | np.ndarray) -> bool:
        """Slicing a sparse matrix copies it, even the whole of it."""
        return isinstance(places, slice) and len(range(len(self))[places]) == len(self)

    def _examples(self, x: Any, places: slice | np.ndarray) -> Examples:
        weight = None
        if self.sample_weight is not None:
            weight = send(torch.from_numpy(self.sample_weight[places]), self.device)
        fractional = self.device != CPU and self.fractional
        return Examples(x, self._index(self.labels[places]), weight, fractional)

    def _index(self, values: np.ndarray) -> Tensor:
        return send(torch.from_numpy(values.astype(np.int64, copy=False)), self.device)


def _row_bytes(x: Any) -> int:
    size = x.data.nbytes + x.indices.nbytes + x.indptr.nbytes if is_sparse(x) else x.nbytes
    return max(1, size // x.shape[0])
