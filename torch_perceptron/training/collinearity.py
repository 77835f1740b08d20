"""Do the classes differ in what is left between features that nearly agree?

An update moves the weights along a row. So where two columns rise and fall together, as a budget
and the actual cost do, the rule takes thousands of epochs to learn their difference.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels.jit import at_most_threads
from ..utils.arrays import is_sparse, used_columns

LEARNT = 50  # rows shown × a direction's share of the variance; from here on the rule suffices
FAINT, ROUNDING = 0.05, 1e-9  # of a feature's mean variance
SURPRISE, SURPRISE_IF_FEW = 6.0, 4.0  # standard deviations of χ²
LEAST_UNEXPLAINED = 0.01
LONG = 2  # times the median length; one giant row must not pass for a trend
LEAST_SHARE = 0.25  # of all that parts the classes


def hides_classes(x: Tensor, labels: Tensor, shown: int, *, few_rows: bool = False) -> bool:
    """From a sample x [rows, features], for a rule that will be `shown` that many rows."""
    rows, features = x.shape
    with at_most_threads(1):  # too small to repay more
        x = x - x.mean(0)
        x *= (rows * features) ** 0.5 / x.norm().clamp(min=1e-300)
        too_little, rough = min(FAINT, LEARNT * features / shown), x.float()
        shifted = rough.T @ rough / rows
        shifted.diagonal().sub_(too_little)
        if torch.linalg.cholesky_ex(shifted).info == 0:  # no direction is faint: the usual case
            return False
        variances, directions = torch.linalg.eigh(x.T @ x / rows)
        _, members, sizes = labels.unique(return_inverse=True, return_counts=True)
        sums = x.new_zeros(len(sizes), features).index_add_(0, members, x)
        real, by_chance = variances > ROUNDING, len(sizes) - 1
        # For each direction, the χ² of the class means.
        found = (((sums @ directions).square() / sizes[:, None]).sum(0) / variances)[real]
    if few_rows:  # they cap χ², so chance is judged by what is left unexplained, as in an F test
        unexplained = (rows - found.sum() / max(1, by_chance)) / max(1, rows - len(found) - 1)
        found /= unexplained.clamp(min=LEAST_UNEXPLAINED)
    excess, surprise = found - by_chance, SURPRISE_IF_FEW if few_rows else SURPRISE
    hidden = excess[variances[real] < too_little]
    deviation = (2 * by_chance * len(hidden)) ** 0.5
    return bool(hidden.sum() > max(surprise * (deviation + 1), LEAST_SHARE * excess.sum()))


def largest_shares(x: Any) -> tuple[float, float]:
    """Roughly, how much of a few rows' squared length lies along one direction, and if centred."""
    products = _products(x)
    lengths = np.sqrt(products.diagonal())
    with np.errstate(all="ignore"):  # rows of zeros give NaN, which passes no test
        shortening = np.fmin(1, LONG * np.median(lengths) / lengths)
        products = products * shortening * shortening[:, None]
        centred = products - products.mean(0) - products.mean(1)[:, None] + products.mean()
        # The norm is close to the largest eigenvalue, if one stands out.
        share, if_centred = (np.linalg.norm(part) / part.trace() for part in (products, centred))
    return float(share), float(if_centred)


def _products(x: Any) -> np.ndarray:
    if is_sparse(x):
        x = used_columns(x)[1].astype(np.float64)  # of millions, maybe
        return (x @ x.T).toarray()
    with at_most_threads(1):
        x = x.cpu().double()
        return (x @ x.T).numpy()
