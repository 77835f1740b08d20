"""How sure a model should be: a temperature for its softmax (Guo and others, 2017), and damping.

A model is too sure of the rows that it has learnt. So the temperature is fitted on validation rows
or, failing those, on the scores that stand-ins give to rows that they have not learnt.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ..training.loader import Loader
from ..training.order import Stream, in_groups, permutation
from ..training.snapshot import Snapshot
from ..training.trainer import Trainer

HELD_ROWS, MOST_SCORES = 2000, 2_000_000  # plenty for one number
FOLDS, MOST_EPOCHS = 4, 40
SURE = 0.99  # answers that claim this much are checked on their own
CAUTION = 1.0  # standard errors
FAR = 1.5  # times the median size of a row's logits
FULL_WORK = 200_000  # rows × epochs: past this, a stand-in gets fewer epochs than the model had


def calibrate(
    trainer: Trainer, model: Snapshot, *, exhaustive: bool = False
) -> tuple[float, float]:
    """`exhaustive` training rows are every possible input, so there is nothing to hold out."""
    most = min(HELD_ROWS, max(100, MOST_SCORES // trainer.class_map.units))
    rows = trainer.train if exhaustive else trainer.validation
    if rows and (exhaustive or len(rows) >= 100):
        some = rows.sample(most)
        return _fit(_logits(model, some), some.labels)
    return _fit(*_cross_fitted(trainer, model, most))


def _cross_fitted(trainer: Trainer, model: Snapshot, most: int) -> tuple[Tensor, np.ndarray]:
    rows, epochs = trainer.train.ready(), trainer.kept_epoch.number
    shuffled = permutation(len(rows), trainer.settings.seed, Stream.FOLDS)
    shuffled = in_groups(shuffled, trainer.rows.groups)
    size = min(most, math.ceil(len(rows) / FOLDS))
    if len(rows) * epochs > FULL_WORK // 2:
        epochs = max(1, epochs // (10 if trainer.settings.model == "mlp" else 5))
    epochs, logits, labels = min(epochs, MOST_EPOCHS), [], []
    for start in range(0, min(len(rows), most // 4), size):
        held = np.zeros(len(rows), bool)
        held[shuffled[start : start + size]] = True
        if held.all():
            break
        seen, unseen = (rows.subset(np.flatnonzero(part)) for part in (~held, held))
        stand_in = trainer.again(seen, epochs=epochs).run()
        # The two differ in scale, which shows on rows that both have learnt.
        both = seen.sample(500)
        ours, theirs = _size(_logits(model, both)), _size(_logits(stand_in, both))
        logits.append(_logits(stand_in, unseen) * (ours / theirs))
        labels.append(unseen.labels)
        del stand_in  # before the next one is trained
    return torch.cat(logits), np.concatenate(labels)


def calibrated(logits: Tensor, temperature: float, damping: float) -> Tensor:
    return (_damped(logits, damping) / temperature).softmax(1)


def _damped(logits: Tensor, damping: float) -> Tensor:
    """Past a size of 1 / damping, a row's logits grow slowly, which keeps the rows' ranks."""
    if not damping:
        return logits
    excess = (_sizes(logits) * damping).clamp(min=1)[:, None]
    return logits * ((1 + excess.log() / 10) / excess)


def _fit(logits: Tensor, labels: np.ndarray) -> tuple[float, float]:
    """The temperature and the damping.

    A row that is far out is seldom surer to be right than one that is fairly far. Too few held rows
    are far out to show that, so it is assumed.
    """
    limit = FAR * float(_sizes(logits).median())
    damping = limit and _rounded(1 / limit)
    return _temperature(_damped(logits, damping), labels), damping


def _temperature(logits: Tensor, labels: np.ndarray) -> float:
    """The temperature at which softmax(logits / temperature) best explains the labels.

    As in Platt scaling, the targets stop just short of 1, so flawless rows do not prove certainty.
    The few rows leave it uncertain, so it errs on the side of doubt.
    """
    doubt, size = 2 / (len(labels) + 2), _size(logits)
    true = logits[np.arange(len(labels)), labels]
    target = ((1 - doubt) * true + doubt * logits.mean(1)).sum()
    wrong = true < logits.amax(1)
    low, high = -8.0, 8.0  # log(temperature / size); the likelihood has one peak, so bisect
    for _ in range(12):
        middle = (low + high) / 2
        probabilities = (logits / (size * np.exp(middle))).softmax(1)
        sure = probabilities.amax(1) >= SURE
        too_often_wrong = (sure & wrong).sum() > 1 + 1.5 * (1 - SURE) * sure.sum()
        weighted = probabilities.mul_(logits)
        expected = weighted.sum(1)
        deviation = (weighted.mul_(logits).sum() - expected.square().sum()).clamp(min=0).sqrt()
        too_sure = too_often_wrong or expected.sum() + CAUTION * deviation > target
        low, high = (middle, high) if too_sure else (low, middle)
    return _rounded(size * np.exp(high))


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")  # the later digits would differ between devices


def _logits(model: Snapshot, rows: Loader) -> Tensor:
    return torch.cat([model.logits(model.scores(x)) for x, _ in rows.blocks(model.block_rows)])


def _size(logits: Tensor) -> float:
    return float(_sizes(logits).mean()) or 1.0


def _sizes(logits: Tensor) -> Tensor:
    return (logits - logits.mean(1, keepdim=True)).abs().mean(1)
