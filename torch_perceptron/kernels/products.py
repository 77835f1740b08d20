"""The joint rule for a GPU, in torch: a matrix product scores a batch over the whole chip.

Only the units that the batch's rows name are changed. Every shape is known beforehand, so the host
never waits for the device.
"""

import torch
from torch import Tensor

from ..rule import Rule, State
from .eager import Examples, fetch


def epoch(
    examples: Examples, order: Tensor, signs: Tensor | None, state: State, rule: Rule
) -> Tensor:
    stats, step = state.weights.new_zeros(len(state.weights), 2), state.steps
    scoring = state.weights.to(examples.sums)  # in float64, the weights themselves
    with torch.autocast(order.device.type, enabled=False):
        for parts in fetch(examples, order, len(stats), rule):
            named, leads = [], []
            for x, label, weight in zip(*(p.split(rule.batch_size) for p in parts), strict=True):
                score, label = x @ scoring.T, label[:, None]
                best, rival = score.scatter(1, label, -torch.inf).max(1, keepdim=True)
                leads.append(score.gather(1, label) - best)
                named.append(torch.cat([label, rival], 1))
                error = torch.where(leads[-1] > rule.margin, 0, weight)
                # Each mention of a unit gets the unit's whole change, so all write the same
                # values. Adding them one by one would sum in another order each time.
                units = named[-1].ravel()
                shares = (units[:, None] == label.T).to(x) - (units[:, None] == rival.T).to(x)
                change = (shares * error.T) @ x
                changed = state.weights.index_select(0, units).add_(change)
                state.weights.index_copy_(0, units, changed)
                if scoring is not state.weights:
                    scoring.index_copy_(0, units, changed.to(scoring))
                if state.correction is not None:
                    changed = state.correction.index_select(0, units).add_(change, alpha=step)
                    state.correction.index_copy_(0, units, changed)
                step += 1
            lead = torch.cat(leads)
            counts = torch.cat([~(lead > rule.margin) & (parts[2] != 0), ~(lead > 0)], 1)
            stats.index_add_(0, torch.cat(named).ravel(), counts.double().repeat_interleave(2, 0))
    return stats
