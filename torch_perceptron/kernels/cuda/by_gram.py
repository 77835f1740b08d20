"""`by_unit` for rows of bytes and step units, on the card's integer matrix units."""

from typing import Any

import torch
import triton
import triton.language as tl

from .by_unit import LAST, NO_BATCH, _fill_queue, _suits
from .common import Launch, add_to_state

ROWS, DEPTH, WARPS, STAGES = 64, 128, 4, 3


def launch(shared: dict[str, Any]) -> Launch:
    columns = max(DEPTH, triton.next_power_of_2(shared["features"]))
    given = {k: v for k, v in shared.items() if k not in ("sample_weight", "SIGMOID")}
    given["digits"] = shared["order"].new_zeros(shared["units"], 16, columns, dtype=torch.int8)
    given |= {"ROWS": ROWS, "DEPTH": DEPTH, "COLUMNS": columns, "BLOCK": 256 * WARPS}
    return Launch(_epoch, shared["units"], given, {"num_warps": WARPS, "num_stages": STAGES})


@triton.jit(do_not_specialize=["rows", "units", "batch_size"])
def _epoch(
    x, labels, signs, weights, correction, order, numbers, queues, digits, stats, rows, units,
    batch_size, features, length,
    ROWS: tl.constexpr, DEPTH: tl.constexpr, COLUMNS: tl.constexpr, BLOCK: tl.constexpr,
):
    unit = tl.program_id(0).to(tl.int64)
    column = tl.max_contiguous(tl.arange(0, COLUMNS), 8)
    inside, own = column < features, unit * (features + 1)
    start = tl.load(weights + own + column, inside, 0)
    start_bias, constant = tl.load(weights + own + features), tl.load(numbers + 1)
    if ~_suits(start, start_bias, constant, rows, tl.int32):
        return
    margin = tl.floor(tl.minimum(tl.load(numbers), 2.0**62)).to(tl.int64)
    bias_input = constant.to(tl.int32)
    queue, ahead = queues + 2 * unit * length, tl.arange(0, ROWS)
    marks, digits = queue + length, digits + unit * 16 * COLUMNS
    count = _fill_queue(queue, marks, order, rows, labels, signs + unit, units, batch_size, BLOCK)
    tl.store(digits + 8 * COLUMNS + column, 1)

    w, bias = start.to(tl.int32), start_bias.to(tl.int32)
    before, bias_before, open_batch = w, bias, tl.full((), -1, tl.int32)
    late, bias_late = tl.zeros(w.shape, tl.int64), tl.zeros((), tl.int64)
    updates, mistakes = tl.zeros((), tl.int32), tl.zeros((), tl.int32)
    for first in range(0, count, ROWS):
        offset = _spell(digits, w, column, COLUMNS) + bias.to(tl.int64) * bias_input
        offset_before = _spell(digits + 4 * COLUMNS, before, column, COLUMNS)
        offset_before += bias_before.to(tl.int64) * bias_input
        tl.debug_barrier()
        live = first + ahead < count
        mark = tl.load(marks + first + ahead, live, 0)
        starts = tl.load(queue + first + ahead, live, 0).to(tl.int64) * features
        gram, parts = tl.zeros((ROWS, ROWS), tl.int32), tl.zeros((ROWS, 16), tl.int32)
        place = tl.arange(0, 16)[None, :]
        for slab in range(0, features, DEPTH):
            k = slab + tl.arange(0, DEPTH)
            tile = tl.load(x + starts[:, None] + k, k < features, 0)
            tile = (tile ^ 128).to(tl.int8, bitcast=True)
            gram = tl.dot(tile, tl.trans(tile), gram, out_dtype=tl.int32)
            parts = tl.dot(tile, tl.load(digits + place * COLUMNS + k[:, None]), parts, out_dtype=tl.int32)
        batch, sign = mark >> 1, 2 * (mark & 1) - 1
        stale = batch == open_batch
        mine = place // 4 == stale[:, None].to(tl.int32)
        score = tl.sum(tl.where(mine, parts.to(tl.int64) << (8 * (place % 4)), 0), 1)
        score += tl.where(stale, offset_before, offset)
        half = 128 * tl.sum(tl.where(place == 8, parts, 0), 1) + 8192 * DEPTH * tl.cdiv(features, DEPTH)
        gram += half[:, None] + half[None, :] + bias_input * bias_input
        key = _first_error(score, sign, margin, live, ROWS)
        while key < 2 * ROWS:
            at = key >> 1
            its_mark, row = tl.load(marks + first + at), tl.load(queue + first + at)
            its_batch, error = its_mark >> 1, 2 * (its_mark & 1) - 1
            change = error * tl.load(x + row.to(tl.int64) * features + column, inside, 0).to(tl.int32)
            overlap = tl.sum(tl.where(ahead[None, :] == at, gram, 0), 1)
            score += tl.where(batch > its_batch, error * overlap, 0)
            updates, mistakes = updates + 1, mistakes + (key & 1)
            key = _first_error(score, sign, margin, live & (ahead > at), ROWS)
            before = tl.where(its_batch == open_batch, before, w)
            bias_before = tl.where(its_batch == open_batch, bias_before, bias)
            w, bias, open_batch = w + change, bias + error * bias_input, its_batch
            late += its_batch.to(tl.int64) * change.to(tl.int64)
            bias_late += its_batch.to(tl.int64) * (error * bias_input)

    first_step, one = tl.load(numbers + 3), tl.arange(0, 1)
    add_to_state(weights, correction, own + column, inside, w, late, first_step)
    add_to_state(weights, correction, own + features + one, one == 0, bias, bias_late, first_step)
    tl.store(stats + 2 * unit, updates.to(tl.float64))
    tl.store(stats + 2 * unit + 1, mistakes.to(tl.float64))


@triton.jit
def _first_error(score, sign, margin, live, ROWS: tl.constexpr):
    lead = sign * score
    key = 2 * tl.arange(0, ROWS) + (lead <= 0)
    return tl.min(tl.where(live & (lead <= margin), key, 2 * ROWS))


@triton.jit
def _spell(digits, w, column, COLUMNS: tl.constexpr):
    for k in tl.static_range(4):
        tl.store(digits + k * COLUMNS + column, ((w + (0x808080 >> (24 - 8 * k))) >> (8 * k)).to(tl.int8))
    return 128 * tl.sum(w.to(tl.int64))
