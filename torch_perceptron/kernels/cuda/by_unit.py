"""A program for each unit, with its weights in registers. This suits small batches.

A program queues up its own rows and scores them a tile at a time, on the bet that the weights will
not change. After a batch with an error it updates, and scores the tile again. Each thread keeps the
same few columns of every row, so threads meet only to add up the scores.

One source is compiled for three kinds of sums: integers for bytes, float32 for fractions, and
float64, at which most cards are slow. A unit whose weights do not suit the first two leaves itself
to a float64 launch that follows, so the host never waits to look at them.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...rule import Rule, State
from ..eager import Examples
from .common import Chip, Launch, add_to_state, error_and_loss, run

QUEUED_AT_ONCE = 2**25  # units × rows; more than this takes several launches
MOST_ROWS = 2**22  # in a launch: at 255 each, their updates leave half of int32 for the weights
LAST = tl.constexpr(2**31 - 1)  # of int32
NO_BATCH = tl.constexpr(2**30 - 1)

# The types of the weights, and of the scores and the average's correction.
INTEGERS, SINGLE, DOUBLE = (tl.int32, tl.int64), (tl.float32, tl.float32), (tl.float64, tl.float64)


def epoch(
    examples: Examples, order: Tensor, signs: Tensor | None, state: State, rule: Rule
) -> Tensor:
    rows = min(MOST_ROWS, QUEUED_AT_ONCE // len(state.weights))
    return run(launches, max(1, rows // rule.batch_size), examples, order, signs, state, rule)


def launches(given: dict[str, Any], examples: Examples, chip: Chip) -> list[Launch]:
    """One for the cheapest sums that may do, and then one for float64."""
    x, units, sigmoid = examples.x, given["units"], given["SIGMOID"]
    kinds = [DOUBLE]
    if x.dtype == torch.uint8 and examples.sample_weight is None and not sigmoid:
        kinds.insert(0, INTEGERS)
    elif x.dtype != torch.float64 and (examples.fractional or sigmoid):
        kinds.insert(0, SINGLE)
    length = (given["rows"] // 16 + 4) * 16  # tiles are read ahead, past the queue's end
    shared = given | {
        "queues": given["order"].new_empty(units, 2, length, dtype=torch.int32),
        "stats": given["weights"].new_full((units, 2), -1),
        "length": length,
    }
    return [_launch(shared, *kind, chip) for kind in kinds]


def _launch(shared: dict[str, Any], weight: Any, sums: Any, chip: Chip) -> Launch:
    """A thread takes 32 bytes of the weights if it can, and as many rows as fit its registers.

    Fewer fit if the width is no multiple of 16, because such rows are not read as vectors.
    """
    columns, size = max(32, triton.next_power_of_2(shared["features"])), weight.itemsize
    warps = min(8, max(1, columns * size // (32 * 32)))
    own = columns // (32 * warps)
    variant = {"WEIGHT": weight, "SUM": sums, "COLUMNS": columns, "OWN": own, "BLOCK": 256 * warps}
    room = 16 if weight == tl.float64 else 32 if shared["features"] % 16 else 64  # tile values
    variant["ROWS"] = min(8, room // own)
    # Fused multiply-adds would let the lanes of one sum round differently, and disagree about a
    # near-tie. A program has a multiprocessor to itself, so it may take all the registers.
    options = {"num_warps": warps, "enable_fp_fusion": False}
    options |= {} if chip.amd else {"maxnreg": 255}
    return Launch(_epoch, shared["units"], shared | variant, options)


@triton.jit(do_not_specialize=["rows", "units", "batch_size"])
def _epoch(
    x: tl.tensor,
    labels: tl.tensor,
    sample_weight: tl.tensor,
    signs: tl.tensor,
    weights: tl.tensor,
    correction: tl.tensor,
    order: tl.tensor,
    numbers: tl.tensor,
    queues: tl.tensor,  # int32 [units, 2, length] scratch
    stats: tl.tensor,  # negative until a launch has trained the unit
    rows: tl.tensor,
    units: tl.tensor,
    batch_size: tl.tensor,
    features: tl.tensor,
    length: tl.tensor,
    WEIGHT: tl.constexpr,
    SUM: tl.constexpr,
    SIGMOID: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    OWN: tl.constexpr,  # columns of a thread
    BLOCK: tl.constexpr,
) -> None:
    unit = tl.program_id(0).to(tl.int64)  # rows are int64 too, so no offset wraps at 2³¹
    # A warp's products are summed in int32, which takes one instruction, and the warps' in int64.
    GROUP: tl.constexpr = 32 * OWN if WEIGHT.is_int() else COLUMNS
    column = GROUP * tl.arange(0, COLUMNS // GROUP)[:, None] + tl.arange(0, GROUP)
    inside, own = column < features, unit * (features + 1)
    start = tl.load(weights + own + column, inside, 0)
    start_bias = tl.load(weights + own + features)
    limit, constant = tl.load(numbers), tl.load(numbers + 1)
    suits = _suits(start, start_bias, constant, rows, WEIGHT)
    if (tl.load(stats + 2 * unit) >= 0) | ~suits:
        return
    if WEIGHT.is_int():  # a whole score is above the margin if it is above its floor
        limit = tl.floor(tl.minimum(limit, 2.0**62))
    margin, bias_input, gain = limit.to(SUM), constant.to(WEIGHT), tl.load(numbers + 2).to(SUM)
    queue, ahead = queues + 2 * unit * length, tl.arange(0, ROWS)
    marks = queue + length
    count = _fill_queue(queue, marks, order, rows, labels, signs + unit, units, batch_size, BLOCK)
    tl.debug_barrier()

    w, bias = start.to(WEIGHT), start_bias.to(WEIGHT)
    change, bias_change = tl.zeros_like(w), tl.zeros_like(bias)  # of the batch, not yet applied
    late, bias_late = tl.zeros(w.shape, SUM), tl.zeros((), SUM)  # Σ batch · change
    peak = tl.abs(w)
    updates, squared_error = tl.zeros((), tl.int32), tl.zeros((), WEIGHT)
    applied, erring = tl.full((), -1, tl.int32), tl.full((), NO_BATCH, tl.int32)  # batches
    tile = _fetch(x, tl.load(queue + ahead), features, w, OWN).to(WEIGHT)
    mark, next_rows = tl.load(marks + ahead), tl.load(queue + ROWS + ahead)
    for first in range(0, count, ROWS):
        # Memory is slow to answer, so the next tile is asked for before this one is scored.
        next_tile = _fetch(x, next_rows, features, w, OWN)
        next_rows = tl.load(queue + first + 2 * ROWS + ahead)
        next_mark = tl.load(marks + first + ROWS + ahead)
        batch, sign = mark >> 1, (2 * (mark & 1) - 1).to(WEIGHT)
        unscored = first < count
        while unscored:
            score = tl.sum(tl.sum(tile * w, 2).to(SUM), 1) + bias.to(SUM) * bias_input
            error, loss = error_and_loss(score, sign, margin, gain, SIGMOID)
            wrong = (batch > applied) & (error != 0)
            erring = tl.minimum(erring, tl.min(tl.where(wrong, batch, NO_BATCH), 0))
            if erring < NO_BATCH:
                error = tl.where(batch == erring, error, 0)
                if sample_weight is not None:
                    error *= tl.load(sample_weight + tl.load(queue + first + ahead)).to(WEIGHT)
                updates += tl.sum((error != 0).to(tl.int32), 0)
                squared_error += tl.sum(tl.where(batch == erring, loss, 0), 0)
                change += tl.sum(error[:, None, None] * tile, 0)
                bias_change += tl.sum(error, 0) * bias_input
            unscored = erring < tl.max(batch, 0)
            if erring < tl.min(next_mark, 0) >> 1:  # the batch is complete
                w, bias = w + change, bias + bias_change
                peak = tl.maximum(peak, tl.abs(w))
                late += erring.to(SUM) * change.to(SUM)
                bias_late += erring.to(SUM) * bias_change.to(SUM)
                change, bias_change = tl.zeros_like(w), tl.zeros_like(bias)
                applied, erring = erring, tl.full((), NO_BATCH, tl.int32)
        tile, mark = next_tile.to(WEIGHT), next_mark

    if WEIGHT.is_int():
        largest = 255 * tl.sum(peak.to(SUM), 1)
        if tl.max(largest) > LAST:  # a group's sum may have overflowed, so nothing is kept
            return
    first_step, one = tl.load(numbers + 3), tl.arange(0, 1)
    add_to_state(weights, correction, own + column, inside, w, late, first_step)
    add_to_state(weights, correction, own + features + one, one == 0, bias, bias_late, first_step)
    tl.store(stats + 2 * unit, updates.to(tl.float64))
    tl.store(stats + 2 * unit + 1, squared_error.to(tl.float64))


@triton.jit
def _fetch(
    x: tl.tensor, rows: tl.tensor, features: tl.tensor, w: tl.tensor, OWN: tl.constexpr
) -> tl.tensor:
    """Rows in the shape of w. The hint makes the threads share out columns, and not rows."""
    column = tl.max_contiguous(tl.arange(0, w.numel), OWN)
    tile = tl.load(x + rows.to(tl.int64)[:, None] * features + column, column < features, 0)
    return tl.reshape(tile, (rows.shape[0], w.shape[0], w.shape[1]))


@triton.jit
def _suits(
    w: tl.tensor, bias: tl.tensor, bias_input: tl.tensor, rows: tl.tensor, WEIGHT: tl.constexpr
) -> tl.tensor:
    """Can this type hold the unit's weights, whatever the rows do to them?

    A row of bytes moves a weight by at most 255, so int32 weights cannot overflow. There are then
    under 2²⁴ rows, and Σ batch · change is under 2²⁴ · 2³¹, which int64 holds.
    """
    largest, suits = tl.maximum(tl.max(tl.abs(w)), tl.abs(bias)), rows >= 0
    if WEIGHT.is_int():
        suits = (tl.max(w - tl.floor(w)) == 0) & (bias == tl.floor(bias))
        suits &= (bias_input == tl.floor(bias_input)) & (bias_input <= 255)
        suits &= largest + 255 * rows.to(tl.int64) < LAST
    elif WEIGHT.is_fp32():
        suits = (largest < 1e20) & (bias_input < 1e12)
    return suits


@triton.jit
def _fill_queue(
    queue: tl.tensor,
    marks: tl.tensor,
    order: tl.tensor,
    rows: tl.tensor,
    labels: tl.tensor,
    signs: tl.tensor,
    units: tl.tensor,
    batch_size: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """List the unit's rows, mark each with 2 · batch + (sign > 0), and return their number."""
    count, start = tl.zeros((), tl.int32), tl.zeros((), tl.int32)
    while start < rows:
        place = tl.max_contiguous(start + tl.arange(0, BLOCK), 1)
        row = tl.load(order + place, place < rows, 0)
        sign = tl.load(signs + tl.load(labels + row) * units, place < rows, 0)
        mine = (sign != 0).to(tl.int32)
        at = count + tl.cumsum(mine, 0) - 1
        tl.store(queue + at, row, sign != 0)
        tl.store(marks + at, 2 * (place // batch_size) + (sign > 0), sign != 0)
        count += tl.sum(mine)
        start += BLOCK
    past = count + tl.arange(0, 64)
    tl.store(queue + past, 0, past < count + 48)
    tl.store(marks + past, 2 * NO_BATCH, past < count + 48)
    return count
