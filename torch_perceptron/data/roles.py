"""What each of a training table's columns is, and which of them is the label."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from ..utils.errors import InputError
from .cells import BOUND, MISSING, NUMBER, Cells
from .header import FILE_NAME, LABEL_NAMES, LIKELY_LABEL_NAMES, name_key

FEATURES = ("number", "category", "text")
IDENTIFIER, EMPTY, DATE, DATE_NUMBER = "identifier", "empty", "date", "date as a number"
UNIQUE, UNITS, STRAY = "near-unique text", "numbers with units", "a few stray cells"
FILES, SERIAL = "file names", "serial codes"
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
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE_CELL = re.compile(
    r"(?i)\d+[-/.:]\w+[-/.:]\d[\W\d]*+([^\W\d]++[\W\d]*+){0,3}|"  # with more words, a log's line
    rf"(\w+day, )?(\d\d? ?{MONTH},? ?|{MONTH} \d\d?, )\d{{4}}([ :,at@]+\d\d?:\d\d.{{0,15}})?"
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d.*")
DATE_NAME = re.compile(
    r"(?i:(.*(?<![ ._-]to)[ ._-])?(date|time|(date|time)(time|stamp)|at))|.*[a-z](Date|Time|At)"
)
DATE_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])(\.0)?")
WHOLE, SCIENTIFIC = r"-?\d+([.,]0*)?", r"\d([.,]\d+)?[eE]\+?\d+"
WITH_UNIT = re.compile(r"[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?(\W|[^\W\d]{1,4})")
WORD = re.compile(r"[\u0e00-\u0eff]{1,5}|[\u3040-\u9fff]{1,2}|[^\W\d]\S*")  # some have no spaces
TITLE_NAME = re.compile(
    ".*(title|headline|subject|desc|description|summary|text|message|comment|review|query"
    "|memo|payee|merchant|sequence)s?|(product|item)(name)?"
)
CODE_NAME = re.compile(".*(subject|title|product|item)s?")  # or what it names is a title
SPACED_OR_FOREIGN = re.compile(r".*[^!-~].*")
CODE = re.compile(r"\S*\d\S*")
MANY_CATEGORIES = 100
FEW_VALUES = 30  # a numeric column with more is not guessed to be the label
NEIGHBOURS = 24  # pairs 1 apart; by chance 12 would be equal, and none only 6 times in a million
HAND_TYPED = 40  # rows
FEW_STEMS = 7  # what cells have beside their digits, if it is no more than a weekday
SENTENCE = 7  # words
FEW_STRAYS = 5  # different words, in a column that is still one of numbers


def role_of(cells: Cells, column: int) -> str:
    """One of `FEATURES`, or the reason why the column is none."""
    if column in cells.nominal or column in cells.unread:
        return cells.unread.get(column, "category")
    typed, data = cells.is_typed(column), cells.columns[column]
    if data.null_count == len(data) or not (typed or cells.sample(column)):
        return EMPTY
    if column in cells.inner and len(data) - data.null_count <= min(2, len(data) / 20):
        return STRAY  # the record's keys are data, such as users' names
    if typed or _is_numeric(cells, column):
        if role := _as_identifier(cells, column):
            return role
        return DATE_NUMBER if _holds_dates(cells, column) else "number"
    name = cells.header.names[column] if cells.header.names else "?"
    if NO_NAME.fullmatch(name) and 20 * _counts(cells, column)[1] < cells.rows:
        return STRAY
    some = cells.sample(column)
    if _mostly(FILE_NAME, some) and seldom_repeats(cells, column):
        return FILES  # cat.1.jpg would give the class away
    shifts = _mostly(TIME_OF_DAY, some) and len(set(some)) <= min(FEW_VALUES, len(some) / 3)
    if _mostly(DATE_CELL, some) and not shifts:
        return DATE
    words = [WORD.findall(cell[:200]) for cell in some[:100]]
    length = np.mean([len(found) for found in words])
    # Names and addresses have a few words too, but those begin with capitals.
    prose = 3 * sum(not w[0].isupper() for found in words for w in found) > sum(map(len, words))
    if (
        length >= SENTENCE
        or (prose and length >= 4)
        or (prose and length >= 2.5 and len(set(some)) > 30)
    ):
        return "text"
    distinct, filled = _counts(cells, column)
    if distinct > FEW_VALUES and _mostly(WITH_UNIT, some):
        return UNITS
    unique = (distinct == filled != 2) or distinct > max(10, filled / 2)
    return "category" if not unique else "text" if _are_lists(some) else UNIQUE


def is_serial(cells: Cells, column: int) -> bool:
    """Like C00077 or cat_001. In a table that is sorted by class, their digits give it away."""
    some = cells.sample(column)
    rises = [(len(a), a) <= (len(b), b) for a, b in pairwise(some)]
    return len(rises) >= 10 and sum(rises) > 0.8 * len(rises) and _mostly(CODE, some)


def has_rare_words(cells: Cells, column: int) -> bool:
    """Are its many categories texts that repeat, as addresses are, and not codes or routes?"""
    found = cells.distinct(column)[1][:1000]
    words = {word for cell in found for word in re.findall(r"\w+", cell)}
    return MANY_CATEGORIES < len(found) < 2 * len(words) and not is_serial(cells, column)


def _are_lists(cells: list[str]) -> bool:
    """Like Comedy|Drama, or a survey's ticked boxes: a few items, in many more combinations."""
    lists = [re.split("[,;|]", cell) for cell in set(cells)]
    items = {item.strip() for listed in lists for item in listed}
    return 2 * len(items) < len(lists) and len(set(map(len, lists))) > 1  # unlike Smith, John


