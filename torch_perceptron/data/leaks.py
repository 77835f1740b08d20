"""Columns that give the label away. A model would learn them, and seem to be perfect."""

import numpy as np

from .cells import Cells
from .header import LABEL_NAMES, LIKELY_LABEL_NAMES, name_key

LABEL_AGAIN = "the label again"
FEWEST_ROWS = 25  # outside the largest class; with fewer, a feature may agree by chance
MOST_COLUMNS = 300  # among more, a perfect marker may be the very thing that is looked for
SAMPLED = 100  # rows, which rule most columns out
SURE_CHANGES = 20  # times fewer than shuffled rows would have


def twins_and_fellows(
    cells: Cells, columns: list[int], labels: np.ndarray
) -> tuple[list[int], list[int]]:
    """Columns that have the classes under other names, and the one-hot fellows of the label."""
    sizes = np.unique(labels, return_counts=True)[1]
    if cells.rows - sizes.max() < FEWEST_ROWS or len(columns) > MOST_COLUMNS:
        return [], []
    twins, fellows, covered = [], [], np.zeros(cells.rows, int)
    some = np.arange(0, cells.rows, 1 + cells.rows // SAMPLED)
    for column in columns:
        pairs = set(
            zip(cells.columns[column].take(some).to_pylist(), labels[some].tolist(), strict=True)
        )
        if len(pairs) > max(len(sizes), 3):  # of a cell and its label; a fellow has three
            continue
        codes, found = cells.distinct(column)
        if _agree(codes, labels):
            twins.append(column)
        elif len(sizes) == 2 and set(found) <= {"0", "1", "0.0", "1.0"}:
            is_set = cells.parsed(column) == 1
            if not is_set.any() or np.ptp(labels[is_set]) == 0:
                fellows.append(column)
                covered += is_set
    is_one_hot = not twins and covered.max() == 1 and _agree(covered, labels)
    return twins, fellows if is_one_hot else []


def is_named_like(name: str, label: str) -> bool:
    """As label_text is like label. Under another name, a twin may be the label's true cause."""
    own, other = name_key(name), name_key(label)
    shorter, longer = sorted((own, other), key=len)
    return own in LABEL_NAMES | LIKELY_LABEL_NAMES or (len(shorter) >= 4 and shorter[:5] in longer)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return _decides(first, second) and _decides(second, first)


def _decides(codes: np.ndarray, others: np.ndarray) -> bool:
    """Do rows with the same code always have the same other?"""
    of_code = np.zeros(codes.max() + 2, others.dtype)  # the last is for −1
    of_code[codes] = others
    return bool((of_code[codes] == others).all())


def sorts_classes(values: np.ndarray, labels: np.ndarray) -> bool:
    """Do the classes lie in blocks along them, as along the row numbers of a sorted table?"""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    if_shuffled = len(labels) * float(1 - shares @ shares)
    changes = np.count_nonzero(np.diff(labels[np.argsort(values)]))
    return bool(changes < max(len(shares), if_shuffled / SURE_CHANGES))
