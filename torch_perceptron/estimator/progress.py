"""What a warm start or `partial_fit` goes on from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..training.learner import Learner
from ..training.multiclass import ClassMap
from .opening import Opening
from .scaler import Scaler


@dataclass
class Progress:
    state: dict[str, Any]  # the trainer's, on the CPU
    class_map: ClassMap
    scaler: Scaler | None
    fixed: dict[str, Any]  # defaults that must not drift with later rows
    rows_seen: int
    classes_seen: Any = 0  # each one's weight in those rows
    opening: Opening | None = None
    # `coef_` and `intercept_` as they were learnt; the user may change the estimator's copies.
    reported: tuple[np.ndarray, ...] = ()
    # A call on sparse rows touches few weights, so they are left in here until someone asks.
    unread: Learner | None = None

    def weights(self) -> tuple[np.ndarray, ...]:
        if learner := self.unread:
            self.reported, self.unread = tuple(learner.snapshot().parameters.values()), None
        return self.reported
