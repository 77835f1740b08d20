"""What each of a training table's columns is."""

import re

import numpy as np

from . import stamps
from .cells import BOUND, FEW_VALUES, MISSING, NUMBER, Cells
from .header import FILE_NAME, name_key
from .identifiers import DATE_NAME, NO_NAME, are_in_blocks, identifier_role

FEATURES = ("number", "category", "text")
EMPTY, DATE, DATE_NUMBER = "empty", "date", "date as a number"
UNIQUE, UNITS, STRAY = "near-unique text", "numbers with units", "a few stray cells"
FILES, SERIAL = "file names", "serial codes"

DATE_CELL = re.compile(  # with more words, it is a log's line
    r"\d+[-/.:]\w+[-/.:]\d[\W\d]*+([^\W\d]++[\W\d]*+){0,3}"
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d.*")
DATE_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])(\.0)?")
WITH_UNIT = re.compile(r"[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?(\W|[^\W\d]{1,4})")
WORD = re.compile(r"[\u0e00-\u0eff]{1,5}|[\u3040-\u9fff]{1,2}|[^\W\d]\S*")  # some have no spaces
TITLE_NAME = re.compile(
    ".*(title|headline|subject|desc|description|summary|text|message|comment|review|query"
    "|memo|payee|merchant|sequence)s?|(product|item)(name)?"
)
CODE_NAME = re.compile(".*(subject|title|product|item)s?")  # or what it names is a title
SPACED_OR_FOREIGN = re.compile(r".*[^!-~].*")
CODE = re.compile(r"\S*\d\S*|\S+ \d+")
MANY_CATEGORIES = 100
FEW_STEMS = 7  # different texts, once their digits are gone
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
        if role := identifier_role(cells, column):
            return role
        return DATE_NUMBER if _holds_dates(cells, column) else "number"
    name = cells.header.names[column] if cells.header.names else "?"
    if NO_NAME.fullmatch(name) and 20 * cells.counts(column)[1] < cells.rows:
        return STRAY
    some = cells.sample(column)
    if _mostly(FILE_NAME, some) and seldom_repeats(cells, column):
        return FILES  # cat.1.jpg would give the class away
    shifts = _mostly(TIME_OF_DAY, some) and len(set(some)) <= min(FEW_VALUES, len(some) / 3)
    if (_mostly(DATE_CELL, some) or stamps.are_dates(cells, column)) and not shifts:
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
    distinct, filled = cells.counts(column)
    if distinct > FEW_VALUES and _mostly(WITH_UNIT, some):
        return UNITS
    unique = (distinct == filled != 2) or distinct > max(10, filled / 2)
    return "category" if not unique else "text" if _are_lists(some) else UNIQUE


def is_serial(cells: Cells, column: int, patterns: list[str], classes: int) -> bool:
    """Like C00077 or cat_001, whose few stems may be the classes' names."""
    if patterns in ([], [stamps.DATE]):
        return stamps.are_sorted_codes(cells.sample(column))
    stems = np.unique(stamps.remains(cells, column, patterns), return_inverse=True)[1]
    are_few = stems.max() < max(FEW_STEMS, classes) or are_in_blocks(stems)
    return not stems.any() or bool(are_few and _mostly(CODE, cells.sample(column)))


def words_beside_dates(cells: Cells, column: int) -> int:
    """How many different texts stand there, as on a bank statement. Under a date's name, none."""
    if DATE_NAME.fullmatch(cells.header.name(column)):
        return 0
    return _stems(stamps.remains(cells, column, [stamps.DATE]))


def has_rare_words(cells: Cells, column: int) -> bool:
    """Are its many categories texts that repeat, as addresses are, and not codes or routes?"""
    found = cells.distinct(column)[1][:1000]
    words = {word for cell in found for word in re.findall(r"\w+", cell)}
    return MANY_CATEGORIES < len(found) < 2 * len(words)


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


def _stems(cells: list[str]) -> int:
    """How many differ in more than their digits. Patient 7 and Patient 12 do not."""
    return len({re.sub(r"\d", "", cell) for cell in cells})


def has_codes(cells: Cells, column: int) -> bool:
    """Do its values repeat as categories do? 21A and 4D only look like numbers with units."""
    distinct, filled = cells.counts(column)
    return 10 * distinct <= filled


def seldom_repeats(cells: Cells, column: int) -> bool:
    distinct, filled = cells.counts(column)
    return 2 * distinct > filled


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
