"""Scores for prediction: x @ weight.T in float64, with no float copy of x on the CPU."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..utils.arrays import (
    Array,
    aligned_zeros,
    as_rows,
    is_on_gpu,
    is_sparse,
    slices,
    used_columns,
)
from ..utils.errors import InputError
from .estimates import estimate, rounding_bound
from .jit import TOY_WORK, compiled, is_worth_compiling, parallel_for
from .rows import as_by_feature, for_kernel, locate, score_row
from .simd import LANES

AT_ONCE = 2**25  # values; a block may need converting to float64
IN_CACHE = 2**19  # values
DIGITS, BASE = 3, 2.0**15  # as three int16 digits, weights keep 44 bits of the unit's largest
ROWS_TO_REPAY_DIGITS = 32
MOST_AS_DIGITS = 2**14  # weights for each row: splitting more costs more than it saves
ROWS_TO_REPAY_ESTIMATES = 256
UNITS_TO_REPAY_BLAS = 32


def scores(x: Array, weight: Array) -> np.ndarray:
    """float64 [rows, units], computed where x is."""
    w = weight.numpy(force=True) if isinstance(weight, Tensor) else weight
    if is_sparse(x):
        return _sparse(as_rows(x), w)
    count, w = x.shape[0], np.ascontiguousarray(w, np.float64)
    if count * w.size <= TOY_WORK // 8 and type(x) is np.ndarray and x.itemsize <= 8:
        with np.errstate(all="ignore"):  # the callers look for NaN
            return x.dot(w.T)
    if count > (size := max(1, AT_ONCE // x.shape[1])):
        return np.concatenate([scores(x[part], w) for part in slices(count, size)])
    if _lies_by_column(x):  # a product reads it as it lies, far sooner than it could be turned
        return _product(torch.from_dlpack(x), w)
    tensor = as_rows(x)
    as_digits = tensor.dtype == torch.uint8 and w.size <= MOST_AS_DIGITS * count
    many = min(len(w), count) >= UNITS_TO_REPAY_BLAS and not as_digits
    if not tensor.is_cpu:
        return (tensor.double() @ as_rows(w).to(tensor.device).T).cpu().numpy()
    if many or not is_worth_compiling(count * w.size, _scores):
        return _product(tensor, w)
    rows = tensor.numpy()
    if as_digits and count >= ROWS_TO_REPAY_DIGITS:
        return _on_all_cores(rows, *_as_digits(w, DIGITS))  # int16 products beat float64 ones
    return _on_all_cores(rows, w, np.ones((len(w), 1)))


def best_unit(x: Array, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """(scores + bias).argmax(1). Rough scores settle most rows; close calls are scored in full."""
    plenty = x.shape[0] >= ROWS_TO_REPAY_ESTIMATES and not is_sparse(x)
    plenty &= len(weight) >= UNITS_TO_REPAY_BLAS or not _lies_by_column(x)
    x = as_rows(x) if plenty else x
    if plenty and x.dtype == torch.uint8:
        digit, worth, bound = as_rough_digit(weight)
        rough, error = _on_all_cores(x.numpy(), digit, worth), np.full(len(x), bound)
    elif plenty and len(weight) >= UNITS_TO_REPAY_BLAS:
        x32, w32 = x.float(), as_rows(weight).float()
        rough = estimate(x32, w32).numpy()
        lengths = (torch.linalg.vector_norm(part, dim=1).numpy() for part in (x32, w32))
        error = rounding_bound(*lengths, np.zeros(1, np.float32), x.shape[1])  # type: ignore[call-arg]
    else:
        return (scores(x, weight) + bias).argmax(1)
    best, close = np.zeros(len(x), np.int64), np.empty(len(x), np.bool_)
    bias = np.ascontiguousarray(bias, np.float64)
    parallel_for(
        lambda p: _best(rough[p], bias, error[p], best[p], close[p]), len(x), 4 * rough.size
    )
    if close.any():
        best[close] = (scores(x.numpy()[close], weight) + bias).argmax(1)
    return best


def check_finite(x: Array, source: object, *, allow_nan: bool = False) -> None:
    if not (x.is_floating_point() if isinstance(x, Tensor) else x.dtype.kind == "f"):
        return
    if is_sparse(x):
        if not np.isfinite(as_rows(x).data).all():
            raise InputError(f"{source} contains NaN or infinity")
        return
    if is_on_gpu(x):
        suspects = (~x.sum(1, dtype=torch.float32).isfinite()).nonzero()[:, 0].cpu().numpy()
    elif isinstance(x, np.ndarray) and np.isfortran(x) and not _not_finite(x.T).any():
        return
    else:
        suspects = np.flatnonzero(_not_finite(x))
    for part in slices(len(suspects), 2**20 // x.shape[1]):
        values = as_rows(x[suspects[part]]).cpu().numpy()
        for row, column in np.argwhere(np.isinf(values) if allow_nan else ~np.isfinite(values))[:1]:
            value = "NaN" if np.isnan(values[row, column]) else "infinity"
            where = f"row {suspects[part][row] + 1}, column {column + 1}"
            raise InputError(f"{source} contains {value} in {where}")


def as_rough_digit(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """One digit of each weight, its worth, and how far a row of bytes' score can then be off."""
    digit, worth = _as_digits(np.ascontiguousarray(weight, np.float64), 1)
    return digit, worth, worth.max() / 2 * 255 * weight.shape[1]


