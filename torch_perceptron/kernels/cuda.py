"""`eager.epoch` for CUDA, in Triton: one launch per epoch, and one program per unit.

A program queues up its own rows and scores them a tile at a time, on the bet that the weights will
not change. At the first error it finishes that batch, updates, and goes on from the batch's end.
All sums are float64, so whole numbers stay exact.
"""

from contextlib import nullcontext
from typing import Any, cast

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..rule import Rule, State
from .eager import Examples

# A program has a multiprocessor to itself, so its threads may take all the registers. Fused
# multiply-adds would let the lanes of one sum round differently, and disagree about a near-tie.
LAUNCH = {"num_warps": 8, "maxnreg": 255, "enable_fp_fusion": False}
QUEUE_BLOCK = 1024
QUEUED_AT_ONCE = 2**26  # units × rows; more than this takes several launches


def epoch(examples: Examples, order: Tensor, signs: Tensor, state: State, rule: Rule) -> Tensor:
    count = len(state.weights)
    batches, stats = max(1, QUEUED_AT_ONCE // (count * rule.batch_size)), 0
    # Triton launches on the current device's current stream, wherever the tensors are.
    with torch.cuda.device(order.device) if order.is_cuda else nullcontext():
        for piece in order.split(batches * rule.batch_size):
            arguments = launch_arguments(examples, piece, signs, state, rule)
            _epoch[(count,)](**arguments, **LAUNCH)
            stats, state = stats + arguments["stats"], state._replace(steps=state.steps + batches)
    return cast(Tensor, stats)


def launch_arguments(
    examples: Examples, order: Tensor, signs: Tensor, state: State, rule: Rule
) -> dict[str, Any]:
    count, features = len(state.weights), examples.x.shape[1]
    columns = min(max(triton.next_power_of_2(features), 16), 512)
    # What fits the registers. Rows whose width is no multiple of 16 cannot be read as vectors.
    light = features % 16 == 0 and examples.x.dtype != torch.float64
    tile_rows = 32 if columns <= 64 else 16 if light else 8
    batch_size = max(1, min(rule.batch_size, len(order)))
    selective = not bool(signs.all())
    return {
        **examples._asdict(),
        "signs": signs,
        "weights": state.weights,
        "correction": state.correction,
        "order": order,
        # A Python float would reach the kernel as float32.
        "numbers": state.weights.new_tensor([rule.margin, rule.bias_input, rule.gain, state.steps]),
        "queues": order.new_empty(count, len(order), dtype=torch.int32) if selective else None,
        "errors": state.weights.new_empty(count, batch_size + tile_rows),
        "stats": state.weights.new_empty(count, 2),
        "rows": len(order),
        "units": count,
        "batch_size": batch_size,
        "features": features,
        "SIGMOID": rule.sigmoid,
        "ROWS": tile_rows,
        "COLUMNS": columns,
        "BLOCK": QUEUE_BLOCK,
    }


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
    queues: tl.tensor,  # [units, rows] scratch; None if every unit takes every row
    errors: tl.tensor,  # [units, batch_size + ROWS] scratch
    stats: tl.tensor,
    rows: tl.tensor,
    units: tl.tensor,
    batch_size: tl.tensor,
    features: tl.tensor,
    SIGMOID: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    unit = tl.program_id(0).to(tl.int64)  # rows are int64 too, so no offset wraps at 2³¹
    margin, bias_input = tl.load(numbers), tl.load(numbers + 1)
    gain, first_step = tl.load(numbers + 2), tl.load(numbers + 3)
    signs += unit
    errors += unit * (batch_size + ROWS)
    weights += unit * (features + 1)
    bias, bias_correction = tl.load(weights + features), tl.zeros((), tl.float64)
    if correction is not None:
        correction += unit * (features + 1)
        bias_correction = tl.load(correction + features)
    count = rows
    if queues is not None:
        queues += unit * rows
        count = _fill_queue(queues, order, rows, labels, signs, units, BLOCK)
    tl.debug_barrier()

    updates, squared_error = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.float64)
    error_sum = tl.zeros((ROWS,), tl.float64)  # not yet applied
    start, tile = tl.zeros((), tl.int32), tl.zeros((), tl.int32)  # entries of the queue
    first_error, end = rows, rows  # places in `order`; `end` closes the first error's batch
    while tile < count:
        entry = tile + tl.arange(0, ROWS)
        place = _places(queues, entry, count, rows)
        live = place < end
        row = tl.load(order + place, live, 0)
        sign = tl.load(signs + tl.load(labels + row) * units).to(tl.float64)
        score = _score(weights, x, row, live, features, ROWS, COLUMNS) + bias * bias_input
        if SIGMOID:
            error = (sign + 1) / 2 - 1 / (1 + tl.exp(tl.minimum(-gain * score, 709.0)))
            loss = error * error
        else:
            error = tl.where(sign * score > margin, 0.0, sign)
            loss = tl.where(sign * score > 0, 0.0, sign * sign)
        if sample_weight is not None:
            error *= tl.load(sample_weight + row)

        first_error = tl.minimum(first_error, tl.min(tl.where(live & (error != 0), place, rows)))
        end = first_error + tl.minimum(batch_size - first_error % batch_size, rows - first_error)
        live = place < end  # rows of later batches will be scored again, with the new weights
        error = tl.where(live, error, 0.0)
        tl.store(errors + (entry - start), error, live)
        updates += (error != 0).to(tl.int32)
        error_sum += error
        squared_error += tl.where(live, loss, 0.0)
        taken = tl.sum(live.to(tl.int32))
        tile += taken

        if (first_error < rows) & ((taken < ROWS) | (tile == count)):  # the batch is complete
            step = first_step + (first_error // batch_size).to(tl.float64)
            tl.debug_barrier()  # all threads see the errors, and have finished with the weights
            _update(
                weights,
                correction,
                step,
                x,
                order,
                queues,
                errors,
                start,
                tile,
                features,
                ROWS,
                COLUMNS,
            )
            tl.debug_barrier()
            change = tl.sum(error_sum) * bias_input
            bias += change
            bias_correction += step * change
            error_sum = tl.zeros((ROWS,), tl.float64)
            first_error, end = rows, rows
        start = tl.where(
            first_error == rows, tile, start
        )  # tiles with no error need no second look

    tl.store(weights + features, bias)
    if correction is not None:
        tl.store(correction + features, bias_correction)
    tl.store(stats + 2 * unit, tl.sum(updates).to(tl.float64))
    tl.store(stats + 2 * unit + 1, tl.sum(squared_error))


@triton.jit
def _fill_queue(
    queue: tl.tensor,
    order: tl.tensor,
    rows: tl.tensor,
    labels: tl.tensor,
    signs: tl.tensor,
    units: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Write the places of this unit's rows in `order` to `queue`, and return their number."""
    count, start = tl.zeros((), tl.int32), tl.zeros((), tl.int32)
    while start < rows:
        place = start + tl.arange(0, BLOCK)
        row = tl.load(order + place, place < rows, 0)
        mine = (place < rows) & (tl.load(signs + tl.load(labels + row) * units) != 0)
        tl.store(queue + count + tl.cumsum(mine.to(tl.int32), 0) - 1, place, mine)
        count += tl.sum(mine.to(tl.int32))
        start += BLOCK
    return count


@triton.jit
def _places(queue: tl.tensor, entry: tl.tensor, count: tl.tensor, beyond: tl.tensor) -> tl.tensor:
    place = entry
    if queue is not None:
        place = tl.load(queue + entry, entry < count, 0)
    return tl.where(entry < count, place, beyond)


@triton.jit
def _load_tile(
    x: tl.tensor, row: tl.tensor, wanted: tl.tensor, column: tl.tensor, features: tl.tensor
) -> tl.tensor:
    inside = wanted[:, None] & (column < features)[None, :]
    return tl.load(x + row[:, None] * features + column[None, :], inside, 0).to(tl.float64)


@triton.jit
def _score(
    weights: tl.tensor,
    x: tl.tensor,
    row: tl.tensor,
    live: tl.tensor,
    features: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    score, first = tl.zeros((ROWS,), tl.float64), tl.zeros((), tl.int32)
    while first < features:
        column = tl.multiple_of(first, COLUMNS) + tl.arange(0, COLUMNS)
        w = tl.load(weights + column, column < features, 0)
        score += tl.sum(_load_tile(x, row, live, column, features) * w[None, :], 1)
        first += COLUMNS
    return score


@triton.jit
def _update(
    weights: tl.tensor,
    correction: tl.tensor,
    step: tl.tensor,
    x: tl.tensor,
    order: tl.tensor,
    queue: tl.tensor,
    errors: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    features: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """weights += Σ error · x over part of the queue. Only the rows with an error are read."""
    first = tl.zeros((), tl.int32)
    while first < features:
        column = tl.multiple_of(first, COLUMNS) + tl.arange(0, COLUMNS)
        change, tile = tl.zeros((COLUMNS,), tl.float64), start
        while tile < stop:
            entry = tile + tl.arange(0, ROWS)
            row = tl.load(order + _places(queue, entry, stop, 0))
            error = tl.load(errors + (entry - start), entry < stop, 0)
            change += tl.sum(error[:, None] * _load_tile(x, row, error != 0, column, features), 0)
            tile += ROWS
        inside = column < features
        tl.store(weights + column, tl.load(weights + column, inside) + change, inside)
        if correction is not None:
            tl.store(
                correction + column, tl.load(correction + column, inside) + step * change, inside
            )
        first += COLUMNS


def try_launch(device: torch.device) -> None:
    """Raises whatever stops Triton here: an old GPU, no C compiler, no Python headers."""
    index = torch.zeros(1, dtype=torch.int64, device=device)
    weights = index.new_zeros(1, 2, dtype=torch.float64)
    examples, signs = (
        Examples(weights.new_ones(1, 1), index),
        index.new_ones(1, 1, dtype=torch.int8),
    )
    epoch(examples, index, signs, State(weights), Rule())
