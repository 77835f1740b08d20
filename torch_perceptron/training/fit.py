"""Training a `Perceptron` module on the compiled kernels."""

from dataclasses import fields
from typing import Any

import torch

from ..kernels.jit import safe_after_fork
from ..kernels.scoring import check_finite
from ..model import Perceptron
from ..settings import Settings
from ..utils.arrays import CPU, Array, as_numbers, as_rows, is_sparse
from ..utils.errors import InputError, SettingError
from .learner import Learner
from .loader import Loader
from .trainer import Epoch, Trainer

FIXED = {"model", "association", "filters", "activation", "bias", "init", "weights"}
FIXED |= {"multiclass", "validation", "device"}


@safe_after_fork
def fit(module: Perceptron, x: Array, y: Array, **settings: Any) -> list[Epoch]:
    """Train a module from its present weights, on its own device.

    Parameters
    ----------
    module : Perceptron
    x : array, tensor or sparse matrix [rows, features]
        Taken as given, unscaled.
    y : array or tensor [rows]
        0 or 1 for one unit; for several, the index of the unit that should fire, or one-hot rows.
    **settings
        The command line's learning options, with its defaults: `epochs` (10, more on small data),
        `lr` (1), `batch_size` (32), `margin`, `average` (True), `shuffle` (True), `seed` (0), ...

    Returns
    -------
    list of Epoch
        For each epoch, its `loss` and `updates`; the last one has the `stop_reason`.

    Examples
    --------
    >>> unit = Perceptron(2)
    >>> fit(unit, torch.eye(2), torch.tensor([0, 1]))[-1].stop_reason
    'converged'
    """
    if not isinstance(module, Perceptron):
        raise InputError(
            f"fit trains a Perceptron, not a {type(module).__name__}; "
            "give it that layer and its inputs, or use an optimiser"
        )
    if module.in_pairs:
        raise InputError(
            "fit trains a Perceptron with a unit for each class, which this head is not; "
            "to go on from a run, use train(resume=...) or --resume"
        )
    if module.state_dict().keys() - {"weight", "bias"}:
        raise InputError("fit trains plain weights; with a parametrization, use an optimiser")
    if len({part.requires_grad for part in module.parameters()}) > 1:
        raise InputError("fit trains the weight and the bias; with one frozen, use an optimiser")
    for name in settings.keys() & FIXED:
        raise SettingError(name, "does not apply: the module and its rows are used as they are")
    for name in settings.keys() - {option.name for option in fields(Settings)}:
        raise SettingError(name, "is not an option of fit")
    chosen = Settings(
        activation=module.activation, bias=module.bias is not None, multiclass="ovr", **settings
    )
    chosen.check()
    x = as_rows(x) if is_sparse(x) else x if torch.is_tensor(x) else as_numbers(x, "x")
    labels, (units, features) = as_numbers(y, "y"), module.weight.shape
    if units > 1 and labels.shape[1:] == (units,):  # one-hot
        if ((labels != 0).sum(1) != 1).any():
            raise InputError("each row of y must mark just one unit")
        labels = (labels != 0).argmax(1)
    labels, classes = labels.ravel(), max(2, units)
    if tuple(x.shape) != (len(labels), features):
        raise InputError(f"x must have shape {(len(labels), features)}, not {tuple(x.shape)}")
    if not ((labels == labels // 1) & (labels >= 0) & (labels < classes)).all():
        raise InputError(f"y must hold whole numbers from 0 to {classes - 1}")
    check_finite(x, "x")

    rows = Loader(
        x, labels.astype("int64"), device=module.weight.device if module.weight.is_cuda else CPU
    )
    trainer = Trainer(chosen, rows, classes, one_per_class=units > 1)
    assert isinstance(trainer.learner, Learner)
    trainer.learner.start_from(module.weight, module.bias)
    learnt = trainer.run().parameters
    module.load_state_dict({name: torch.from_numpy(learnt[name]) for name in module.state_dict()})
    return trainer.history
