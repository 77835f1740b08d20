"""The settings that a user may leave open, filled in from the model and the training rows.

Every number here was chosen on validation rows.
"""

import math
from dataclasses import replace

import numpy as np

from ..settings import RANDOM_INITS, Scheme, Settings
from ..utils.errors import SettingError
from .facts import (
    MOST_COLLINEAR_FEATURES,
    MOST_OVO_CLASSES,
    USUAL_ROWS,
    WIDE,
    Facts,
    class_counts,
    usual_epochs,
)

MOST_OVO_FEATURES = 2048
LARGE_PROBE = 50_000  # rows, in many classes
SIGMOID_RATE = 8.0
LARGE_ENTRY = 4  # as a root mean square; standardised ones have 1
RARE_CLASS, UNEVEN_CLASS = 0.1, 0.3  # of the rows
UNEVEN_EPOCHS, MANY_FEATURES = 40, 100
ASSOCIATION_EPOCHS = 30
ASSOCIATION_MARGIN = 0.3  # margins are counted in what one update adds to a typical row's score
RADIAL_MARGIN = 0.5
MOST_LDA_FEATURES = 2048
UPDATES_PER_NAT = 1.5  # how firmly the rule holds to the discriminant that it starts from
LEAST_MARGIN, MOST_MARGIN, MOST_PAIR_MARGIN = 2.0, 16.0, 4.0
SETTLING_ROWS, SETTLING_CLASS_ROWS = 1_000_000, 20_000  # shown in all, and of the rarest class
LEAST_FALL = 0.01  # of the loss in an epoch, after those
# Of the glanced rows' squared length, in one direction. Unrelated rows show 0.18.
LOPSIDED, LOPSIDED_IF_CENTRED, LOPSIDED_IF_COUNTS, LOPSIDED_IF_SCALED = 0.8, 0.5, 0.4, 0.5
OFFSET = 0.4  # as in pixels divided by 255
MOST_LOPSIDED_ROWS, MOST_LOPSIDED_WORK = 100_000, 2e10  # if dense
LOPSIDED_ROWS, LOPSIDED_SCALED_TEXTS = 300_000, 60_000  # shown in all


def fill(settings: Settings, facts: Facts) -> Settings:
    if settings.model == "mlp":
        return replace(
            settings,
            epochs=settings.epochs or max(20, _epochs(settings, facts)),
            batch_size=settings.batch_size or 128,
            lr=settings.lr or 0.001,
            init="zeros",
        )
    scheme = settings.multiclass or _scheme(settings, facts)
    many = scheme == "joint" and facts.classes > MOST_OVO_CLASSES
    large = many and facts.count >= LARGE_PROBE and not facts.rows.sparse
    updates = _margin_in_updates(settings, facts, scheme)
    if settings.init is None:
        plain = not (settings.penalty or settings.association or settings.weights or facts.partial)
        possible = plain and updates and not _discriminant_lacks(settings, facts, scheme)
        suits = possible and ((many and _like_embeddings(facts)) or facts.collinear)
        settings = replace(settings, init="lda" if suits else "zeros")
    elif settings.init == "lda" and (lack := _discriminant_lacks(settings, facts, scheme)):
        raise SettingError("init", f"lda needs {lack}")
    if _is_lopsided(settings, facts):
        return fill(_for_lopsided_rows(settings, facts, scheme), facts)
    large_batch = 1024 if settings.init == "lda" else 512  # from zero, large steps overshoot
    usual_batch = 2 if updates and facts.partial and facts.thin else 128 if many else 32
    batch_size = int(settings.batch_size or (large_batch if large else usual_batch))
    lr = settings.lr or _rate(settings, facts, batch_size)
    bias_input = settings.bias_input or 1.0
    if updates and not settings.bias_input:
        bias_input, updates = _bias_input_and_margin(settings, facts, updates)
    margin = settings.margin or 0
    if updates:
        margin = _two_digits(updates * (lr / batch_size * (facts.square_length + bias_input**2)))
        margin *= _two_digits(facts.row_weight)
    fewest_epochs = _epochs_for_uneven_classes(settings, facts) if updates else 0
    alpha = settings.alpha
    if alpha is None and settings.penalty:
        pull = math.sqrt(facts.square_length) * facts.row_weight / facts.count  # of one row
        alpha = 1e-4 if batch_size == 1 else _two_digits(0.3 * pull)
    return replace(
        settings,
        epochs=settings.epochs or max(_epochs(settings, facts, large), fewest_epochs),
        batch_size=batch_size,
        lr=float(lr),
        margin=float(margin),
        bias_input=float(bias_input),
        alpha=alpha,
        multiclass=scheme,
    )


