"""Numbers that are written with a unit, such as $1,200, 13.5% and 72 kg.

A column's form is an example of its unit and its marks, such as "1,234.5 kg". The model keeps it,
because one row to predict cannot show what its comma means.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import roles
from .cells import FEW_VALUES, MISSING, Cells
from .header import Header

MONEY = "[A-Z]{0,2}[$£¥￥₠-₿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
QUANTITY = (  # accountants write −$5 as ($5) or $5-, and $0 as $-
    rf"^(?:(?:[<>]=?|[≤≥])\pZ*)?(?P<before>[-+−(]?)(?P<money>{MONEY})?\pZ*(?P<sign>[-+−]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,\pZ']*\d)?|-$)\pZ*(?P<after>-$)?"
    r"(?P<suffix>[^-\d\pZ.,)_@][^\d)]{0,11})?\)?$"
)
DURATION, TIME_UNITS = "duration", ("s", "ms", "us", "ns")
POINT, COMMA = "1,234.5", "1.234,5"
NOTATIONS = {
    POINT: r"^([1-9]\d{0,2}(,\d\d)*([,\pZ']\d{3})+|0|[1-9]\d*)?(\.\d+)?$",
    COMMA: r"^([1-9]\d{0,2}(\.\d\d)*([.\pZ']\d{3})+|0|[1-9]\d*)?(,\d+)?$",
}


class Written:
    """Cells, each taken apart into its sign, digits and unit. Equal cells are taken apart once."""

    def __init__(self, column: pa.Array) -> None:
        encoded = column.dictionary_encode()
        self.codes = encoded.indices.to_numpy()
        cells = pc.utf8_trim_whitespace(encoded.dictionary).cast(pa.string())
        before, money, sign, digits, after, suffix = pc.extract_regex(cells, QUANTITY).flatten()
        signs = pc.binary_join_element_wise(before, sign, after, "")
        self.negative = pc.invert(pc.is_in(signs, pa.array(["", "+"])))
        self.digits = pc.replace_substring(digits, "-", "0")
        self.units = pc.binary_join_element_wise(money, pc.utf8_lower(suffix), "")
        self.wordy = pc.invert(pc.match_substring_regex(cells, r"\d"))
        self.zero = pc.equal(cells, "0")  # the same in any unit
        self.missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(MISSING)))

    def fit(self, notation: str, *units: str) -> np.ndarray:
        in_unit = pc.is_in(self.units, pa.array(units))
        in_form = pc.and_(in_unit, pc.match_substring_regex(self.digits, NOTATIONS[notation]))
        fits = pc.or_(in_form.fill_null(False), pc.or_(self.zero, self.missing))
        return np.asarray(fits)[self.codes]

    def values(self, notation: str) -> np.ndarray:
        mark = notation[-2]
        plain = pc.replace_substring_regex(self.digits, rf"[^\d{mark}]", "")
        sizes = pc.if_else(self.missing, "nan", pc.replace_substring(plain, mark, "."))
        return (np.asarray(sizes.cast(pa.float64())) * np.where(self.negative, -1, 1))[self.codes]


def as_feature(cells: Cells, column: int, role: str) -> str | None:
    """The form of a training column that is better read as numbers than in this role.

    A few values that repeat, such as 36 months and 60 months, do better as categories.
    """
    many = role == "category" and len(cells.distinct(column)[1]) > FEW_VALUES
    wanted = role in (roles.UNITS, roles.UNIQUE) or (many and column not in cells.nominal)
    if not (wanted and (form := find_form(cells, column))):
        return None
    written, (notation, unit) = Written(cells.text(column)), form.split(" ", 1)
    misfits = written.codes[~written.fit(notation, *_with_bare(unit))]
    if len(misfits):  # a stray word is a mistake, which `numbers` names; other units are none
        stray = (
            len(misfits) <= max(1, cells.rows // 50) and np.asarray(written.wordy)[misfits].all()
        )
        return form if stray and (role != roles.UNIQUE or _is_money(unit)) else None
    # Under % or a currency's sign it is no identifier, even in a sorted list. CAD1001 may be one.
    if unit == "%" or (_is_money(unit) and not unit.isalpha()):
        return form
    values = pa.array(written.values(notation), from_pandas=True)
    bare = Cells(Header(cells.source, [cells.header.name(column)], 1), [pa.chunked_array([values])])
    return form if roles.role_of(bare, 0) == "number" else None  # 1a, 2a, 3a count the rows


def find_form(cells: Cells, column: int) -> str | None:
    """The form that a sample of its cells fits. Beside 1.2K, a bare 850 fits none."""
    some = Written(pa.array(cells.sample(column), pa.string()))
    units = set(some.units.filter(pc.invert(pc.or_(some.zero, some.wordy))).to_pylist())
    unit = next(iter(units - {""}), "")
    if unit is None or not units or not units <= set(_with_bare(unit)):
        return None
    # Cells fit both notations if three digits follow every mark, or if there is none.
    digits, decimal_comma = set(some.digits.to_pylist()) - {"0", None}, cells.semicolons
    if marks := set("".join(digits)) & {".", ","}:
        if unit == "%":
            decimal_comma = "," in marks
        elif any(map(str.isdecimal, digits)):  # 850 beside 1.200
            decimal_comma = "." in marks
    notations = (COMMA, POINT) if decimal_comma else (POINT, COMMA)
    words = np.asarray(some.wordy)[some.codes]
    fitting = (n for n in notations if (some.fit(n, *_with_bare(unit)) | words).all())
    return next((f"{n} {unit}" for n in fitting if 2 * words.sum() < len(words)), None)


def numbers(cells: Cells, column: int, form: str) -> np.ndarray:
    """[rows] as they are written, with NaN for a gap. A cell in another form is named."""
    notation, unit = form.split(" ", 1)
    if notation == DURATION:  # plain numbers are taken to be in training's unit
        steps = TIME_UNITS.index(unit) - TIME_UNITS.index(cells.durations.get(column, unit))
        return cells.numbers(column) * 1000.0 ** max(steps, 0) / 1000.0 ** max(-steps, 0)
    units = _with_bare(unit)
    if "" in units and cells.is_typed(column):
        return cells.numbers(column)
    written = Written(cells.text(column))
    fits = written.fit(notation, *units)
    if "" in units and cells.semicolons != (notation == COMMA):  # the file may have its own marks
        plain = cells.parsed(column)
        if not (fits.all() or np.isinf(plain).any()):
            return cells.numbers(column)
        if fits.all() and (other := np.isfinite(plain) & (plain != written.values(notation))).any():
            raise cells.bad_cell(column, int(other.argmax()))
    for row in np.flatnonzero(~fits)[:1]:
        raise cells.bad_cell(column, row, f"is not written like {form.strip()!r}")
    return written.values(notation)


def _with_bare(unit: str) -> tuple[str, ...]:
    """Money may come bare. But 0.5 for 13.5%, or 900 for 45K, could be on either scale."""
    return (unit, "") if _is_money(unit) else (unit,)


def _is_money(unit: str) -> bool:
    return bool(re.fullmatch(MONEY, unit.upper()))
