"""Perceptron units in training: their state, and the way between it and real weights."""

import math
from typing import Any

import torch
from torch import Tensor

from .. import kernels
from ..kernels import Examples
from ..model import Perceptron
from ..rule import Rule, State, weight_sum
from ..settings import Settings
from ..utils import limits
from ..utils.arrays import CPU
from ..utils.errors import SettingError
from .distributed import World
from .loader import Loader
from .multiclass import ClassMap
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
        self.settings, self.class_map, self.divisor, self.world = (
            settings,
            class_map,
            divisor,
            world,
        )
        self.backend = kernels.choose_backend(settings, rows.device)
        self.size = class_map.units * (rows.features + settings.bias)  # of what is learnt
        self.rate = settings.lr / settings.batch_size
        self.scale = self.rate / divisor
        gain = self.scale / divisor  # from the rule's scores to real ones
        self.rule = Rule(
            batch_size=settings.batch_size,
            margin=settings.margin / gain,
            bias_input=float(divisor) if settings.bias else 0.0,
            sigmoid=settings.activation == "sigmoid",
            gain=gain,
        )
        self.signs = torch.from_numpy(class_map.signs).to(rows.device)
        weights = self.signs.new_zeros(class_map.units, rows.features + 1, dtype=torch.float64)
        self.state = State(weights, torch.zeros_like(weights) if settings.average else None)
        if settings.weights is not None or settings.init != "zeros":
            self.start_from(*_initial_weights(settings, class_map.units, rows.features))

    def __copy__(self) -> "Learner":
        """A twin with weights of its own, and no average."""
        twin = object.__new__(Learner)
        vars(twin).update(
            vars(self), state=State(self.state.weights.clone(), None, self.state.steps)
        )
        return twin

    def start_from(self, weight: Tensor | None, bias: Tensor | None) -> None:
        """Take these real weights, and begin the average anew."""
        if weight is not None:
            self.state.weights[:, :-1] = weight.detach().cpu().double() / self.scale
        if bias is not None and self.settings.bias:
            self.state.weights[:, -1] = bias.detach().cpu().double() / self.scale
        if self.state.correction is not None:
            self.state.correction.zero_()
        self.state = self.state._replace(steps=0)

    def state_dict(self) -> dict[str, Any]:
        return self.state._asdict() | {"scale": self.scale}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        ratio = saved["scale"] / self.scale  # 1, unless the rate or the batch size has changed
        self.state.weights.copy_(saved["weights"]).mul_(ratio)
        if self.state.correction is None:
            self.state = self.state._replace(steps=saved["steps"])
        elif saved["correction"] is not None:
            self.state.correction.copy_(saved["correction"]).mul_(ratio)
            self.state = self.state._replace(steps=saved["steps"])

    def learn(self, examples: Examples, order: Tensor) -> Tensor:
        stats = self.backend.epoch(examples, order, self.signs, self.state, self.rule)
        self.state = self.state._replace(steps=self.state.steps + self._batches(len(order)))
        return stats

    def finish_epoch(self, stats: Tensor, rows: int) -> tuple[list[int], float]:
        """Each unit's updates, and the mean squared error, which is NaN if a weight overflowed."""
        if self.world.size > 1:
            stats = self._mix(stats)
        updates, squared_errors = zip(*stats.tolist(), strict=True)
        units_per_row = (
            self.class_map.classes - 1 if self.class_map.paired else self.class_map.units
        )
        loss = sum(squared_errors) / (rows * units_per_row)
        low, high = self.state.weights.aminmax()
        sound = self.scale * max(-float(low), float(high)) < limits.LARGEST_WEIGHT
        return list(map(int, updates)), loss if sound else math.nan

    def snapshot(self, *, averaged: bool = True) -> Snapshot:
        """The model so far: the mean of the weights over all steps, or the last ones."""
        if not averaged or self.state.correction is None or self.state.steps == 0:
            return self._read_out(self.state.weights.to(CPU, copy=True))
        return self._read_out(weight_sum(self.state).cpu().div_(self.state.steps))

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
        mean[flawed] = self.state.weights.cpu()[flawed]
        return self._read_out(mean)

    def _read_out(self, weights: Tensor) -> Snapshot:
        # On the CPU, because CUDA divides by a number through its reciprocal, which rounds twice.
        real = weights.mul_(self.rate).div_(self.divisor).numpy()
        parameters = {"weight": real[:, :-1].copy(), "bias": real[:, -1].copy()}
        return Snapshot(parameters, self.class_map, self.divisor, self.settings.activation)

    def _mix(self, stats: Tensor) -> Tensor:
        """Iterative parameter mixing (McDonald, Hall and Mann, 2010), of the average too."""
        state, world = self.state, self.world
        total = None if state.correction is None else world.mean(weight_sum(state))
        state.weights.copy_(world.mean(state.weights))
        steps = float(world.mean(torch.tensor(state.steps, dtype=torch.float64)))
        if state.correction is not None and total is not None:
            state.correction.copy_(steps * state.weights - total)
        self.state = state._replace(steps=steps)
        return world.sum(stats)

    def _batches(self, rows: int) -> int:
        return math.ceil(rows / self.rule.batch_size)


def _initial_weights(settings: Settings, units: int, features: int) -> tuple[Tensor, Tensor | None]:
    if settings.weights is None:
        generator = torch.Generator().manual_seed(int(settings.seed))
        with CPU:  # whatever torch's default device is
            options: dict[str, Any] = {"generator": generator, "dtype": torch.float64}
            return Perceptron(features, units, init=settings.init, **options).weight, None
    given = torch.tensor(settings.weights, dtype=torch.float64)
    if len(given) not in (features, features + settings.bias):
        wanted = f"{features} numbers" + (", or one more for the bias" if settings.bias else "")
        raise SettingError("weights", f"needs {wanted}, not {len(given)}")
    return given[:features], given[features:].sum()
