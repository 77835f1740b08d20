"""Columns that give the label away. A model would learn them, and seem to be perfect."""

import re

import numpy as np

from .cells import MISSING, Cells
from .header import LABEL_NAMES, LIKELY_LABEL_NAMES, name_key
from .identifiers import (
    MEASURE_NAME,
    are_in_blocks,
    are_in_order,
    whole_numbers,
)
from .labels import NO_LABEL, spelling_key

LABEL_AGAIN, GROUP = "the label again", "the rows' groups"
FEWEST_SUBJECTS = 10
FEWEST_ROWS = 25  # outside the largest class; with fewer, a feature may agree by chance
MOST_COLUMNS = 300  # among more, a perfect marker may be the very thing that is looked for
SAMPLED = 100  # rows, which rule most columns out
SURE_CHANGES = 20  # times fewer than shuffled rows would have
SUBJECT_NAME = re.compile(
    "id|(subj|subject|participant|patient|person|speaker|student|customer|user|donor|mouse"
    "|lesion|sample|case)(id|no|nr|num|number|code|name)?"
)
FLAG_CELLS = {"", "0", "1", "0.0", "1.0", "false", "true"}
# The start of a name such as species_Gentoo, which get_dummies gives to all of a column's flags.
STEM = re.compile(r"(?i)(?!column \d|(is|has|was|had|did)[_. ]).+?[_.=: ]")


def twins(cells: Cells, columns: list[int], labels: np.ndarray) -> list[int]:
    """Columns that have the classes under other names. −1 is no label."""

    def is_twin(column: int) -> bool:
        codes = codes_of(cells, column)
        known = (codes >= 0) & (labels >= 0)
        return bool(known[labels >= 0].mean() > 0.5) and _agree(codes[known], labels[known])

    return list(filter(is_twin, _suspects(cells, columns, labels)))


def one_hot_fellows(cells: Cells, columns: list[int], label: int) -> list[int]:
    """Flags of which, with the label, each row has one set. Named alike, they may have gaps."""
    if cells.rows < FEWEST_ROWS or not _is_flag(cells, label):
        return []
    is_chosen, stem = cells.parsed(label) == 1, STEM.match(cells.header.name(label))

    def completing(candidates: list[int], fewest: int, share: float) -> list[int]:
        flags = {c: cells.parsed(c) == 1 for c in candidates if _is_flag(cells, c)}
        apart = [column for column, is_set in flags.items() if not is_set[is_chosen].any()]
        counts = sum((flags[column] for column in apart), np.zeros(cells.rows))[~is_chosen]
        is_complete = len(apart) >= fewest and counts.sum() >= share * len(counts) > 0
        return apart if is_complete and counts.max() == 1 else []

    alike = [c for c in columns if stem and cells.header.name(c).startswith(stem[0])]
    if fellows := completing(alike, 1, 0.9):
        return fellows
    return completing(_suspects(cells, columns, codes_of(cells, label)), 2, 1)


def is_named_like(name: str, label: str) -> bool:
    """As label_text is like label. Under another name, a twin may be the label's true cause."""
    own, other = name_key(name), name_key(label)
    shorter, longer = sorted((own, other), key=len)
    return own in LABEL_NAMES | LIKELY_LABEL_NAMES or (len(shorter) >= 4 and shorter[:5] in longer)


def numbers_sorted_rows(cells: Cells, column: int, labels: np.ndarray) -> bool:
    """Do the classes lie in blocks along it? A measure may be what they were cut from."""
    in_blocks = are_in_blocks(labels[np.argsort(cells.parsed(column))], SURE_CHANGES)
    return in_blocks and not MEASURE_NAME.match(cells.header.name(column))


def follow_the_classes(cells: Cells, columns: list[int], labels: np.ndarray) -> list[int]:
    """Numbers that are in order, with many values, in a table whose classes lie in blocks."""
    if cells.rows < 2 * FEWEST_ROWS or len(columns) > MOST_COLUMNS or not are_in_blocks(labels):
        return []

    def follows(column: int) -> bool:
        values = cells.parsed(column).astype(np.float64)
        if not are_in_order(values) or cells.counts(column)[0] < FEWEST_SUBJECTS:
            return False
        return are_in_blocks(labels[np.argsort(values, kind="stable")])  # or it starts again

    return list(filter(follows, columns))


def names_subjects(cells: Cells, column: int, labels: np.ndarray) -> bool:
    """Is it named as people or samples are, with several rows to each, and those of one class?"""
    if not SUBJECT_NAME.fullmatch(name_key(cells.header.name(column))):
        return False
    if not cells.has_words(column) and whole_numbers(cells, column) is None:
        return False
    codes = codes_of(cells, column)
    known = (codes >= 0) & (labels >= 0)
    pairs = np.unique(codes[known].astype(np.int64) << 32 | labels[known])
    subjects, of_a_class = len(np.unique(pairs >> 32)), np.unique_counts(pairs % 2**32).counts
    rows = int(known.sum())
    repeat = FEWEST_SUBJECTS <= subjects <= 0.9 * rows
    mixed = len(pairs) - subjects  # a slip or two, where chance would mix each one that repeats
    few_mixed = mixed <= 0.1 * min(subjects, rows - subjects)
    return bool(repeat and few_mixed and np.median(of_a_class) >= 3)


def groups(cells: Cells, name: str) -> np.ndarray | None:
    """Each row's group as a hash, which holds across files. A gap is a group of its own."""
    names = list(map(cells.header.name, range(cells.header.count)))
    if name not in names:
        return None
    codes, found = codes_of(cells, names.index(name)), cells.distinct(names.index(name))[1]
    gaps = hash(cells.source) // 2 + np.arange(len(codes))
    return np.where(codes < 0, gaps, np.array([hash(spelling_key(c)) for c in found])[codes])


def codes_of(cells: Cells, column: int) -> np.ndarray:
    """Each row's index among the column's different cells, or −1 for a gap."""
    codes, found = cells.distinct(column)
    gaps = NO_LABEL if cells.has_words(column) else MISSING  # among words, None is a word
    return np.where(np.array([cell.casefold() in gaps for cell in found])[codes], -1, codes)


def _suspects(cells: Cells, columns: list[int], labels: np.ndarray) -> list[int]:
    """In a sample, they make few pairs of a cell and a label: one for each class, or three."""
    sizes = np.bincount(labels[labels >= 0], minlength=1)
    if sizes.sum() - sizes.max() < FEWEST_ROWS or len(columns) > MOST_COLUMNS:
        return []
    some = np.flatnonzero(labels >= 0)[:: 1 + cells.rows // SAMPLED]

    def count_pairs(column: int) -> int:
        pairs = zip(
            cells.columns[column].take(some).to_pylist(), labels[some].tolist(), strict=True
        )
        return len({pair for pair in pairs if str(pair[0]).casefold() not in MISSING})

    return [column for column in columns if count_pairs(column) <= max(len(sizes), 3)]


def _is_flag(cells: Cells, column: int) -> bool:
    return {cell.casefold() for cell in cells.distinct(column)[1]} <= FLAG_CELLS


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Does each value of the one go with just one value of the other?"""
    pairs = np.unique(first.astype(np.int64) << 32 | second)
    return len(pairs) == len(np.unique(pairs >> 32)) == len(np.unique(pairs & (2**32 - 1))) > 1
