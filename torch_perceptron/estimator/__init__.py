"""The scikit-learn adapter."""

from .classifier import PerceptronClassifier

__all__ = ["PerceptronClassifier"]
