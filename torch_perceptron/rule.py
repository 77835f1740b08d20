"""Rosenblatt's rule (1958). Start here: this is the definition, and the kernels are held to it.

Show a unit a row x whose sign t is +1 or −1. If its score w·x has the wrong sign, add t·x to w.

The bias is the weight of one more, constant input. The learning rate is common to all updates, so
it is applied when the weights are read out. Whole inputs then give whole weights, which float64
adds up without rounding, in any order and on any device.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor


class Rule(NamedTuple):
    batch_size: int = 1
    margin: float = 0.0
    bias_input: float = 1.0  # the constant input; 0 for no bias
    sigmoid: bool = False
    gain: float = 1.0  # the sigmoid sees gain · score
    joint: bool = False  # a unit per class, and they compete


class Batch(NamedTuple):
    x: Tensor  # [batch, features + 1]
    sign: Tensor  # [batch, units]: +1 or −1, or 0 where a unit ignores the row
    sample_weight: Tensor  # [batch, 1]


class State(NamedTuple):
    weights: Tensor  # [units, features + 1], the bias last
    correction: Tensor | None = None  # Σ step · change, kept for the average
    steps: float = 0  # batches so far


def error(score: Tensor, sign: Tensor, rule: Rule) -> Tensor:
    """Target minus output. For a step unit, a score of 0 is a mistake for either class."""
    if rule.sigmoid:
        return sign.abs() * ((sign + 1) / 2 - torch.sigmoid(rule.gain * score))
    if rule.joint:  # the row's own unit must beat the best of the others; if not, both change
        best, rival = score.masked_fill(sign > 0, -torch.inf).max(1, keepdim=True)
        lead = score.gather(1, sign.argmax(1, keepdim=True)) - best
        return torch.where(lead > rule.margin, 0.0, sign.clamp(min=0).scatter(1, rival, -1.0))
    return torch.where(sign * score > rule.margin, 0.0, sign)


def manual(weights: Tensor, batch: Batch, rule: Rule) -> tuple[Tensor, Tensor]:
    """A batch's scores [batch, units], and the change that it asks of the weights."""
    score = batch.x @ weights.T
    return score, (batch.sample_weight * error(score, batch.sign, rule)).T @ batch.x


def learn(batches: Iterable[Batch], state: State, rule: Rule, update: Callable = manual) -> Tensor:
    """Change the weights in place, a batch at a time. Returns the scores that the rows got."""
    scores = []
    for step, batch in enumerate(batches):
        score, change = update(state.weights, batch, rule)
        state.weights.add_(change)
        if state.correction is not None:
            state.correction.add_(change, alpha=state.steps + step)
        scores.append(score)
    return torch.cat(scores)


def weight_sum(state: State) -> Tensor:
    """The weights summed over all steps, for Freund and Schapire's average (1999)."""
    assert state.correction is not None
    return (state.steps * state.weights).sub_(state.correction)  # step s missed the first s terms
