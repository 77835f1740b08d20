"""Runs of characters, for texts whose words seldom repeat: names, codes and sequences."""

from typing import Any

import numpy as np

from ..data.table import text_bytes
from .words import count_terms

LONGEST_RUN = 5
MANY_UNKNOWN, MOSTLY_UNKNOWN = 0.1, 0.5  # of a new text's words
SMALL_COLUMN, SHORT_TEXT = 2**22, 200  # bytes; past either, runs cost much and seldom help
GLANCED = 2**18  # bytes


def are_needed(texts: Any) -> bool:
    """About as many of a new text's words are unknown as occur in one training text alone."""
    size = len(text_bytes(texts)[0])
    is_cheap = size <= min(SMALL_COLUMN, SHORT_TEXT * len(texts))
    least = MANY_UNKNOWN if is_cheap else MOSTLY_UNKNOWN
    steps = {1 + size // GLANCED, 1 + size // SMALL_COLUMN}
    for step in sorted(steps, reverse=True):  # more texts only lower the share
        some = texts.take(np.arange(0, len(texts), step)).unique()
        found = count_terms(*text_bytes(some), 1)
        texts_with = np.bincount(found.columns)[found.terms["key"] % 2 == 0]
        if np.count_nonzero(texts_with == 1) <= least * texts_with.sum():
            return False
    return True


def evenly_spaced(texts: Any) -> Any:
    """One space between words and at each end, so that a run can mark where a word ends."""
    import pyarrow as pa
    import pyarrow.compute as pc

    space = pa.scalar(" ", pa.large_string())
    padded = pc.binary_join_element_wise(space, pc.utf8_normalize(texts, "NFKC"), space, space)
    return pc.replace_substring_regex(padded, r"\s+", " ")


def shown(run: str) -> str:
    """Dots stand for the rest of the word."""
    return f"…{run}…".removeprefix("… ").removesuffix(" …") if run.strip() else "… …"