def discriminant_scale(settings: Settings, facts: Facts) -> float:
    """The score that stands for a log-probability of 1."""
    assert settings.lr and settings.batch_size
    update = settings.lr / settings.batch_size * facts.square_length * facts.row_weight
    return UPDATES_PER_NAT * update * (2 if facts.collinear else 1)  # there the rule adds little


def epochs_to_settle(given: Settings, facts: Facts) -> int | None:
    """On many rows the average settles early. From this epoch on, a level loss ends the run."""
    has_an_end = given.epochs or given.patience or given.loss_threshold is not None
    plain = given.model == "perceptron" and not (given.association or given.penalty)
    too_few = usual_epochs(facts.count) * facts.count <= SETTLING_ROWS
    if has_an_end or too_few or not (plain and given.average and given.shuffle):
        return None
    rarest = max(1, int(class_counts(facts.rows, facts.classes, facts.world).min()))
    return math.ceil(max(2, SETTLING_ROWS / facts.count, SETTLING_CLASS_ROWS / rarest))


def trial(given: Settings, filled: Settings, facts: Facts) -> tuple[int, float]:
    """A rare class gets its extra epochs only if the loss is under this after the usual ones.

    Where the rule errs as often as a constant answer would, more would only learn the noise.
    """
    usual = usual_epochs(facts.count)
    plain = filled.model == "perceptron" and filled.batch_size != 1 and filled.init != "lda"
    is_extended = plain and filled.epochs == _epochs_for_uneven_classes(given, facts) > usual
    return (usual, 0.9 * facts.least_share) if is_extended and not facts.thin else (0, math.inf)


def _epochs(settings: Settings, facts: Facts, large: bool = False, shown: int = USUAL_ROWS) -> int:
    if settings.loss_threshold is not None or settings.patience is not None:
        return 200  # a stopping rule is waiting
    if settings.init == "lda" and not facts.collinear:  # most of the learning is done
        return min(usual_epochs(facts.count), max(2, round(200_000 / facts.count)))
    if large and not settings.association:  # the average has settled by then
        return int(np.clip(round((300_000 + 200 * facts.classes) / facts.count), 3, 10))
    return max(usual_epochs(facts.count, shown), ASSOCIATION_EPOCHS if settings.association else 0)


