"""The one-vs-one vote. `ClassMap.decision` defines it."""

import numpy as np

from ..utils.arrays import Array, as_rows, is_on_gpu, is_sparse, slices
from .jit import TOY_WORK, compiled, is_worth_compiling, parallel_for
from .rows import score_row
from .scoring import IN_CACHE, ROWS_TO_REPAY_ESTIMATES, as_rough_digit
from .simd import LANES

DUEL = 10  # counting one costs as much as this many multiplications
FEWEST_UNITS = 6
TRIES = 4  # classes for each row


def is_worth_counting(scores: np.ndarray) -> bool:
    """In the kernel. A toy is not, unless this process has compiled for votes already."""
    return any(is_worth_compiling(DUEL * scores.size, kernel) for kernel in (_count, _search))


def count(scores: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """`ClassMap.decision` and `ClassMap.logits`, each [rows, classes]."""
    votes, logits = np.empty((len(scores), classes)), np.empty((len(scores), classes))
    parallel_for(
        lambda at: _count(scores[at], votes[at], logits[at]), len(scores), DUEL * scores.size
    )
    return votes, logits


@compiled
def _count(scores: np.ndarray, votes: np.ndarray, logits: np.ndarray) -> None:
    classes = votes.shape[1]
    for row in range(len(scores)):
        for own in range(classes):
            won, total, least = 0, 0.0, np.inf
            for other in range(own):  # here the class is the positive side
                score = scores[row, np.uint64(other * (2 * classes - other - 3) // 2 + own - 1)]
                won, total, least = won + (score > 0), total + score, min(least, score)
            first = own * (2 * classes - own - 1) // 2
            for unit in range(first, first + classes - own - 1):
                score = scores[row, np.uint64(unit)]
                won, total, least = won + (not score > 0), total - score, min(least, -score)
            votes[row, own], logits[row, own] = won + total / (3 * (abs(total) + 1)), least / 2


def is_worth_searching(x: Array, weight: np.ndarray) -> bool:
    many = x.shape[0] >= ROWS_TO_REPAY_ESTIMATES and x.shape[0] * weight.size > TOY_WORK
    return many and len(weight) >= FEWEST_UNITS and not (is_sparse(x) or is_on_gpu(x))


def unbeaten(
    x: Array, weight: np.ndarray, bias: np.ndarray, units: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Each row's class that wins all its duels, and so the vote; −1 where none was found.

    `units` and `signs` [classes, classes − 1] are each class's duels. Most rows need only two
    classes' worth of them.
    """
    w, worth, error = np.ascontiguousarray(weight, np.float64), np.ones((len(weight), 1)), 0.0
    if str(x.dtype).endswith("uint8"):
        w, worth, error = as_rough_digit(w)
    duels = units.astype(np.uint64), signs * worth[units, 0], signs * bias[units].astype(np.float64)
    found = np.empty(len(x), np.int64)

    def search(part: slice) -> None:
        own, sums = x[part], np.empty(len(w) + LANES)
        for block in slices(len(own), IN_CACHE // x.shape[1]):
            rows = as_rows(own[block]).numpy()
            _search(rows, w, *duels, error, found[part][block], sums)

    parallel_for(search, len(x), 2 * len(x) * len(units) * x.shape[1])
    return found


@compiled
def _search(
    x: np.ndarray,
    w: np.ndarray,
    units: np.ndarray,
    factors: np.ndarray,  # these two turn a unit's sum into the class's lead
    offsets: np.ndarray,
    error: float,
    found: np.ndarray,
    sums: np.ndarray,
) -> None:
    others = units.shape[1]
    for row in range(len(x)):
        own, found[row] = 0, -1
        for _ in range(TRIES):
            score_row(w, units[own], others, x, row, min(row + 2, len(x) - 1), sums)
            least, rival, wins = np.inf, 0, 0
            for k in range(others):
                lead = sums[k] * factors[own, k] + offsets[own, k]
                rival, least = k if lead < least else rival, lead if lead < least else least
                wins += lead > error
            if wins == others:
                found[row] = own
                break
            own = rival + (rival >= own)  # the class that beats it by the most
