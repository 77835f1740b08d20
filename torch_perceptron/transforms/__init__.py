"""Fixed layers between the user's rows and the units that learn. They never see a label."""

from .association import Association
from .chain import Chain, Transform
from .gap_codes import GapCodes
from .impute import Impute
from .one_hot import Join, OneHot
from .radial import Radial
from .standardize import ScaleDown, Standardize
from .text import Tfidf

__all__ = [
    "BY_NAME",
    "Association",
    "Chain",
    "GapCodes",
    "Impute",
    "Join",
    "OneHot",
    "Radial",
    "ScaleDown",
    "Standardize",
    "Tfidf",
]

_KINDS: list[type[Transform]] = [
    GapCodes,
    Impute,
    Standardize,
    OneHot,
    Tfidf,
    Join,
    Radial,
    Association,
]
BY_NAME = {kind.name: kind for kind in _KINDS}
