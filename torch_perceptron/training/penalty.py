"""L1, L2 and elastic net, applied every so many steps between calls of a kernel.

L1 is a truncated gradient in the cumulative form of Tsuruoka, Tsujii and Ananiadou (2009): a weight
that has rested at 0 still owes its penalty, so one stray update does not bring it back.
"""

import math

import torch
from torch import Tensor

from ..rule import State
from ..settings import Settings

MOST_SHRINKAGE = 0.1  # in one application


class Penalty:
    """Each step takes lr · alpha · (l2 share · w + l1 share · sign(w)) off a real weight w."""

    excused = 0.0  # a penalty that was raised is not owed for the steps before

    def __init__(self, settings: Settings, scale: float, weights: Tensor) -> None:
        assert settings.lr and settings.batch_size and settings.alpha is not None
        shares = {"l1": 1.0, "l2": 0.0, "elasticnet": settings.l1_ratio}
        l1_share, strength = shares[settings.penalty or "l2"], settings.lr * settings.alpha
        self.l1, self.l2 = strength * l1_share / scale, min(1.0, strength * (1 - l1_share))
        self.paid = torch.zeros_like(weights[:, :-1]) if self.l1 else None  # by each weight, signed
        # An application costs every weight, and a step on sparse rows only a few.
        steps = math.ceil(max(1024, weights.shape[1] // 32) / settings.batch_size)
        self.period = max(1, min(steps, int(MOST_SHRINKAGE / max(strength, 1e-12))))

    def levied(self, steps: float) -> float:
        """On each weight, by L1, in all those steps."""
        return self.l1 * steps - self.excused

    def apply(self, state: State, steps: int) -> None:
        """The penalty of the last `steps` steps, at once. The bias has none."""
        weights = state.weights[:, :-1]
        if self.l2:
            _take(state, weights * (1 - (1 - self.l2) ** steps))
        if self.paid is not None:
            sign = weights.sign()
            owed = (self.paid * sign).neg_().add_(self.levied(state.steps)).clamp_(min=0)
            payment = torch.minimum(owed, weights.abs(), out=owed).mul_(sign)
            self.paid += payment
            _take(state, payment)


def _take(state: State, loss: Tensor) -> None:
    state.weights[:, :-1].sub_(loss)
    if state.correction is not None:
        state.correction[:, :-1].sub_(loss, alpha=state.steps - 1)
