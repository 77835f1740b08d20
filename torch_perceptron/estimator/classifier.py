"""The scikit-learn front end: a thin estimator on the same loop and kernels."""

import os
import warnings
from typing import Any, Self, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from torch import Tensor

from .. import kernels
from ..kernels.jit import safe_after_fork
from ..model import Perceptron
from ..settings import Activation, Backend, Init, Scheme, Settings, Update, check_number
from ..training.learner import Learner
from ..training.loader import Loader
from ..training.multiclass import ClassMap
from ..training.snapshot import Snapshot
from ..training.trainer import Epoch, Trainer
from ..utils.arrays import CPU, Array
from ..utils.errors import InputError, SettingError
from .inputs import checked_rows, encoded_labels, row_weights, to_numpy

# Settings that go by scikit-learn's name here.
RENAMED = {
    "epochs": "max_iter",
    "lr": "eta0",
    "bias": "fit_intercept",
    "seed": "random_state",
    "validation": "validation_fraction",
    "patience": "n_iter_no_change",
}
SAME_NAME = "activation init multiclass update batch_size margin average shuffle backend"


class PerceptronClassifier(ClassifierMixin, BaseEstimator):
    """The averaged mini-batch perceptron. Values are taken as given, unscaled.

    With `batch_size=1, average=False, shuffle=False, multiclass="ovr"`, the weights on whole
    numbers are exactly those of scikit-learn's `Perceptron(shuffle=False, tol=None)`.

    Parameters
    ----------
    max_iter : most epochs. None: 10, or more on small data or with a stopping rule.
    eta0 : learning rate. None: 1, or one that suits a sigmoid unit or random initial weights.
    batch_size : rows per update; 1 is Rosenblatt's rule.
    average : keep the mean of the weights over all steps.
    shuffle, random_state : a new row order for every epoch, and its seed.
    fit_intercept : learn a bias.
    margin : also learn from rows that are right by no more than this.
    multiclass : "ovo" or "ovr". None: "ovo" for up to 30 classes.
    activation, init, update : as on the command line.
    class_weight : "balanced", or a dict from class to weight.
    early_stopping, validation_fraction : hold out rows, stop when they stall, keep the best epoch.
    n_iter_no_change, tol : how long to wait for a gain of more than `tol`. Without early stopping,
        a `tol` watches the training loss.
    warm_start : go on from the last fit.
    device : "cpu", "cuda", "cuda:N", or "auto" for wherever the data is.
    backend : "auto", "torch", "numba" or "triton".

    Attributes
    ----------
    coef_ : [units, features]. One-vs-one units are in the order (0, 1), (0, 2), ..., (1, 2), ...
    intercept_ : [units].
    history_ : one record per epoch, with `loss`, `updates` and `validation_accuracy`.
    classes_, n_iter_, stop_reason_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = PerceptronClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "no", "yes"])
    >>> model.predict([[1, 1]]).tolist()
    ['yes']
    """

    classes_: np.ndarray
    _class_map: ClassMap
    _state: dict[str, Any]  # the trainer's, on the CPU: what a later call goes on from

    def __init__(
        self,
        *,
        max_iter: int | None = None,
        eta0: float | None = None,
        batch_size: int = 32,
        average: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
        fit_intercept: bool = True,
        margin: float = 0.0,
        multiclass: Scheme | None = None,
        activation: Activation = "step",
        init: Init = "zeros",
        update: Update = "manual",
        class_weight: Any = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        tol: float | None = None,
        warm_start: bool = False,
        device: str | torch.device = "auto",
        backend: Backend = "auto",
    ) -> None:
        self.max_iter = max_iter
        self.eta0 = eta0
        self.batch_size = batch_size
        self.average = average
        self.shuffle = shuffle
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.margin = margin
        self.multiclass = multiclass
        self.activation = activation
        self.init = init
        self.update = update
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.warm_start = warm_start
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
        """Learn from arrays, data frames or tensors, from the given initial weights if any."""
        resuming = self.warm_start and self.__sklearn_is_fitted__()
        classes = self.classes_ if resuming else None
        settings, start = self._settings(), (coef_init, intercept_init)
        self.history_ = self._train(settings, X, y, sample_weight, classes, resuming, start)
        return self

    @safe_after_fork
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over some more rows. The first call names all the `classes`."""
        resuming = self.__sklearn_is_fitted__()
        if self.early_stopping or self.class_weight == "balanced":
            raise InputError(
                "partial_fit sees too few rows for early_stopping or 'balanced' weights"
            )
        if classes is None and not resuming:
            raise InputError("classes must be passed on the first call to partial_fit.")
        known = self.classes_ if classes is None else np.unique(to_numpy(classes))
        if resuming and not np.array_equal(known, self.classes_):
            raise InputError(
                f"`classes={classes}` is not the same as on last call: {self.classes_}"
            )
        # A rate that was derived from the first rows must not drift with later ones.
        lr = self._lr if resuming and self.eta0 is None else self.eta0
        settings = self._settings(epochs=1, lr=lr)
        history = self._train(settings, X, y, sample_weight, known, resuming, partial=True)
        self.history_ = self.history_ + history if resuming else history
        return self

    @safe_after_fork
    def decision_function(self, X: Any) -> np.ndarray:
        """The score [rows] for a pair; otherwise [rows, classes], highest for the prediction."""
        model = self._snapshot()
        return model.decision(model.scores(checked_rows(self, X, reset=False)))

    @safe_after_fork
    def predict(self, X: Any) -> np.ndarray:
        """The labels [rows]."""
        model = self._snapshot()
        return self.classes_[model.predict(checked_rows(self, X, reset=False))]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        return float(super().score(X, to_numpy(y), to_numpy(sample_weight)))

    @property
    def module_(self) -> Perceptron:
        """A new float64 `nn.Module` with the learnt weights."""
        return cast(Perceptron, self._snapshot().head())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `load`, `predict` and `export` open. It is no pickle."""
        from ..data.schema import Schema
        from ..pipeline.classifier import Classifier
        from ..transforms import Chain

        model, names = self._snapshot(), getattr(self, "feature_names_in_", None)
        schema = Schema(self.n_features_in_, columns=None if names is None else tuple(names))
        Classifier(self.classes_.tolist(), schema, Chain(), model).save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _snapshot(self) -> Snapshot:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This PerceptronClassifier instance is not fitted yet; call 'fit'."
            )
        parameters = {"weight": self.coef_, "bias": self.intercept_}
        return Snapshot(parameters, self._class_map, activation=self.activation)

    def _train(
        self,
        settings: Settings,
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: np.ndarray | None,
        resuming: bool,
        start: tuple[Any, Any] = (None, None),
        partial: bool = False,
    ) -> list[Epoch]:
        x = checked_rows(self, X, reset=not resuming)
        classes, labels = encoded_labels(y, len(x), classes)
        weights = row_weights(self.class_weight, sample_weight, classes, labels)
        rows = Loader(x, labels, sample_weight=weights, device=self._device(x))
        trainer = Trainer(settings, rows, len(classes), tol=self.tol or 0, partial=partial)
        learner, units = cast(Learner, trainer.learner), trainer.class_map.units
        if learner.backend.note:
            warnings.warn(learner.backend.note, RuntimeWarning, stacklevel=4)
        if resuming:
            if not np.array_equal(trainer.class_map.signs, self._class_map.signs):
                raise SettingError("multiclass", "cannot change while going on from an earlier fit")
            trainer.load_state_dict(self._state)
        if any(part is not None for part in start):
            learner.start_from(*map(_initial, start, [(units, x.shape[1]), (units,)]))

        learnt = trainer.run().parameters
        state = {
            n: v.cpu() if isinstance(v, Tensor) else v for n, v in learner.state_dict().items()
        }
        self._state = {"learner": state, "passes": trainer.passes}
        self.classes_, self._class_map, self._lr = classes, trainer.class_map, trainer.settings.lr
        self.coef_, self.intercept_ = learnt["weight"], learnt["bias"]
        self.n_iter_, self.stop_reason_ = len(trainer.history), trainer.stop_reason
        return trainer.history

    def _settings(self, **overrides: Any) -> Settings:
        values = {name: getattr(self, name) for name in SAME_NAME.split()}
        values |= {name: getattr(self, ours) for name, ours in RENAMED.items()}
        if not isinstance(self.random_state, int | np.integer):
            # None draws fresh entropy, which leaves NumPy's global generator alone.
            source = np.random.RandomState() if self.random_state is None else self.random_state
            values["seed"] = int(check_random_state(source).randint(2**31))
        if not self.early_stopping:
            values["validation"] = None
            values["patience"] = None if self.tol is None else self.n_iter_no_change
        try:
            check_number("tol", self.tol, zero=True)
            settings = Settings(**values | overrides, device=str(self.device))
            settings.check()
        except SettingError as error:
            raise SettingError(RENAMED.get(error.name, error.name), error.problem) from None
        return settings

    def _device(self, x: Array) -> torch.device:
        if self.device == "auto":
            return x.device if isinstance(x, Tensor) and x.is_cuda else CPU
        return kernels.choose_device(str(self.device))


def _initial(given: Any, shape: tuple[int, ...]) -> Tensor | None:
    if given is None:
        return None
    values = np.array(to_numpy(given), np.float64)
    if values.size != np.prod(shape) or not np.isfinite(values).all():
        raise InputError(f"initial weights must be finite, with shape {shape}")
    return torch.from_numpy(values.reshape(shape))
