"""Splitting texts into words and counting them, in one compiled pass over their bytes.

A word is a run of letters, digits and marks in any script, without regard to case. In scripts with
no spaces, each character and each pair of neighbours is a word. A term is a word or a run of words,
and is known by a 64-bit hash, whose lowest bit says that it is a run. With every character taken
for a word, the same pass counts runs of characters.
"""

import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import compiled, inlined
from ..utils import limits

GAP, LETTER, MARK, LONE = range(4)
UNSPACED = (
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0x2E80, 0x9FFF),
    (0xF900, 0xFAFF),
)
BASE, TABLE_END = 0x9E3779B97F4A7C15, 0x20000
# Appending a character takes a word's hash h to h · times + plus.
CHARACTER = np.dtype([("times", np.uint64), ("plus", np.uint64), ("kind", np.uint8)], align=True)
SLOT = np.dtype([("key", np.uint64), ("term", np.int32), ("entry", np.int32)], align=True)
TERM = np.dtype([("key", np.uint64), ("start", np.int32), ("stop", np.int32)], align=True)


class Counts(NamedTuple):
    """Some texts as a CSR matrix of counts, over the terms that they have."""

    terms: np.ndarray  # TERM: each one's key, and the bytes where it first stands
    starts: np.ndarray  # [texts + 1]
    columns: np.ndarray  # [entries], indices into `terms`
    counts: np.ndarray  # [entries] float32


def count_terms(
    data: np.ndarray, offsets: np.ndarray, ngrams: int, salt: int = 0, by_character: bool = False
) -> Counts:
    """`data` is UTF-8, in which text i runs from offsets[i] to offsets[i + 1]."""
    limits.check(int(np.diff(offsets).max()), limits.DOCUMENT_BYTES, "bytes in one text")
    most = (len(data) // (1 if by_character else 2) + len(offsets)) * max(2, ngrams)
    found = Counts(  # what is not used is never touched
        np.empty(most, TERM),
        np.zeros(len(offsets), np.int32),
        np.empty(most, np.int32),
        np.empty(most, np.float32),
    )
    points = TABLE_END if data.max(initial=0) > 127 else 128
    characters = _all_lone(points) if by_character else _characters(points)
    recent = np.empty(ngrams + 1, TERM)
    done, terms, size = 0, 0, 2 ** min(17, max(8, len(data).bit_length()))
    while done < len(offsets) - 1:
        slots = np.zeros(size, SLOT)
        done, terms = _count(
            data, offsets, characters, ngrams, salt, slots, recent, found, done, terms
        )
        size *= 4
    entries = found.starts[-1]
    return Counts(
        found.terms[:terms], found.starts, found.columns[:entries], found.counts[:entries]
    )


@cache
def _characters(count: int) -> np.ndarray:
    """A composed letter hashes as its parts do, so every form of a word has one key."""
    rows = []
    for point in range(count):
        category = unicodedata.category(chr(point))
        kind = {"L": LETTER, "N": LETTER, "M": MARK}.get(
            category[0], LETTER if point == 95 else GAP
        )
        if category == "So" or (
            kind == LETTER and point >= 0x0E00 and any(a <= point <= b for a, b in UNSPACED)
        ):
            kind = LONE
        times, plus = 1, 0
        for part in unicodedata.normalize("NFKD", chr(point).casefold()).casefold() if kind else "":
            times, plus = times * BASE % 2**64, (plus + ord(part)) * BASE % 2**64
        rows.append((times, plus, kind))
    return np.array(rows, CHARACTER)


@cache
def _all_lone(count: int) -> np.ndarray:
    table = _characters(count).copy()
    gaps = np.flatnonzero(table["kind"] == GAP)
    table["times"][gaps], table["plus"][gaps] = BASE, gaps
    table["kind"][table["kind"] != MARK] = LONE
    return table


@compiled
def _count(
    data: np.ndarray,
    offsets: np.ndarray,
    characters: np.ndarray,
    ngrams: int,
    salt: int,
    slots: np.ndarray,  # a hash table of the terms
    recent: np.ndarray,  # the last few words, the newest first
    found: Counts,
    done: int,
    terms: int,
) -> tuple[int, int]:
    """Go on from text `done` until the table is too full. Returns the texts done and the terms."""
    for term in range(terms):
        slot = _find(slots, found.terms[term].key)
        slot.key, slot.term, slot.entry = found.terms[term].key, term, -1
    for text in range(done, len(offsets) - 1):
        at, end = np.uint64(offsets[text]), np.uint64(offsets[text + 1])
        first_entry = entries = np.int64(found.starts[text])
        terms_before, words, last_lone = terms, 0, -1
        while at < end:
            start = at
            kind, times, plus, at = _next(data, at, characters)
            if kind == GAP:
                continue
            key = np.uint64(salt + 1) * times + plus
            while at < end:
                following, times, plus, after = _next(data, at, characters)
                if following == GAP:
                    break
                if following != MARK and (following == LONE or kind == LONE):
                    break
                key, at = key * times + plus, after

            reach = max(ngrams, 2 if kind == LONE and last_lone == start else 1)
            last_lone = int(at) if kind == LONE else -1
            for k in range(min(words, len(recent) - 1), 0, -1):
                recent[k].key, recent[k].start = recent[k - 1].key, recent[k - 1].start
            recent[0].key, recent[0].start, words = key, start, words + 1
            if 2 * (terms + reach) > len(slots):
                return text, terms_before
            for k in range(min(words, reach)):
                key = _mix(key) + recent[k].key if k else key
                term_key = (_mix(key) | np.uint64(3)) ^ np.uint64(k == 0)  # 0 marks a free slot
                slot = _find(slots, term_key)
                if slot.key == 0:
                    slot.key, slot.term, slot.entry = term_key, terms, -1
                    term = found.terms[terms]
                    term.key, term.start, term.stop = term_key, recent[k].start, at
                    terms += 1
                is_new = slot.entry < first_entry  # a branch on this would mispredict
                entry = np.uint64(entries if is_new else slot.entry)
                found.counts[np.uint64(entries)], found.columns[np.uint64(entries)] = 0, slot.term
                found.counts[entry] += np.float32(1)
                slot.entry, entries = entry, entries + is_new
        found.starts[text + 1] = entries
    return len(offsets) - 1, terms


@inlined
def _next(data: np.ndarray, at: Any, characters: np.ndarray) -> tuple[Any, ...]:
    """The character at `at`: its kind, its two numbers, and where the next one starts."""
    point, size = np.uint64(data[at]), np.uint64(1)
    if point >= 128:
        size = np.uint64(2 + (point >= 0xE0) + (point >= 0xF0))
        point &= np.uint64(0x7F) >> size
        for k in range(np.uint64(1), min(size, np.uint64(len(data)) - at)):
            point = point << np.uint64(6) | np.uint64(data[at + k] & 0x3F)
        if point >= len(characters):  # rare ideographs
            return np.uint8(LONE if point < 0x40000 else GAP), np.uint64(BASE), point, at + size
    character = characters[point]
    return character.kind, character.times, character.plus, at + size


@inlined
def _find(slots: np.ndarray, key: Any) -> Any:
    mask = np.uint64(len(slots) - 1)
    at = (key >> np.uint64(20)) & mask
    while slots[at].key != key and slots[at].key != 0:
        at = (at + np.uint64(1)) & mask
    return slots[at]


@inlined
def _mix(key: Any) -> Any:
    key = (key ^ (key >> np.uint64(32))) * np.uint64(BASE)
    return key ^ (key >> np.uint64(29))
