"""How sure a model should be: one temperature for its softmax (Guo and others, 2017)."""

import numpy as np
import torch
from torch import Tensor

from ..training.snapshot import Snapshot
from ..training.trainer import Trainer

MOST_SCORES = 60_000  # rows × classes; plenty for one number


def temperature(trainer: Trainer, model: Snapshot) -> float:
    settings, class_map = trainer.settings, trainer.class_map
    if settings.model == "mlp" or (settings.activation == "sigmoid" and class_map.units == 1):
        return 1.0
    rows = (trainer.validation or trainer.train).sample(max(1000, MOST_SCORES // class_map.classes))
    logits = [model.logits(model.scores(x)) for x, _ in rows.blocks(model.block_rows)]
    return fit_temperature(torch.cat(logits), rows.labels)


def fit_temperature(logits: Tensor, labels: np.ndarray) -> float:
    """The temperature at which softmax(logits / temperature) best explains the labels.

    As in Platt scaling, the targets stop just short of 1, so flawless rows do not prove certainty.
    """
    doubt, size = 2 / (len(labels) + 2), float(logits.abs().mean()) or 1.0
    true = logits[np.arange(len(labels)), labels]
    target = ((1 - doubt) * true + doubt * logits.mean(1)).sum()
    low, high = -8.0, 8.0  # log(temperature / size); the likelihood has one peak, so bisect
    for _ in range(14):
        middle = (low + high) / 2
        too_sure = ((logits / (size * np.exp(middle))).softmax(1) * logits).sum() > target
        low, high = (middle, high) if too_sure else (low, middle)
    return float(f"{size * np.exp(high):.4g}")  # the later digits would differ between devices
