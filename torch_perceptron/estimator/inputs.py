"""Checking what is handed to the estimator, by scikit-learn's rules, and copying none of it."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data
from torch import Tensor, strided

from ..kernels.scoring import check_finite
from ..utils.arrays import Array
from ..utils.errors import InputError


def to_numpy(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def checked_rows(estimator: Any, X: Any, *, reset: bool, finite: bool = True) -> Array:
    """X as a matrix of numbers. Tensors and mapped files stay what they are."""
    if issparse(X) or (isinstance(X, Tensor) and X.layout != strided):
        raise TypeError("sparse input is not supported; make it dense first, as with X.toarray()")
    # scikit-learn's own checks take longer than predicting a row, and a plain matrix needs none.
    is_array = type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "biuf"
    plain = (is_array or isinstance(X, Tensor)) and X.ndim == 2 and 0 not in X.shape
    if not plain:
        X = validate_data(estimator, to_numpy(X), reset=reset, ensure_all_finite=False)
        X = X.astype(np.float64) if X.dtype == object else X
    elif reset or hasattr(estimator, "feature_names_in_") or X.shape[1] != estimator.n_features_in_:
        if reset:
            estimator.n_features_in_ = X.shape[1]
            vars(estimator).pop("feature_names_in_", None)
        else:
            validate_data(estimator, X, reset=False, skip_check_array=True)
    if finite:
        check_finite(X, "X")
    return X


def encoded_labels(y: Any, rows: int, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The classes, which are found in y unless given, and each row's index in them."""
    if y is None:
        raise InputError("PerceptronClassifier requires y to be passed, but the target y is None")
    y = to_numpy(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
    if len(y) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}")
    if classes is None and y.dtype.kind == "i" and y.min() >= 0 and y.max() < len(y):
        present = np.bincount(y) > 0  # counting is ten times as fast as sorting
        return np.flatnonzero(present).astype(y.dtype), (np.cumsum(present) - 1)[y]
    if classes is None:
        classes = np.unique(y)
    elif not (known := np.isin(y, classes)).all():
        raise InputError(
            f"y has the label {y[~known][0]!r}, which is not among the classes {classes}"
        )
    return classes, np.searchsorted(classes, y)


def row_weights(
    class_weight: Any, sample_weight: Any, classes: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """Each row's weight times its class's weight; None if all rows count the same."""
    if class_weight is None and sample_weight is None:
        return None
    weights = np.array(1.0 if sample_weight is None else to_numpy(sample_weight), np.float64)
    if weights.shape not in ((), labels.shape):
        raise InputError(f"sample_weight has shape {weights.shape}, not {labels.shape}")
    weights = weights * np.ones(len(labels))
    if isinstance(class_weight, str):
        y = classes[labels]
        weights *= compute_class_weight(class_weight, classes=classes, y=y)[labels]
    elif class_weight is not None:
        weights *= compute_class_weight(class_weight, classes=classes, y=classes)[labels]
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError("sample and class weights must be finite and not negative")
    if not weights.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return weights
