"""Rows that repeat, as in a table that was oversampled or joined to itself.

A model that is tested on copies of its training rows seems better than it is.
"""

from typing import Any

import numpy as np

from ..training.loader import Loader
from ..utils.arrays import is_sparse, slices
from .table import Table

RARE = 0.05  # of the rows
FEWEST_PATTERNS = 100  # with fewer different rows, new data repeats them too


def groups(rows: Loader) -> np.ndarray | None:
    """For each row, the place of the first that equals it. None if copies are no concern."""
    if rows.streamed:
        return None
    keys = _keys(rows.x)[slice(None) if rows.rows is None else rows.rows]
    _, first, group, sizes = np.unique(keys, True, True, True)
    # A row as common as that, such as an empty one, is shared out like any others.
    common = sizes[group] > RARE * len(keys)
    places = np.where(common, np.arange(len(keys)), first[group])
    repeats = np.mean(places != np.arange(len(keys)))
    return places if len(first) >= FEWEST_PATTERNS and repeats > RARE else None


def _keys(x: Any) -> np.ndarray:
    """A weighted sum of each row. BLAS might round two equal rows differently."""
    if isinstance(x, Table):
        texts = (text.dictionary_encode().indices.to_numpy() for text in x.texts)
        return _keys(np.column_stack([_keys(x.numbers), x.codes, *texts]))
    factors = np.sqrt(np.arange(x.shape[1]) + np.pi)  # no two sums of these agree by chance
    if is_sparse(x):
        return x @ factors
    parts = (x[part] * factors for part in slices(len(x), 2**16 // max(1, x.shape[1])))
    return np.concatenate([np.nan_to_num(part, False, np.e).sum(1) for part in parts])
