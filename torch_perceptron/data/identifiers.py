"""Columns of numbers that only name the rows. In a file sorted by class, they give it away."""

import re

import numpy as np
import pyarrow.compute as pc

from .cells import FEW_VALUES, Cells

IDENTIFIER = "identifier"
UNREPEATED = "whole numbers that never repeat"  # the label will show if they are an identifier

NO_NAME = re.compile(r"(?i)|unnamed: ?[\d.]+")
SURE_IDENTIFIER = re.compile(
    r"(?i:|index|idx|unnamed: ?[\d.]+|__index_level_\d+__|(.*[ ._-])?id)|.*[a-z]I[dD]"
)
MAYBE_IDENTIFIER = re.compile(r"(?i)#|row|.*(id|no\.?|nr\.?|number)")
IDENTIFIER_IF_MANY = re.compile(
    r"(?i)rownames?|subject|participant|patient|obs|sample|case|id[ ._-].*"
)
R_INDEX = re.compile(r"X(\.\d)?|\.\.\.1")  # as R calls old row names, once it has read them
KEY_NAME = re.compile(r"(?i:(.*(?<!of)[ ._-])?(key|code|num|ref)|.*#)|.*[a-z](Key|Code|Num|Ref)")
MEASURE_NAME = re.compile(
    r"(?i)(?!.*(rank|index)$).*(score|marks|points|total|amount|price|income|salary|value|size"
    r"|[hw]eight|length|width|temperature|speed|distance|hours|days|months|years"
    r"|(?<![a-z])age(?![a-z])|[\W_][mck]?[mg]\)?$)"
)
ENDS_BY_CHANCE = re.compile(r".*[a-z](id|no)|.*[A-Z](ID|NO)")  # as in paid and casino
DATE_NAME = re.compile(
    r"(?i:(.*(?<![ ._-]to)[ ._-])?(date|time|(date|time)(time|stamp)|at))|.*[a-z](Date|Time|At)"
)
CLOCK_NAME = re.compile(
    r"(?i)((rel|relative|elapsed)[ ._]?)?(t|time(stamp)?|seconds|elapsed)([\W_].*|m?s(ec)?)?"
)
WHOLE, SCIENTIFIC = r"-?\d+([.,]0*)?", r"\d([.,]\d+)?[eE]\+?\d+"
NEIGHBOURS = 24  # pairs 1 apart; by chance 12 would be equal, and none only 6 times in a million
HAND_TYPED = 40  # rows


def identifier_role(cells: Cells, column: int) -> str | None:
    """`IDENTIFIER` or `UNREPEATED`, if its name or its order says so."""
    name = cells.header.names[column] if cells.header.names else "?"
    sure, maybe = SURE_IDENTIFIER.fullmatch(name), MAYBE_IDENTIFIER.fullmatch(name)
    if (if_many := IDENTIFIER_IF_MANY.fullmatch(name)) and cells.counts(column)[0] > FEW_VALUES:
        maybe = if_many  # a few subjects may be the classes
    first = cells.columns[column][:50]
    if not (sure or maybe) and len(pc.unique(first)) < 0.8 * len(first):
        return None
    if (values := whole_numbers(cells, column)) is None:
        is_index = column == 0 and NO_NAME.fullmatch(name) and _names_copies(cells)
        return IDENTIFIER if is_index else None
    distinct = len(pc.unique(cells.columns[column]))
    in_order = are_in_order(values)
    if sure or _is_r_index(name, values) or (maybe and in_order and distinct > 2):
        return IDENTIFIER
    count, unique = len(values), distinct == len(values)
    if count < 10 or distinct < 0.9 * count:
        return None
    shuffled_counter = unique and np.ptp(values) + 1 == count
    is_key = KEY_NAME.fullmatch(name) and values.max() < 10 * values.min()  # of like lengths
    named_so = is_key or (maybe and not ENDS_BY_CHANCE.fullmatch(name))
    if in_order or shuffled_counter or (named_so and count >= (30 if unique else 200)):
        return IDENTIFIER
    return UNREPEATED if _never_repeats(values) else None


def is_counter(cells: Cells, column: int) -> bool:
    values = whole_numbers(cells, column)
    return values is not None and bool(
        _is_named_identifier(cells, column) or (len(values) >= 10 and (np.diff(values) == 1).all())
    )


