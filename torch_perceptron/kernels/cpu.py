"""`eager.epoch` for the CPU, in Numba.

Each row is read once and scored by the units that want it. Errors are noted, and applied when the
batch is full, so a row that is right costs nothing more. Threads share out the units.
Whole weights on byte inputs are held as int16, which is four times as fast as float64. A unit that
outgrows int16 gets a second row, of carries: its weights are low + CARRY · high.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..rule import Rule, State
from .eager import Examples
from .jit import compiled, inlined, parallel_for
from .simd import dots, score_row

ROOMY = 32767 - 255  # an int16 weight up to this can take one more byte
CARRY = 32768
BYTES_AHEAD = 8192  # shuffled rows come from far away: ask for them this early

# What a unit keeps track of during an epoch, side by side in one cache line.
UNIT_STATE = np.dtype(
    [
        ("bias_term", np.float64),  # the bias's part of every score
        ("updates", np.int64),
        ("squared_error", np.float64),
        ("reach", np.int64),  # a bound on the size of the narrow weights
        ("carried", np.bool_),
    ],
    align=True,
)
ENTRY = np.dtype([("row", np.uint32), ("label", np.uint32), ("place", np.uint32)], align=True)
NOTE = np.dtype([("unit", np.uint64), ("row", np.uint32), ("error", np.float64)], align=True)


def epoch(examples: Examples, order: Tensor, signs: Tensor, state: State, rule: Rule) -> Tensor:
    x, labels, rows = examples.x.numpy(), examples.labels.numpy(), order.numpy()
    sample_weight = None if examples.sample_weight is None else examples.sample_weight.numpy()
    class_signs, weights = signs.numpy(), state.weights.numpy()
    correction = None if state.correction is None else state.correction.numpy()
    stats = np.empty((len(weights), 2))
    adds_bytes = x.dtype == np.uint8 and sample_weight is None and not rule.sigmoid

    def train(part: slice) -> None:
        mine = (class_signs[:, part].copy(), weights[part], float(state.steps))
        job = (
            x,
            labels,
            sample_weight,
            rows,
            mine,
            None if correction is None else correction[part],
            rule,
        )
        narrow = _narrow(weights[part], len(rows)) if adds_bytes else None
        if narrow is None:
            stats[part] = _epoch(weights[part], *job)
        else:
            stats[part] = _epoch(narrow, *job)
            _widen(narrow, weights[part])

    units_per_row = int(np.count_nonzero(class_signs[0]))
    parallel_for(train, len(weights), len(rows) * units_per_row * (x.shape[1] + 100))
    return torch.from_numpy(stats)


@compiled
def _epoch(
    w: np.ndarray,  # the weights to work on: the units' own, or their narrow form
    x: np.ndarray,
    labels: np.ndarray,
    sample_weight: np.ndarray | None,
    order: np.ndarray,
    units: Any,
    correction: np.ndarray | None,
    rule: Rule,
) -> np.ndarray:
    signs, weights, first_step = units
    batch_size, margin, bias_input = rule.batch_size, rule.margin, rule.bias_input
    count, features = len(weights), x.shape[1]
    narrow = w.itemsize == 2
    wanted_by, wanted_count = _units_by_class(signs)
    scores, states = np.empty(count), np.zeros(count, UNIT_STATE)
    notes = np.empty(min(batch_size, len(order)) * wanted_count.max(), NOTE)
    for unit in range(count):
        states[unit].bias_term = weights[unit, features] * bias_input
        states[unit].reach = ROOMY
        states[unit].carried = narrow and _largest(w, count + unit) > 0

    queue, queued = _queue(order, labels, wanted_count)
    ahead = np.uint64(min(16, 1 + BYTES_AHEAD // (features * x.itemsize)))
    noted, last = 0, np.uint64(queued - 1)
    # Unsigned indices spare Numba its check for negative ones.
    for entry in range(np.uint64(queued)):
        row, label = queue[entry].row, queue[entry].label
        later = queue[min(entry + ahead, last)].row
        score_row(w, wanted_by[label], wanted_count[label], x, row, later, scores)
        for k in range(wanted_count[label]):
            unit = wanted_by[label, k]
            state, sign = states[unit], float(signs[label, unit])
            score = scores[k] + state.bias_term
            if narrow and state.carried:
                score += CARRY * dots(w, (count + np.int64(unit),), x, row, later)[0]
            error = 0.0
            if rule.sigmoid:
                error = (sign + 1) / 2 - 1 / (1 + math.exp(-rule.gain * score))
                state.squared_error += error * error
            elif not sign * score > margin:
                error = sign
                state.squared_error += not sign * score > 0
            if sample_weight is not None:
                error *= sample_weight[row]
            if error != 0:
                note = notes[noted]
                note.unit, note.row, note.error = unit, row, error
                noted += 1
                state.updates += 1

        if noted == 0:
            continue
        batch = queue[entry].place // batch_size
        if entry < last and queue[entry + np.uint64(1)].place < (batch + 1) * batch_size:
            continue
        step = first_step + batch
        for k in range(noted):
            unit, row, error = notes[k].unit, notes[k].row, notes[k].error
            state = states[unit]
            _add_row(w, unit, error, x, row)
            weights[unit, features] += error * bias_input
            state.bias_term = weights[unit, features] * bias_input
            if correction is not None:
                _add_row(correction, unit, step * error, x, row)
                correction[unit, features] += step * error * bias_input
            state.reach += 255
            if narrow and state.reach > ROOMY:
                state.reach = _largest(w, unit)
                if state.reach > ROOMY:
                    _carry(w, unit, count + np.int64(unit))
                    state.carried = True
        noted = 0

    stats = np.empty((count, 2))
    for unit in range(count):
        stats[unit, 0], stats[unit, 1] = states[unit].updates, states[unit].squared_error
    return stats


@compiled
def _queue(order: np.ndarray, labels: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows that some unit wants, with their labels and their places in `order`."""
    queue, queued = np.empty(len(order), ENTRY), 0
    for place in range(len(order)):
        entry, row = queue[np.uint64(queued)], np.uint64(order[place])
        entry.row, entry.label, entry.place = row, labels[row], place
        queued += wanted[entry.label] > 0
    return queue, queued


