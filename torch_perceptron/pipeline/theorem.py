"""The convergence theorem (Novikoff, 1962), checked on a finished run.

If every row has length at most R, and some line has them all on their own sides by a distance γ,
then the rule makes at most (R/γ)² mistakes. The bias's constant input counts as a feature.
"""

import numpy as np

from ..training.trainer import Trainer
from ..utils.arrays import is_sparse


def mistake_bound(trainer: Trainer) -> dict[str, float] | None:
    """None unless one step unit converged, a row at a time, from zero, with nothing added."""
    settings, rows = trainer.settings, trainer.train
    as_written = settings.activation == "step" and settings.batch_size == 1 and not settings.margin
    from_zero = settings.init == "zeros" and not any(settings.weights or ())
    alone = trainer.class_map.units == trainer.world.size == 1 and rows.sample_weight is None
    if not (trainer.stop_reason == "converged" and as_written and from_zero and alone):
        return None
    model, constant = trainer.snapshot(), (settings.bias_input or 1) if settings.bias else 0
    longest, nearest = 0.0, np.inf
    for x, labels in rows.blocks(model.block_rows):
        squares = x.multiply(x) if is_sparse(x) else x.double().square()
        longest = max(longest, float(squares.sum(1).max()) / trainer.divisor**2)
        nearest = min(nearest, (model.scores(x)[:, 0] * (2 * labels - 1)).min())
    weights = np.append(model.parameters["weight"], model.parameters["bias"] / (constant or 1))
    radius, margin = (longest + constant**2) ** 0.5, float(nearest / np.linalg.norm(weights))
    if not margin > 0:  # a row within rounding of the line
        return None
    mistakes = sum(epoch.updates for epoch in trainer.history)
    return {
        "mistakes": mistakes,
        "radius": radius,
        "margin": margin,
        "bound": (radius / margin) ** 2,
    }