def _epochs_for_uneven_classes(settings: Settings, facts: Facts) -> int:
    """Many weights are slow to outweigh the bias, above all words with no idf to favour them."""
    plain = facts.classes == 2 and not (settings.epochs or settings.association or settings.penalty)
    if not plain or settings.init == "lda" or facts.rows.features < MANY_FEATURES:
        return 0
    most = RARE_CLASS if not facts.thin else UNEVEN_CLASS if facts.whole else 0
    is_slow = facts.least_share < most
    return min(UNEVEN_EPOCHS, SETTLING_ROWS // facts.count) if is_slow else 0


def _is_lopsided(settings: Settings, facts: Facts) -> bool:
    """Do wide rows point one way, as brightness makes photographs do, and "the" word counts?"""
    rows = facts.rows
    is_open = settings.batch_size is None and settings.margin is None and not facts.partial
    plain = settings.activation == "step" and not (settings.association or settings.penalty)
    if not (is_open and plain and rows.features >= WIDE and settings.init != "lda"):
        return False
    work = facts.count * rows.features * facts.classes
    if not rows.sparse and (facts.count > MOST_LOPSIDED_ROWS or work > MOST_LOPSIDED_WORK):
        return False
    if facts.thin and facts.counts_repeats:
        return facts.largest_shares[0] > LOPSIDED_IF_COUNTS
    if facts.thin:  # one-hot rows and word marks would only be learnt by heart
        return facts.wordy and not facts.whole and facts.largest_shares[0] > LOPSIDED_IF_SCALED
    share, centred = facts.largest_shares
    if facts.pixels or rows.of_bytes:
        return share > LOPSIDED or centred > LOPSIDED_IF_CENTRED
    # In a table, uneven classes are better served by stopping short of a perfect fit.
    is_rare = facts.classes == 2 and facts.least_share < RARE_CLASS
    return centred > LOPSIDED_IF_CENTRED and not is_rare and rows.sample_weight is None


def _for_lopsided_rows(settings: Settings, facts: Facts, scheme: Scheme) -> Settings:
    """A batch would overshoot along their one direction, and learn the rest slowly."""
    scheme = settings.multiclass or ("joint" if facts.classes > MOST_OVO_CLASSES else scheme)
    share, _ = facts.largest_shares
    # What one update adds to a row's score, apart from that direction.
    update = (settings.lr or 1) * (1 - share) * facts.square_length * facts.row_weight
    is_scaled = facts.thin and not facts.counts_repeats  # such texts are soon learnt by heart
    shown, narrowing = (LOPSIDED_SCALED_TEXTS, 1) if is_scaled else (LOPSIDED_ROWS, 4)
    return replace(
        settings,
        batch_size=1,
        margin=_two_digits(max(0, update) * _margin_for_weights(facts, scheme) / narrowing),
        epochs=settings.epochs or _epochs(settings, facts, shown=shown),
        multiclass=scheme,
        bias_input=settings.bias_input
        or (1.0 if facts.pixels else facts.length / (8 if facts.thin else 32)),
    )


def _scheme(settings: Settings, facts: Facts) -> Scheme:
    if settings.init == "lda" and settings.activation == "step":
        return "joint"
    few = facts.classes <= MOST_OVO_CLASSES
    if facts.pixels:
        return "ovo" if few and not settings.association else "ovr"
    if facts.classes == 2:
        return "ovo"
    narrow = facts.rows.features <= MOST_OVO_FEATURES
    # Three classes have three pairs, whose weights would pass for the classes' own.
    if few and narrow and facts.classes > 3 and not _is_too_thin_for_pairs(facts):
        return "ovo"
    return "ovr" if settings.activation == "sigmoid" else "joint"


def _is_too_thin_for_pairs(facts: Facts) -> bool:
    """A pair of classes sees too few of the words. Marks with many rows may be pixels instead."""
    has_few_rows = facts.count < (12 if facts.wordy else 4) * facts.rows.features
    return (facts.thin and has_few_rows and not facts.partial) or (facts.wordy and not facts.whole)


def _like_embeddings(facts: Facts) -> bool:
    features, classes = facts.rows.features, facts.classes
    fewest = classes + max(features, 2 * classes)  # to measure the spread within the classes
    most = 2 * features * classes  # with more rows for each weight, the rule does as well alone
    return fewest <= facts.count <= most and not facts.rows.sparse and facts.bell_shaped


def _discriminant_lacks(settings: Settings, facts: Facts, scheme: Scheme) -> str:
    needs = {
        "step units": settings.activation == "step",
        "the joint rule or one-vs-one": scheme != "ovr",
        "a bias": settings.bias,
        "dense rows": not facts.rows.sparse or facts.rows.features <= MOST_COLLINEAR_FEATURES,
        f"at most {MOST_LDA_FEATURES:,} features": facts.rows.features <= MOST_LDA_FEATURES,
    }
    return next((need for need, met in needs.items() if not met), "")


def _rate(settings: Settings, facts: Facts, batch_size: int) -> float:
    if settings.activation == "sigmoid":
        # A row moves its own score by lr / batch_size · |x|². A batch's noise partly cancels.
        per_row = SIGMOID_RATE / math.sqrt(min(batch_size, facts.count)) / (facts.square_length + 1)
        return _two_digits(per_row * batch_size / facts.row_weight)
    # From zero the rate changes nothing. Random weights take whole rows to undo.
    return batch_size if settings.init in RANDOM_INITS else 1


def _bias_input_and_margin(settings: Settings, facts: Facts, updates: float) -> tuple[float, float]:
    """A constant of 1 would drown out rows of length 1, and be drowned by marks out of 100."""
    if facts.pixels or facts.square_length == 0:
        return 1.0, updates
    if facts.square_length < 2:
        return facts.length / 4, updates
    if not settings.bias:
        return 1.0, updates
    # Beside a rare class, a level score is nearly right, so the weights learn little but noise. A
    # bias that swings brings typical rows up to the margin too, and so they teach the ranking.
    if facts.classes == 2 and settings.init != "lda" and facts.least_share < RARE_CLASS:
        most = facts.rows.features if facts.partial else math.inf  # these few rows may be wild
        # The swing lowers the mean bias, which one pass or rare words are slow to make up for.
        share = 1 / 3 if facts.thin else 1 / 2 if facts.partial else 1
        swing = round(share * math.sqrt(min(facts.square_length, most)))
        return float(max(1, swing)), min(1.0, 2 / _narrowing(facts))
    # A stream's next rows are no measure of the rest, and a penalty would leave only the bias.
    large = facts.square_length > LARGE_ENTRY**2 * facts.entries
    return facts.length / 2 if large and not (facts.partial or settings.penalty) else 1.0, updates


def _margin_in_updates(settings: Settings, facts: Facts, scheme: Scheme) -> float:
    if settings.margin is not None or settings.activation != "step":
        return 0
    if settings.association and facts.pixels:
        return ASSOCIATION_MARGIN
    if settings.batch_size == 1 or facts.rows.of_bytes:
        return 0
    if settings.association:
        return RADIAL_MARGIN * _units_moved(facts, scheme)
    updates = _margin_for_weights(facts, scheme) / _narrowing(facts)
    if updates <= LEAST_MARGIN:
        return updates
    return min(updates, _fillable_margin(facts) * _units_moved(facts, scheme))


def _fillable_margin(facts: Facts) -> float:
    """In updates. Until the margin is filled, the large classes win."""
    if facts.rows.features >= WIDE and not facts.thin:  # an offset lengthens rows, and adds nothing
        share, if_centred = facts.largest_shares
        return LEAST_MARGIN if share > max(OFFSET, if_centred + 0.1) else math.inf
    if facts.classes > 2 and facts.wordy:  # a text's own words get one update an epoch
        return max(MOST_PAIR_MARGIN, usual_epochs(facts.count) / 4)
    return math.inf


def _narrowing(facts: Facts) -> int:
    """One pass has no time to fill a wide margin, least of all with rare words."""
    return (16 if facts.thin else 4) if facts.partial else 1


def _margin_for_weights(facts: Facts, scheme: Scheme) -> float:
    """In updates. The fewer rows there are for each weight, the wider."""
    weights_per_row = facts.entries * facts.classes / facts.count
    most = MOST_PAIR_MARGIN if scheme == "ovo" and facts.classes > 3 else MOST_MARGIN
    return min(max(MOST_MARGIN * weights_per_row, LEAST_MARGIN), most) * _units_moved(facts, scheme)


def _units_moved(facts: Facts, scheme: Scheme) -> int:
    return 2 if scheme == "joint" and facts.classes > 2 else 1


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
