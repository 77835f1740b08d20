"""An epoch in plain torch: it fetches the rows, and `rule.learn` does the rest.

Every back end has this `epoch`'s signature, and the tests hold each to its results.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..rule import Batch, Rule, State, error, learn, manual
from ..utils.arrays import dense, take

FETCHED_AT_ONCE = 2**19  # values: many batches, since each call into torch has a price


class Examples(NamedTuple):
    x: Any  # [rows, features]: a uint8, float32 or float64 tensor, or a SciPy CSR array
    labels: Tensor  # [rows] int64, each row's class
    sample_weight: Tensor | None = None  # [rows] float64, scales each row's error


def epoch(
    examples: Examples,
    order: Tensor,
    signs: Tensor | None,  # int8 [classes, units]: each class's sign; None for the joint rule
    state: State,
    rule: Rule,
    update: Callable = manual,
) -> Tensor:
    """Show the rows of `order`. Returns stats [units, 2]: the updates, and the squared error."""
    stats = state.weights.new_zeros(len(state.weights), 2)
    steps = max(1, FETCHED_AT_ONCE // (sum(state.weights.shape) * rule.batch_size))
    for rows in order.split(steps * rule.batch_size) if len(order) else ():
        x = torch.nn.functional.pad(
            dense(take(examples.x, rows)).double(), (0, 1), value=rule.bias_input
        )
        sign = signs_of(examples.labels[rows], signs, len(stats)).double()
        weight = x.new_ones(len(x), 1)
        if examples.sample_weight is not None:
            weight = examples.sample_weight[rows, None]
        batches = map(Batch, *(part.split(rule.batch_size) for part in (x, sign, weight)))
        score = learn(batches, state, rule, update)
        state = state._replace(steps=state.steps + steps)
        stats[:, 0] += (weight * error(score, sign, rule)).count_nonzero(0)
        stats[:, 1] += error(score, sign, rule._replace(margin=0.0)).square().sum(0)
    return stats


def signs_of(labels: Tensor, signs: Tensor | None, units: int) -> Tensor:
    """[rows, units]."""
    if signs is not None:
        return signs[labels]
    return torch.where(labels[:, None] == torch.arange(units, device=labels.device), 1, -1)
