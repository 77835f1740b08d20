"""The order of the rows: a function of the seed and the epoch, never of the device."""

from concurrent.futures import Future

import numpy as np
import torch
from numba.extending import register_jitable

from ..kernels.jit import compiled, in_background
from ..utils.errors import InputError

TOY_ROWS = 200  # are shuffled by the same code, uncompiled
MANY_ROWS = 2**16  # repay a thread, or another kernel
EPOCHS_AHEAD = 3


class Stream:
    """Epochs draw from the streams 1, 2, 3, ...; every other use of a seed has its own."""

    TEST, VALIDATION, SHARD, SAMPLE, FOLDS = -1, -2, -3, -4, -5


def permutation(count: int, seed: int, stream: int, *, often: bool = False) -> np.ndarray:
    """A Fisher-Yates shuffle of range(count), on SplitMix64. Each stream is independent.

    NumPy's shuffle would take a fifth of an MNIST epoch, and may change between its releases.
    One that is needed `often` is compiled even for a toy.
    """
    orders = np.arange(count)[None]
    if often or count > TOY_ROWS or shuffle.overloads:
        shuffle(orders, seed, stream)
    else:
        with np.errstate(over="ignore"):
            shuffle.py_func(orders, seed, np.int64(stream))
    return orders[0]


class Shuffler:
    """Epochs' orders. Other cores make long ones early, or a quick kernel would wait for them."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._begun: dict[tuple[int, int], Future[np.ndarray]] = {}

    def order(self, seed: int, epoch: int, epochs_after: int, *, often: bool) -> np.ndarray:
        most = min(EPOCHS_AHEAD, torch.get_num_threads() - 1) if self.count > MANY_ROWS else 0
        for later in range(epoch + 1, epoch + 1 + min(epochs_after, most)):
            if (seed, later) not in self._begun:
                self._begun[seed, later] = in_background(permutation, self.count, seed, later)
        begun = self._begun.pop((seed, epoch), None)
        return begun.result() if begun else permutation(self.count, seed, epoch, often=often)


@compiled
def shuffle(orders: np.ndarray, seed: int, first_stream: int) -> None:
    """In place, each of the orders by the next stream."""
    for number in range(len(orders)):
        order, start = orders[number], mix(mix(np.uint64(seed)) + np.uint64(first_stream + number))
        for last in range(len(order) - 1, 0, -1):
            other = _partner(last, len(order), start)
            order[last], order[other] = order[other], order[last]


@register_jitable
def _partner(last: int, count: int, start: np.uint64) -> np.uint64:
    """The place, from 0 to `last`, that the shuffle swaps with `last`."""
    state = start + np.uint64(count - last) * np.uint64(0x9E3779B97F4A7C15)
    fraction = np.int64(mix(state) >> np.uint64(11)) * 2.0**-53
    return np.uint64(np.int64(fraction * (last + 1)))


@register_jitable
def mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def in_groups(order: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Bring each group's rows together, at the place that its first row has in the order."""
    if groups is None:
        return order
    _, first, group = np.unique(groups, True, True)
    return np.argsort(np.argsort(order)[first[group]], kind="stable")


def hold_out(
    labels: np.ndarray, share: float, seed: int, stream: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """A mask of `share` of each class, drawn by the seed. Every class keeps a row to learn from."""
    shuffled = in_groups(permutation(len(labels), seed, stream), groups)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    held = np.zeros(len(labels), bool)
    for rows in np.split(by_class, np.cumsum(np.bincount(labels))[:-1]):
        count = min(max(1, round(share * len(rows))), len(rows) - 1)
        if groups is not None and len(ends := np.flatnonzero(np.diff(groups[rows])) + 1):
            count = ends[np.abs(ends - count).argmin()]
        held[rows[:count]] = True
    if not held.any():
        raise InputError("no rows can be held out, because each class has only one")
    whole_groups = held if groups is None else held & ~np.isin(groups, groups[~held])
    return whole_groups if whole_groups.any() else held


def hold_out_subjects(
    labels: np.ndarray, share: float, seed: int, stream: int, subjects: np.ndarray
) -> np.ndarray:
    """A mask of `share` of each class's subjects. One with several counts under its rarest."""
    _, first, subject, sizes = np.unique(subjects, True, True, True)

    def lowest_row_of_each(keys: np.ndarray, rank: np.ndarray) -> np.ndarray:
        order = np.argsort(rank, kind="stable")
        return order[np.unique(keys[order], return_index=True)[1]]

    kept = subject[lowest_row_of_each(labels, -sizes[subject])]  # so that every class is learnt
    strata = labels[lowest_row_of_each(subject, np.bincount(labels)[labels])]
    strata = np.where(np.bincount(strata)[strata] < 3, -1, strata)  # too few to share out alone
    shuffled = subject[np.sort(first)][permutation(len(first), seed, stream)]
    free, held = shuffled[~np.isin(shuffled, kept)], np.zeros(len(first), bool)
    for stratum, count in zip(*np.unique_counts(strata), strict=True):
        held[free[strata[free] == stratum][: max(1, round(share * count))]] = True
    if not held.any():
        raise InputError("the rows are in too few groups to hold one out")
    return held[subject]


def sample(count: int, most: int) -> np.ndarray:
    """At most `most` of range(count), always the same ones, in rising order."""
    if count <= most:
        return np.arange(count)
    if count <= MANY_ROWS:
        return np.sort(permutation(count, 0, Stream.SAMPLE)[:most])
    chosen = np.zeros(count, bool)
    _mark_first(chosen, most, Stream.SAMPLE)
    return np.flatnonzero(chosen)


@compiled
def _mark_first(chosen: np.ndarray, most: int, stream: int) -> None:
    """Mark the rows that a shuffle puts first, by undoing its swaps. Few of them move a mark."""
    chosen[:most], start = True, mix(np.uint64(stream))  # of seed 0, which `mix` leaves at 0
    for last in range(most, len(chosen)):
        other = _partner(last, len(chosen), start)
        if chosen[other]:
            chosen[last], chosen[other] = True, False