def _product(x: Tensor, w: np.ndarray) -> np.ndarray:
    out, weight = np.empty((len(x), len(w))), as_rows(w)
    for part in slices(len(x), max(ROWS_TO_REPAY_ESTIMATES, IN_CACHE // max(w.shape))):
        rows, target = x[part].double(), torch.from_numpy(out[part])
        if len(w) < x.shape[1]:  # BLAS is then up to three times as fast this way round
            target.copy_((weight @ rows.T).T)
        else:
            torch.mm(rows, weight.T, out=target)
    return out


def _not_finite(x: Array) -> np.ndarray:
    """For each row. 0 · x is 0 unless x is infinite or NaN, and scoring is the fastest pass."""
    return scores(x, np.zeros((1, x.shape[1])))[:, 0] != 0


def _lies_by_column(x: Array) -> bool:
    """As a data frame's floats do."""
    is_float = isinstance(x, np.ndarray) and x.dtype in ("f4", "f8") and x.flags.aligned
    return is_float and x.itemsize == x.strides[0] < x.strides[1]


def _sparse(x: Any, weight: np.ndarray) -> np.ndarray:
    if x.nnz < weight.shape[1] // 8:  # few entries: fetch just their weights
        used, x = used_columns(x)
        weight = weight[:, used]
    weight = weight.copy() if min(weight.strides) < 0 else weight  # torch cannot take those
    w = as_by_feature(torch.from_numpy(np.require(weight, np.float64, "W"))).numpy()
    out, rows, every = np.empty((x.shape[0], len(w))), for_kernel(x, len(w)), np.arange(len(w))

    def score(part: slice) -> None:
        _sparse_scores(rows, w, every, part.start, out[part], np.empty(len(w) + LANES))

    parallel_for(score, len(out), x.nnz * max(LANES, len(w)))
    return out


def _on_all_cores(rows: np.ndarray, w: np.ndarray, worth: np.ndarray) -> np.ndarray:
    out, every = np.empty((len(rows), len(worth))), np.arange(len(w))

    def score(part: slice) -> None:
        _scores(rows[part], w, worth, every, out[part], np.empty(4 * DIGITS))

    parallel_for(score, len(rows), len(rows) * w.size)
    return out


def _as_digits(weight: np.ndarray, places: int) -> tuple[np.ndarray, np.ndarray]:
    """Padded int16 [units · places, features], and what each digit is worth [units, places]."""
    digits = aligned_zeros(len(weight) * places, weight.shape[1], np.int16)
    worth = np.empty((len(weight), places))
    _split_digits(weight, digits, worth, np.empty(weight.shape[1]))
    return digits, worth


@compiled
def _split_digits(
    weight: np.ndarray, digits: np.ndarray, worth: np.ndarray, rest: np.ndarray
) -> None:
    units, places = worth.shape
    for unit in range(units):
        largest = 1e-270
        for j in range(len(rest)):
            rest[j] = weight[unit, j]
            largest = abs(rest[j]) if abs(rest[j]) > largest else largest
        value = math.ldexp(2.0, math.frexp(largest)[1])
        for place in range(places):
            worth[unit, place] = value = value / BASE
            for j in range(len(rest)):
                whole = np.rint(rest[j] * (1 / value))  # a power of two
                digits[unit * places + place, j] = whole
                rest[j] -= whole * value


@compiled
def _best(
    rough: np.ndarray, bias: np.ndarray, error: np.ndarray, best: np.ndarray, close: np.ndarray
) -> None:
    """Each row's best unit, and whether errors of that size could have hidden a better one."""
    for row in range(len(rough)):
        first = second = -np.inf
        for unit in range(len(bias)):
            score = rough[row, unit] + bias[unit]
            if len(bias) < UNITS_TO_REPAY_BLAS or score > second:  # among many, that is rare
                best[row] = unit if score > first else best[row]
                first, second = max(first, score), max(second, min(first, score))
        close[row] = not first - second > 2 * error[row]


@compiled
def _scores(
    x: np.ndarray, w: np.ndarray, worth: np.ndarray, every: np.ndarray, out: np.ndarray, sums: Any
) -> None:
    units, places = worth.shape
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


@compiled
def _sparse_scores(
    x: Any, w: np.ndarray, every: np.ndarray, first: int, out: np.ndarray, sums: np.ndarray
) -> None:
    for at in range(len(out)):
        row = locate(x, np.uint64(first + at))
        score_row(w, every, len(w), x, row, row, sums)
        for unit in range(len(w)):
            out[at, unit] = sums[unit]
