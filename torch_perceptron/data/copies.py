"""Rows that repeat, as in a table that was oversampled or joined to itself.

A model that is tested on copies of its training rows seems better than it is.
"""

from typing import Any

import numpy as np

from ..training.loader import Loader
from ..training.order import mix
from ..utils.arrays import is_sparse, slices
from .table import Table

RARE = 0.05  # of the rows
FEWEST_PATTERNS = 100  # with fewer different rows, new data repeats them too


def groups(rows: Loader) -> np.ndarray | None:
    """For each row, the place of the first that equals it. None if copies are no concern."""
    if rows.streamed:
        return None
    x, chosen = rows.x, slice(None) if rows.rows is None else rows.rows
    if isinstance(x, np.ndarray):  # a few columns are enough to tell most rows apart
        middle = max(0, x.shape[1] // 2 - 16)
        some = np.sort(_keys(x[:, middle : middle + 32])[chosen])
        if np.count_nonzero(some[1:] == some[:-1]) < RARE * len(some):
            return None
    keys = _keys(x)[chosen]
    _, first, group, sizes = np.unique(keys, True, True, True)
    # A row as common as that, such as an empty one, is shared out like any others.
    common = sizes[group] > RARE * len(keys)
    places = np.where(common, np.arange(len(keys)), first[group])
    repeats = np.mean(places != np.arange(len(keys)))
    return places if len(first) >= FEWEST_PATTERNS and repeats > RARE else None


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
