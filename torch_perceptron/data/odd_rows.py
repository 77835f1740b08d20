"""Rows of a table that are no examples: a second header, a footnote, totals."""

import re

import numpy as np

from ..utils.errors import InputError
from .cells import MISSING, Cells
from .header import LABEL_NAMES, name_key

TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
AVERAGE = re.compile(r"(average|avg\.?|mean):?", re.IGNORECASE)


def check_for_second_header(cells: Cells, label: int) -> None:
    """With no numbers to stand out from, its name for the label would become a class."""
    codes, found = cells.distinct(label)
    names, row = cells.header.names, 0
    stands_alone = cells.rows > 20 and np.count_nonzero(codes == codes[0]) == 1
    is_header = stands_alone and (name_key(found[codes[0]]) in LABEL_NAMES or _is_unlike_all(cells))
    if names and names[label] in found:  # as where files were joined end to end
        row = int(np.argmax(codes == found.index(names[label])))
        is_header = all(cells.cell(column, row) == name for column, name in enumerate(names))
    if is_header:
        line = cells.line(row)
        raise InputError(f"{cells.source}, row {line}: this looks like a second header; keep one")


def _is_unlike_all(cells: Cells) -> bool:
    """Has the first row a word of its own in every column of few words, as a survey's questions?"""
    worded = [cells.distinct(c) for c in range(cells.header.count) if cells.has_words(c)]
    few = [(codes, found) for codes, found in worded if 3 * len(found) <= cells.rows]
    return len(few) >= 3 and all(
        np.count_nonzero(codes == codes[0]) == 1 and found[codes[0]].casefold() not in MISSING
        for codes, found in few
    )


def check_for_footnote(cells: Cells, label: int) -> None:
    """In the label's column, it would become a class of one empty row."""
    last = cells.rows - 1
    others = (cells.cell(column, last) for column in range(cells.header.count) if column != label)
    if _ends_with_a_new_value(cells, label) and cells.cell(label, last) and not any(others):
        line = cells.line(last)
        raise InputError(f"{cells.source}, row {line}: this looks like a footnote; remove it")


def _ends_with_a_new_value(cells: Cells, column: int) -> bool:
    codes, _ = cells.distinct(column)
    return bool(np.count_nonzero(codes == codes[-1]) == 1)


def check_last_row(cells: Cells) -> None:
    """A spreadsheet's row of totals is no example, and nor is one of averages."""
    if cells.rows < 3:
        return
    columns = sorted({*range(min(12, cells.header.count)), cells.header.count - 1})
    last = {column: cells.cell(column, cells.rows - 1) for column in columns}
    averaged, called_so = (
        any(word.fullmatch(last[c]) and _ends_with_a_new_value(cells, c) for c in columns)
        for word in (AVERAGE, TOTAL)
    )
    sums = []
    for column in (c for c in columns if last[c] and not cells.has_words(c)):
        values = np.nan_to_num(cells.parsed(column).astype(np.float64), nan=np.nan, posinf=np.nan)
        if np.count_nonzero(np.abs(values[:-1]) > 0) >= 3:
            total = np.nanmean(values[:-1]) if averaged else np.nansum(values[:-1])
            tolerance = (5e-3 if averaged else 1e-3) * abs(values[-1])
            sums.append(bool(abs(total - values[-1]) < tolerance))
        if sums.count(False) > 2:
            break
    has_gaps = not all(last.values())  # as under the label
    no_accident = has_gaps or sum(sums) >= (2 if cells.rows >= 10 else 3)
    adds_up = 2 * sum(sums) > len(sums) and no_accident and cells.rows > 4
    if adds_up or (called_so and (has_gaps or any(sums) or not sums)):
        line = cells.line(cells.rows - 1)
        raise InputError(f"{cells.source}, row {line}: this looks like a row of totals; remove it")
