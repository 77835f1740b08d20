"""Which of a table's columns is the label, where the user does not say."""

import math
from collections.abc import Sequence

import numpy as np

from ..utils.errors import InputError
from .cells import FEW_VALUES, Cells
from .header import LABEL_NAMES, LIKELY_LABEL_NAMES, name_key
from .identifiers import UNREPEATED, whole_numbers
from .roles import UNIQUE


def guess_label(cells: Cells, roles: dict[int, str]) -> int:
    """The one column among `roles` that can be meant. If two can, the user is asked."""
    keys = {column: name_key(cells.header.name(column)) for column in roles}
    likely = [c for c in roles if keys[c] in LIKELY_LABEL_NAMES and _has_classes(cells, c, roles)]
    real = [column for column, role in roles.items() if role in ("number", "category", UNREPEATED)]
    named = [c for c in roles if keys[c] in LABEL_NAMES or c in likely]
    found = named or _by_place(cells, real, roles)
    if not named and found and found[-1] == real[-1] and keys[real[-1]] == "output":
        found = found[-1:]
    by_place = len(found) == 1 and keys[found[0]] not in LABEL_NAMES
    if by_place and len(cells.distinct(found[0])[1]) == 1:
        raise InputError(
            f"{cells.source}: learning needs two classes or more, and "
            f"{cells.header.title(found[0])} has one; --label names another column"
        )
    if len(found) == 1:
        return found[0]
    if found:
        names = [repr(cells.header.name(column)) for column in found]
        if len(names) > 6:  # the last column is as likely as the first
            names = [*names[:4], names[-1], f"{len(names) - 5:,} more"]
        options = " or ".join(names)
        raise InputError(f"{cells.source}: the label could be {options}; name it with --label")
    last = f" ({cells.header.name(real[-1])!r} looks continuous)" if real else ""
    raise InputError(f"{cells.source}: no column looks like a label{last}; name it with --label")


def _by_place(cells: Cells, real: list[int], roles: dict[int, str]) -> list[int]:
    categories = [column for column in real if roles[column] == "category"]
    if not real or categories == real[-1:]:  # the only words, and in the last place
        return categories
    ends = [column for column in sorted({real[0], real[-1]}) if _has_classes(cells, column, roles)]
    if len(ends) == 2 and len(real) > 100 and math.sqrt(len(real) - 1).is_integer():
        return [beside_pixels(cells, ends)]
    complete = cells.counts(real[-1])[1] == cells.rows
    if ends == real[-1:] and real[-1] in categories and complete:
        return ends
    # Words in the middle are as likely to be a feature: they cast doubt, but are never the answer.
    return ends and sorted({*ends, *categories})


def beside_pixels(cells: Cells, ends: Sequence[int]) -> int:
    """Of the first and last column, the one that is not an image's blank corner."""
    return max(sorted(ends), key=lambda column: sum(cell != "0" for cell in cells.sample(column)))


def could_be_labels(cells: Cells, column: int) -> bool:
    return (
        cells.has_words(column)
        or not cells.sample(column)
        or whole_numbers(cells, column) is not None
    )


def _has_classes(cells: Cells, column: int, roles: dict[int, str]) -> bool:
    if roles[column] != "number":
        return roles[column] in ("category", UNIQUE) and cells.counts(column)[0] >= 2
    whole = cells.sample(column)[0].isalpha() or not (np.nan_to_num(cells.parsed(column)) % 1).any()
    return whole and 2 <= cells.counts(column)[0] <= min(FEW_VALUES, max(2, cells.rows / 2))