def is_title(cells: Cells, column: int, classes: int) -> bool:
    """Is this near-unique text named as writing is, and more than a code?"""
    if not TITLE_NAME.fullmatch(name := name_key(cells.header.name(column))):
        return False
    some = cells.sample(column)
    if CODE_NAME.fullmatch(name):
        return 4 * _stems(some) > len(some) and _mostly(SPACED_OR_FOREIGN, some)
    return _stems(some) > min(len(some) / 4, max(FEW_STEMS, classes))


def is_dated_text(cells: Cells, column: int) -> bool:
    """Do words follow its dates, as on a bank statement?"""
    some = [re.sub(r"^\S+", "", cell) for cell in cells.sample(column)]
    return _stems(some) > FEW_STEMS and not DATE_NAME.fullmatch(cells.header.name(column))


def _stems(cells: list[str]) -> int:
    """How many differ in more than their digits. Patient 7 and Patient 12 do not."""
    return len({re.sub(r"\d", "", cell) for cell in cells})


def has_codes(cells: Cells, column: int) -> bool:
    """Do its values repeat as categories do? 21A and 4D only look like numbers with units."""
    distinct, filled = _counts(cells, column)
    return 10 * distinct <= filled


def seldom_repeats(cells: Cells, column: int) -> bool:
    distinct, filled = _counts(cells, column)
    return 2 * distinct > filled


def is_counter(cells: Cells, column: int) -> bool:
    values = _whole_numbers(cells, column)
    return values is not None and bool(
        _is_named_identifier(cells, column) or (len(values) >= 10 and (np.diff(values) == 1).all())
    )


def _is_named_identifier(cells: Cells, column: int) -> bool:
    return bool(cells.header.names and SURE_IDENTIFIER.fullmatch(cells.header.names[column]))


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _is_numeric(cells: Cells, column: int) -> bool:
    """A stray word among numbers is a mistake, to be named. 1, 2, 3 and "more" are categories."""
    if cells.has_words(column):  # one word, such as "unknown", may fill most of the rows
        words = [not NUMBER.fullmatch(cell) for cell in set(cells.sample(column))]
        if all(words) or sum(words) > FEW_STRAYS:
            return False
    bounded = any(re.match(BOUND, cell) for cell in cells.sample(column))
    if not (bounded or np.isinf(cells.parsed(column)).any()):
        return True
    codes, found = cells.distinct(column)
    strays = [
        at for at, c in enumerate(found) if c.casefold() not in MISSING and not NUMBER.fullmatch(c)
    ]
    few_rows = np.isin(codes, strays).sum() <= max(1, cells.rows // 50)
    remark = BOUND + r"[-\d.,]+" + ("" if seldom_repeats(cells, column) else r"|^[-\d.,]+ ")
    kinds = {re.sub(remark, "", found[at]) for at in strays}  # 148 H, 99 H
    return bool(
        few_rows
        or (len(kinds) <= FEW_STRAYS and len(found) - len(strays) + len(kinds) > FEW_VALUES)
    )


def _as_identifier(cells: Cells, column: int) -> str | None:
    """In a file sorted by class, a number that follows the rows would give the class away."""
    name = cells.header.names[column] if cells.header.names else "?"
    sure, maybe = SURE_IDENTIFIER.fullmatch(name), MAYBE_IDENTIFIER.fullmatch(name)
    if (if_many := IDENTIFIER_IF_MANY.fullmatch(name)) and _counts(cells, column)[0] > FEW_VALUES:
        maybe = if_many  # a few subjects may be the classes
    first = cells.columns[column][:50]
    if not (sure or maybe) and len(pc.unique(first)) < 0.8 * len(first):
        return None
    if (values := _whole_numbers(cells, column)) is None:
        is_index = column == 0 and NO_NAME.fullmatch(name) and _names_copies(cells)
        return IDENTIFIER if is_index else None
    steps, distinct = np.diff(values), len(pc.unique(cells.columns[column]))
    against, along = sorted((np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)))
    in_order = len(steps) >= 2 and against <= min(len(steps) / 20, along / 4)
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


