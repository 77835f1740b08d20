"""A table as named columns of cells, and those cells as numbers, labels, categories or text."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..utils.errors import InputError
from ..utils.text import short
from .header import Header
from .labels import NO_VALUE, NULLS, Labels

SAMPLED = 400  # cells, from all over a column: enough to see its kind
FEW_VALUES = 30  # a numeric column with more holds no classes or categories
NO_CATEGORY = NO_VALUE | {"."}
MISSING = NO_CATEGORY | NULLS | {"none", "-", "--", "–", "—", "(null)", "[null]"}  # among numbers
LETTERED_GAP = r"^\.[a-z]$"  # Stata's
BYTES = "bytes"
BOUND = "^([<>]=?|[≤≥]) ?"  # a laboratory's <0.5 counts as 0.5
NUMBER = re.compile(
    r"[-+−]?(\d+([.,\s']\d{3})*([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE
)
# A number that shows its decimal mark: by using it, but not as in 1,234, or the other one twice.
SHOWS_COMMA, SHOWS_POINT = (
    re.compile(
        rf"[-+−]?(?![1-9]\d{{0,2}}{mark}\d{{3}}$)"
        rf"(\d*([{other}\s']\d{{3}})*{mark}\d+([eE][-+]?\d+)?|\d+({other}\d{{3}}){{2,}})"
    )
    for mark, other in ((",", r"\."), (r"\.", ","))
)
LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


@dataclass
class Cells:
    header: Header
    columns: list[pa.ChunkedArray]  # of numbers, strings, or dictionaries of strings
    lines: np.ndarray | None = None  # each row's number in the file, if that is not 1, 2, 3, ...
    semicolons: bool = False  # as saved where the comma is the decimal mark
    nominal: frozenset[int] = frozenset()  # columns that the file itself calls categories
    inner: frozenset[int] = frozenset()  # columns that came out of a record or a list of words
    lists: frozenset[int] = frozenset()  # ... and those that were lists
    unread: dict[int, str] = field(default_factory=dict)  # what these hold; they count as empty
    blobs: dict[int, pa.ChunkedArray] = field(default_factory=dict)  # those that hold bytes
    durations: dict[int, str] = field(default_factory=dict)  # the unit of each, such as "ns"
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rows, self.source = len(self.columns[0]), self.header.source
        self._had_floats = any(pa.types.is_floating(column.type) for column in self.columns)
        self._samples: dict[int, list[str]] = {}
        self._distinct: dict[int, tuple[np.ndarray, list[str]]] = {}

    def is_typed(self, column: int) -> bool:
        """Were its cells numbers already when they were read?"""
        kind = self.columns[column].type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)

    def sample(self, column: int) -> list[str]:
        """Some of the cells that are not missing; none only if all are."""
        if column not in self._samples:
            some = self.columns[column].take(np.arange(0, self.rows, 1 + self.rows // SAMPLED))
            filled = [cell for cell in _strings(some) if cell.casefold() not in MISSING]
            if not filled:
                filled = [
                    cell for cell in self.distinct(column)[1] if cell.casefold() not in MISSING
                ]
            self._samples[column] = filled[:SAMPLED]
        return self._samples[column]

    def has_words(self, column: int) -> bool:
        """Are most of its cells something other than numbers?"""
        if self.is_typed(column):
            return False
        cells = self.sample(column)
        return 2 * sum(not NUMBER.fullmatch(cell) for cell in cells) > len(cells)

    def distinct(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Each row's index in the column's different cells, and those as trimmed text."""
        if column not in self._distinct:
            encoded = self.columns[column].dictionary_encode().unify_dictionaries().combine_chunks()
            index: dict[str, int] = {}
            cells = [*_strings(encoded.dictionary), *([""] if encoded.null_count else [])]
            merged = np.array([index.setdefault(cell, len(index)) for cell in cells], np.int32)
            codes = encoded.indices.cast(pa.int32()).fill_null(len(encoded.dictionary)).to_numpy()
            self._distinct[column] = merged[codes], list(index)
        return self._distinct[column]

    def counts(self, column: int) -> tuple[int, int]:
        """How many different values it has, and how many cells that are not missing."""
        codes, found = self.distinct(column)
        filled = [cell.casefold() not in MISSING for cell in found]
        return sum(filled), int(np.bincount(codes, minlength=len(found))[filled].sum())

    def text(self, column: int) -> pa.Array:
        return self.columns[column].cast(pa.large_string()).fill_null("").combine_chunks()

    def cell(self, column: int, row: int) -> str:
        return _strings(self.columns[column][row : row + 1])[0]

    def numbers(self, column: int, gaps: bool = True) -> np.ndarray:
        """[rows] as bytes or float64, with NaN for a gap. Any other odd cell is named."""
        result = self.parsed(column)
        if result.dtype != np.uint8:
            for row in np.flatnonzero(np.isinf(result) if gaps else ~np.isfinite(result))[:1]:
                raise self.bad_cell(column, row)
            if self.semicolons and not self.is_typed(column):
                self._check_points(column)
        return result

    def parsed(self, column: int) -> np.ndarray:
        """`numbers` unchecked, with infinity for a cell that is no number."""
        cells, values = self.columns[column], None
        if pa.types.is_dictionary(cells.type):
            codes, found = self.distinct(column)
            return self._parse(pa.chunked_array([found], pa.string()), column)[codes]
        if self.is_typed(column):
            values = (not cells.null_count and _cast(cells, pa.uint8())) or _cast(
                cells, pa.float64()
            )
        return values.to_numpy() if values else self._parse(cells, column)

    def release(self, column: int) -> None:
        """Give up a column's memory."""
        if self.is_typed(column):
            self.columns[column] = pa.chunked_array([], pa.uint8())

    def labels(self, column: int) -> Labels:
        codes, cells = self.distinct(column)
        filled = [cell for cell in cells if cell.casefold() not in MISSING]
        if filled and {cell.casefold() for cell in filled} <= {"true", "false"}:
            return Labels.merged(
                codes, [{"true": True, "false": False}.get(c.casefold()) for c in cells]
            )
        # Codes such as 007 stay as they are written.
        filled = [cell for cell in filled if not re.match(LETTERED_GAP, cell)]
        if filled and all(NUMBER.fullmatch(c) and not re.match(r"0\d|\d{16,}$", c) for c in filled):
            return Labels.of(self.numbers(column), f"{self.source}: {self.header.title(column)}")
        return Labels.merged(codes, [cell or None for cell in cells])

    def line(self, row: int) -> int:
        return row + 1 if self.lines is None else int(self.lines[row])

    def bad_cell(self, column: int, row: int, fault: str | None = None) -> InputError:
        cell = self.cell(column, row)
        missing = "the cell is empty" if fault else "a number is missing"
        problem = f"{short(cell, 40)!r} {fault or 'is not a number'}" if cell else missing
        if not fault and re.fullmatch(r"[-+\d]+[.,][\d.,]+", cell):
            problem = f"{cell!r} is ambiguous; use one decimal mark and no thousands separator"
        return InputError(
            f"{self.source}, row {self.line(row)}, {self.header.title(column)}: {problem}"
        )

    def _check_points(self, column: int) -> None:
        """3.562 may be thousands: among whole numbers, or if the file has no other decimals."""
        codes, cells = self.distinct(column)
        dotted = [index for index, cell in enumerate(cells) if "." in cell.strip(".")]
        whole = any(cell.lstrip("-").isdecimal() for cell in cells)
        alike = dotted and all(LIKE_THOUSANDS.fullmatch(cells[index]) for index in dotted)
        if alike and (whole or not self._decimal_point):
            raise self.bad_cell(column, int(np.argmax(codes == dotted[0])))

    @cached_property
    def _decimal_point(self) -> bool:
        """Between semicolons, a column is read as floats only if its points leave no doubt."""
        return self._had_floats or any(map(SHOWS_POINT.fullmatch, self._numbers_as_text))

    @cached_property
    def _decimal_comma(self) -> bool:
        return any(map(SHOWS_COMMA.fullmatch, self._numbers_as_text))

    @cached_property
    def _numbers_as_text(self) -> set[str]:
        untyped = (column for column in range(len(self.columns)) if not self.is_typed(column))
        return {cell for c in untyped if not self.has_words(c) for cell in self.sample(c)}

    def _has_decimal_comma(self, column: int) -> bool:
        """Its own cells decide if they can: another column's 1,2 may be a list of answers."""
        own = self.sample(column)
        if any(map(SHOWS_COMMA.fullmatch, own)):
            return True
        if any(map(SHOWS_POINT.fullmatch, own)):
            return False
        if not any("," in cell for cell in own):
            return self._decimal_comma
        if any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in own):  # 850 beside 2,900
            return self.semicolons and self._decimal_comma
        return self.semicolons or self._decimal_comma

    def _parse(self, cells: pa.ChunkedArray, column: int) -> np.ndarray:
        values = None if cells.null_count else _cast(cells, pa.uint8())
        decimal_comma = not (values or self.is_typed(column)) and self._has_decimal_comma(column)
        if not values and not decimal_comma:
            values = _cast(cells, pa.float64())
        if not values:
            values = self._tidy_numbers(cells, decimal_comma)
            values = (not pc.any(pc.is_nan(values)).as_py() and _cast(values, pa.uint8())) or values
        return values.to_numpy()

    def _tidy_numbers(self, cells: pa.ChunkedArray, decimal_comma: bool) -> pa.ChunkedArray:
        """The slow way: spaces, typographic minus signs, booleans, thousands and decimal commas.

        A gap becomes NaN, and a cell that is no number infinity.
        """
        written = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        text = pc.replace_substring_regex(pc.utf8_lower(written), LETTERED_GAP, "")
        missing = pc.is_in(text.fill_null(""), pa.array(sorted(MISSING)))
        swaps = {BOUND: "", "−": "-", r"^\+": "", "^true$": "1", "^false$": "0"}
        if pc.all(pc.or_(missing, pc.is_in(written, pa.array(["t", "f"])))).as_py():  # PostgreSQL
            swaps |= {"t": "1", "f": "0"}
        # One number with both marks, or one mark twice, shows which of them parts the thousands.
        mark, other = (",", r"\.") if decimal_comma else (r"\.", ",")
        proof = rf"^[-−]?\d{{1,3}}{other}\d{{3}}({other}\d{{3}}|{mark}\d)"
        proven = pc.any(pc.match_substring_regex(text, proof)).as_py()
        groups = rf"[{other if proven else ''}\pZ']"
        grouped = rf"^[-−]?\d{{1,3}}({groups}\d{{3}})+({mark}\d+)?$"
        joined = pc.replace_substring_regex(text, groups, "")
        text = pc.if_else(pc.match_substring_regex(text, grouped), joined, text)
        if decimal_comma:
            swaps |= {r"\.": "?", ",": "."}  # beside decimal commas, a point could be either mark
        for old, new in swaps.items():
            text = pc.replace_substring_regex(text, old, new)
        plain = pc.match_substring_regex(text, r"^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$")
        return pc.if_else(missing, "nan", pc.if_else(plain, text, "inf")).cast(pa.float64())


def _strings(cells: pa.ChunkedArray) -> list[str]:
    return [(cell or "").strip() for cell in cells.cast(pa.large_string()).to_pylist()]


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        cells[:20].cast(kind, safe=kind == pa.uint8())  # a cast fails only at its end
        return cells.cast(kind, safe=kind == pa.uint8())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
