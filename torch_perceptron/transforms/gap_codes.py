"""Numbers that stand for a gap, as −999 and 9999 do in surveys and instruments' logs."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.table import Table, numbers_in
from ..training.loader import Loader
from ..utils.arrays import as_rows
from .chain import OnNumbers

NINES = [10**digits - 1 for digits in range(2, 10)] + [999.9, 9999.9]
CODES = np.array([*NINES, *np.negative(NINES), 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998])
SURE_ALONE = 999  # a smaller code must occur twice


class GapCodes(OnNumbers):
    """Turns them into NaN. If one was a real value, the indicator of its gap still tells of it."""

    name, stored = "gap-codes", ("codes", "coded")
    codes: Tensor  # [pairs]
    coded: Tensor  # [pairs], each code's column

    @classmethod
    def if_needed(cls, rows: Loader) -> "GapCodes | None":
        x, some = numbers_in(rows.x), slice(None) if rows.rows is None else rows.rows
        suspects = np.flatnonzero((np.fmax.reduce(x) >= 97) | (np.fmin.reduce(x) <= -99))
        pairs = [(code, c) for c in suspects for code in CODES[_codes_among(x[:, c][some])]]
        if not pairs:
            return None
        layer = cls()
        layer.codes, layer.coded = map(torch.tensor, zip(*pairs, strict=True))
        return layer

    def change(self, x: Tensor) -> Tensor:
        is_code = x[:, self.coded].float() == self.codes.float()  # [rows, pairs]
        gaps = torch.where(is_code, torch.nan, 0.0).double()  # NaN stays NaN when added
        return x.double().scatter_add(1, self.coded.expand_as(gaps), gaps)

    def cleaned(self, rows: Any) -> Any:
        if type(x := numbers_in(rows)) is not np.ndarray:
            return rows
        x = self.change(as_rows(x).to(self.codes.device)).numpy(force=True)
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
        above, below = max(spread, high / 4), max(spread, -low / 4)  # 98 is near 95 and 96
        far = (high + above < CODES) | ((0 if low >= 0 else low - below) > CODES)
        counts = np.array([np.count_nonzero(values[is_code] == code) for code in CODES])
        found = far & (counts >= np.where(np.abs(CODES) >= SURE_ALONE, 1, 2))
    return found
