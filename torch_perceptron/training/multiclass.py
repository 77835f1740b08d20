"""From classes to units, and from the units' scores back to a class."""

import itertools
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..settings import Scheme
from ..utils import limits
from ..utils.errors import InputError


class ClassMap:
    """Which side of which unit each class is on. Scores are [rows, units] throughout.

    Two classes share one unit in any scheme, unless the model has `one_per_class` regardless.
    """

    def __init__(
        self, classes: int, scheme: Scheme = "ovo", *, one_per_class: bool = False
    ) -> None:
        if classes < 2:
            raise InputError(f"learning needs at least two classes, and there is {classes} class")
        limits.check(classes, limits.CLASSES, "classes")
        self.classes, self.scheme = classes, scheme
        self.paired = not one_per_class and (scheme == "ovo" or classes == 2)
        self.units = classes * (classes - 1) // 2 if self.paired else classes
        self.joint = scheme == "joint" and not self.paired
        if not self.joint:
            limits.check(self.units, limits.UNITS, "units", "The joint rule takes more classes.")

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Each paired unit's negative and positive class, in scikit-learn's order."""
        return list(itertools.combinations(range(self.classes), 2))

    @cached_property
    def signs(self) -> np.ndarray:
        """int8 [classes, units]: +1, −1, or 0 where the class is not the unit's business."""
        if not self.paired:
            return 2 * np.eye(self.classes, dtype=np.int8) - 1
        signs = np.zeros((self.classes, self.units), np.int8)
        for unit, (negative, positive) in enumerate(self.pairs):
            signs[negative, unit], signs[positive, unit] = -1, 1
        return signs

    @cached_property
    def own_units(self) -> tuple[np.ndarray, np.ndarray]:
        """Each paired class's units [classes, classes − 1], and its signs in them."""
        units = np.nonzero(self.signs)[1].reshape(self.classes, -1)
        return units, np.take_along_axis(self.signs, units, 1)

    def decision(self, scores: Tensor) -> Tensor:
        """[rows, classes], highest for the prediction. Pairs vote, and their sums break ties."""
        if not self.paired:
            return scores
        duels, signs = self._duels(scores)
        votes, sums = ((duels > 0) == (signs > 0)).to(scores.dtype).sum(2), (duels * signs).sum(2)
        return votes + sums / (3 * (sums.abs() + 1))  # the second term is under a third of a vote

    def logits(self, scores: Tensor) -> Tensor:
        """[rows, classes], for a softmax. A paired class is as strong as its weakest duel."""
        if not self.paired:
            return scores
        duels, signs = self._duels(scores)
        return (duels * signs).amin(2) / 2  # halved, so that a pair differs by its score

    def _duels(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of each class's own units [rows, classes, classes − 1], and its signs."""
        units, signs = map(torch.from_numpy, self.own_units)
        return scores[:, units], signs.to(scores)
