"""The joint rule for many classes on the CPU, at the speed of a matrix product.

The product only estimates, in float32 or bfloat16: where rounding could change the rival or the
verdict, those units are scored again in float64. So the result is that of `cpu.epoch`, bit for bit.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..rule import Rule, State
from ..utils.arrays import is_sparse, slices
from . import cpu
from .eager import Examples
from .estimates import Product, Rounded, round_row, round_rows
from .jit import compiled
from .simd import dots

WORTH_A_PRODUCT = 2**19  # multiplications in a batch
FEWEST_UNITS = FEWEST_ROWS = 16
SCANNED_AT_ONCE = 64  # estimates


def epoch(
    examples: Examples, order: Tensor, signs: Tensor | None, state: State, rule: Rule
) -> Tensor:
    count, size = len(state.weights), min(rule.batch_size, len(order))
    small = size < FEWEST_ROWS or size * state.weights.numel() < WORTH_A_PRODUCT
    if small or is_sparse(examples.x):
        return cpu.epoch(examples, order, signs, state, rule)

    x, labels, weights = examples.x.numpy(), examples.labels.numpy(), state.weights.numpy()
    sample_weight = None if examples.sample_weight is None else examples.sample_weight.numpy()
    correction = None if state.correction is None else state.correction.numpy()
    units, notes = np.zeros(count, cpu.UNIT), np.empty(2 * size, cpu.NOTE)
    units["bias_term"] = weights[:, -1] * rule.bias_input
    product = Product(size, count, x.shape[1])
    round_rows(weights, np.arange(count), product.w)

    for step, part in enumerate(slices(len(order), size)):
        rows = order.numpy()[part]
        round_rows(x, rows, product.x)
        rough, error, grain = product.estimate(len(rows), units["bias_term"])
        noted = _note(
            rough, error, grain, weights, x, labels, sample_weight, rows, units, notes, rule
        )
        by_unit = np.argsort(notes["unit"][:noted].astype(np.uint16), kind="stable")
        steps = float(state.steps + step)
        _apply(notes, by_unit, weights, correction, units, x, steps, rule, product.w)
    return torch.from_numpy(np.column_stack([units["updates"], units["squared_error"]]))


@compiled
def _note(
    rough: np.ndarray,
    error: np.ndarray,  # each row's estimates are off by this at most
    grain: float,  # ... and by this share of themselves
    weights: np.ndarray,
    x: np.ndarray,
    labels: np.ndarray,
    sample_weight: np.ndarray | None,
    rows: np.ndarray,
    units: np.ndarray,
    notes: np.ndarray,
    rule: Rule,
) -> int:
    noted = 0
    for at, row in enumerate(rows):
        label, estimates = labels[row], rough[at]
        own, estimates[label] = estimates[label], -3e38
        best = _largest(estimates)
        lead = np.float64(own) - best
        slack = 2 * (error[at] + grain * max(abs(own), abs(best))) / (1 - grain)
        if lead > rule.margin + slack:
            continue
        least = np.nextafter(np.float32(best - slack), np.float32(-np.inf))
        contenders, rival = _at_least(estimates, least)
        if contenders != 1:
            rival = _best_rival(estimates, least, label, weights, x, row, units)
        if not min(abs(lead), abs(lead - rule.margin)) > slack:
            lead = _score(weights, label, x, row, units) - _score(weights, rival, x, row, units)
        weight = 1.0 if sample_weight is None else sample_weight[row]
        noted = cpu.note_joint(units, notes, noted, row, label, rival, lead, weight, rule)
    return noted


@compiled
def _best_rival(
    estimates: np.ndarray,
    least: float,
    label: int,
    weights: np.ndarray,
    x: np.ndarray,
    row: int,
    units: np.ndarray,
) -> int:
    """By their exact scores, among the units whose estimates are at least `least`."""
    rival, best = -1, -np.inf
    for first in range(0, len(units), SCANNED_AT_ONCE):
        some = estimates[first : first + SCANNED_AT_ONCE]
        found, place = _at_least(some, least)
        if found == 0:
            continue
        for unit in range(place, place + 1) if found == 1 else range(len(some)):
            if not some[unit] < least and first + unit != label:
                score = _score(weights, first + unit, x, row, units)
                if score > best or rival < 0:
                    rival, best = first + unit, score
    return rival


@compiled
def _score(weights: np.ndarray, unit: int, x: np.ndarray, row: int, units: np.ndarray) -> float:
    return dots(weights, (unit,), x, row, row)[0] + units[unit].bias_term


@compiled
def _apply(
    notes: np.ndarray,
    by_unit: np.ndarray,  # so that a unit's weights are fetched and copied once
    weights: np.ndarray,
    correction: np.ndarray | None,
    units: np.ndarray,
    x: np.ndarray,
    step: float,
    rule: Rule,
    rounded: Rounded,
) -> None:
    for at in range(len(by_unit)):
        note = notes[by_unit[at]]
        cpu.apply_note(weights, weights, correction, units, note, x, step, rule)
        if at + 1 == len(by_unit) or notes[by_unit[at + 1]].unit != note.unit:
            round_row(weights[note.unit], rounded, np.int64(note.unit))


@partial(compiled, fastmath=True)
def _largest(values: np.ndarray) -> float:
    found = values[0]
    for j in range(len(values)):
        found = values[j] if values[j] > found else found
    return found


@compiled
def _at_least(values: np.ndarray, least: float) -> tuple[int, int]:
    """How many there are and, if there is just one, its place."""
    count, places = np.int32(0), np.int32(0)
    for j in range(len(values)):
        found = not values[j] < least
        count, places = np.int32(count + found), np.int32(places + (j if found else 0))
    return int(count), int(places)
