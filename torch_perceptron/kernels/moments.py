"""Standardising, in one pass over the rows. `transforms.Standardize` has it in plain torch."""

import numpy as np

from .jit import compiled, parallel_for
from .simd import L2, prefetch

ROWS_AHEAD, LINES_AHEAD = 16, 16  # the CPU fetches the rest of a long row by itself
LARGEST = 2.0**50  # so that a wild value, and its square, stay finite in float32
DIVISION = 4  # costs as much as this many multiplications


@compiled
def add_sums(x: np.ndarray, origin: np.ndarray, total: np.ndarray, squares: np.ndarray) -> None:
    """Add each column's offsets from `origin` to `total`, and their squares to `squares`."""
    for row in range(len(x)):
        for j in range(len(origin)):
            offset = x[row, j] - origin[j]
            total[j] += offset
            squares[j] += offset * offset


def scaled(x: np.ndarray, rows: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """(x[rows] − mean) / std, as float32."""
    out = np.empty((len(rows), len(mean)), np.float32)
    parallel_for(lambda at: scale(x, rows[at], mean, std, out[at]), len(rows), DIVISION * out.size)
    return out


@compiled
def scale(
    x: np.ndarray, rows: np.ndarray, mean: np.ndarray, std: np.ndarray, out: np.ndarray
) -> None:
    line = 64 // x.itemsize
    for at in range(len(rows)):
        later = x[rows[min(at + ROWS_AHEAD, len(rows) - 1)]]
        for j in range(0, min(len(later), LINES_AHEAD * line), line):
            prefetch(later, j, L2)
        prefetch(later, len(later) - 1, L2)
        source, target = x[rows[at]], out[at]
        for j in range(len(mean)):
            target[j] = min(max((source[j] - mean[j]) / std[j], -LARGEST), LARGEST)
