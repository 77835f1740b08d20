"""The joint rule for many classes on the CPU, at the speed of a float32 matrix product.

The product only estimates: where rounding could change the rival or the verdict, those units are
scored again in float64. So the result is that of `cpu.epoch`, bit for bit.
"""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..rule import Rule, State
from ..utils.arrays import is_sparse, slices
from . import cpu
from .eager import Examples
from .jit import compiled
from .scoring import estimate, rounding_bound
from .simd import dots

WORTH_A_PRODUCT = 2**19  # multiplications in a batch
FEWEST_UNITS = FEWEST_ROWS = 16


def epoch(
    examples: Examples, order: Tensor, signs: Tensor | None, state: State, rule: Rule
) -> Tensor:
    count, size = len(state.weights), min(rule.batch_size, len(order))
    small = count < FEWEST_UNITS or size < FEWEST_ROWS
    if small or is_sparse(examples.x) or size * state.weights.numel() < WORTH_A_PRODUCT:
        return cpu.epoch(examples, order, signs, state, rule)

    x, labels, weights = examples.x.numpy(), examples.labels.numpy(), state.weights.numpy()
    sample_weight = None if examples.sample_weight is None else examples.sample_weight.numpy()
    correction = None if state.correction is None else state.correction.numpy()
    units, notes = np.zeros(count, cpu.UNIT), np.empty(2 * size, cpu.NOTE)
    units["bias_term"] = weights[:, -1] * rule.bias_input
    # The float32 copies that the product reads, and the lengths that bound its error.
    w32, bias32 = np.empty((count, x.shape[1]), np.float32), np.empty(count, np.float32)
    x32 = np.empty((size, x.shape[1]), np.float32)
    x_lengths, lengths = np.empty(size), np.empty(count)
    _narrow_rows(weights, np.arange(count), w32, lengths)
    bias32[:] = np.clip(units["bias_term"], -1e38, 1e38)
    copies, tensors = (w32, bias32, lengths), [torch.from_numpy(a) for a in (x32, w32, bias32)]

    for step, part in enumerate(slices(len(order), size)):
        rows = order.numpy()[part]
        _narrow_rows(x, rows, x32, x_lengths)
        rough = estimate(*tensors).numpy()
        slack = 2 * rounding_bound(x_lengths, lengths, bias32, x.shape[1])
        noted = _note(rough, slack, weights, x, labels, sample_weight, rows, units, notes, rule)
        by_unit = np.argsort(notes["unit"][:noted].astype(np.uint16), kind="stable")
        _apply(
            notes, by_unit, weights, correction, units, x, float(state.steps + step), rule, copies
        )
    return torch.from_numpy(np.column_stack([units["updates"], units["squared_error"]]))


@compiled
def _note(
    rough: np.ndarray,
    slack: np.ndarray,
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
        if lead > rule.margin + slack[at]:
            continue
        least = np.nextafter(np.float32(best - slack[at]), np.float32(-np.inf))
        contenders, rival = _at_least(estimates, least)
        if contenders != 1 or not min(abs(lead), abs(lead - rule.margin)) > slack[at]:
            rival, rival_score = -1, -np.inf
            for unit in range(len(units)):
                if not estimates[unit] < least and unit != label:
                    score = dots(weights, (unit,), x, row, row)[0] + units[unit].bias_term
                    if score > rival_score or rival < 0:
                        rival, rival_score = unit, score
            lead = dots(weights, (label,), x, row, row)[0] + units[label].bias_term - rival_score
        weight = 1.0 if sample_weight is None else sample_weight[row]
        noted = cpu.note_joint(units, notes, noted, row, label, rival, lead, weight, rule)
    return noted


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
    copies: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    w32, bias32, lengths = copies
    for at in range(len(by_unit)):
        note = notes[by_unit[at]]
        cpu.apply_note(weights, weights, correction, units, note, x, step, rule)
        if at + 1 == len(by_unit) or notes[by_unit[at + 1]].unit != note.unit:
            lengths[note.unit] = _narrow_row(weights[note.unit], w32[note.unit])
            bias32[note.unit] = units[note.unit].bias_term


@compiled
def _narrow_rows(x: np.ndarray, rows: np.ndarray, out: np.ndarray, lengths: np.ndarray) -> None:
    for at, row in enumerate(rows):
        lengths[at] = _narrow_row(x[row], out[at])


@partial(compiled, fastmath={"reassoc", "contract"})
def _narrow_row(source: np.ndarray, out: np.ndarray) -> float:
    """Copy to float32, and return a little more than the length."""
    squares = np.float32(0)
    for j in range(len(out)):
        out[j] = value = np.float32(source[j])
        squares += value * value
    return math.sqrt(squares) * (1 + len(out) * 2.0**-23)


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
