"""Standardising inside the estimator, whose weights apply to the raw features all the same."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from ..training.distributed import ALONE, World
from ..training.loader import Loader
from ..training.order import sample
from ..transforms import Chain, ScaleDown, Standardize
from ..transforms.standardize import is_faint, small_entry
from ..utils.arrays import dense, is_thin
from ..utils.errors import SettingError

SETTLED_ROWS = 100  # of a stream
WILD = 10  # deviations
FEWEST_PIXELS = 14 * 14
JUDGED_BYTE_ROWS = 16  # tell pixels from a table


class Scaler(Chain):
    def __init__(self, layer: Standardize) -> None:
        super().__init__(layer)
        self.frozen = False  # a warm start on the same rows must not move the scale

    def fit(self, rows: Loader, seed: int, world: World = ALONE) -> Loader:
        if rows.sparse and not isinstance(self[0], ScaleDown):  # a table, in a sparse format
            rows = replace(rows.map(dense), hold=True)
        if self.frozen:
            return self.apply_to(rows, rows.device)
        [layer], earlier_std = self, _moments(self)[1]
        seen, mean, variance = layer.rows_seen, layer.mean, layer.variance
        scaled = super().fit(rows, seed, world)
        if seen < SETTLED_ROWS or np.mean(_moments(self)[1] > 2 * earlier_std) < 0.25:
            return scaled
        # One wild row would squeeze all the others, and those that are still to come.
        layer.rows_seen, layer.mean, layer.variance = seen, mean, variance
        return super().fit(_with_wild_rows_tamed(rows, mean, variance), seed, world)

    def to_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = _moments(self)
        raw = weight / std
        return raw, bias - np.einsum("uf,f->u", raw, mean)

    def from_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = _moments(self)
        return weight * std, bias + np.einsum("uf,f->u", weight, mean)


def _with_wild_rows_tamed(rows: Loader, mean: Tensor, variance: Tensor) -> Loader:
    """Rows far from the earlier ones, and beyond their own fellows, are drawn towards the mean."""
    deviation = variance.sqrt().where(variance > 0, math.inf)  # a constant column is no measure

    def distance(x: Tensor) -> Tensor:
        """In deviations, which a quarter of a row's columns reach."""
        away = (x - mean.to(x.device)).abs() / deviation.to(x.device)
        return away.kthvalue(math.ceil(0.75 * x.shape[1]), 1, keepdim=True).values

    def tamed(x: Tensor) -> Tensor:
        return mean.to(x.device).lerp(x.double(), (farthest / distance(x)).clamp(max=1))

    fellows = distance(rows.take(sample(len(rows), 256))).ravel().tolist()
    farthest = WILD * max(1.0, float(np.median([*fellows, 1, 1])))  # one row is no trend
    return rows.map(tamed)


def new_scaler(estimator: Any, rows: Loader) -> Scaler | None:
    if not may_scale(estimator) or (estimator.standardize in (None, "auto") and _like_pixels(rows)):
        return None
    centred = bool(estimator.fit_intercept)
    layer = ScaleDown.if_needed(rows) if is_thin(rows.x) else Standardize(centred=centred)
    return Scaler(layer) if layer else None


def same_scale(one: Scaler | None, other: Scaler | None) -> bool:
    return all(map(np.array_equal, _moments(one), _moments(other)))


def _moments(scaler: Scaler | None) -> tuple[np.ndarray, np.ndarray]:
    if scaler is None:
        return np.zeros(1), np.ones(1)
    [layer] = scaler
    return layer.mean.numpy(force=True), layer.std.numpy(force=True)


def may_scale(estimator: Any) -> bool:
    wanted = estimator.standardize
    if wanted not in (None, "auto", True, False):
        raise SettingError("standardize", f"must be None, True or False, not {wanted!r}")
    return bool(estimator.batch_size != 1 if wanted in (None, "auto") else wanted)


def _like_pixels(rows: Loader) -> bool:
    """Many bytes on the whole scale, unlike marks or counts. They train fastest as they are."""
    if not rows.of_bytes or rows.features < FEWEST_PIXELS:
        return False
    some = rows.take(slice(0, len(rows), 1 + len(rows) // JUDGED_BYTE_ROWS)).cpu().numpy()
    return some.max() > 127 and small_entry(some, len(some)) is None and not is_faint(some)
