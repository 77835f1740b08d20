"""The perceptron in PyTorch. Read `rule.py` first."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import train
    from .estimator import PerceptronClassifier
    from .model import Perceptron
    from .pipeline.results import Run
    from .pipeline.storage import load
    from .training.fit import fit
    from .utils.errors import InputError

__all__ = ["InputError", "Perceptron", "PerceptronClassifier", "Run", "fit", "load", "train"]

# Imported on first use: `--help` needs no torch, and training needs no scikit-learn.
_MODULES = {
    "InputError": "utils.errors",
    "Perceptron": "model",
    "PerceptronClassifier": "estimator",
    "Run": "pipeline.results",
    "fit": "training.fit",
    "load": "pipeline.storage",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
