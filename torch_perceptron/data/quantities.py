"""Numbers that are written with a unit, such as $1,200, 13.5% and 72 kg.

A column's form is an example of its unit and its marks, such as "1,234.5 kg". The model keeps it,
because one row to predict cannot show what its comma means.
"""

import math
import re

import numpy as np

from .cells import MISSING, Cells

MONEY = r"[A-Z]{0,2}[$£¥￥₠-₿]"
QUANTITY = re.compile(
    rf"(?P<sign>[-+−]?)(?P<money>{MONEY})?\s*"
    r"(?P<number>[-+−]?[.,]?\d(?:[\d.,\s']*\d)?|-$)\s*"
    r"(?P<suffix>[^\d\s.,]\D{0,11})?"
)
NEGATIVE = re.compile(r"\((.+)\)|(.*\d)-")
POINT, COMMA = "1,234.5", "1.234,5"
NOTATIONS = {
    POINT: re.compile(r"[-+]?([1-9]\d{0,2}(,\d\d)*([,\s']\d{3})+|\d*)(?:\.(\d+))?"),
    COMMA: re.compile(r"[-+]?([1-9]\d{0,2}(\.\d\d)*([.\s']\d{3})+|\d*)(?:,(\d+))?"),
}


def find_form(cells: Cells, column: int) -> str | None:
    """The form that all its cells fit, if there is one. Beside 1.2K, a bare 850 fits none."""
    units = {_split(cell)[1] for cell in cells.sample(column) if cell != "0"}
    if len(units) != 1:
        return None
    unit, found = units.pop(), cells.distinct(column)[1]
    # Cells that fit both ways have three digits after every mark: thousands, but for a percentage.
    has_points = any("." in _split(cell)[0] for cell in cells.sample(column))
    for notation in (POINT, COMMA) if has_points == (unit == "%") else (COMMA, POINT):
        if not any(math.isinf(_value(cell, unit, notation)) for cell in found):
            return f"{notation} {unit}"
    return None


def numbers(cells: Cells, column: int, form: str) -> np.ndarray:
    """[rows] as they are written, with NaN for a gap. A cell in another unit is named."""
    notation, unit = form.split(" ", 1)
    # Money may come bare. But 0.5 for 13.5%, or 900 for 45K, could be on either scale.
    bare_money = re.fullmatch(MONEY, unit) and not cells.has_words(column)
    if bare_money or (not unit and cells.is_typed(column)):
        return cells.numbers(column)
    codes, found = cells.distinct(column)
    for tried in (notation, COMMA if notation == POINT else POINT):
        values = np.array([_value(cell, unit, tried) for cell in found])
        if not np.isinf(values).any():
            return values[codes]
    row = next(r for r, code in enumerate(codes) if math.isinf(_value(found[code], unit, notation)))
    raise cells.bad_cell(column, row, f"is not written like {form!r}, as in training")


def _split(cell: str) -> tuple[str, str]:
    """(number, unit). Accountants write −$5 as ($5) or $5-, and $0 as $-."""
    negative = NEGATIVE.fullmatch(cell)
    if not (parts := QUANTITY.fullmatch(f"-{negative[1] or negative[2]}" if negative else cell)):
        return cell, ""
    number = parts["sign"] + ("0" if parts["number"] == "-" else parts["number"])
    return number.replace("−", "-"), (parts["money"] or "") + (parts["suffix"] or "").lower()


def _value(cell: str, unit: str, notation: str) -> float:
    """NaN for a gap, and infinity for a cell that does not fit."""
    if cell == "0" or cell.casefold() in MISSING:
        return 0.0 if cell == "0" else math.nan
    number, own = _split(cell)
    if own != unit or not (parts := NOTATIONS[notation].fullmatch(number)):
        return math.inf
    size = float(f"0{re.sub(r'\D', '', parts[1])}.{parts[4] or 0}")
    return -size if number.startswith("-") else size
