"""How good the predictions are, as `sklearn.metrics` defines it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..training.distributed import ALONE, World
from ..training.loader import Loader
from .classifier import Classifier

EPSILON = np.finfo(np.float64).eps


@dataclass
class Evaluation:
    confusion: np.ndarray  # [true class, predicted class]
    class_loss: np.ndarray  # −log(probability of the truth) summed by class; NaN if uncalibrated
    unit_right: np.ndarray  # for each unit, how many of its own rows are on the right side
    predicted: np.ndarray  # [rows] of this process

    @property
    def n(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.n)

    def unit_accuracy(self, signs: np.ndarray) -> np.ndarray:
        return _ratio(self.unit_right, self.confusion.sum(1) @ (signs != 0))

    def summary(self, classes: list[Any]) -> dict[str, Any]:
        """Precision, recall and F1 are plain means over the classes that occur ("macro")."""
        right, true, said = self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)
        scores = {
            "precision": _ratio(right, said),
            "recall": _ratio(right, true),
            "f1": _ratio(2 * right, true + said),
        }
        by_class = {"n": true, **scores, "log_loss": _ratio(self.class_loss, true)}
        return {
            "n": self.n,
            "accuracy": self.accuracy,
            **{name: float(values[true + said > 0].mean()) for name, values in scores.items()},
            "log_loss": _plain(self.class_loss.sum() / self.n),
            "confusion_matrix": self.confusion.tolist(),
            "per_class": {
                str(label): {name: _plain(values[index]) for name, values in by_class.items()}
                for index, label in enumerate(classes)
            },
        }


def _plain(number: Any) -> float | None:
    return None if np.isnan(number) else number.item()


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)


def evaluate(model: Classifier, rows: Loader, world: World = ALONE) -> Evaluation:
    head, classes, predicted = model.snapshot(), model.class_map.classes, []
    class_loss, unit_right = (
        np.full(classes, 0.0 if model.temperature else np.nan),
        np.zeros(model.class_map.units),
    )
    for x, labels in rows.blocks(head.block_rows):
        scores = head.scores(x)
        predicted.append(head.choose(scores))
        if model.temperature is not None:
            truth = model.probabilities(scores)[np.arange(len(labels)), labels]
            class_loss += np.bincount(labels, -np.log(truth.clip(EPSILON, 1 - EPSILON)), classes)
        unit_right += (model.class_map.signs[labels] == np.where(scores > 0, 1, -1)).sum(0)
    said = np.concatenate(predicted)
    cells = np.bincount(rows.labels * classes + said, minlength=classes**2)
    parts = (cells.reshape(classes, -1), class_loss, unit_right)
    confusion, class_loss, unit_right = (world.sum(torch.from_numpy(p)).numpy() for p in parts)
    return Evaluation(confusion, class_loss, unit_right, said)
