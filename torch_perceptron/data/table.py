"""Rows that are more than a matrix of numbers. The transforms turn them into one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..utils.errors import InputError


@dataclass
class Table:
    """A table's columns by kind, each kind in the schema's order."""

    numbers: Any  # [rows, columns], with NaN for a gap
    codes: Any  # int32 [rows, columns], each cell's index in its column's `spellings`
    spellings: tuple[list[str], ...] = ()  # as this file has them; "" for a gap
    texts: tuple[Any, ...] = ()  # Arrow large_string arrays [rows]
    encoded: tuple[Any, ...] = ()  # CSR arrays that transforms have made of codes and texts

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.numbers.shape[1] + self.codes.shape[1] + len(self.texts)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.numbers, self.codes, *self.texts))

    def __getitem__(self, rows: slice | np.ndarray) -> "Table":
        return replace(
            self,
            numbers=self.numbers[rows],
            codes=self.codes[rows],
            texts=tuple(t[rows] if isinstance(rows, slice) else t.take(rows) for t in self.texts),
            encoded=tuple(block[rows] for block in self.encoded),
        )

    @classmethod
    def of_texts(cls, texts: Any, erased: Iterable[str] = ()) -> "Table":
        """From a sequence of strings. None and NaN are empty texts."""
        import pyarrow as pa

        try:
            column = pa.array(texts, pa.large_string(), from_pandas=True)
        except UnicodeError:  # half of a character, as a cut-off tweet has
            whole = [t.encode(errors="replace") if isinstance(t, str) else t for t in texts]
            return cls.of_texts(whole, erased)
        except pa.ArrowException as error:
            raise InputError(f"the texts must all be strings: {error}") from error
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        column = erase(column.fill_null("") if column.null_count else column, erased)
        return cls(np.empty((len(column), 0)), np.empty((len(column), 0), np.int32), (), (column,))


def erase(texts: Any, patterns: Iterable[str]) -> Any:
    """Arrow's texts, with group 1 and a space in place of each match."""
    for pattern in patterns:
        import pyarrow.compute as pc

        texts = pc.replace_substring_regex(texts, pattern, r"\1 ")
    return texts


def numbers_in(rows: Any) -> Any:
    return rows.numbers if isinstance(rows, Table) else rows


def text_bytes(texts: Any) -> tuple[np.ndarray, np.ndarray]:
    """The UTF-8 of an Arrow array, and where each text starts in it [rows + 1]."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]], starts - starts[0]
