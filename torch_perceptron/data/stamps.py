"""Dates and running numbers inside texts. They say where a row stands in the file, not what it is.

A model keeps the patterns that took them out of its training texts, and applies them to new ones.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import FEW_VALUES, MISSING, Cells
from .table import erase

MONTH = (  # as Western Europe's languages begin them
    "(?:j[aä]n|ene|gen|f[eé][bv]|m[aä]r|maa|ma[yig]|mei|a[pbv]r|ju[nli]|giu|lug|aug|ago|aoû|se[pt]"
    r"|o[ckut]t|nov|d[eéi][cz])[a-zç]*\.?"
)
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]*day)?\b"
DAY, YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
CLOCK = (
    r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?"
    rf"(?:z| ?utc| ?gmt)?(?: ?[-+]\d[\d:]*)?(?: {YEAR}\b| \([a-z ]+ time\))?"
)
CALENDAR = "|".join(
    [
        rf"{YEAR}[-/.]\d\d?[-/.]\d\d?",
        rf"\d\d?[-/](?:\d\d?|{MONTH})[-/]\d\d(?:\d\d)?\b",
        rf"\d\d?\.\d\d?\.{YEAR}|^\d\d\.\d\d\.\d\d\b",  # unlike a version, or an IP address
        rf"{DAY}\.? ?(?:of |de )?{MONTH},? ?(?:de )?{YEAR}",
        rf"{MONTH} +{DAY}(?:,? {YEAR}|,? {CLOCK})",
    ]
)
DATE = (
    rf"(?i)()\b(?:(?:{WEEKDAY},? )?(?:{CALENDAR})(?:,? {WEEKDAY})?(?:[-, :@at]+{CLOCK})?"
    r"|\d\d:\d\d:\d\d(?:[.,]\d+)?)"
)
HINT = rf"{YEAR}|\d[-/.:]\w+[-/.:]\d|\d:\d\d"  # of a date; the whole takes milliseconds to compile
PLAIN_CODE = re.compile(r"(?i)(?=.*\d)([\da-z]{8,}|[\da-f-]+)")
PLACES = 4  # of a text's first numbers, any may be a running one
FEWEST, MANY = 20, 100  # different numbers, for their order to be no chance; and texts


def find(cells: Cells, column: int) -> list[str]:
    """Patterns for its stamps, as `erase` takes them."""
    sample = cells.sample(column)
    if not _mostly_have(r"\d", sample):
        return []
    some = pa.array(list(dict.fromkeys(sample)) if len(set(sample)) > MANY else sample)
    is_dated = _mostly_have(HINT, sample) and np.mean(pc.match_substring_regex(some, DATE)) > 0.5
    dates = [DATE] if is_dated else []
    some = erase(some, dates)
    numbers = {at: v for at in range(PLACES) if len(v := _numbers(some, at)) >= 0.8 * len(some)}

    def is_counter(place: int, values: np.ndarray) -> bool:
        if (distinct := len(np.unique(values))) < FEWEST:
            return False
        seldom_repeats = distinct >= 0.9 * len(values)
        if seldom_repeats and _follows_rows(values):
            return True
        if np.ptp(values) > 2 * cells.rows or not (seldom_repeats or len(numbers) == 1):
            return False
        every = _numbers(erase(cells.text(column), dates), place)
        return _counts_on(every) or _counts_on(np.sort(every))  # as cat_300, dog_001; or shuffled

    counters = [place for place, values in numbers.items() if is_counter(place, values)]
    # Beside a counter, a number that rises slowly is a batch's or a page's.
    running = [at for at in numbers if at in counters or (counters and _follows_rows(numbers[at]))]
    return dates + [_pattern(some, place) for place in reversed(running)]


def remains(cells: Cells, column: int, patterns: Sequence[str]) -> list[str]:
    return erase(pa.array(cells.sample(column)), patterns).to_pylist()


def are_dates(cells: Cells, column: int) -> bool:
    """Are most of its cells a date and no word, or all of them a date among the same words?"""
    if not _mostly_have(HINT, sample := cells.sample(column)):
        return False
    pairs = zip(remains(cells, column, [DATE]), sample, strict=True)
    rest = [left for left, cell in pairs if left != cell]
    if 2 * sum(not re.search(r"\w", left) for left in rest) > len(sample):
        return True
    if len(rest) < len(sample) or len(set(rest)) > 1 or len(set(sample)) <= FEW_VALUES:
        return False
    everywhere = pc.utf8_trim_whitespace(erase(cells.text(column), [DATE])).unique()
    return sum(left.casefold() not in MISSING for left in everywhere.to_pylist()) == 1


def are_sorted_codes(cells: list[str]) -> bool:
    """A counter in base 16 or 36, as a database's keys are, has no one number to erase."""
    if len(cells) < FEWEST or len(set(map(len, cells))) > 1:
        return False
    rises = np.mean(np.array(cells[1:]) > cells[:-1])
    return not 0.2 < rises < 0.8 and 2 * len(list(filter(PLAIN_CODE.fullmatch, cells))) > len(cells)


def _mostly_have(pattern: str, cells: list[str]) -> bool:
    return 2 * sum(bool(re.search(pattern, cell[:200])) for cell in cells) > len(cells)


def _part(texts: pa.Array, place: int, pattern: str) -> pa.Array:
    """The pattern's one group, where it follows that many numbers."""
    found = pc.extract_regex(texts, rf"^(?:\D*\d+\D){{{place}}}{pattern}")
    return pc.struct_field(found, 0).drop_null()


def _numbers(texts: pa.Array, place: int) -> np.ndarray:
    return np.asarray(_part(texts, place, r"\D*(?P<number>\d{1,18})").cast(pa.int64()))


def _pattern(texts: pa.Array, place: int) -> str:
    """It asks for the words that always precede the number, as a new text may have no counter."""
    before = set(_part(texts, place, r"(?P<words>\D*)\d").to_pylist())
    backwards = takewhile(
        lambda found: len(set(found)) == 1, zip(*map(reversed, before), strict=False)
    )
    shared = re.escape("".join(found[0] for found in backwards)[::-1])
    return rf"^((?:\D*\d+\D){{{place}}}{r'\D*' * (len(before) > 1)}{shared})\d+"


def _follows_rows(values: np.ndarray) -> bool:
    ranks = np.unique(values, return_inverse=True)[1]
    return bool(ranks.any() and abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.9)


def _counts_on(values: np.ndarray) -> bool:
    """Even when sorted, random numbers do so in at most 41% of their steps."""
    return len(values) >= FEWEST and bool(np.mean(np.abs(np.diff(values)) == 1) > 0.6)
