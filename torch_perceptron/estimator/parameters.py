"""The estimator's parameters, as the trainer's settings."""

from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state

from ..settings import Settings, check_number
from ..training.loader import Loader
from ..utils.errors import SettingError

# Settings that go by scikit-learn's name here.
RENAMED = {
    "epochs": "max_iter",
    "lr": "eta0",
    "bias": "fit_intercept",
    "bias_input": "intercept_scaling",
    "seed": "random_state",
    "validation": "validation_fraction",
    "patience": "n_iter_no_change",
}
SAME_NAME = (
    "activation init multiclass update batch_size margin average shuffle backend "
    "penalty alpha l1_ratio"
)


def learning_values(estimator: Any) -> dict[str, Any]:
    """The parameters that are settings, by the settings' names. The seed may be a generator."""
    values = {name: getattr(estimator, name) for name in SAME_NAME.split()}
    return values | {
        name: getattr(estimator, own) for name, own in RENAMED.items() if name != "seed"
    }


def still_fixed(estimator: Any, kept: dict[str, Any]) -> dict[str, Any]:
    """A margin that was chosen for single rows suits no other batch, and no sigmoid."""
    is_alike = estimator.batch_size in (None, 1) and estimator.activation == "step"
    if is_alike or kept.get("batch_size") != 1:
        return kept
    return {name: value for name, value in kept.items() if name not in ("margin", "bias_input")}


def as_settings(estimator: Any, fixed: dict[str, Any], stream: bool) -> Settings:
    """`fixed` settings stand in for those that the estimator leaves open."""
    values = learning_values(estimator) | {"seed": estimator.random_state}
    values |= {name: value for name, value in fixed.items() if values[name] is None}
    if not isinstance(estimator.random_state, Integral):
        # None draws fresh entropy, which leaves NumPy's global generator alone.
        source = (
            np.random.RandomState() if estimator.random_state is None else estimator.random_state
        )
        values["seed"] = int(check_random_state(source).randint(2**31))
    values["class_weight"] = "balanced" if estimator.class_weight == "balanced" else None
    if not estimator.early_stopping:
        values["validation"] = None
        values["patience"] = None if estimator.tol is None else estimator.n_iter_no_change
    values |= {"epochs": 1} if stream else {}
    try:
        check_number("tol", estimator.tol, zero=True)
        settings = Settings(**values, device=str(estimator.device))
        settings.check()
    except SettingError as error:
        raise SettingError(RENAMED.get(error.name, error.name), error.problem) from None
    return settings


def to_keep(settings: Settings, rows: Loader) -> dict[str, Any]:
    """The filled-in settings that later calls go on with. A batch's margin follows the rows."""
    kept = {name: getattr(settings, name) for name in ("lr", "batch_size", "multiclass")}
    if settings.batch_size == 1:
        return kept | {"bias_input": settings.bias_input, "margin": settings.margin}
    return kept | ({"margin": 0.0} if rows.of_bytes else {})


def threads(estimator: Any) -> int:
    jobs, available = estimator.n_jobs, torch.get_num_threads()
    if jobs is not None and (not isinstance(jobs, Integral) or jobs == 0):
        raise SettingError("n_jobs", f"must be None or a whole number other than 0, not {jobs!r}")
    count = available if jobs is None else int(jobs)
    return count if count > 0 else max(1, available + 1 + count)  # −1 is all, as in scikit-learn
