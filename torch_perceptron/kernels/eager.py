"""An epoch in plain torch: it fetches the rows, and `rule.learn` does the rest.

Every back end has this `epoch`'s signature, and the tests hold each to its results.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..rule import Batch, Rule, State, error, learn, manual
from ..utils.arrays import at_once, dense, take

FETCHED_AT_ONCE = 2**19  # values: many batches, since each call into torch has a price


class Examples(NamedTuple):
    x: Any  # [rows, features]: a uint8, float32 or float64 tensor, or a SciPy CSR array
    labels: Tensor  # [rows] int64, each row's class
    sample_weight: Tensor | None = None  # [rows] float64, scales each row's error
    fractional: bool = False  # float32 rows on a GPU that have no exact sums to lose

    @property
    def sums(self) -> torch.dtype:
        return torch.float32 if self.fractional else torch.float64


def epoch(
    examples: Examples,
    order: Tensor,
    signs: Tensor | None,  # int8 [classes, units]: each class's sign; None for the joint rule
    state: State,
    rule: Rule,
    update: Callable = manual,
) -> Tensor:
    """Show the rows of `order`. Returns stats [units, 2]: the updates, and the squared error."""

    def in_type(weights: Tensor, batch: Batch, rule: Rule) -> tuple[Tensor, Tensor]:
        return update(weights.to(batch.x.dtype), batch, rule)

    stats = state.weights.new_zeros(len(state.weights), 2)
    with torch.autocast(order.device.type, enabled=False):
        for x, labels, weight in fetch(examples, order, len(stats), rule):
            sign = signs_of(labels, signs, len(stats)).to(x)
            batches = list(map(Batch, *(part.split(rule.batch_size) for part in (x, sign, weight))))
            score = learn(batches, state, rule, in_type if examples.fractional else update)
            state = state._replace(steps=state.steps + len(batches))
            stats[:, 0] += (weight * error(score, sign, rule)).count_nonzero(0)
            stats[:, 1] += error(score, sign, rule._replace(margin=0.0)).square().sum(0)
    return stats


def fetch(
    examples: Examples, order: Tensor, units: int, rule: Rule
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Whole batches of x [rows, features + 1], labels [rows] and weights [rows, 1]."""
    values = at_once(FETCHED_AT_ONCE, order.device)
    batches = max(1, values // ((units + examples.x.shape[1]) * rule.batch_size))
    for rows in order.split(batches * rule.batch_size) if len(order) else ():
        x = dense(take(examples.x, rows)).to(examples.sums)
        weight = x.new_ones(len(x), 1)
        if examples.sample_weight is not None:
            weight = examples.sample_weight[rows, None].to(x)
        x = torch.nn.functional.pad(x, (0, 1), value=rule.bias_input)
        yield x, examples.labels[rows], weight


def signs_of(labels: Tensor, signs: Tensor | None, units: int) -> Tensor:
    """[rows, units]."""
    if signs is not None:
        return signs[labels]
    return torch.where(labels[:, None] == torch.arange(units, device=labels.device), 1, -1)
