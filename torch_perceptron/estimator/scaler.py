"""Standardising inside the estimator, whose weights apply to the raw features all the same."""

from dataclasses import replace

import numpy as np

from ..training.distributed import ALONE, World
from ..training.loader import Loader
from ..transforms import Chain, ScaleDown, Standardize
from ..utils.arrays import dense


class Scaler(Chain):
    def __init__(self, layer: Standardize) -> None:
        super().__init__(layer)
        self.frozen = False  # a warm start on the same rows must not move the scale

    def fit(self, rows: Loader, seed: int, world: World = ALONE) -> Loader:
        if rows.sparse and not isinstance(self[0], ScaleDown):  # a table, in a sparse format
            rows = replace(rows.map(dense), hold=True)
        return self.apply_to(rows, rows.device) if self.frozen else super().fit(rows, seed, world)

    def to_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = self._moments()
        raw = weight / std
        return raw, bias - np.einsum("uf,f->u", raw, mean)

    def from_raw(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = self._moments()
        return weight * std, bias + np.einsum("uf,f->u", weight, mean)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        [layer] = self
        return layer.mean.numpy(force=True), layer.std.numpy(force=True)
