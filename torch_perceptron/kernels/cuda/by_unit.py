"""A program for each unit, with its weights in registers. This suits small batches.

A program queues up its own rows and scores them a tile at a time, on the bet that the weights will
not change. At the first error it finishes that batch, updates, and goes on from the batch's end.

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
from .common import Chip, Launch, error_and_loss, run

QUEUE_BLOCK = 1024
QUEUED_AT_ONCE = 2**25  # units × rows; more than this takes several launches
MOST_ROWS = 2**22  # in a launch: at 255 each, their updates leave half of int32 for the weights
TILE_BYTES = 2**15
LAST = tl.constexpr(2**31 - 1)  # of int32; as a batch's number, none
GROUP = tl.constexpr(16)  # neighbouring products are summed in the weights' type, by one thread
LARGEST = tl.constexpr((2**31 - 1) // (16 * 255))  # the weight for which that sum fits int32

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
    shared = given | {
        "queues": given["order"].new_empty(units, given["rows"]),
        "stats": given["weights"].new_full((units, 2), -1),
        "COLUMNS": max(16, triton.next_power_of_2(x.shape[1])),
        "BLOCK": QUEUE_BLOCK,
    }
    # Fused multiply-adds would let the lanes of one sum round differently, and disagree about a
    # near-tie. A program has a multiprocessor to itself, so it may take all the registers.
    options = {"num_warps": 8, "enable_fp_fusion": False} | ({} if chip.amd else {"maxnreg": 255})
    variants = ({"WEIGHT": w, "SUM": s, "ROWS": _tile_rows(x.shape[1], w)} for w, s in kinds)
    return [Launch(_epoch, units, shared | variant, options) for variant in variants]


def _tile_rows(features: int, weight: Any) -> int:
    """As many as fit the registers. A width that is no multiple of 16 is not read as vectors."""
    fitting = TILE_BYTES // (triton.next_power_of_2(features) * weight.primitive_bitwidth // 8)
    return min(16, 2 * fitting) if features % 16 == 0 and weight != tl.float64 else min(8, fitting)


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
    queues: tl.tensor,  # int64 [units, rows] scratch
    stats: tl.tensor,  # negative until a launch has trained the unit
    rows: tl.tensor,
    units: tl.tensor,
    batch_size: tl.tensor,
    features: tl.tensor,
    WEIGHT: tl.constexpr,
    SUM: tl.constexpr,
    SIGMOID: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    unit = tl.program_id(0).to(tl.int64)  # rows are int64 too, so no offset wraps at 2³¹
    column = tl.arange(0, COLUMNS)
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
    queue = queues + unit * rows
    count = _fill_queue(queue, order, rows, labels, signs + unit, units, batch_size, BLOCK)
    tl.debug_barrier()

    w, bias = start.to(WEIGHT), start_bias.to(WEIGHT)
    change, bias_change = tl.zeros_like(w), tl.zeros_like(bias)  # of the batch, not yet applied
    late, bias_late = tl.zeros(w.shape, SUM), tl.zeros((), SUM)  # Σ batch · change
    peak = tl.abs(w)
    updates, squared_error = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), WEIGHT)
    done, erring = tl.zeros((), tl.int32), tl.full((), LAST, tl.int32)  # the first error's batch
    while done < count:
        at = done + tl.arange(0, ROWS)
        entry = tl.load(queue + at, at < count, 0)
        row, batch = (entry >> 1) & LAST, (entry >> 32).to(tl.int32)
        sign = (2 * (entry & 1) - 1).to(WEIGHT)
        tile = tl.load(x + row[:, None] * features + column, inside, 0).to(WEIGHT)
        groups = tl.sum(tl.reshape(tile * w, (ROWS, COLUMNS // GROUP, GROUP)), 2)
        score = tl.sum(groups.to(SUM), 1) + bias.to(SUM) * bias_input
        error, loss = error_and_loss(score, sign, margin, gain, SIGMOID)
        if sample_weight is not None:
            error *= tl.load(sample_weight + row).to(WEIGHT)

        erring = tl.minimum(erring, tl.min(tl.where((at < count) & (error != 0), batch, LAST)))
        live = (at < count) & (batch <= erring)  # later batches are scored again, after the update
        error, taken = tl.where(live, error, 0), tl.sum(live.to(tl.int32))
        updates += (error != 0).to(tl.int32)
        squared_error += tl.where(live, loss, 0)
        done += taken
        if erring < LAST:
            change += tl.sum(error[:, None] * tile, 0)
            bias_change += tl.sum(error) * bias_input
            if (taken < ROWS) | (done == count):  # the batch is complete
                w, bias = w + change, bias + bias_change
                peak = tl.maximum(peak, tl.abs(w))
                late += erring.to(SUM) * change.to(SUM)
                bias_late += erring.to(SUM) * bias_change.to(SUM)
                change, bias_change = tl.zeros_like(w), tl.zeros_like(bias)
                erring = tl.full((), LAST, tl.int32)

    if WEIGHT.is_int():  # noqa: SIM102 (the first test is made when compiling)
        if tl.max(peak) > LARGEST:  # a score may have overflowed, so nothing is kept
            return
    first_step, one = tl.load(numbers + 3), tl.arange(0, 1)
    _store(weights, correction, own + column, inside, w, late, first_step)
    _store(weights, correction, own + features + one, one == 0, bias, bias_late, first_step)
    tl.store(stats + 2 * unit, tl.sum(updates).to(tl.float64))
    tl.store(stats + 2 * unit + 1, tl.sum(squared_error).to(tl.float64))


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
    order: tl.tensor,
    rows: tl.tensor,
    labels: tl.tensor,
    signs: tl.tensor,
    units: tl.tensor,
    batch_size: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """An entry for each of the unit's rows, and their number: 32 bits of batch, 31 of row, sign."""
    count, start = tl.zeros((), tl.int32), tl.zeros((), tl.int32)
    while start < rows:
        place = start + tl.arange(0, BLOCK)
        row = tl.load(order + place, place < rows, 0)
        sign = tl.load(signs + tl.load(labels + row) * units, place < rows, 0)
        entry = ((place // batch_size).to(tl.int64) << 32) | (row << 1) | (sign > 0).to(tl.int64)
        mine = (sign != 0).to(tl.int32)
        tl.store(queue + count + tl.cumsum(mine, 0) - 1, entry, sign != 0)
        count += tl.sum(mine)
        start += BLOCK
    return count


@triton.jit
def _store(
    weights: tl.tensor,
    correction: tl.tensor,
    at: tl.tensor,
    inside: tl.tensor,
    w: tl.tensor,
    late: tl.tensor,
    first_step: tl.tensor,
) -> None:
    """Add what the launch has changed to the float64 state."""
    start = tl.load(weights + at, inside, 0)
    change = w.to(tl.float64) - start.to(w.dtype).to(tl.float64)
    before = tl.zeros_like(start)
    if correction is not None:
        before = tl.load(correction + at, inside, 0)
    tl.debug_barrier()  # several threads may read one value, and one of them writes it
    tl.store(weights + at, start + change, inside)
    if correction is not None:
        tl.store(correction + at, before + first_step * change + late.to(tl.float64), inside)
