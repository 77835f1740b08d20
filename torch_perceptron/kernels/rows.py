"""One interface over dense and sparse rows, so that one CPU kernel serves both.

Dense x is [rows, features]. Sparse x is a `CSR`, and its weights lie feature by feature: the units'
weights for one feature are side by side, so one vector instruction serves eight units.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import types
from numba.extending import overload
from torch import Tensor

from ..utils import limits
from ..utils.arrays import aligned_zeros, is_sparse
from .jit import INLINED, inlined
from .simd import L1, L2, LANES, dots, prefetch, sparse_dot, sparse_dots

LENGTH_BITS = np.uint64(limits.ROW_ENTRIES.bit_length())
CACHED_BYTES = 6 * 2**20  # of weights; past this, waiting for them costs more than the sums


class CSR(NamedTuple):
    starts: np.ndarray  # [rows + 1]
    columns: np.ndarray  # [entries]
    values: np.ndarray  # [entries]
    line: int  # entries in a cache line


class LoneCSR(CSR):
    """Rows for a single unit. A type of its own gets a kernel of its own, which is leaner."""


def for_kernel(x: Any, units: int) -> np.ndarray | CSR:
    if not is_sparse(x):
        return x.numpy()
    # Unsigned indices spare Numba its check for negative ones.
    starts, columns = (index.view(f"u{index.itemsize}") for index in (x.indptr, x.indices))
    kind = LoneCSR if units == 1 else CSR
    return kind(starts, columns, x.data, 64 // max(columns.itemsize, x.data.itemsize))


def by_feature(units: int, features: int) -> Tensor:
    """Zeros [units, features], laid out for sparse rows: whole vectors of units, aligned."""
    if units == 1:
        return torch.from_numpy(np.zeros((1, features)))
    return torch.from_numpy(aligned_zeros(features, units, np.float64).T[:units])


def as_by_feature(weights: Tensor) -> Tensor:
    """The weights themselves if they lie that way, and else a copy that does."""
    if len(weights) == 1:
        return weights.contiguous()
    if weights.stride(0) == 1 and weights.stride(1) % LANES == 0:
        return weights
    return by_feature(*weights.shape).copy_(weights)


def locate(x: Any, index: Any) -> Any:
    """A row, as the next two functions take it: its index or, if sparse, its start and length.

    Shuffled rows are looked up far sooner in one pass than each in its turn.
    """


def score_row(w: Any, units: Any, count: int, x: Any, row: Any, later: Any, out: Any) -> None:
    """out[k] = w[units[k]] · x[row] for k < count. Row `later` is fetched meanwhile.

    `units` rise, and `out` has room for all of w's units and LANES more.
    """


def add_row(w: Any, unit: int, amount: float, x: Any, row: int) -> None:
    """w[unit] += amount · x[row]."""


@overload(locate, jit_options=INLINED)
def _locate(x: Any, index: Any) -> Any:
    def dense(x: Any, index: Any) -> Any:
        return np.uint64(index)

    def sparse(x: Any, index: Any) -> Any:
        start, stop = np.uint64(x.starts[index]), np.uint64(x.starts[index + np.uint64(1)])
        return start << LENGTH_BITS | stop - start

    return dense if isinstance(x, types.Array) else sparse


@overload(score_row, jit_options=INLINED)
def _score_row(w: Any, units: Any, count: Any, x: Any, row: Any, later: Any, out: Any) -> Any:
    def dense(w: Any, units: Any, count: Any, x: Any, row: Any, later: Any, out: Any) -> None:
        done, last = 0, count - 1
        while done < last:  # two or three units are still cheaper as four, with the last repeated
            a, b = np.uint64(done), np.uint64(done + 1)
            c, d = np.uint64(min(done + 2, last)), np.uint64(min(done + 3, last))
            group = (units[a], units[b], units[c], units[d])
            out[a], out[b], out[c], out[d] = dots(w, group, x, row, later)
            done += 4
        if done == last:
            (out[np.uint64(last)],) = dots(w, (units[np.uint64(last)],), x, row, later)

    def sparse(w: Any, units: Any, count: Any, x: Any, row: Any, later: Any, out: Any) -> None:
        start, stop = _span(row)
        _prefetch_entries(x, later)
        if _outgrows_cache(w):
            for unit in range(0, len(w), LANES):
                _prefetch_weights(w[unit], x, start, stop)
        for first in range(0, len(w), 3 * LANES):
            if len(w) - first > 2 * LANES:
                sparse_dots(w, (first, first + LANES, first + 2 * LANES), x, start, stop, out)
            elif len(w) - first > LANES:
                sparse_dots(w, (first, first + LANES), x, start, stop, out)
            else:
                sparse_dots(w, (first,), x, start, stop, out)
        for k in range(count):
            out[k] = out[units[k]]

    def lone(w: Any, units: Any, count: Any, x: Any, row: Any, later: Any, out: Any) -> None:
        _prefetch_entries(x, later)
        out[0] = sparse_dot(w, x, *_span(row))

    return dense if isinstance(x, types.Array) else lone if _is_lone(x) else sparse


@overload(add_row, jit_options=INLINED)
def _add_row(w: Any, unit: Any, amount: Any, x: Any, row: Any) -> Any:
    several = not _is_lone(x)

    def dense(w: Any, unit: Any, amount: Any, x: Any, row: Any) -> None:
        target, source, factor = w[unit], x[row], w.dtype.type(amount)
        for j in range(len(source)):
            target[j] += factor * source[j]

    def sparse(w: Any, unit: Any, amount: Any, x: Any, row: Any) -> None:
        start, stop = _span(row)
        if several and _outgrows_cache(w):
            _prefetch_weights(w[unit], x, start, stop)
        for entry in range(start, stop):
            w[unit, x.columns[entry]] += amount * x.values[entry]

    return dense if isinstance(x, types.Array) else sparse


def _is_lone(x: Any) -> bool:
    return getattr(x, "instance_class", None) is LoneCSR


@inlined
def _span(row: np.uint64) -> tuple[np.uint64, np.uint64]:
    start = row >> LENGTH_BITS
    return start, start + row - (start << LENGTH_BITS)


@inlined
def _prefetch_entries(x: CSR, row: np.uint64) -> None:
    span = _span(row)
    entry, stop = np.int64(span[0]), np.int64(span[1])
    if stop - entry <= 2 * x.line:  # three lines hold it, and no loop's end is mispredicted
        for near in (entry, entry + x.line, stop):
            prefetch(x.columns, near, L1)
            prefetch(x.values, near, L1)
        return
    while entry < stop + x.line:
        prefetch(x.columns, entry, L2)
        prefetch(x.values, entry, L2)
        entry += x.line


@inlined
def _outgrows_cache(w: np.ndarray) -> bool:
    return w.shape[1] * w.strides[1] > CACHED_BYTES


@inlined
def _prefetch_weights(w: np.ndarray, x: CSR, start: int, stop: int) -> None:
    """Asked for all at once, they come sooner than when the sums ask for them one by one."""
    for entry in range(start, stop):
        prefetch(w, x.columns[entry], L2)