def is_clock(cells: Cells, column: int) -> bool:
    """A recording's time, with fractions. It rises in steps of about one size."""
    if cells.rows <= HAND_TYPED or not CLOCK_NAME.fullmatch(cells.header.name(column)):
        return False
    steps = np.diff(cells.parsed(column).astype(np.float64))
    steps = steps[np.isfinite(steps)]
    if len(rises := np.flatnonzero(steps > 0)) <= HAND_TYPED or (steps < 0).any():
        return False
    # Sorted measurements rise unevenly or, if they are rounded, after uneven numbers of rows.
    small, large = np.quantile(steps[rises], [0.1, 0.9])
    return bool(large < 4 * small and np.ptp(np.quantile(np.diff(rises), [0.1, 0.9])) <= 1)


def is_sort_key(cells: Cells, column: int, labels: np.ndarray) -> bool:
    """Is this seeming identifier a measurement, by which the table was sorted?

    Where the rows are sorted by class as well, only a name or a hand-typed table's few rows tell.
    """
    name = cells.header.names and cells.header.names[column]
    patterns = (SURE_IDENTIFIER, MAYBE_IDENTIFIER, IDENTIFIER_IF_MANY, KEY_NAME, DATE_NAME)
    if not name or any(pattern.fullmatch(name) for pattern in patterns):
        return False
    if (values := whole_numbers(cells, column)) is None:
        return False
    if _is_r_index(name, values):
        return False
    like_timestamps = np.ptp(values) < 0.1 * np.abs(values).max()
    steps, is_small = np.abs(np.diff(values)), len(values) <= HAND_TYPED
    if MEASURE_NAME.match(name) and (is_small or (steps != 1).any()):
        return True
    if is_small and len(steps) and np.median(steps) > 1 and not like_timestamps:
        return True
    counts_rows = np.ptp(values) < 5 * len(values) and len(np.unique(values)) == len(values)
    return not (counts_rows or like_timestamps or are_in_blocks(labels))


def are_in_order(values: np.ndarray) -> bool:
    steps = np.diff(values)
    against, along = sorted((np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)))
    return bool(len(steps) >= 2 and against <= min(len(steps) / 20, along / 4))


def are_in_blocks(labels: np.ndarray, times: int = 5) -> bool:
    """Is the class changed so many times less often than among shuffled rows, or just once each?"""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    changes, if_shuffled = np.count_nonzero(np.diff(labels)), len(labels) * (1 - shares @ shares)
    return bool(changes < len(shares) or changes < if_shuffled / times)


def whole_numbers(cells: Cells, column: int) -> np.ndarray | None:
    # R writes the identifier 100000 as 1e+05. Under other names, that notation may be rounded.
    form = re.compile(f"{WHOLE}|{SCIENTIFIC}" if _is_named_identifier(cells, column) else WHOLE)
    if cells.has_words(column) or not all(map(form.fullmatch, cells.sample(column))):
        return None
    values = cells.parsed(column).astype(np.float64)
    values = values[np.isfinite(values)]
    return values if len(values) and (values == np.rint(values)).all() else None


def _is_named_identifier(cells: Cells, column: int) -> bool:
    return bool(cells.header.names and SURE_IDENTIFIER.fullmatch(cells.header.names[column]))


def _names_copies(cells: Cells) -> bool:
    """In the first column. R calls the copies of row 68 68.1 and 68.2."""
    some = cells.sample(0)
    in_form = all(re.fullmatch(r"[1-9]\d*(\.[1-9]\d*)?", cell) for cell in some)
    has_originals = 4 * sum(map(str.isdecimal, some)) > len(some)
    return in_form and has_originals and cells.counts(0)[0] == cells.rows


def _is_r_index(name: str, values: np.ndarray) -> bool:
    return bool(R_INDEX.fullmatch(name)) and _never_repeats(values)


def _never_repeats(values: np.ndarray) -> bool:
    """Though so crowded that a measurement would repeat. A sample of row numbers is like that."""
    steps = np.diff(np.sort(values))
    crowded = np.count_nonzero(steps == 1) >= NEIGHBOURS
    return bool(crowded and steps.all())
