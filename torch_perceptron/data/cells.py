"""A table as named columns of cells, and those cells as numbers or labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..utils.errors import InputError
from .dataset import as_labels, listing

HEAD_ROWS = 100  # enough to see the separator, the header and each column's kind
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}
NUMBER = re.compile(
    r"[-+−]?(\d+([.,\s']\d{3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE
)
# 1,234 could be a thousand and more; any other comma between digits can only be a decimal mark.
DECIMAL_COMMA = re.compile(r"[-+−]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?")
LABEL_NAMES = {"label", "labels", "class", "target"}


@dataclass
class Cells:
    source: str
    names: list[str] | None  # None if the file has no header
    columns: list[pa.ChunkedArray]
    lines: np.ndarray | None = None  # each row's number in the file, if that is not 1, 2, 3, ...
    semicolons: bool = False  # as saved where the comma is the decimal mark

    def __len__(self) -> int:
        return len(self.columns[0])

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def find(self, name: str) -> int:
        """A column by its name, however it is spelled, or by its number from 1 (−1 is the last)."""
        count = len(self.columns)
        if (column := self.match([name])[0]) is not None:
            return column
        if re.fullmatch(r"-?[1-9]\d*", name) and abs(int(name)) <= count:
            return int(name) - 1 if int(name) > 0 else count + int(name)
        known = listing([self.name(column) for column in range(count)])
        raise InputError(f"{self.source} has no column {name!r}; it has {known}")

    def match(self, wanted: Sequence[str]) -> list[int | None]:
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for column in range(len(self.columns)):
            exact.setdefault(self.name(column), []).append(column)
            loose.setdefault(name_key(self.name(column)), []).append(column)
        matches = [exact.get(name) or loose.get(name_key(name), []) for name in wanted]
        for name, columns in zip(wanted, matches, strict=True):
            if len(columns) > 1:
                raise InputError(f"{self.source} has more than one column named {name!r}")
        return [columns[0] if columns else None for columns in matches]

    def head(self, column: int) -> list[str]:
        cells = self.columns[column][:HEAD_ROWS]
        return [text.strip() for text in cells.cast(pa.string()).fill_null("").to_pylist()]

    def is_text(self, column: int) -> bool:
        """Most cells are words. A stray word among numbers is a mistake, not a text column."""
        if self._parses[column]:
            return False
        text = self._text(column)
        some = text.filter(pc.not_equal(text, ""))[:HEAD_ROWS].to_pylist()
        filled = [cell for cell in some if cell.casefold() not in MISSING]
        return 2 * sum(not NUMBER.fullmatch(cell) for cell in filled) > len(filled)

    def is_empty(self, column: int) -> bool:
        return not self._parses[column] and pc.all(pc.equal(self._text(column), "")).as_py()

    def numbers(self, column: int) -> np.ndarray:
        """[rows] as bytes or float64. Any cell that is not plainly a finite number is named."""
        cells, values = self.columns[column], None
        if not self._comma(column):
            values = _cast(cells, pa.uint8()) or _cast(cells, pa.float64())
        result = (values or self._tidy_numbers(column)).to_numpy()
        if len(bad := np.flatnonzero(~np.isfinite(result))):
            raise self._bad_cell(column, bad[0], "a number")
        if self.semicolons and result.dtype != np.uint8:
            self._check_points(column)
        return result

    def labels(self, column: int) -> np.ndarray:
        text = pc.utf8_normalize(self._text(column), "NFC").to_numpy().astype(str)
        if len(empty := np.flatnonzero(text == "")):
            raise self._bad_cell(column, empty[0], "a label")
        found = np.unique(text).tolist()
        # Codes such as 007, and True and False, stay as they are written.
        as_written = any(re.match(r"0\d|true$|false$|\d{16,}$", cell, re.I) for cell in found)
        if as_written or not all(NUMBER.fullmatch(c) or c.casefold() in MISSING for c in found):
            return text
        if not any(map(NUMBER.fullmatch, found)):
            return text
        return as_labels(self.numbers(column), f"{self.source}: {self._title(column)}")

    def _check_points(self, column: int) -> None:
        """3.562 among whole numbers such as 850 may be thousands."""
        dotted = {row: cell for row, cell in enumerate(self.head(column)) if "." in cell}
        like_thousands = all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", c) for c in dotted.values())
        if like_thousands and 0 < len(dotted) < len(self.head(column)):
            raise self._bad_cell(column, min(dotted), "a number")

    def _title(self, column: int) -> str:
        name = self.name(column)
        return name if name == f"column {column + 1}" else f"column {name!r}"

    def _text(self, column: int) -> pa.ChunkedArray:
        return pc.utf8_trim_whitespace(self.columns[column].cast(pa.string())).fill_null("")

    @cached_property
    def _parses(self) -> list[bool]:
        """For each column: are its first cells all plain numbers?"""
        heads = (_cast(cells[:HEAD_ROWS], pa.float64()) for cells in self.columns)
        return [head is not None and head.null_count == 0 for head in heads]

    def _comma(self, column: int) -> bool:
        return pa.types.is_string(self.columns[column].type) and self._decimal_comma

    @cached_property
    def _decimal_comma(self) -> bool:
        unparsed = (c for c in range(len(self.columns)) if not self._parses[c])
        heads = (self.head(column) for column in unparsed if not self.is_text(column))
        pattern = r"[-+−]?\d*,\d+([eE][-+]?\d+)?" if self.semicolons else DECIMAL_COMMA
        return any(re.fullmatch(pattern, cell) for head in heads for cell in head)

    def _tidy_numbers(self, column: int) -> pa.ChunkedArray:
        """The slow way: spaces, typographic minus signs, booleans, thousands and decimal commas."""
        text = pc.utf8_lower(self._text(column))
        swaps = {"−": "-", r"^\+": "", "^true$": "1", "^false$": "0"}
        # With both marks in one number, or spaces between its thousands, nothing is in doubt.
        mark, groups = (",", r"[.\pZ']") if self._comma(column) else (r"\.", r"[,\pZ']")
        grouped = rf"^[-−]?\d{{1,3}}(({groups}\d{{3}})+{mark}\d+|([\pZ']\d{{3}})+)$"
        joined = pc.replace_substring_regex(text, groups, "")
        text = pc.if_else(pc.match_substring_regex(text, grouped), joined, text)
        if self._comma(column):
            swaps |= {r"\.": "?", ",": "."}  # beside decimal commas, a point could be either mark
        for old, new in swaps.items():
            text = pc.replace_substring_regex(text, old, new)
        plain = pc.match_substring_regex(text, r"^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$")
        return pc.if_else(plain, text, "nan").cast(pa.float64())

    def _bad_cell(self, column: int, row: int, wanted: str) -> InputError:
        cell = self._text(column)[row].as_py()
        problem = f"{cell[:40]!r} is not {wanted}" if cell else f"{wanted} is missing"
        if re.fullmatch(r"[-+\d]+[.,][\d.,]+", cell):
            problem = f"{cell!r} is ambiguous; use one decimal mark and no thousands separator"
        line = row + 1 if self.lines is None else self.lines[row]
        return InputError(f"{self.source}, row {line}, {self._title(column)}: {problem}")


def name_key(name: str) -> str:
    return re.sub(r"[\s_.-]|\(cm\)", "", name.casefold())


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        if kind == pa.uint8():
            cells[:20].cast(kind)  # a cast fails only at its end, so try a little first
        return cells.cast(kind, safe=kind == pa.uint8())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
