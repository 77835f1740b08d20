"""`eager.epoch` for the CPU, in Numba, on dense and sparse rows.

Each row is read once and scored by the units that want it. Errors are noted, and applied when the
batch is full, so a row that is right costs nothing more. Threads share out the units.

Numba compiles a version for each set of argument types, without the branches for those that are
None. So a first run compiles only what it uses.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..rule import Rule, State
from ..utils.arrays import is_sparse
from . import narrow
from .eager import Examples
from .jit import compiled, inlined, parallel_for
from .rows import add_row, as_by_feature, for_kernel, locate, score_row
from .simd import LANES

BYTES_AHEAD = 2**14  # shuffled rows come from far away: ask for them this early

# What a unit keeps track of during an epoch, side by side in one cache line.
UNIT = np.dtype(
    [
        ("bias_term", np.float64),  # the bias's part of every score
        ("updates", np.int64),
        ("squared_error", np.float64),
        ("reach", np.int64),  # a bound on the size of the narrow weights
        ("carried", np.bool_),
    ],
    align=True,
)
ENTRY = np.dtype([("row", np.uint64), ("label", np.uint32), ("place", np.uint32)], align=True)
NOTE = np.dtype([("unit", np.uint64), ("row", np.uint64), ("error", np.float64)], align=True)


def epoch(
    examples: Examples, order: Tensor, signs: Tensor | None, state: State, rule: Rule
) -> Tensor:
    """An order [epochs, rows] runs that many epochs, and gives figures [epochs, units, 2]."""
    sparse, count = is_sparse(examples.x), state.weights.shape[0]
    laid_out = as_by_feature(state.weights) if sparse else state.weights
    x: Any = for_kernel(examples.x, count)
    labels, weights = examples.labels.numpy(), laid_out.numpy()
    orders, rows = np.atleast_2d(order.numpy()), order.shape[-1]
    sample_weight = None if examples.sample_weight is None else examples.sample_weight.numpy()
    correction = None if state.correction is None else state.correction.numpy()
    class_signs = None if signs is None else signs.numpy()
    row_values = len(x.values) // examples.x.shape[0] if sparse else x.shape[1]
    ahead = min(16, 1 + BYTES_AHEAD // (1 + row_values * (8 if sparse else x.itemsize)))
    adds_bytes = not sparse and x.dtype == np.uint8 and sample_weight is None and not rule.sigmoid
    # A thread takes whole vectors of sparse units. A feature's two vectors are fetched as one.
    group = (LANES if count > 2 * LANES else count) if sparse else 1
    stats = np.zeros((count, len(orders), 2))

    def train(groups: slice) -> None:
        part = slice(groups.start * group, groups.stop * group)
        own = weights[part]
        bytes_form = narrow.narrowed(own, orders.size) if adds_bytes else None
        wanted, wanted_count, wanted_sign = _units_by_class(class_signs, part, count)
        _epochs(
            own if bytes_form is None else bytes_form,
            bytes_form,
            own,
            None if correction is None else correction[part],
            x,
            labels,
            sample_weight,
            orders,
            (wanted, wanted_count),
            wanted_sign,
            _switch(wanted_sign is None),
            _switch(count == 1),
            _switch(rule.sigmoid),
            rule,
            float(state.steps),
            ahead,
            stats[part],
            np.empty(len(own), UNIT),
            np.empty(rows, ENTRY),
            np.empty(min(rule.batch_size, rows) * (2 if rule.joint else len(own)), NOTE),
            np.empty(len(own) + LANES),
        )
        if bytes_form is not None:
            narrow.widen(bytes_form, own)

    work = orders.size * (row_values + 100)  # for each unit; none is shared under the joint rule
    work *= 0 if class_signs is None else int(np.count_nonzero(class_signs[0]))
    parallel_for(train, math.ceil(count / group), work)
    if laid_out is not state.weights:
        state.weights.copy_(laid_out)
    return torch.from_numpy(stats.swapaxes(0, 1) if order.ndim == 2 else stats[:, 0])


def _switch(on: bool) -> bool | None:
    """True or None. They are two types, so each gets a version of the kernel to itself."""
    return True if on else None


@compiled
def _epochs(
    w: np.ndarray,  # the weights to work on: the units' own, or their narrow form
    bytes_form: np.ndarray | None,  # w again, if it is the narrow form
    weights: np.ndarray,
    correction: np.ndarray | None,
    x: Any,
    labels: np.ndarray,
    sample_weight: np.ndarray | None,
    orders: np.ndarray,
    wanted_units: tuple[np.ndarray, np.ndarray],  # each class's units, and how many
    wanted_sign: np.ndarray | None,
    joint: bool | None,  # these three are switches
    lone: bool | None,
    sigmoid: bool | None,
    rule: Rule,
    step: float,
    ahead: int,
    stats: np.ndarray,  # [units, epochs, 2], zeros to fill in
    units: np.ndarray,  # these four are scratch
    queue: np.ndarray,
    notes: np.ndarray,
    scores: np.ndarray,
) -> None:
    wanted, wanted_count = wanted_units
    features = weights.shape[1] - 1
    for k in range(len(units)):
        unit = units[k]
        unit.bias_term = weights[k, features] * rule.bias_input
        unit.updates, unit.squared_error, unit.reach, unit.carried = 0, 0.0, narrow.ROOMY, False
        if bytes_form is not None:
            unit.carried = narrow.largest(bytes_form, len(units) + k) > 0

    for number in range(len(orders)):
        order = orders[number]
        queued = 0  # the rows that some unit wants, with their labels and their places in `order`
        for place in range(len(order)):
            entry, index = queue[np.uint64(queued)], np.uint64(order[place])
            entry.row, entry.label, entry.place = locate(x, index), labels[index], place
            queued += wanted_count[entry.label] > 0 if lone is None else 1

        noted, last = 0, np.uint64(queued - 1)
        for at in range(np.uint64(queued)):  # unsigned: Numba need not check for negative indices
            row, label = queue[at].row, queue[at].label
            later = queue[min(at + np.uint64(ahead), last)].row
            mine = wanted[label] if joint is None else wanted[0]
            count = wanted_count[label] if lone is None else 1
            score_row(w, mine, count, x, row, later, scores)
            weight = 1.0
            if sample_weight is not None:
                weight = sample_weight[order[queue[at].place]]
            for k in range(count):
                index = mine[k] if lone is None else np.uint64(0)
                unit = units[index]
                score = scores[k] + unit.bias_term
                if bytes_form is not None:  # noqa: SIM102 (Numba prunes only a plain test)
                    if unit.carried:
                        score += narrow.carried_score(bytes_form, index, x, row)
                if wanted_sign is None:
                    scores[k] = score
                    continue
                sign, error = float(wanted_sign[label, k]), 0.0
                if sigmoid is not None:
                    error = (sign + 1) / 2 - 1 / (1 + math.exp(-rule.gain * score))
                    unit.squared_error += error * error
                elif lone is None and sign * score > rule.margin:
                    continue
                else:  # a lone unit errs too often for a branch to be predicted
                    error = 0.0 if sign * score > rule.margin else sign
                    unit.squared_error += not sign * score > 0
                note = notes[np.uint64(noted)]
                note.unit, note.row, note.error = index, row, error * weight
                noted += error * weight != 0
            if joint is not None:
                rival, lead = _rival(scores, len(units), label)
                noted = note_joint(units, notes, noted, row, label, rival, lead, weight, rule)

            if noted == 0:
                continue
            batch = np.int64(queue[at].place // np.uint64(rule.batch_size))
            if at < last and queue[at + np.uint64(1)].place < (batch + 1) * rule.batch_size:
                continue
            for k in range(noted):
                apply_note(w, weights, correction, units, notes[k], x, step + batch, rule)
                if bytes_form is not None:
                    narrow.make_room(bytes_form, notes[k].unit, units[notes[k].unit])
            noted = 0

        step += -(-len(order) // rule.batch_size)
        if not _tally(units, stats, number):
            break  # nothing has changed, so nothing will


@inlined
def _rival(scores: np.ndarray, count: int, label: int) -> tuple[np.uint64, float]:
    """The first of the best other units, and the label's lead over it. It takes no branch."""
    own, scores[label] = scores[label], -np.inf
    rival, best = np.uint64(label == 0), -np.inf
    for other in range(np.uint64(count)):
        rival += (other - rival) * np.uint64(scores[other] > best)
        best = scores[other] if scores[other] > best else best
    return rival, own - best


