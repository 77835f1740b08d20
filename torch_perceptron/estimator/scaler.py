"""Standardising inside the estimator, whose weights apply to the raw features all the same."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..training.distributed import ALONE, World
from ..training.loader import Loader
from ..transforms import Chain, ScaleDown, Standardize
from ..transforms.standardize import is_faint, small_entry
from ..utils.arrays import dense, is_thin
from ..utils.errors import SettingError

SETTLED_ROWS = 100  # of a stream
FEWEST_PIXELS = 14 * 14
JUDGED_BYTE_ROWS = 16  # tell pixels from a table


class Scaler(Chain):
    squeezed = False  # by a wild row

    def __init__(self, layer: Standardize) -> None:
        super().__init__(layer)
        self.frozen = False  # a warm start on the same rows must not move the scale

    def fit(self, rows: Loader, seed: int, world: World = ALONE) -> Loader:
        if rows.sparse and not isinstance(self[0], ScaleDown):  # a table, in a sparse format
            rows = replace(rows.map(dense), hold=True)
        return self.apply_to(rows, rows.device) if self.frozen else super().fit(rows, seed, world)

    def to_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = _moments(self)
        raw = weight / std
        return raw, bias - np.einsum("uf,f->u", raw, mean)

    def from_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = _moments(self)
        return weight * std, bias + np.einsum("uf,f->u", weight, mean)

    def jump_from(self, earlier: "Scaler") -> tuple[np.ndarray, np.ndarray] | None:
        """The stretch and shift from these features to the earlier ones, after a wild row.

        Weights follow an ordinary change of scale. But they would be lost in one that squeezes
        nearly every column, so from then on they keep their scores.
        """
        if next(iter(earlier)).rows_seen < SETTLED_ROWS:
            return None
        (mean, std), (old_mean, old_std) = _moments(self), _moments(earlier)
        self.squeezed |= bool(np.count_nonzero(std > 2 * old_std) > 0.75 * len(std))
        return (std / old_std, (mean - old_mean) / old_std) if self.squeezed else None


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
