"""Fixed layers between the user's rows and the units that learn. They never see a label."""

from .association import Association
from .chain import Chain, Transform
from .standardize import Standardize

__all__ = ["BY_NAME", "Association", "Chain", "Standardize", "Transform"]

BY_NAME: dict[str, type[Transform]] = {kind.name: kind for kind in (Standardize, Association)}
