"""Numbers that stand for a gap, as −999 and 9999 do in surveys and instruments' logs."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.table import Table, numbers_in
from ..training.loader import Loader
from .chain import OnNumbers

NINES = [10**digits - 1 for digits in range(2, 10)] + [999.9, 9999.9]
CODES = np.array([*NINES, *np.negative(NINES), 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998])
SURE_ALONE = 999  # a smaller code must occur twice


class GapCodes(OnNumbers):
    """Turns them into NaN. If one was a real value, the indicator of its gap still tells of it."""

    name, stored = "gap-codes", ("codes", "coded")
    codes: Tensor  # [codes]
    coded: Tensor  # bool [codes, columns]

    @classmethod
    def if_needed(cls, rows: Loader) -> "GapCodes | None":
        x = numbers_in(rows.x)
        coded = np.zeros((len(CODES), x.shape[1]), bool)
        for column in np.flatnonzero((np.fmax.reduce(x) >= 97) | (np.fmin.reduce(x) <= -99)):
            coded[:, column] = _codes_among(
                x[:, column][slice(None) if rows.rows is None else rows.rows]
            )
        layer, used = cls(), coded.any(1)
        layer.codes, layer.coded = torch.from_numpy(CODES[used]), torch.from_numpy(coded[used])
        return layer if used.any() else None

    def change(self, x: Tensor) -> Tensor:
        is_code = x.float()[:, None] == self.codes.float()[:, None]  # [rows, codes, columns]
        return torch.where((is_code & self.coded).any(1), torch.nan, x.double())

    def cleaned(self, rows: Any) -> Any:
        x = self.change(torch.tensor(numbers_in(rows), device=self.codes.device)).numpy(force=True)
        return replace(rows, numbers=x) if isinstance(rows, Table) else x


def _codes_among(values: np.ndarray) -> np.ndarray:
    """Those farther from the other values than these spread, or the only negative ones."""
    found = np.zeros(len(CODES), bool)
    if np.fmin.reduce(values) not in CODES and np.fmax.reduce(values) not in CODES:
        return found
    is_code = np.isin(values, CODES)
    others = values[~is_code & ~np.isnan(values)].astype(np.float64)
    if len(others) and (spread := np.ptp(others)):
        low, high = others.min(), others.max()
        far = (high + spread < CODES) | ((0 if low >= 0 else low - spread) > CODES)
        counts = np.array([np.count_nonzero(values[is_code] == code) for code in CODES])
        found = far & (counts >= np.where(np.abs(CODES) >= SURE_ALONE, 1, 2))
    return found
