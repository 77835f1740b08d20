"""Whole weights on byte inputs as int16, which is four times as fast as float64.

The narrow form is [2 · units, features]: a low row for each unit, then a row of carries for each.
A weight is low + CARRY · carry. Most units never need their carries.
"""

from typing import Any

import numpy as np

from ..utils.arrays import aligned_zeros
from .jit import compiled, inlined
from .simd import dots

ROOMY = 32767 - 255  # an int16 weight up to this can take one more byte
CARRY = 32768


def narrowed(weights: np.ndarray, rows: int) -> np.ndarray | None:
    """None unless the weights are whole, and `rows` more updates will fit."""
    form = aligned_zeros(2 * len(weights), weights.shape[1] - 1, np.int16)
    return form if _fill(weights, rows, form) else None


@compiled
def _fill(weights: np.ndarray, rows: int, form: np.ndarray) -> bool:
    for unit in range(len(weights)):
        fits, small = True, True
        for j in range(weights.shape[1] - 1):
            w = weights[unit, j]
            fits &= (w == np.rint(w)) & (abs(w) + 255 * rows <= ROOMY * CARRY)
            small &= abs(w) <= ROOMY
        if not fits:
            return False
        for j in range(weights.shape[1] - 1):
            high = 0.0 if small else np.rint(weights[unit, j] / CARRY)
            form[unit, j], form[len(weights) + unit, j] = weights[unit, j] - CARRY * high, high
    return True


@compiled
def widen(form: np.ndarray, weights: np.ndarray) -> None:
    for unit in range(len(weights)):
        for j in range(weights.shape[1] - 1):
            weights[unit, j] = form[unit, j] + CARRY * form[len(weights) + unit, j]


@inlined
def carried_score(form: np.ndarray, unit: int, x: np.ndarray, row: int) -> float:
    return CARRY * dots(form, (len(form) // 2 + np.int64(unit),), x, row, row)[0]


@inlined
def make_room(form: np.ndarray, low: int, unit: Any) -> None:
    """After an update, see to it that the next one fits too."""
    unit.reach += 255
    if unit.reach > ROOMY:
        unit.reach = largest(form, np.int64(low))
    if unit.reach > ROOMY:
        unit.carried = True
        for j in range(form.shape[1]):
            over = round(form[low, j] / CARRY)
            form[low, j] -= CARRY * over
            form[len(form) // 2 + np.int64(low), j] += over


@inlined
def largest(form: np.ndarray, row: int) -> int:
    found = np.int16(0)
    for j in range(form.shape[1]):
        found = max(found, np.int16(abs(form[row, j])))
    return int(found)
