"""Scores for prediction: x @ weight.T in float64, with no float copy of x on the CPU."""

import math

import numpy as np
import torch
from torch import Tensor

from ..utils.arrays import Array, as_rows
from ..utils.errors import InputError
from .jit import compiled, parallel_for
from .simd import score_row

AT_ONCE = 2**25  # values; a block may need converting to float64
DIGITS, BASE = 3, 2.0**15  # as three int16 digits, weights keep 44 bits of the unit's largest
ROWS_TO_REPAY_DIGITS = 32
ROWS_TO_REPAY_ESTIMATES = 256


def scores(x: Array, weight: Array) -> np.ndarray:
    """float64 [rows, units], computed where x is."""
    size = max(1, AT_ONCE // x.shape[1])
    if len(x) > size:
        return np.concatenate([scores(x[at : at + size], weight) for at in range(0, len(x), size)])
    tensor = as_rows(x)
    if not tensor.is_cpu:
        weight = torch.as_tensor(weight).detach().to(tensor.device, torch.float64)
        return (tensor.double() @ weight.T).cpu().numpy()
    weight = weight.numpy(force=True) if isinstance(weight, Tensor) else weight
    rows, w = tensor.numpy(), np.ascontiguousarray(weight, np.float64)
    if rows.dtype == np.uint8 and len(rows) >= ROWS_TO_REPAY_DIGITS:
        return _on_all_cores(rows, *_as_digits(w, DIGITS))  # int16 products beat float64 ones
    return _on_all_cores(rows, w, np.ones((len(w), 1)))


def best_unit(x: Array, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """(scores + bias).argmax(1). Rough scores settle most rows; close calls are scored in full."""
    x = as_rows(x)
    if not x.is_cpu or x.dtype != torch.uint8 or len(x) < ROWS_TO_REPAY_ESTIMATES:
        return (scores(x, weight) + bias).argmax(1)
    digit, worth = _as_digits(np.ascontiguousarray(weight, np.float64), 1)
    rough = _on_all_cores(x.numpy(), digit, worth)
    # Two scores are each off by at most half a digit's worth, times the sum of the bytes.
    best, close = _best_by(rough, bias, worth.max() * 255 * x.shape[1])
    if close.any():
        best[close] = (scores(x[close], weight) + bias).argmax(1)
    return best


def check_finite(x: Array, source: object) -> None:
    if not (x.is_floating_point() if isinstance(x, Tensor) else x.dtype.kind == "f"):
        return
    # 0 · x is 0 unless x is infinite or NaN, and scoring is the fastest pass over x that there is.
    if len(bad := np.flatnonzero(scores(x, np.zeros((1, x.shape[1]))))):
        values = as_rows(x[bad[0]]).cpu().numpy()
        column = np.flatnonzero(~np.isfinite(values))[0]
        value = "NaN" if np.isnan(values[column]) else "infinity"
        raise InputError(f"{source} contains {value} in row {bad[0] + 1}, column {column + 1}")


@compiled
def vote(scores: np.ndarray, classes: int) -> np.ndarray:
    """`ClassMap.decision` for one-vs-one."""
    votes, sums = np.zeros((len(scores), classes)), np.zeros((len(scores), classes))
    for row in range(len(scores)):
        unit = 0
        for negative in range(classes):
            for positive in range(negative + 1, classes):
                score = scores[row, unit]
                votes[row, positive if score > 0 else negative] += 1
                sums[row, positive] += score
                sums[row, negative] -= score
                unit += 1
    return votes + sums / (3 * (np.abs(sums) + 1))


def _on_all_cores(rows: np.ndarray, w: np.ndarray, worth: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), len(worth)))
    parallel_for(
        lambda part: _scores(rows[part], w, worth, out[part]), len(rows), len(rows) * w.size
    )
    return out


@compiled
def _best_by(scores: np.ndarray, bias: np.ndarray, lead: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best unit, and whether it leads by no more than `lead`."""
    best, close = np.zeros(len(scores), np.int64), np.empty(len(scores), np.bool_)
    for row in range(len(scores)):
        first = second = -np.inf
        for unit in range(len(bias)):
            score = scores[row, unit] + bias[unit]
            best[row] = unit if score > first else best[row]
            first, second = max(first, score), max(second, min(first, score))
        close[row] = first - second <= lead
    return best, close


@compiled
def _as_digits(weight: np.ndarray, places: int) -> tuple[np.ndarray, np.ndarray]:
    """int16 [units · places, features], and what each digit is worth [units, places]."""
    digits = np.empty((len(weight) * places, weight.shape[1]), np.int16)
    worth = np.empty((len(weight), places))
    for unit in range(len(weight)):
        rest = weight[unit].copy()
        exponent = max(math.frexp(np.abs(rest).max())[1], -900)
        for place in range(places):
            worth[unit, place] = math.ldexp(2.0, exponent) / BASE ** (place + 1)
            whole = np.rint(rest / worth[unit, place])
            digits[unit * places + place] = whole
            rest -= whole * worth[unit, place]
    return digits, worth


@compiled
def _scores(x: np.ndarray, w: np.ndarray, worth: np.ndarray, out: np.ndarray) -> None:
    units, places = worth.shape
    every, sums = np.arange(len(w)), np.empty(4 * places)
    for start in range(0, len(x), 64):
        for first in range(0, units, 4):  # the weights of four units stay in cache for these rows
            some = every[first * places : (first + 4) * places]
            for row in range(start, min(start + 64, len(x))):
                score_row(w, some, len(some), x, row, min(row + 2, len(x) - 1), sums)
                for k in range(min(4, units - first)):
                    score = 0.0
                    for place in range(places):
                        score += sums[k * places + place] * worth[first + k, place]
                    out[row, first + k] = score
