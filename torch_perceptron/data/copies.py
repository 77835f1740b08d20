"""Rows that repeat, as in a table that was oversampled or joined to itself.

A model that is tested on copies of its training rows seems better than it is.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..training.loader import Loader
from ..training.order import mix
from ..utils.arrays import is_sparse, slices
from .table import Table, numbers_in

RARE = 0.05  # of the rows
FEWEST_COPIES = 5  # in a class
FEWEST_PATTERNS = 100  # with fewer different rows, new data repeats them too
FEWEST_MEASURED = 20  # ... unless they are measurements


def groups(rows: Loader, by_class: bool = True, of_few: bool = True) -> np.ndarray | None:
    """For each row, the place of the first that equals it. None if copies are no concern."""

    def are_many(repeats: np.ndarray) -> bool:
        """In all, or in a class: it is the rare ones that are oversampled."""
        counts = np.bincount(rows.labels, repeats)
        in_a_class = (counts >= FEWEST_COPIES) & (counts > RARE * np.bincount(rows.labels))
        return bool(repeats.mean() > RARE or (by_class and in_a_class.any()))

    if rows.streamed:
        return None
    if isinstance(rows.x, np.ndarray):
        some = _row_keys(rows, roughly=True)
        if _are_distinct(some) or not are_many(_repeats(some)):
            return None
    keys = _row_keys(rows)
    _, first, group, sizes = np.unique(keys, True, True, True)
    # A row as common as that, such as an empty one, is shared out like any others.
    common = sizes[group] > RARE * len(keys)
    places = np.where(common, np.arange(len(keys)), first[group])
    varied = len(first) >= FEWEST_PATTERNS or (of_few and _are_measured(rows.stored(first)))
    return places if varied and are_many(places != np.arange(len(keys))) else None


def _are_measured(different: Any) -> bool:
    """Do three columns or more have a value for nearly each of these different rows?"""
    x = numbers_in(different)
    if is_sparse(x) or len(x) < FEWEST_MEASURED:
        return False
    values = 1 + np.count_nonzero(np.diff(np.sort(np.asarray(x, np.float64), 0), axis=0) > 0, 0)
    return bool(np.count_nonzero(2 * values > len(x)) >= 3)


def leaked(train: Loader, test: Loader) -> int:
    """How many test rows are training rows, if that is far more than repeat among those; else 0."""
    if train.streamed or test.streamed or type(train.x) is not type(test.x):
        return 0
    if isinstance(train.x, Table):
        train, test = (replace(rows, x=_comparable(rows.x)) for rows in (train, test))
    for roughly in (True, False) if isinstance(train.x, np.ndarray) else (False,):
        known = _row_keys(train, roughly=roughly)
        seen = np.isin(_row_keys(test, roughly=roughly), known)
        if seen.mean() <= RARE:
            return 0
    _, sizes = np.unique(known, return_counts=True)
    by_chance = 1 - np.count_nonzero(sizes == 1) / len(known)  # Good and Turing's estimate
    deviation = np.sqrt(by_chance * (1 - by_chance) * (1 / len(seen) + 1 / len(known)))
    return int(seen.sum()) if seen.mean() > by_chance + 4 * deviation + RARE else 0


def _comparable(table: Table) -> np.ndarray:
    """A table's codes hold only within its own file, so its words are hashed instead."""

    def hashes(words: list[str]) -> np.ndarray:
        return np.array([hash(word) >> 11 for word in words])

    categories = (hashes(words)[table.codes[:, c]] for c, words in enumerate(table.spellings))
    texts = (hashes(text.to_pylist()) for text in table.texts)
    return np.column_stack([_keys(table.numbers) >> np.uint64(11), *categories, *texts])


def _are_distinct(keys: np.ndarray) -> bool:
    ordered = np.sort(keys)
    return not (ordered[1:] == ordered[:-1]).any()


def _repeats(keys: np.ndarray) -> np.ndarray:
    """A mask of the rows that equal an earlier one."""
    repeats = np.ones(len(keys), bool)
    repeats[np.unique(keys, return_index=True)[1]] = False
    return repeats


def _row_keys(rows: Loader, *, roughly: bool = False) -> np.ndarray:
    """A few columns are enough to tell most rows apart."""
    middle = max(0, rows.x.shape[1] // 2 - 16)
    keys = _keys(rows.x[:, middle : middle + 32] if roughly else rows.x)
    return keys if rows.rows is None else keys[rows.rows]


def _keys(x: Any) -> np.ndarray:
    """A 64-bit hash of each row."""
    if isinstance(x, Table):
        texts = (text.dictionary_encode().indices.to_numpy() for text in x.texts)
        return mix(_keys(x.numbers)) + _keys(np.column_stack([x.codes, *texts]))
    if is_sparse(x):
        totals = np.cumulative_sum(_hashed(x.data, x.indices), include_initial=True)
        return np.diff(totals[x.indptr])
    columns, parts = np.arange(x.shape[1]), slices(len(x), 2**15 // max(1, x.shape[1]))
    return np.concatenate([_hashed(x[part], columns).sum(1) for part in parts])


def _hashed(values: Any, columns: np.ndarray) -> np.ndarray:
    return mix(np.asarray(values, np.float64).view(np.uint64) ^ columns.astype(np.uint64))
