"""Perceptron units in training: their state, and the way between it and real weights."""

import math
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import kernels
from ..kernels import Examples
from ..kernels.jit import at_most_threads
from ..kernels.rows import by_feature
from ..model import Perceptron
from ..rule import Rule, State, weight_sum
from ..settings import RANDOM_INITS, Settings
from ..utils import limits
from ..utils.arrays import CPU
from ..utils.errors import SettingError
from .distributed import World
from .loader import Loader
from .multiclass import ClassMap
from .penalty import Penalty
from .snapshot import Snapshot


class Learner:
    """Runs the rule or its kernel. An input counts as its value / `divisor` (255 for pixels).

    The rule leaves out the factor lr / batch_size / divisor, which is `self.scale` here.
    """

    def __init__(
        self, settings: Settings, class_map: ClassMap, rows: Loader, divisor: float, world: World
    ) -> None:
        assert settings.lr and settings.batch_size and settings.margin is not None
        limits.check(class_map.units * rows.features, limits.WEIGHTS, "weights")
        self.settings, self.class_map = settings, class_map
        self.divisor, self.world = divisor, world
        self.size = class_map.units * (rows.features + settings.bias)  # of what is learnt
        self.bias_input = settings.bias_input or 1.0
        self.rate = settings.lr / settings.batch_size
        self.scale = self.rate / divisor
        gain = self.scale / divisor  # from the rule's scores to real ones
        self.rule = Rule(
            batch_size=settings.batch_size,
            margin=settings.margin / gain,
            bias_input=divisor * self.bias_input if settings.bias else 0.0,
            sigmoid=settings.activation == "sigmoid",
            gain=gain,
            joint=class_map.joint,
        )
        self.job = kernels.Job(
            rows.device,
            self.rule,
            rows.features,
            rows.dtype,
            class_map.units,
            class_map.classes - 1 if class_map.paired else class_map.units,
            fractional=rows.device != CPU and rows.fractional,
            weighted=rows.sample_weight is not None,
            averaged=settings.average,
        )
        self.backend = kernels.choose_backend(settings, self.job)
        self.signs = None if class_map.joint else torch.from_numpy(class_map.signs).to(rows.device)
        self.sparse, self._looked = rows.sparse, False
        self.penalty = (
            Penalty(settings, self.scale, self.state.weights) if settings.penalty else None
        )
        if settings.weights is not None or settings.init in RANDOM_INITS:
            self.start_from(*_initial_weights(settings, class_map.units, rows.features))

    @cached_property
    def state(self) -> State:
        """Zeros, made only if no earlier state is taken over."""
        shape = self.job.units, self.job.features + 1
        zeros = partial(torch.zeros, dtype=torch.float64, device=self.job.device)
        new = by_feature if self.sparse else zeros
        return State(new(*shape), new(*shape) if self.settings.average else None)

    def __copy__(self) -> "Learner":
        """A twin with a state of its own."""
        twin = object.__new__(Learner)
        vars(twin).update(vars(self), state=deepcopy(self.state), penalty=deepcopy(self.penalty))
        return twin

    def start_from(self, weight: Tensor | None, bias: Tensor | None) -> None:
        """Take these real weights, and begin the average anew."""
        if weight is not None:
            self.state.weights[:, :-1] = weight.detach().cpu().double() / self.scale
        if bias is not None and self.settings.bias:
            self.state.weights[:, -1] = bias.detach().cpu().double() / self.scale / self.bias_input
        for record in (self.state.correction, self._paid):
            if record is not None:
                record.zero_()
        self.state = self.state._replace(steps=0)
        if self.penalty:
            self.penalty.excused = 0.0

    def take_over(self, earlier: "Learner") -> None:
        """Go on in an earlier one's memory, so that loading its state copies nothing."""
        if self.settings.average == earlier.settings.average:
            self.state, self._looked = earlier.state, True

    def set_average(self, weight: np.ndarray, bias: np.ndarray) -> None:
        """Let the mean over the steps so far be these real weights."""
        state = self.state
        if state.correction is not None:
            mean = state.weights.new_tensor(np.c_[weight, bias / self.bias_input] / self.scale)
            state.correction.copy_(state.steps * (state.weights - mean))

    def state_dict(self) -> dict[str, Any]:
        return self.state._asdict() | {
            "scale": self.scale,
            "paid": self._paid,
            "levied": self.penalty.levied(self.state.steps) if self.penalty else 0.0,
            "bias_input": self.bias_input,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        ratio = saved["scale"] / self.scale  # 1, unless the rate or the batch size has changed
        for name, record in self.state_dict().items():
            if isinstance(record, Tensor) and saved[name] is not None:
                record.copy_(saved[name])
                if ratio != 1:
                    record.mul_(ratio)
        if self.state.correction is None or saved["correction"] is not None:
            self.state = self.state._replace(steps=saved["steps"])
        if self.penalty and "levied" in saved:
            self.penalty.excused = max(
                0, self.penalty.l1 * self.state.steps - saved["levied"] * ratio
            )
        for record in (self.state.weights, self.state.correction):
            if record is not None:
                record[:, -1] *= saved["bias_input"] / self.bias_input

    @property
    def _paid(self) -> Tensor | None:
        return self.penalty.paid if self.penalty else None

    def learn(self, examples: Examples, order: Tensor) -> Tensor:
        if self.penalty is None or len(order) == 0:
            return self._learn(examples, order)
        stats = []
        for part in order.split(self.penalty.period * self.rule.batch_size):
            stats.append(self._learn(examples, part))
            self.penalty.apply(self.state, self._batches(len(part)))
        return torch.stack(stats).sum(0)

    def finish_epochs(self, stats: Tensor, rows: int) -> list[tuple[list[int], float]]:
        """For each epoch, its units' updates and its mean squared error; NaN after an overflow.

        Those after the first with no update have changed nothing, and do not count.
        """
        if self.world.size > 1:
            stats = self._mix(stats)
        if stats.is_cuda:  # one transfer, which is the epoch's only wait for the device
            fetched = torch.cat([stats.ravel(), self.state.weights.norm().view(1)]).cpu()
            figures, length = fetched[:-1].view(stats.shape).numpy(), float(fetched[-1])
        else:
            # Sparse weights take longer to look over than to train, and grow no faster later on.
            look = not (self.sparse and self._looked)
            figures, length = stats.numpy(), _length(self.state.weights.numpy()) if look else 0
            self._looked = True
        figures = figures[: 1 + np.count_nonzero(figures[..., 0].any(1))]
        idle = (len(stats) - len(figures)) * self._batches(rows)
        self.state = self.state._replace(steps=self.state.steps - idle)
        units_per_row = 2 if self.rule.joint else self.job.units_per_row
        terms = rows * units_per_row if self.scale * length < limits.LARGEST_WEIGHT else math.nan
        losses = [math.fsum(errors) / terms for errors in figures[..., 1].tolist()]
        return list(zip(figures[..., 0].astype(np.int64).tolist(), losses, strict=True))

    def snapshot(self, *, averaged: bool = True, features: np.ndarray | None = None) -> Snapshot:
        """The model so far, or some `features` of it: the mean weights, or the last ones."""
        state = self.state
        if features is not None:
            columns = np.append(features, -1)
            with at_most_threads(1):  # too small to repay more
                correction = None if state.correction is None else state.correction.T[columns].T
                state = State(state.weights.T[columns].T, correction, state.steps)
        weights = state.weights.cpu().numpy()
        if not averaged or state.correction is None or state.steps == 0:
            return self._read_out(weights.copy("K"))
        mean = weight_sum(state).cpu().numpy()
        mean /= state.steps
        if self.penalty and self.penalty.l1:  # a weight that has been driven to 0 stays out
            mean *= weights != 0
        return self._read_out(mean)

    def settle(self, rows: Loader, epochs_left: int) -> Snapshot:
        """The model after convergence, which gets every training row right.

        The epochs that are left would change nothing but the average, so it is taken over them too.
        A unit whose average still gets a row wrong falls back on its last weights.
        """
        if self.state.correction is None:
            return self.snapshot()
        batches = self.world.total(self._batches(len(rows))) / self.world.size
        extended = self.state._replace(steps=self.state.steps + epochs_left * batches)
        trial = State(weight_sum(extended))  # whole numbers, so ties are exact
        strict = self.rule._replace(margin=0.0, sigmoid=False)
        blocks = rows.epoch(0, None, strict.batch_size)
        stats = [self.backend.epoch(x, order, self.signs, trial, strict) for x, order in blocks]
        flawed = self.world.sum(torch.stack(stats).sum(0))[:, 0].cpu() > 0
        mean = trial.weights.cpu().div_(extended.steps)  # the trial changed only the flawed units
        flawed |= flawed.any() & self.rule.joint  # competing units stand or fall together
        torch.where(flawed[:, None], self.state.weights.cpu(), mean, out=mean)
        return self._read_out(mean.numpy())

    def _learn(self, examples: Examples, order: Tensor) -> Tensor:
        stats = self.backend.epoch(examples, order, self.signs, self.state, self.rule)
        steps = math.prod(order.shape[:-1]) * self._batches(order.shape[-1])  # of several epochs
        self.state = self.state._replace(steps=self.state.steps + steps)
        return stats

    def _read_out(self, real: np.ndarray) -> Snapshot:
        # On the CPU, because CUDA divides by a number through its reciprocal, which rounds twice.
        if self.rate != 1:
            real *= self.rate
        if self.divisor != 1:
            real /= self.divisor
        weight = real[:, :-1] if self.sparse else np.ascontiguousarray(real[:, :-1])
        parameters = {"weight": weight, "bias": real[:, -1] * self.bias_input}
        return Snapshot(parameters, self.class_map, self.divisor, self.settings.activation)

    def _mix(self, stats: Tensor) -> Tensor:
        """Iterative parameter mixing (McDonald, Hall and Mann, 2010), of the average too."""
        state, world = self.state, self.world
        total = None if state.correction is None else world.mean(weight_sum(state))
        state.weights.copy_(world.mean(state.weights))
        steps = world.average(state.steps)
        if state.correction is not None and total is not None:
            state.correction.copy_(steps * state.weights - total)
        self.state = state._replace(steps=steps)
        return world.sum(stats)

    def _batches(self, rows: int) -> int:
        return math.ceil(rows / self.rule.batch_size)


def _length(weights: np.ndarray) -> float:
    """No weight is larger. It takes one pass and no copy, however the weights lie."""
    return math.sqrt(np.einsum("uf,uf->", weights, weights))


def _initial_weights(settings: Settings, units: int, features: int) -> tuple[Tensor, Tensor | None]:
    if settings.weights is None:
        generator = torch.Generator().manual_seed(int(settings.seed))
        with CPU:  # whatever torch's default device is
            options: dict[str, Any] = {"init": settings.init, "generator": generator}
            return Perceptron(features, units, dtype=torch.float64, **options).weight, None
    given = torch.tensor(settings.weights, dtype=torch.float64)
    if len(given) not in (features, features + settings.bias):
        wanted = f"{features} numbers" + (", or one more for the bias" if settings.bias else "")
        raise SettingError("weights", f"needs {wanted}, not {len(given)}")
    return given[:features], given[features:].sum()
