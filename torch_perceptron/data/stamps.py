"""Dates and running numbers inside texts. They say where a row stands in the file, not what it is.

A model keeps the patterns that took them out of its training texts, and applies them to new ones.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells
from .table import erase

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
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
        rf"{DAY}\.? (?:of |de )?[a-zà-ÿа-я]{{3,10}}\.?,? (?:de )?{YEAR}|{DAY} ?{MONTH} ?{YEAR}",
        rf"{MONTH} +{DAY}(?:,? {YEAR}|,? {CLOCK})",
    ]
)
DATE = (
    rf"(?i)()\b(?:(?:{WEEKDAY},? )?(?:{CALENDAR})(?:,? {WEEKDAY})?(?:[-, :@at]+{CLOCK})?"
    r"|\d\d:\d\d:\d\d(?:[.,]\d+)?)"
)
PLAIN_CODE = re.compile(r"(?i)(?=.*\d)([\da-z]{8,}|[\da-f-]+)")
PLACES = 4  # of a text's first numbers, any may be a running one
FEWEST = 10  # different numbers, for their order to be no chance


def find(cells: Cells, column: int) -> list[str]:
    """Patterns for its stamps, as `erase` takes them."""
    if not _have_digits(cells.sample(column)):
        return []
    some = pa.array(cells.sample(column), pa.string())
    dates = [DATE] if np.mean(pc.match_substring_regex(some, DATE)) > 0.5 else []
    some, first = erase(some, dates), erase(cells.columns[column][:1000].cast(pa.string()), dates)

    def is_counter(before: str, values: np.ndarray) -> bool:
        if (distinct := len(np.unique(values))) < FEWEST:
            return False
        if _follows_rows(values) or _counts_on(_numbers(first, before)):  # it may start again
            return True
        if distinct < 0.9 * len(values) or np.ptp(values) > 2 * cells.rows:
            return False
        return _counts_on(np.sort(_numbers(erase(cells.text(column), dates), before)))  # shuffled

    starts = (rf"\D*(?:\d+\D+){{{place}}}" for place in reversed(range(PLACES)))
    numbers = {s: found for s in starts if len(found := _numbers(some, s)) >= 0.8 * len(some)}
    counters = [before for before, values in numbers.items() if is_counter(before, values)]
    # Beside a counter, a number that rises slowly is a batch's or a page's.
    running = [s for s in numbers if s in counters or (counters and _follows_rows(numbers[s]))]
    return dates + [rf"^({before})\d+" for before in running]


def remains(cells: Cells, column: int, patterns: Sequence[str]) -> list[str]:
    return erase(pa.array(cells.sample(column), pa.string()), patterns).to_pylist()


def are_dates(cells: list[str]) -> bool:
    """Are most of them a date and nothing else, or among the same few words?"""
    if not _have_digits(cells := [cell[:200] for cell in cells[:100]]):
        return False
    rest = erase(pa.array(cells), [DATE]).to_pylist()
    counts = Counter(left for left, cell in zip(rest, cells, strict=True) if left != cell)
    words, count = counts.most_common(1)[0] if counts else ("", 0)
    return count > (0.95 if words.strip() else 0.5) * len(cells)


def are_sorted_codes(cells: list[str]) -> bool:
    """A counter in base 16 or 36, as a database's keys are, has no one number to erase."""
    if len(cells) < FEWEST or len(set(map(len, cells))) > 1:
        return False
    rises = np.mean(np.array(cells[1:]) > cells[:-1])
    return not 0.2 < rises < 0.8 and 2 * len(list(filter(PLAIN_CODE.fullmatch, cells))) > len(cells)


def _have_digits(cells: list[str]) -> bool:
    return 2 * sum(bool(re.search(r"\d", cell[:200])) for cell in cells) > len(cells)


def _numbers(texts: pa.Array, before: str) -> np.ndarray:
    found = pc.struct_field(pc.extract_regex(texts, rf"^{before}(?P<number>\d{{1,18}})"), 0)
    return np.asarray(found.drop_null().cast(pa.int64()))


def _follows_rows(values: np.ndarray) -> bool:
    ranks = np.unique(values, return_inverse=True)[1]
    return bool(ranks.any() and abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.9)


def _counts_on(values: np.ndarray) -> bool:
    """Even when sorted, random numbers do so in at most 41% of their steps."""
    return len(values) >= FEWEST and bool(np.mean(np.abs(np.diff(values)) == 1) > 0.6)
