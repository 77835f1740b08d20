"""The settings that a user may leave open, filled in from the model and the training rows."""

import math
from dataclasses import replace

from ..settings import Scheme, Settings
from .distributed import World
from .loader import Loader

MOST_OVO_CLASSES = 30  # 435 units; past this the default is one unit per class
# Each of these was chosen on validation rows.
SIGMOID_RATE = 8.0
ASSOCIATION_MARGIN = 0.3  # as a share of what one update adds to a typical row's own score
ASSOCIATION_EPOCHS = 30


def fill(settings: Settings, rows: Loader, classes: int, divisor: float, world: World) -> Settings:
    count = world.total(len(rows))
    if settings.model == "mlp":
        return replace(
            settings,
            epochs=settings.epochs or max(20, _epochs(settings, count)),
            batch_size=settings.batch_size or 128,
            lr=settings.lr or 0.001,
        )

    def mean_square() -> float:
        """The mean of |x|² + 1 over a sample of the rows."""
        x = rows.sample(1000).resident.x
        return float(world.mean(x.cpu().double().square().sum() / len(x))) / divisor**2 + 1

    batch_size, lr, margin = int(settings.batch_size or 32), settings.lr, settings.margin
    if lr is None and settings.activation == "sigmoid":
        # A row moves its own score by lr / batch_size · |x|². A batch's noise partly cancels.
        per_row = SIGMOID_RATE / math.sqrt(min(batch_size, count)) / mean_square()
        lr = _two_digits(per_row * batch_size)
    elif lr is None:  # from zero the rate changes nothing; random weights take whole rows to undo
        lr = 1 if settings.init == "zeros" else batch_size
    if margin is None and settings.association and settings.activation == "step":
        margin = _two_digits(ASSOCIATION_MARGIN * (lr / batch_size * mean_square()))
    return replace(
        settings,
        epochs=settings.epochs or _epochs(settings, count),
        batch_size=batch_size,
        lr=float(lr),
        margin=float(margin or 0),
        multiclass=settings.multiclass or _scheme(settings, classes),
    )


def usual_epochs(rows: int) -> int:
    """Ten passes, or more where a pass is only a few steps."""
    return min(200, max(10, 20_000 // rows))


def _epochs(settings: Settings, rows: int) -> int:
    if settings.loss_threshold is not None or settings.patience is not None:
        return 200  # a stopping rule is waiting
    return max(usual_epochs(rows), ASSOCIATION_EPOCHS if settings.association else 0)


def _scheme(settings: Settings, classes: int) -> Scheme:
    return "ovr" if settings.association or classes > MOST_OVO_CLASSES else "ovo"


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