def _names_copies(cells: Cells) -> bool:
    """In the first column. R calls the copies of row 68 68.1 and 68.2."""
    some = cells.sample(0)
    in_form = all(re.fullmatch(r"[1-9]\d*(\.[1-9]\d*)?", cell) for cell in some)
    has_originals = 4 * sum(map(str.isdecimal, some)) > len(some)
    return in_form and has_originals and _counts(cells, 0)[0] == cells.rows


def _is_r_index(name: str, values: np.ndarray) -> bool:
    return bool(R_INDEX.fullmatch(name)) and _never_repeats(values)


def _never_repeats(values: np.ndarray) -> bool:
    """Though so crowded that a measurement would repeat. A sample of row numbers is like that."""
    steps = np.diff(np.sort(values))
    crowded = np.count_nonzero(steps == 1) >= NEIGHBOURS
    return bool(crowded and steps.all())


def _holds_dates(cells: Cells, column: int) -> bool:
    """As 20230105 or, under a name that says so, as Unix's seconds or a spreadsheet's days."""
    name = cells.header.name(column)
    if DATE_NAME.fullmatch(name):
        values = cells.parsed(column).astype(np.float64)
        values = values[np.isfinite(values)]
        low, high = np.quantile(values, [0.05, 0.95]) if len(values) else (0, 0)
        spans = [(1e9, 2.5e9), (1e12, 2.5e12), *[(25e3, 55e3)] * ("date" in name.casefold())]
        if any(first < low and high < last for first, last in spans):
            return True
    first = cells.columns[column][0].as_py()
    if first not in (None, "") and not DATE_DIGITS.fullmatch(str(first).strip()):
        return False  # which spares most columns a sample
    return all(map(DATE_DIGITS.fullmatch, cells.sample(column)))


def is_sort_key(cells: Cells, column: int, labels: np.ndarray) -> bool:
    """Is this seeming identifier a measurement, by which the table was sorted?

    Where the rows are sorted by class as well, only a name or a hand-typed table's few rows tell.
    """
    name = cells.header.names and cells.header.names[column]
    patterns = (SURE_IDENTIFIER, MAYBE_IDENTIFIER, IDENTIFIER_IF_MANY, KEY_NAME, DATE_NAME)
    if not name or any(pattern.fullmatch(name) for pattern in patterns):
        return False
    if (values := _whole_numbers(cells, column)) is None:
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


def are_in_blocks(labels: np.ndarray, times: int = 5) -> bool:
    """Is the class changed so many times less often than among shuffled rows, or just once each?"""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    changes, if_shuffled = np.count_nonzero(np.diff(labels)), len(labels) * (1 - shares @ shares)
    return bool(changes < len(shares) or changes < if_shuffled / times)


def _whole_numbers(cells: Cells, column: int) -> np.ndarray | None:
    # R writes the identifier 100000 as 1e+05. Under other names, that notation may be rounded.
    form = re.compile(f"{WHOLE}|{SCIENTIFIC}" if _is_named_identifier(cells, column) else WHOLE)
    if cells.has_words(column) or not all(map(form.fullmatch, cells.sample(column))):
        return None
    values = cells.parsed(column).astype(np.float64)
    values = values[np.isfinite(values)]
    return values if len(values) and (values == np.rint(values)).all() else None


def _counts(cells: Cells, column: int) -> tuple[int, int]:
    """How many different values it has, and how many cells that are not missing."""
    codes, found = cells.distinct(column)
    filled = [cell.casefold() not in MISSING for cell in found]
    return sum(filled), int(np.bincount(codes, minlength=len(found))[filled].sum())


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
    complete = _counts(cells, real[-1])[1] == cells.rows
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
        or _whole_numbers(cells, column) is not None
    )


def _has_classes(cells: Cells, column: int, roles: dict[int, str]) -> bool:
    if roles[column] != "number":
        return roles[column] in ("category", UNIQUE) and _counts(cells, column)[0] >= 2
    whole = cells.sample(column)[0].isalpha() or not (np.nan_to_num(cells.parsed(column)) % 1).any()
    return whole and 2 <= _counts(cells, column)[0] <= min(FEW_VALUES, max(2, cells.rows / 2))
