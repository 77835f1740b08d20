"""Which of a table's columns is the label, and which are neither label nor feature."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ..utils.errors import InputError
from .cells import LABEL_NAMES, Cells, name_key

ROW_NUMBER, TEXT, EMPTY = "row number", "text", "empty"
IDENTIFIER = re.compile(
    r"(?i:|#|(sl?|sr|row|serial)?[ ._]*(no|nr|number)\.?|row|index|idx|unnamed: ?\d+"
    r"|__index_level_\d+__|(.*[ ._-])?id)|.*[a-z](Id|ID)"
)
DATE = re.compile(r"\d+[-/.:]\w+[-/.:]\d.*")
LIKELY_LABELS = {"y", "species", "variety", "diagnosis", "outcome", "result"}
FEW_VALUES = 30  # a numeric column with more is not guessed to be the label


def unusable(cells: Cells) -> dict[int, str]:
    """The columns that are no features, each with the reason."""
    reasons: dict[int, str] = {}
    for column in range(len(cells.columns)):
        if cells.is_empty(column):
            reasons[column] = EMPTY
        elif _numbers_the_rows(cells, column, first=len(reasons) == column):
            reasons[column] = ROW_NUMBER
        elif cells.is_text(column):
            reasons[column] = TEXT
    return reasons


def _numbers_the_rows(cells: Cells, column: int, first: bool) -> bool:
    """In a file sorted by class, such a column would give the class away."""
    named_so = cells.names is not None and IDENTIFIER.fullmatch(cells.names[column])
    if not (named_so or first) or not all(map(str.isdecimal, head := cells.head(column))):
        return False
    return bool(named_so or (len(head) >= 10 and (np.diff(list(map(int, head))) == 1).all()))


def named_label(cells: Cells, among: Sequence[int]) -> list[int]:
    return [column for column in among if name_key(cells.name(column)) in LABEL_NAMES]


def guess_label(cells: Cells, reasons: dict[int, str], features: Sequence[int] = ()) -> int:
    taken = {*features, *(column for column, why in reasons.items() if why != TEXT)}
    real = [column for column in range(len(cells.columns)) if column not in taken]
    real = [c for c in real if c not in reasons or _repeats(cells, c)]
    found = named_label(cells, range(len(cells.columns))) or _candidates(cells, real, reasons)
    if len(found) == 1:
        return found[0]
    if found:
        options = " or ".join(repr(cells.name(column)) for column in found[:6])
        raise InputError(f"{cells.source}: the label could be {options}; name it with --label")
    last = (
        f" ({cells.name(real[-1])!r} looks continuous)" if real and real[-1] not in reasons else ""
    )
    raise InputError(f"{cells.source}: no column looks like a label{last}; name it with --label")


def _candidates(cells: Cells, real: list[int], reasons: dict[int, str]) -> list[int]:
    if not real:
        return []
    likely = [column for column in real if name_key(cells.name(column)) in LIKELY_LABELS]
    if found := [c for c in likely if c in reasons or _few_whole_numbers(cells, c)]:
        return found
    if real[-1] in reasons:  # repeating text in the last column needs no second opinion
        return real[-1:]
    ends = [c for c in sorted({real[0], real[-1]}) if c in reasons or _few_whole_numbers(cells, c)]
    if len(ends) == 2 and len(real) > 100 and math.sqrt(len(real) - 1).is_integer():
        return [beside_pixels(cells, ends)]
    # Text in the middle is as likely to be a feature: it casts doubt, but is never the answer.
    return ends and sorted({*ends, *(column for column in real if column in reasons)})


def beside_pixels(cells: Cells, ends: Sequence[int]) -> int:
    """Of the first and last column, the one that is not an image's blank corner."""
    return max(sorted(ends), key=lambda column: sum(cell != "0" for cell in cells.head(column)))


def could_be_labels(cells: Cells, column: int) -> bool:
    return cells.is_text(column) or all(
        re.fullmatch(r"-?\d+([.,]0*)?|", c) for c in cells.head(column)
    )


def _few_whole_numbers(cells: Cells, column: int) -> bool:
    most = min(FEW_VALUES, max(2, len(cells) / 2))
    return 2 <= _distinct(cells, column) <= most and could_be_labels(cells, column)


def _repeats(cells: Cells, column: int) -> bool:
    """Is this text column made of classes, rather than of names, dates or the odd remark?"""
    head = cells.head(column)
    words = sum(bool(cell) and not DATE.fullmatch(cell) for cell in head)
    return 2 * words > len(head) and 2 <= _distinct(cells, column) <= max(2, len(cells) / 2)


def _distinct(cells: Cells, column: int) -> int:
    return len(cells.columns[column].unique())
