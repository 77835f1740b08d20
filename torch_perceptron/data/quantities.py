"""Numbers that are written with a unit, such as $1,200, 13.5% and 72 kg.

A column's form is an example of its unit and its marks, such as "1,234.5 kg". The model keeps it,
because one row to predict cannot show what its comma means.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import MISSING, Cells

MONEY = "[A-Z]{0,2}[$£¥￥₠-₿]"
QUANTITY = (  # accountants write −$5 as ($5) or $5-, and $0 as $-
    rf"^(?P<before>[-+−(]?)(?P<money>{MONEY})?\pZ*(?P<sign>[-+−]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,\pZ']*\d)?|-$)\pZ*(?P<after>-$)?"
    r"(?P<suffix>[^\d\pZ.,)][^\d)]{0,11})?\)?$"
)
POINT, COMMA = "1,234.5", "1.234,5"
NOTATIONS = {
    POINT: r"^([1-9]\d{0,2}(,\d\d)*([,\pZ']\d{3})+|\d*)(\.\d+)?$",
    COMMA: r"^([1-9]\d{0,2}(\.\d\d)*([.\pZ']\d{3})+|\d*)(,\d+)?$",
}


class Written:
    """Cells, each taken apart into its sign, digits and unit."""

    def __init__(self, cells: pa.Array) -> None:
        cells = pc.utf8_trim_whitespace(cells).cast(pa.string())
        before, money, sign, digits, after, suffix = pc.extract_regex(cells, QUANTITY).flatten()
        signs = pc.binary_join_element_wise(before, sign, after, "")
        self.negative = pc.invert(pc.is_in(signs, pa.array(["", "+"])))
        self.digits = pc.replace_substring(digits, "-", "0")
        self.units = pc.binary_join_element_wise(money, pc.utf8_lower(suffix), "")
        self.zero = pc.equal(cells, "0")  # the same in any unit
        self.missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(MISSING)))

    def fit(self, unit: str, notation: str) -> np.ndarray:
        in_form = pc.and_(
            pc.equal(self.units, unit), pc.match_substring_regex(self.digits, NOTATIONS[notation])
        )
        return np.asarray(pc.or_(in_form.fill_null(False), pc.or_(self.zero, self.missing)))

    def values(self, notation: str) -> np.ndarray:
        mark = notation[-2]
        plain = pc.replace_substring_regex(self.digits, rf"[^\d{mark}]", "")
        sizes = pc.if_else(self.missing, "nan", pc.replace_substring(plain, mark, "."))
        return np.asarray(sizes.cast(pa.float64())) * np.where(self.negative, -1, 1)


def find_form(cells: Cells, column: int) -> str | None:
    """The form that all its cells fit, if there is one. Beside 1.2K, a bare 850 fits none."""
    some = Written(pa.array(cells.sample(column)))
    units = pc.unique(some.units.filter(pc.invert(some.zero))).to_pylist()
    if len(units) != 1 or (unit := units[0]) is None:
        return None
    # Cells that fit both ways have three digits after every mark: thousands, but for a percentage.
    has_points = pc.any(pc.match_substring(some.digits, ".")).as_py()
    notations = (POINT, COMMA) if has_points == (unit == "%") else (COMMA, POINT)
    written = Written(pc.unique(cells.text(column)))
    return next((f"{n} {unit}" for n in notations if written.fit(unit, n).all()), None)


def numbers(cells: Cells, column: int, form: str) -> np.ndarray:
    """[rows] as they are written, with NaN for a gap. A cell in another unit is named."""
    notation, unit = form.split(" ", 1)
    # Money may come bare. But 0.5 for 13.5%, or 900 for 45K, could be on either scale.
    bare_money = re.fullmatch(MONEY, unit) and not cells.has_words(column)
    if bare_money or (not unit and cells.is_typed(column)):
        return cells.numbers(column)
    encoded = cells.text(column).dictionary_encode()
    written, codes = Written(encoded.dictionary), encoded.indices.to_numpy()
    for tried in (notation, COMMA if notation == POINT else POINT):
        if written.fit(unit, tried).all():
            return written.values(tried)[codes]
    row = int(np.argmin(written.fit(unit, notation)[codes]))
    raise cells.bad_cell(column, row, f"is not written like {form!r}, as in training")
