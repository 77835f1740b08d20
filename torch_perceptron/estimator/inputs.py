"""Checking what is handed to the estimator, by scikit-learn's rules, and copying none of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data
from torch import Tensor

from ..kernels.scoring import check_finite
from ..training.loader import Loader
from ..training.multiclass import ClassMap
from ..training.snapshot import Snapshot
from ..utils.arrays import Array, as_rows, is_sparse, slices
from ..utils.errors import InputError


def to_numpy(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


def checked_rows(estimator: Any, X: Any, *, reset: bool, finite: bool = True) -> Array:
    """X as a matrix of numbers. Tensors, sparse rows and mapped files stay what they are."""
    # scikit-learn's own checks take longer than predicting a row, and a plain matrix needs none.
    is_array = type(X) in (np.ndarray, np.memmap) or hasattr(X, "tocsr")
    of_numbers = isinstance(X, Tensor) or (is_array and X.dtype.kind in "biuf")
    plain = of_numbers and X.ndim == 2 and 0 not in X.shape
    if not plain:
        X = validate_data(
            estimator, to_numpy(X), reset=reset, accept_sparse="csr", ensure_all_finite=False
        )
        X = X.astype(np.float64) if X.dtype == object else X
    elif reset:
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    elif hasattr(estimator, "feature_names_in_") or X.shape[1] != estimator.n_features_in_:
        validate_data(estimator, X, reset=False, skip_check_array=True)
    X = as_rows(X) if is_sparse(X) else X
    if finite:
        check_finite(X, "X")
    return X


def cannot_overflow(rows: Loader) -> bool:
    """Are these sparse rows so modest that the weights need no looking over?"""
    return float(np.abs(rows.x.data).max(initial=0)) * float(rows.row_weights.max()) < 1e30


def in_blocks(x: Array, model: Snapshot, answer: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`answer(scores)` for all of x, in bounded memory."""
    parts, out = slices(x.shape[0], model.block_rows), None
    for part in parts:
        scores = model.scores(x[part] if len(parts) > 1 else x)
        if not np.isfinite(scores[:, 0]).all():  # cheaper than a pass over x, and catches the same
            check_finite(x, "X")
        found = answer(scores)
        if len(parts) == 1:
            return found
        out = np.empty((x.shape[0], *found.shape[1:]), found.dtype) if out is None else out
        out[part] = found
    assert out is not None
    return out


def as_labels(y: Any) -> Any:
    """pandas' own types as NumPy's, so that whole numbers and booleans stay what they are."""
    if hasattr(y, "isna"):
        if np.asarray(y.isna()).any():
            raise InputError("y contains NaN or NA: every row needs a label")
        y = y.iloc[:, 0].to_numpy()[:, None] if y.ndim == 2 and y.shape[1] == 1 else y
        if np.asarray(y).dtype == object or hasattr(getattr(y, "dtype", None), "numpy_dtype"):
            values = np.asarray(y, object)
            return values if isinstance(values.flat[0], str) else np.array(values.tolist())
    return to_numpy(y)


def encoded_labels(y: Any, rows: int, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The classes, which are found in y unless given, and each row's index in them."""
    if y is None:
        raise InputError("PerceptronClassifier requires y to be passed, but the target y is None")
    y = as_labels(y)
    plain = type(y) is np.ndarray and y.shape == (rows,)
    if plain and classes is None and (counted := _counted(y) or _looked_up(y)):
        return counted
    if not (plain and y.dtype.kind in "biuU"):
        try:
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
            check_classification_targets(y)
        except TypeError as error:
            raise InputError(
                f"y has a missing label, or labels of several types ({error})"
            ) from error
    if len(y) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}")
    if classes is None:
        classes = np.unique(y)
    elif not (known := np.isin(y, classes)).all():
        raise InputError(
            f"y has the label {y[~known][0]!r}, which is not among the classes {classes}"
        )
    return classes, np.searchsorted(classes, y)


def _counted(y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Whole numbers that lie close together are counted, which is ten times as fast as sorting."""
    if y.dtype.kind not in "iuf" or not -len(y) < float(y.min()) <= float(y.max()) < len(y):
        return None
    whole = y.astype(np.int64)
    if (whole != y).any():
        return None
    lowest = whole.min()
    whole -= lowest
    present = np.bincount(whole) > 0
    return (np.flatnonzero(present) + lowest).astype(y.dtype), (present.cumsum() - 1)[whole]


def _looked_up(y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Python's strings, as pandas holds them, are hashed far sooner than they are sorted."""
    if y.dtype != object or set(map(type, labels := y.tolist())) != {str}:
        return None
    index = {label: at for at, label in enumerate(sorted(set(labels)))}
    return np.array(list(index), object), np.fromiter(map(index.get, labels), np.intp, len(y))


def row_weights(
    class_weight: Any, sample_weight: Any, classes: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """Each row's weight times its class's, if they are given. The trainer does the balancing."""
    if not isinstance(class_weight, dict | None) and str(class_weight) != "balanced":
        given = repr(class_weight) if isinstance(class_weight, str) else type(class_weight).__name__
        raise InputError(f"class_weight must be a dict, 'balanced' or None, not {given}")
    if class_weight in (None, "balanced") and sample_weight is None:
        return None
    weights = np.array(1.0 if sample_weight is None else to_numpy(sample_weight), np.float64)
    if weights.shape not in ((), labels.shape):
        raise InputError(f"sample_weight has shape {weights.shape}, not {labels.shape}")
    weights = weights * np.ones(len(labels))
    if isinstance(class_weight, dict):
        known = classes.tolist()
        if class_weight.keys() - known and set(known) - class_weight.keys():
            raise InputError(
                f"class_weight names {list(class_weight)}, but the classes are {known}"
            )
        weights *= np.array([class_weight.get(label, 1.0) for label in known], float)[labels]
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError("sample and class weights must be finite and not negative")
    return weights


def initial(given: Any, shape: tuple[int, ...], class_map: ClassMap) -> np.ndarray:
    values = np.zeros(shape) if given is None else np.array(to_numpy(given), np.float64)
    if values.size != np.prod(shape) or not np.isfinite(values).all():
        pairs = class_map.paired and class_map.units > 1
        hint = ": a row for each pair of classes, unless multiclass='joint'" if pairs else ""
        raise InputError(f"initial weights must be finite, with shape {shape}{hint}")
    return values.reshape(shape)