@inlined
def _add_row(w: np.ndarray, unit: int, amount: float, x: np.ndarray, row: int) -> None:
    target, source, factor = w[unit], x[row], w.dtype.type(amount)
    for j in range(len(source)):
        target[j] += factor * source[j]


@compiled
def _narrow(weights: np.ndarray, rows: int) -> np.ndarray | None:
    """int16 [2 · units, features]: low rows, then high rows. None unless `rows` updates fit."""
    count, features = len(weights), weights.shape[1] - 1
    narrow = np.zeros((2 * count, features), np.int16)
    for unit in range(count):
        fits, small = True, True
        for j in range(features):
            w = weights[unit, j]
            fits &= (w == np.rint(w)) & (abs(w) + 255 * rows <= ROOMY * CARRY)
            small &= abs(w) <= ROOMY
        if not fits:
            return None
        for j in range(features):
            high = 0.0 if small else np.rint(weights[unit, j] / CARRY)
            narrow[unit, j], narrow[count + unit, j] = weights[unit, j] - CARRY * high, high
    return narrow


@compiled
def _widen(narrow: np.ndarray, weights: np.ndarray) -> None:
    for unit in range(len(weights)):
        for j in range(narrow.shape[1]):
            weights[unit, j] = narrow[unit, j] + CARRY * narrow[len(weights) + unit, j]


@inlined
def _carry(w: np.ndarray, low: int, high: int) -> None:
    for j in range(w.shape[1]):
        over = round(w[low, j] / CARRY)
        w[low, j] -= CARRY * over
        w[high, j] += over


@inlined
def _largest(w: np.ndarray, unit: int) -> int:
    largest = np.int16(0)
    for j in range(w.shape[1]):
        largest = max(largest, np.int16(abs(w[unit, j])))
    return int(largest)


@compiled
def _units_by_class(signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    wanted_by, count = np.empty(signs.shape, np.uint64), np.zeros(len(signs), np.uint32)
    for label in range(len(signs)):
        for unit in range(signs.shape[1]):
            if signs[label, unit]:
                wanted_by[label, count[label]] = unit
                count[label] += 1
    return wanted_by, count
