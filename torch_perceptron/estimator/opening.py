"""A stream's first rows. One row says little about scales, so they are judged again later."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..training.loader import Loader
from ..training.order import sample
from ..transforms import ScaleDown
from ..transforms.standardize import JUDGED_ROWS
from .parameters import learning_values
from .scaler import JUDGED_BYTE_ROWS, Scaler, may_scale, new_scaler, same_scale


@dataclass
class Opening:
    rows: Loader  # a copy: sparse, or bytes
    parameters: dict[str, Any]  # that they were learnt with

    @classmethod
    def if_unsettled(cls, estimator: Any, scaler: Scaler | None, rows: Loader) -> "Opening | None":
        follows_the_rows = scaler and not isinstance(scaler[0], ScaleDown)
        is_judged_again = (rows.sparse or rows.of_bytes) and len(rows) < _enough(rows)
        if follows_the_rows or not (is_judged_again and may_scale(estimator)):
            return None
        x = rows.take(slice(None))
        x = x.copy() if rows.sparse else x.numpy(force=True).copy()
        return cls(Loader(x, rows.labels, None, rows.sample_weight), _parameters(estimator))

    def go_on(
        self, estimator: Any, scaler: Scaler | None, rows: Loader
    ) -> tuple[Loader | None, bool]:
        """The rows so far, if they can be joined; and whether to learn them all anew."""
        alike = rows.sparse if self.rows.sparse else rows.of_bytes
        if not alike or _parameters(estimator) != self.parameters:
            return None, False
        some = self._before(rows.subset(sample(len(rows), _enough(rows))))
        if same_scale(new_scaler(estimator, some, stream=True), scaler):
            return some, False
        # A mapped file may be too large to join, and outweighs the first rows anyway.
        return rows if rows.streamed else self._before(rows), True

    def _before(self, rows: Loader) -> Loader:
        first, x = self.rows, rows.take(slice(None))
        if rows.sparse:
            from scipy.sparse import vstack

            x = vstack([first.x, x], "csr")
        else:
            x = np.concatenate([first.x, x.numpy(force=True)])
        weight = None
        if first.sample_weight is not None or rows.sample_weight is not None:
            weight = np.append(first.row_weights, rows.row_weights)
        labels = np.append(first.labels, rows.labels)
        return replace(rows, x=x, labels=labels, rows=None, sample_weight=weight)


def _parameters(estimator: Any) -> dict[str, Any]:
    return learning_values(estimator) | {"standardize": estimator.standardize}


def _enough(rows: Loader) -> int:
    return JUDGED_ROWS if rows.sparse else JUDGED_BYTE_ROWS
