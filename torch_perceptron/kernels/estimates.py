"""Rough scores from a matrix product in few bits, with a bound on how far they can be off."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .jit import compiled

WORTH_ONEDNN = 2**23  # multiplications
HAS_BFLOAT16 = bool(
    torch.cpu.get_capabilities().get("avx512_bf16")
    and torch.backends.mkldnn.is_available()
    and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # ONEDNN_MAX_CPU_ISA may forbid it
)
UNITS_TO_REPAY_BFLOAT16 = 256  # it is twice as fast as float32, but leaves more close calls
MOST_CLOSE_CALLS, SAMPLED_ROWS = 0.02, 4  # a share of the units, judged on these rows
STEPS_BEFORE_RETRY = 16
BFLOAT16_GRAIN = 2.0**-8


def estimate(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer. oneDNN's is up to twice as fast as the usual one on AMD's cores."""
    with torch.autocast("cpu", enabled=False):
        if len(x) * weight.numel() < WORTH_ONEDNN or not torch.backends.mkldnn.is_available():
            return torch.nn.functional.linear(x, weight, bias)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def rounding_bound(
    x_lengths: np.ndarray, w_lengths: np.ndarray, bias: np.ndarray, features: int
) -> np.ndarray:
    """How far `estimate` can be off for each row; infinite outside float32's comfortable range."""
    longest = float(w_lengths.max())
    if not 1e-15 < longest < 1e15:
        return np.full(len(x_lengths), np.inf)
    size = x_lengths * np.float64(longest) + np.float64(np.abs(bias).max())
    precision = (features + 8) * 2.0**-24
    if torch.backends.mkldnn.matmul.fp32_precision not in ("none", "ieee"):  # type: ignore[attr-defined]
        precision += 2.0**-6  # the user lets torch round the factors to bfloat16
    in_range = (x_lengths < 1e15) & (x_lengths > 1e-15)
    return np.where(in_range & (size < 1e30), precision * size, np.inf)


class Rounded(NamedTuple):
    values: np.ndarray  # [rows, features], rounded to float32
    lengths: np.ndarray  # [rows]
    lost: np.ndarray  # [rows], the length of what bfloat16 would round off


class Product:
    """Scores batches for the joint rule, which keeps the copies `x` and `w` up to date."""

    def __init__(self, rows: int, units: int, features: int) -> None:
        self.x, self.w = (
            Rounded(np.empty((count, features), np.float32), np.zeros(count), np.zeros(count))
            for count in (rows, units)
        )
        self._may_be_coarse = HAS_BFLOAT16 and units >= UNITS_TO_REPAY_BFLOAT16
        self._wait = 0  # steps until bfloat16 gets another try

    def estimate(self, rows: int, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Scores [rows, units]. Each is off by its row's error, plus a share of itself, at most."""
        x, w, bias = self.x, self.w, bias.clip(-1e38, 1e38).astype(np.float32)
        factors = [torch.from_numpy(part) for part in (x.values[:rows], w.values, bias)]
        error = rounding_bound(x.lengths, w.lengths, bias, x.values.shape[1])
        if self._may_be_coarse and self._wait == 0 and np.isfinite(error).all():
            # With x and w off by d and e, a score is off by d·w + x·e + d·e. The sums' error is
            # doubled to cover the slightly longer factors.
            lost = x.lost * w.lengths.max() + (x.lengths + x.lost) * w.lost.max()
            wider = 2 * error + lost + BFLOAT16_GRAIN * np.abs(bias).max()
            rough = estimate(*(part.bfloat16() for part in factors)).float().numpy()
            if _share_of_close_calls(rough, wider) <= MOST_CLOSE_CALLS:
                return rough, wider, BFLOAT16_GRAIN
            self._wait = STEPS_BEFORE_RETRY
        self._wait = max(0, self._wait - 1)
        return estimate(*factors).numpy(), error, 0.0


def _share_of_close_calls(rough: np.ndarray, error: np.ndarray) -> float:
    some = min(len(rough), SAMPLED_ROWS)
    rough, error = rough[:some], error[:some]
    rival = np.partition(rough, -2)[:, -2]  # the best is most often the row's own class
    least = rival - 2 * (error + BFLOAT16_GRAIN * np.abs(rival))
    return np.count_nonzero(rough >= least[:, None]) / rough.size


@compiled
def round_rows(x: np.ndarray, rows: np.ndarray, out: Rounded) -> None:
    for at, row in enumerate(rows):
        round_row(x[row], out, at)


@partial(compiled, fastmath={"reassoc", "contract"})
def round_row(source: np.ndarray, out: Rounded, at: int) -> None:
    target, squares, lost = out.values[at], np.float32(0), np.float32(0)
    for j in range(len(target)):
        target[j] = value = np.float32(source[j])
        nearest = np.uint32((value.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
        squares, lost = squares + value * value, lost + (value - nearest) * (value - nearest)
    room = 1 + len(target) * 2.0**-23  # for the rounding of these sums
    out.lengths[at], out.lost[at] = room * math.sqrt(squares), room * math.sqrt(lost)
