"""How good the predictions are, as `sklearn.metrics` defines it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..training.distributed import ALONE, World
from ..training.loader import Loader
from .classifier import Classifier

EPSILON = np.finfo(np.float64).eps
MOST_IN_MATRIX = 1000  # classes; a confusion matrix grows with their square


@dataclass
class Evaluation:
    true: np.ndarray  # [classes]: the rows of each class,
    said: np.ndarray  # ... the rows that were called so,
    right: np.ndarray  # ... and those that are both
    class_loss: np.ndarray | None  # −log(probability of the truth), summed over each class's rows
    confusion: np.ndarray | None  # [true class, predicted class]
    pair_accuracy: np.ndarray | None  # for one-vs-one, each unit's on its own rows
    roc_auc: float | None  # for two classes
    predicted: np.ndarray  # [rows] of this process

    def summary(self, classes: list[Any]) -> dict[str, Any]:
        """Precision, recall and F1 are plain means over the classes that occur ("macro")."""
        n, true, said = int(self.true.sum()), self.true, self.said
        scores = {
            "precision": _ratio(self.right, said),
            "recall": _ratio(self.right, true),
            "f1": _ratio(2 * self.right, true + said),
        }
        losses = (
            [None] * len(true)
            if self.class_loss is None
            else _ratio(self.class_loss, true).tolist()
        )
        by_class = {
            "n": true.tolist(),
            **{name: v.tolist() for name, v in scores.items()},
            "log_loss": losses,
        }
        return {
            "n": n,
            "accuracy": float(self.right.sum() / n),
            "baseline": float(true.max() / n),
            **{name: float(values[true + said > 0].mean()) for name, values in scores.items()},
            "log_loss": None if self.class_loss is None else float(self.class_loss.sum() / n),
            "roc_auc": self.roc_auc,
            "confusion_matrix": None if self.confusion is None else self.confusion.tolist(),
            "per_class": {
                str(label): {name: values[index] for name, values in by_class.items()}
                for index, label in enumerate(classes)
            },
        }


def evaluate(model: Classifier, rows: Loader, world: World = ALONE) -> Evaluation:
    head, class_map, labels = model.snapshot(), model.class_map, rows.labels
    classes, has_pairs = class_map.classes, class_map.paired and class_map.units > 1
    predicted, losses, leanings, pair_right = [], [], [], np.zeros(class_map.units)
    for x, truth in rows.blocks(head.block_rows):
        scores = head.scores(x)
        predicted.append(head.choose(scores))
        if model.temperature is not None:
            probability = model.probabilities(scores)[np.arange(len(truth)), truth]
            losses.append(-np.log(probability.clip(EPSILON, 1 - EPSILON)))
        if has_pairs:
            pair_right += (class_map.signs[truth] == 2 * (scores > 0).astype(np.int8) - 1).sum(0)
        if classes == 2:
            leanings.append(scores[:, 0] if class_map.paired else scores[:, 1] - scores[:, 0])

    def total(values: np.ndarray) -> np.ndarray:
        return world.sum(torch.from_numpy(values)).numpy()

    said = np.concatenate(predicted)
    true = total(np.bincount(labels, minlength=classes))
    confusion = None
    if classes <= MOST_IN_MATRIX:
        cells = np.bincount(labels * classes + said, minlength=classes**2)
        confusion = total(cells.reshape(classes, classes))
    pair_accuracy = roc_auc = None
    if has_pairs:
        pair_accuracy = _ratio(total(pair_right), true @ (class_map.signs != 0))
    if leanings and world.size == 1:
        roc_auc = _roc_auc(np.concatenate(leanings), labels)
    return Evaluation(
        true=true,
        said=total(np.bincount(said, minlength=classes)),
        right=total(np.bincount(labels[labels == said], minlength=classes)),
        class_loss=total(np.bincount(labels, np.concatenate(losses), classes)) if losses else None,
        confusion=confusion,
        pair_accuracy=pair_accuracy,
        roc_auc=roc_auc,
        predicted=said,
    )


def _roc_auc(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """The chance that a row of the second class scores above one of the first."""
    first, second = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    if not (len(first) and len(second)):
        return None
    below, not_above = (np.searchsorted(first, second, side).sum() for side in ("left", "right"))
    return float((below + not_above) / (2 * len(first) * len(second)))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)