@inlined
def _tally(units: np.ndarray, stats: np.ndarray, number: int) -> int:
    """Move the units' figures into that epoch's place. Returns all their updates."""
    updates = 0
    for k in range(len(units)):
        unit = units[k]
        stats[k, number, 0], stats[k, number, 1] = unit.updates, unit.squared_error
        updates += unit.updates
        unit.updates, unit.squared_error = 0, 0.0
    return updates


@inlined
def note_joint(
    units: np.ndarray,
    notes: np.ndarray,
    noted: int,
    row: int,
    label: int,
    rival: int,
    lead: float,
    weight: float,
    rule: Rule,
) -> int:
    """If the row's class leads its best rival by too little, note an error for both."""
    units[label].squared_error += not lead > 0
    units[rival].squared_error += not lead > 0
    gains, loses = notes[np.uint64(noted)], notes[np.uint64(noted + 1)]
    gains.unit, gains.row, gains.error = label, row, weight
    loses.unit, loses.row, loses.error = rival, row, -weight
    return noted + 2 * ((not lead > rule.margin) & (weight != 0))


@inlined
def apply_note(
    w: np.ndarray,
    weights: np.ndarray,
    correction: np.ndarray | None,
    units: np.ndarray,
    note: Any,
    x: Any,
    step: float,
    rule: Rule,
) -> None:
    unit, row, error, bias = note.unit, note.row, note.error, np.uint64(weights.shape[1] - 1)
    weights[unit, bias] = bias_weight = weights[unit, bias] + error * rule.bias_input
    units[unit].bias_term = bias_weight * rule.bias_input
    units[unit].updates += 1
    add_row(w, unit, error, x, row)
    if correction is not None:
        add_row(correction, unit, step * error, x, row)
        correction[unit, bias] += step * error * rule.bias_input


def _units_by_class(
    signs: np.ndarray | None, part: slice, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """For each class, the units of `part` that want its rows, how many, and its signs in them."""
    if signs is None:  # under the joint rule, all of them
        return np.arange(count, dtype=np.uint64)[None], np.full(count, count, np.uint32), None
    own = signs[:, part]
    wanted, wanted_sign = np.empty(own.shape, np.uint64), np.empty(own.shape, np.int8)
    wanted_count = np.empty(len(own), np.uint32)
    _list_units(own.copy(), wanted, wanted_count, wanted_sign)
    return wanted, wanted_count, wanted_sign


@compiled
def _list_units(signs: np.ndarray, wanted: np.ndarray, count: np.ndarray, sign: np.ndarray) -> None:
    for label in range(len(signs)):
        found = 0
        for unit in range(signs.shape[1]):
            wanted[label, found], sign[label, found] = unit, signs[label, unit]
            found += signs[label, unit] != 0
        count[label] = found
