"""Standardising inside the estimator, whose weights apply to the raw features all the same."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from ..training.distributed import ALONE, World
from ..training.facts import WIDE
from ..training.loader import Loader
from ..training.order import sample
from ..transforms import Chain, ScaleDown, Standardize
from ..transforms.standardize import is_dense_tfidf, is_faint, small_entry
from ..utils.arrays import dense, is_thin
from ..utils.errors import SettingError

SETTLED_ROWS = 100  # of a stream
WILD = 10  # deviations
JUDGED_BYTE_ROWS = 16  # tell pixels from a table


class Scaler(Chain):
    is_all = True  # the rows of the next fit are no mere part of a stream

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
        if seen < SETTLED_ROWS or (_moments(self)[1] > 2 * earlier_std).sum() < _several(len(mean)):
            return scaled
        # One wild row would squeeze all the others, and those that are still to come.
        layer.rows_seen, layer.mean, layer.variance = seen, mean, variance
        is_trend = self.is_all or len(rows) > seen  # else a whole call may be in the wrong units
        return super().fit(_with_wild_rows_tamed(rows, mean, variance, is_trend), seed, world)

    def to_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = _moments(self)
        raw = weight / std
        return raw, bias - np.einsum("uf,f->u", raw, mean)

    def from_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = _moments(self)
        return weight * std, bias + np.einsum("uf,f->u", weight, mean)


def _with_wild_rows_tamed(rows: Loader, mean: Tensor, variance: Tensor, is_trend: bool) -> Loader:
    """Rows far from the earlier ones are drawn in. In a trend, only those beyond their fellows."""
    deviation = variance.sqrt().where(variance > 0, math.inf)  # a constant column is no measure

    def distance(x: Tensor) -> Tensor:
        """In deviations, which several of a row's columns reach."""
        away = (x - mean.to(x.device)).abs() / deviation.to(x.device)
        return away.topk(_several(len(mean)), 1).values[:, -1:]

    def tamed(x: Tensor) -> Tensor:
        return mean.to(x.device).lerp(x.double(), (farthest / distance(x)).clamp(max=1))

    typical = float(distance(rows.take(sample(len(rows), 256))).median()) if is_trend else 1.0
    farthest = WILD * max(1.0, typical)
    return rows.map(tamed)


def _several(columns: int) -> int:
    """One column alone may be a sensor that has just woken."""
    return min(columns, max(2, columns // 10))


def new_scaler(estimator: Any, rows: Loader, *, stream: bool) -> Scaler | None:
    is_open = estimator.standardize in (None, "auto")
    if not may_scale(estimator) or (is_open and (_like_pixels(rows) or is_dense_tfidf(rows))):
        return None
    # One pass has no time to learn a rare flag, unless it is magnified.
    plain = Standardize(centred=bool(estimator.fit_intercept), finds_flags=not stream)
    layer = ScaleDown.if_needed(rows) if is_thin(rows.x) else plain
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
    if not rows.of_bytes or rows.features < WIDE:
        return False
    some = rows.take(slice(0, len(rows), 1 + len(rows) // JUDGED_BYTE_ROWS)).cpu().numpy()
    return some.max() > 127 and small_entry(some, len(some)) is None and not is_faint(some)
