"""The scikit-learn front end: a thin estimator on the same trainer and kernels."""

import os
import warnings
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from torch import Tensor

from ..kernels.devices import choose_device
from ..kernels.jit import at_most_threads, safe_after_fork
from ..kernels.scoring import check_finite
from ..model import Perceptron
from ..settings import Activation, Backend, PenaltyKind, Scheme, Start, Update
from ..training.learner import Learner
from ..training.loader import Loader
from ..training.snapshot import Snapshot
from ..training.trainer import Epoch, Trainer
from ..utils.arrays import CPU, Array, is_on_gpu, is_sparse, used_columns
from ..utils.errors import InputError, SettingError
from . import inputs, parameters
from .opening import Opening
from .progress import Progress
from .scaler import Scaler, new_scaler


class PerceptronClassifier(ClassifierMixin, BaseEstimator):
    """The averaged mini-batch perceptron, for dense or sparse rows.

    With `batch_size=1, average=False, shuffle=False, multiclass="ovr"`, the weights on whole
    numbers are exactly those of scikit-learn's `Perceptron(shuffle=False, tol=None)`.

    Parameters
    ----------
    max_iter : int, default None
        Most epochs. None: about 10; more on small data or with a stopping rule, fewer on large.
    eta0 : float, default None
        Learning rate. None: 1, or one that suits a sigmoid unit or random initial weights.
    batch_size : int, default None
        Rows per update. None: 32; more for many classes, 1 for photographs and word counts.
        Given as 1, it is Rosenblatt's rule, to which no scaling or margin is added.
    average : bool, default True
        Keep the mean of the weights over all steps.
    standardize : bool, default None
        Scale the features inside; `coef_` still applies to the raw X. None: unless they are
        `uint8` pixels or TF-IDF. Of sparse rows, mostly zeros, only outsized columns are scaled.
    margin : float, default None
        Also learn from rows that are right by no more than this. None: from the data, or 0 for
        unscaled `uint8`.
    multiclass : "ovo", "ovr" or "joint", default None
        None: "ovo" for 4 to 30 classes on up to 2,048 features; else, or on few texts, "joint".
    penalty : "l1", "l2" or "elasticnet", default None
    alpha : float, default None
        The penalty's strength. None: from the data, or 0.0001 at batch size 1.
    l1_ratio : float, default 0.15
    fit_intercept : bool, default True
    intercept_scaling : float, default None
        The constant input whose weight is the intercept. None: 1, or one that suits the rows.
    shuffle : bool, default True
    random_state : int, RandomState or None, default 0
    init : "zeros", "uniform", "normal" or "lda", default None
        None: zeros, or Fisher's discriminant for rows like embeddings in more than 30 classes.
    activation, update : str, default "step", "manual"
        As on the command line.
    class_weight : "balanced" or dict, default None
    early_stopping : bool, default False
        Hold out rows, stop when they stall, and keep the best epoch.
    validation_fraction : float, default 0.1
    n_iter_no_change : int, default 5
    tol : float, default None
        The least gain that counts. Without early stopping, it watches the training loss.
    warm_start : bool, default False
    verbose : int, default 0
        Print a line for each epoch.
    n_jobs : int, default None
        Use at most this many of torch's threads.
    device : str or torch.device, default "auto"
        "auto" is wherever the data is.
    backend : "auto", "torch", "numba" or "triton", default "auto"

    Attributes
    ----------
    coef_ : ndarray [units, features]
        One row for two classes; else a row per class, unless `pairs_` names the rows.
    intercept_ : ndarray [units]
    pairs_ : ndarray [units, 2] or None
        For one-vs-one, each row's negative and positive class.
    feature_importances_ : ndarray [features]
        Unlike `coef_`, it does not depend on the features' units.
    history_ : list of Epoch
        Each epoch's `loss`, `updates` and `validation_accuracy`.
    classes_, n_iter_, stop_reason_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> gate = PerceptronClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["n", "n", "n", "y"])
    >>> gate.predict([[1, 1]]).tolist()
    ['y']
    """

    classes_: np.ndarray
    history_: list[Epoch]
    _progress: Progress

    def __init__(
        self,
        *,
        max_iter: int | None = None,
        eta0: float | None = None,
        batch_size: int | None = None,
        average: bool = True,
        standardize: bool | None = None,
        margin: float | None = None,
        multiclass: Scheme | None = None,
        penalty: PenaltyKind | None = None,
        alpha: float | None = None,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        intercept_scaling: float | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        activation: Activation = "step",
        init: Start | None = None,
        update: Update = "manual",
        class_weight: Any = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        tol: float | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        device: str | torch.device = "auto",
        backend: Backend = "auto",
    ) -> None:
        self.max_iter = max_iter
        self.eta0 = eta0
        self.batch_size = batch_size
        self.average = average
        self.standardize = standardize
        self.margin = margin
        self.multiclass = multiclass
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.shuffle = shuffle
        self.random_state = random_state
        self.activation = activation
        self.init = init
        self.update = update
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.device = device
        self.backend = backend

    @safe_after_fork
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from arrays, sparse matrices, data frames or tensors, from any weights given."""
        resuming = self.warm_start and self.__sklearn_is_fitted__()
        known, earlier = self.classes_ if resuming else None, dict(vars(self))
        try:
            rows, classes = self._rows(X, y, sample_weight, known, resuming)
            if rows.sample_weight is not None and not rows.sample_weight.any():
                raise InputError("Sample weights must contain at least one non-zero number.")
            self.history_ = self._train(rows, classes, resuming, (coef_init, intercept_init))
        except BaseException:
            self.__dict__ = earlier  # the earlier weights keep their columns' names
            raise
        return self

    @safe_after_fork
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over some more rows. The first call names all the `classes`."""
        resuming = self.__sklearn_is_fitted__()
        if self.early_stopping or str(self.class_weight) == "balanced":
            raise InputError(
                "partial_fit sees too few rows for early_stopping or 'balanced' weights"
            )
        if self.init == "lda" and not resuming:
            raise InputError("init='lda' needs all the rows at once: call fit first")
        if classes is None and not hasattr(self, "classes_"):
            raise InputError("classes must be passed on the first call to partial_fit.")
        known = self.classes_ if classes is None else np.unique(inputs.as_labels(classes))
        if resuming and not np.array_equal(known, self.classes_):
            raise InputError(
                f"`classes={classes}` is not the same as on last call: {self.classes_}"
            )
        rows, _ = self._rows(X, y, sample_weight, known, resuming)
        if rows.sample_weight is not None and not rows.sample_weight.any():
            self.classes_ = known  # there is nothing else to learn from these rows
            return self
        so_far, anew = (None, False) if resuming else (rows, True)
        if resuming and self._progress.opening and self._is_as_left():
            so_far, anew = self._progress.opening.go_on(self, self._progress.scaler, rows)
        history = self._train(so_far if so_far and anew else rows, known, not anew, stream=True)
        if so_far:
            self._progress.opening = Opening.if_unsettled(self, self._progress.scaler, so_far)
        if not resuming:
            self.history_ = []
        self.history_ += history
        return self

    @safe_after_fork
    def decision_function(self, X: Any) -> np.ndarray:
        """The score [rows] for a pair; otherwise [rows, classes], highest for the prediction."""
        model, x = self._model_and_rows(X)
        return inputs.in_blocks(x, model, model.decision)

    @safe_after_fork
    def predict(self, X: Any) -> np.ndarray:
        """The labels [rows]."""
        model, x = self._model_and_rows(X)
        if model.class_map.units == 1 and not is_on_gpu(x):
            return self.classes_[inputs.in_blocks(x, model, model.choose)]
        check_finite(x, "X")
        return self.classes_[model.predict(x)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        return float(super().score(X, inputs.as_labels(y), inputs.to_numpy(sample_weight)))

    @cached_property
    def coef_(self) -> np.ndarray:
        return self._fitted().weights()[0].copy("K")

    @cached_property
    def intercept_(self) -> np.ndarray:
        return self._fitted().weights()[1].copy()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The size of each feature's weights [features], on the scale that they were learnt on."""
        weight, bias = self._snapshot().parameters.values()
        scaler = self._progress.scaler
        return np.linalg.norm(scaler.from_raw(weight, bias)[0] if scaler else weight, axis=0)

    @property
    def module_(self) -> Perceptron:
        """A new float64 `nn.Module` with the learnt weights."""
        return cast(Perceptron, deepcopy(self._snapshot()).head())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `load`, `predict` and `export` open. It is no pickle."""
        from ..data.schema import Schema
        from ..pipeline.classifier import Classifier
        from ..transforms import Chain

        model, names = self._snapshot(), getattr(self, "feature_names_in_", None)
        schema = Schema(self.n_features_in_, columns=None if names is None else tuple(names))
        classes = [
            c if isinstance(c, bool | int | float) else str(c) for c in self.classes_.tolist()
        ]
        Classifier(classes, schema, Chain(), deepcopy(model)).save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_progress")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._progress.weights()  # a copy must not go on in the same memory
        return super().__getstate__()

    def _fitted(self) -> Progress:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This PerceptronClassifier instance is not fitted yet; call 'fit'."
            )
        return self._progress

    def _read_out(self) -> tuple[np.ndarray, np.ndarray]:
        return self.coef_, self.intercept_

    def _unread(self) -> Learner | None:
        """The learner that holds the weights, if the user has neither seen nor assigned them."""
        unread = self._fitted().unread
        return None if "coef_" in vars(self) or "intercept_" in vars(self) else unread

    def _model_and_rows(self, X: Any) -> tuple[Snapshot, Array]:
        learner, x = self._unread(), inputs.checked_rows(self, X, reset=False, finite=False)
        if learner and is_sparse(x) and x.nnz < x.shape[1]:
            used, x = used_columns(x)
            return learner.snapshot(features=used), x
        return self._snapshot(), x

    def _snapshot(self) -> Snapshot:
        weights = {"weight": np.asarray(self.coef_), "bias": np.asarray(self.intercept_)}
        return Snapshot(weights, self._progress.class_map, activation=self.activation)

    def _rows(
        self, X: Any, y: Any, sample_weight: Any, classes: np.ndarray | None, resuming: bool
    ) -> tuple[Loader, np.ndarray]:
        x = inputs.checked_rows(self, X, reset=not resuming)
        classes, labels = inputs.encoded_labels(y, x.shape[0], classes)
        weights = inputs.row_weights(self.class_weight, sample_weight, classes, labels)
        rows = Loader(x, labels, sample_weight=weights, device=self._device(x), hold=False)
        if rows.device != CPU and not rows.streamed and rows.dtype.is_floating_point:
            rows = replace(rows, x=rows.take(slice(None)))  # sent once, and scaled over there
        return rows, classes

    def _train(
        self,
        rows: Loader,
        classes: np.ndarray,
        resuming: bool,
        start: tuple[Any, Any] = (None, None),
        *,
        stream: bool = False,
    ) -> list[Epoch]:
        before = self._progress if resuming else None
        fixed = parameters.still_fixed(self, before.fixed) if before else {}
        seen = before.classes_seen if before and stream else 0
        settings = parameters.as_settings(self, fixed, stream)
        has_weights = resuming or any(given is not None for given in start)
        if has_weights and settings.init in (None, "lda"):  # it would only be overwritten
            settings = replace(settings, init="zeros")
        scaler = deepcopy(before.scaler) if before else new_scaler(self, rows, stream=stream)
        if scaler and before:
            scaler.frozen, scaler.is_all = not stream and len(rows) <= before.rows_seen, not stream
        with at_most_threads(parameters.threads(self)):
            trainer = Trainer(
                settings,
                rows,
                len(classes),
                transforms=scaler,
                tol=self.tol or 0,
                rows_before=(before.rows_seen if before else 0) if stream else None,
                classes_before=seen,
            )
            learner = cast(Learner, trainer.learner)
            in_place = stream and rows.sparse and not (scaler or settings.penalty)
            in_place = in_place and inputs.cannot_overflow(rows)
            self._go_on(trainer, before, scaler, start, in_place)
            for epoch in trainer.epochs(watched=False):
                if self.verbose:
                    print(f"Epoch {epoch.number}: loss {epoch.loss:.6f}, {epoch.updates} updates")
            learnt = () if in_place else tuple(trainer.snapshot().parameters.values())

        class_map = trainer.class_map
        self.classes_, self.n_iter_ = classes, len(trainer.history)
        self.stop_reason_ = trainer.stop_reason
        has_pairs = class_map.paired and len(classes) > 2
        self.pairs_ = classes[np.array(class_map.pairs)] if has_pairs else None
        state = {
            n: v.cpu() if isinstance(v, Tensor) else v for n, v in learner.state_dict().items()
        }
        self._progress = Progress(
            {"learner": state, "passes": trainer.passes},
            class_map,
            scaler and scaler.cpu(),
            fixed | parameters.to_keep(trainer.settings, trainer.train),
            len(trainer.rows) + (before.rows_seen if before and stream else 0),
            seen + np.bincount(rows.labels, rows.sample_weight, len(classes)),
            reported=scaler.to_raw(*learnt) if scaler else learnt,
            unread=learner if in_place else None,
        )
        self.__dict__.pop("coef_", None)
        self.__dict__.pop("intercept_", None)
        if not in_place:
            self._read_out()
        return trainer.history

    def _go_on(
        self,
        trainer: Trainer,
        before: Progress | None,
        scaler: Scaler | None,
        start: tuple[Any, Any],
        in_place: bool,
    ) -> None:
        """Start from the earlier state, or from weights that the user has given or assigned."""
        learner, class_map = cast(Learner, trainer.learner), trainer.class_map
        weight, bias = start
        if learner.backend.note:
            warnings.warn(learner.backend.note, RuntimeWarning, stacklevel=5)
        if before:
            earlier = before.class_map
            if class_map.paired != earlier.paired or class_map.units != earlier.units:
                raise SettingError("multiclass", "cannot change while going on from an earlier fit")
            # Cut short, a call would leave its updates uncounted. Few do the average no harm.
            if in_place and len(trainer.rows) <= before.rows_seen and (unread := self._unread()):
                learner.take_over(unread)
            trainer.load_state_dict(before.state)
            if self.stop_reason_ == "converged":  # its model is a longer average than the state's
                reported = before.reported
                learner.set_average(
                    *before.scaler.from_raw(*reported) if before.scaler else reported
                )
            if weight is not None or bias is not None or not self._is_as_left():
                weight = self.coef_ if weight is None else weight
                bias = self.intercept_ if bias is None else bias
        if weight is not None or bias is not None:
            weight = inputs.initial(weight, (class_map.units, self.n_features_in_), class_map)
            bias = inputs.initial(bias, (class_map.units,), class_map)
            if scaler:
                weight, bias = scaler.from_raw(weight, bias)
            learner.start_from(torch.from_numpy(weight), torch.from_numpy(bias))

    def _is_as_left(self) -> bool:
        if self._unread():
            return True
        return all(map(np.array_equal, self._read_out(), self._progress.weights()))

    def _device(self, x: Array) -> torch.device:
        if self.device == "auto":
            return x.device if is_on_gpu(x) else CPU
        if is_sparse(x) and str(self.device).startswith("cuda"):
            raise InputError(f"sparse data trains on the CPU, not on {self.device}")
        return choose_device(str(self.device))
