"""The one training loop. The command line, `train`, `fit` and the estimator all run this."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from ..settings import Settings
from ..utils import limits
from ..utils.arrays import CPU
from ..utils.errors import InputError
from . import defaults
from .discriminant import discriminant
from .distributed import ALONE, World
from .facts import Facts, class_counts
from .learner import Learner
from .loader import Loader
from .mlp import Backprop
from .multiclass import ClassMap
from .order import Stream
from .snapshot import Snapshot

StopReason = Literal["converged", "loss-threshold", "stalled", "epochs", "interrupted"]
FEWEST_STEPS_PER_CHECK = 20
ROWS_AT_ONCE, WORK_AT_ONCE = 2**20, 2**31  # in one call of a kernel, which Ctrl-C must wait for
EPOCHS_ON_A_GPU, ROWS_ON_A_GPU = 10, 2**24  # between two waits; it cannot stop when it converges


@dataclass
class Epoch:
    """What one pass over the training rows did."""

    number: int
    loss: float  # measured as the rows came by, before each batch's update
    updates: int  # rows that caused an update; in one-vs-one and one-vs-rest, summed over the units
    converged_units: list[int]  # the pairs that made no update
    seconds: float
    validation_accuracy: float | None = None
    stop_reason: StopReason | None = None  # set on the last epoch

    @property
    def merit(self) -> float:
        return -self.loss if self.validation_accuracy is None else self.validation_accuracy


class Transforms(Protocol):
    def fit(self, rows: Loader, seed: int, world: World) -> Loader: ...
    def apply_to(self, rows: Loader, device: torch.device) -> Loader: ...


class Trainer:
    """Holds out validation rows, fits the transforms on the rest, fills in defaults, and learns.

    `tol` is the least gain that counts for `patience`. `rows_before` says that these rows are
    the next part of a stream, so that a pass with no update is no proof of convergence.
    """

    def __init__(
        self,
        settings: Settings,
        rows: Loader,
        classes: int,
        *,
        transforms: Transforms | None = None,
        divisor: float = 1.0,
        world: World = ALONE,
        one_per_class: bool = False,
        tol: float = 0.0,
        rows_before: int | None = None,
        classes_before: Any = 0,  # each class's weight in those rows
        collinear: bool | None = None,  # if it is known already
    ) -> None:
        limits.check(len(rows), limits.ROWS, "rows")
        self.divisor, self.world, self.tol = divisor, world, tol
        self.partial = rows_before is not None
        self.validation = None
        if rows.sample_weight is not None and not rows.sample_weight.all():
            rows = rows.subset(np.flatnonzero(rows.sample_weight))
        if settings.validation:
            rows, self.validation = rows.split(
                settings.validation, settings.seed, Stream.VALIDATION
            )
        if settings.class_weight:
            rows = _balanced(rows, classes, world)
            self.validation = self.validation and _balanced(self.validation, classes, world)
        self.rows = rows  # as they were given; `train` yields their features
        self.train = transforms.fit(rows, settings.seed, world) if transforms else rows
        if self.train.sparse and rows.device.type != "cpu":
            raise InputError(f"sparse data trains on the CPU, not on {rows.device}")
        if self.validation and transforms:
            self.validation = transforms.apply_to(self.validation, rows.device)
        most = limits.SPARSE_FEATURES if self.train.sparse else limits.FEATURES
        limits.check(self.train.features, most, "features")

        stream = rows_before or 0, self.partial, classes_before
        facts = Facts(self.train, classes, divisor, world, *stream)
        if collinear is not None:
            facts.collinear = collinear
        self.epochs_to_settle = defaults.epochs_to_settle(settings, facts)
        self.settings = defaults.fill(settings, facts)
        self.trial_epochs, self.trial_loss = defaults.trial(settings, self.settings, facts)
        settings = self.settings
        is_mlp = settings.model == "mlp"
        scheme = settings.multiclass or "ovr"
        self.class_map = ClassMap(classes, scheme, one_per_class=one_per_class or is_mlp)
        kind = Backprop if is_mlp else Learner
        self.learner = kind(settings, self.class_map, self.train, divisor, world)
        self.collinear = settings.init == "lda" and facts.collinear
        if isinstance(self.learner, Learner) and settings.init == "lda":
            weight, bias = discriminant(self.train, classes, world, collinear=self.collinear)
            if self.class_map.paired:
                signs = torch.from_numpy(self.class_map.signs.T).to(weight)
                weight, bias = signs @ weight, signs @ bias
            scale = defaults.discriminant_scale(settings, facts)
            self.learner.start_from(scale * divisor * weight, scale * bias)

        # Where an epoch is only a few steps, several count as one for validation.
        steps = facts.count / (settings.batch_size or 1)
        stretch = math.ceil(FEWEST_STEPS_PER_CHECK / steps) if self.validation else 1
        self.patience = (settings.patience or 0) * stretch
        self._count = facts.count - facts.rows_before

        self.passes = 0  # since the weights were new; it picks each epoch's row order
        self.history: list[Epoch] = []
        self._prepared: dict[int, Iterator[Any]] = {}
        self._best: Epoch | None = None
        self._last_gain: Epoch | None = None
        self._best_model: Snapshot | None = None  # held only if it may be the one to keep
        self._settled: Snapshot | None = None  # the model after convergence

    def epochs(self, *, watched: bool = True) -> Iterator[Epoch]:
        """Learn until there is a reason to stop, and yield each epoch's record.

        Unless the weights are `watched`, they may run ahead of the records.
        """
        while not self.stop_reason:
            for epoch in self._learn(1 if watched else self._epochs_at_once()):
                self.passes += 1
                self.history.append(epoch)
                self._settle()
                model = self.snapshot(latest=True) if self.validation else None
                if model and self.validation:
                    epoch.validation_accuracy = accuracy(model, self.validation, self.world)
                if self._note_merit(epoch) and self.settings.patience:
                    self._best_model = model
                epoch.stop_reason = self._reason_to_stop(epoch)
                yield epoch

    def run(self) -> Snapshot:
        """Learn to the end, and return the model to keep."""
        for _ in self.epochs(watched=False):
            pass
        return self.snapshot()

    @property
    def stop_reason(self) -> StopReason | None:
        return self.history[-1].stop_reason if self.history else None

    @property
    def kept_epoch(self) -> Epoch:
        """With validation rows and patience the best one; else the last."""
        stopped_short = self.stop_reason in ("stalled", "epochs", "loss-threshold")
        return self._best if self._best and self._best_model and stopped_short else self.history[-1]

    def snapshot(self, *, latest: bool = False) -> Snapshot:
        """The model to keep as things stand, or the `latest` even if an earlier one was better."""
        if self._best_model and self.kept_epoch is self._best and not latest:
            return self._best_model
        return self._settled or self.learner.snapshot()

    def again(self, rows: Loader | None = None, **changes: Any) -> "Trainer":
        """A new trainer with the same settings, on this one's features or on other `rows`."""
        same: dict[str, Any] = {"epochs": len(self.history), "validation": None, "patience": None}
        same["class_weight"] = None  # the rows carry their weights already
        settings = replace(self.settings, **same | changes)
        rows, classes = rows or self.train, self.class_map.classes
        return Trainer(settings, rows, classes, divisor=self.divisor, collinear=self.collinear)

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on, between two epochs. Its tensors are not copies."""
        return {
            "learner": self.learner.state_dict(),
            "passes": self.passes,
            "history": [asdict(epoch) for epoch in self.history],
            "best_model": self._best_model and self._best_model.parameters,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Without its history, a state starts a new count of epochs: a warm start."""
        self.learner.load_state_dict(state["learner"])
        self.passes = state["passes"]
        self.history = [Epoch(**fields) for fields in state.get("history", ())]
        self._best = self._last_gain = None
        for epoch in self.history:
            self._note_merit(epoch)
        if self.history:
            if state["best_model"]:
                parameters = {name: np.asarray(v) for name, v in state["best_model"].items()}
                self._best_model = replace(self.learner.snapshot(), parameters=parameters)
            self.history[-1].stop_reason = self._reason_to_stop(self.history[-1])
        self._settle()

    def blocks(self, ahead: int = 0) -> Iterator[Any]:
        """The examples of the next epoch, or of one further `ahead`, each with its order."""
        number, size = self.passes + 1 + ahead, self.settings.batch_size or 1
        compiled, after = self.learner.backend.name == "numba", self._epochs_left - 1 - ahead
        return self.train.epoch(
            number, self._order_seed, size, compiled=compiled, epochs_after=after
        )

    @property
    def _epochs_left(self) -> int:
        return max(0, (self.settings.epochs or 0) - len(self.history))

    @property
    def _order_seed(self) -> int | None:
        return int(self.settings.seed) if self.settings.shuffle else None

    def _epochs_at_once(self) -> int:
        """A small table's epoch takes less time than the Python around it, and a GPU would idle."""
        settings, rows, backend = self.settings, self.train, self.learner.backend
        may_stop = settings.patience or settings.loss_threshold is not None or self.epochs_to_settle
        has_more_to_do = self.validation or settings.penalty or self.world.size > 1
        if may_stop or has_more_to_do or not rows.is_one_block:
            return 1
        most, work = 1, self.class_map.units * len(rows) * rows.features
        if backend.runs_several_epochs:
            most = min(ROWS_AT_ONCE // len(rows), WORK_AT_ONCE // work)
        elif backend.name == "triton":
            most = min(ROWS_ON_A_GPU // len(rows), EPOCHS_ON_A_GPU)
        on_trial = self.trial_epochs - len(self.history)
        return max(1, min(on_trial if on_trial > 0 else self._epochs_left, most))

    def _learn(self, epochs: int) -> list[Epoch]:
        started = time.perf_counter()
        if epochs > 1 and self.learner.backend.runs_several_epochs:
            block = self.train.several_epochs(self.passes + 1, epochs, self._order_seed)
            stats = self.learner.learn(*block)
        else:
            stats = torch.stack([self._learn_blocks(ahead) for ahead in range(epochs)])
        figures = self.learner.finish_epochs(stats, self._count)
        seconds, first = (time.perf_counter() - started) / len(figures), len(self.history) + 1
        return [self._record(number, *its, seconds) for number, its in enumerate(figures, first)]

    def _learn_blocks(self, ahead: int) -> Tensor:
        blocks = self._prepared.pop(self.passes + ahead, None) or self.blocks(ahead)
        stats = self.learner.learn(*next(blocks))
        for examples, order in blocks:
            stats += self.learner.learn(examples, order)
        if self.train.device != CPU and ahead + 1 < self._epochs_left:
            upcoming = self.blocks(ahead + 1)  # shuffled and sent while the device is still busy
            self._prepared = {self.passes + ahead + 1: itertools.chain([next(upcoming)], upcoming)}
        return stats

    def _record(self, number: int, updates: list[int], loss: float, seconds: float) -> Epoch:
        if not math.isfinite(loss):
            raise InputError(
                "the weights overflowed: lower the learning rate, or scale the features down"
            )
        total = sum(updates) // 2 if self.class_map.joint else sum(updates)
        converged = [
            unit for unit, count in enumerate(updates) if not count and self.class_map.paired
        ]
        return Epoch(number, loss, total, converged, seconds)

    def _note_merit(self, epoch: Epoch) -> bool:
        """Is it the best so far? Of equals the later is, having learnt more, but it is no gain."""
        if self._last_gain is None or epoch.merit > self._last_gain.merit + self.tol:
            self._last_gain = epoch
        if self._best is None or epoch.merit >= self._best.merit:
            self._best = epoch
        return self._best is epoch

    def _settle(self) -> None:
        self._settled = None
        if isinstance(self.learner, Learner) and self.history and self._converged(self.history[-1]):
            self._settled = self.learner.settle(self.train, self._epochs_left)

    def _converged(self, epoch: Epoch) -> bool:
        return epoch.updates == 0 and not self.partial and not self.settings.penalty

    def _reason_to_stop(self, epoch: Epoch) -> StopReason | None:
        settings = self.settings
        assert self._last_gain and settings.epochs
        if self._converged(epoch):
            return "converged"
        if settings.loss_threshold is not None and epoch.loss <= settings.loss_threshold:
            return "loss-threshold"
        if settings.patience and epoch.number - self._last_gain.number >= self.patience:
            return "stalled"
        if epoch.number >= settings.epochs:
            return "epochs"
        if epoch.number == self.trial_epochs and epoch.loss > self.trial_loss:
            return "stalled"
        may_settle = self.epochs_to_settle and epoch.number >= self.epochs_to_settle
        if may_settle and epoch.loss >= (1 - defaults.LEAST_FALL) * self.history[-2].loss:
            return "stalled"
        return None


def _balanced(rows: Loader, classes: int, world: World) -> Loader:
    counts = class_counts(rows, classes, world, rows.sample_weight)
    weights = counts.sum() / (classes * counts[rows.labels])
    return replace(rows, sample_weight=weights * rows.row_weights)


def accuracy(model: Snapshot, rows: Loader, world: World = ALONE) -> float:
    blocks = rows.blocks(model.block_rows if rows.device == CPU else len(rows))
    right = np.concatenate([model.predict(x) == y for x, y in blocks])
    weights = rows.row_weights
    correct, total = world.sum(torch.tensor([weights[right].sum(), weights.sum()])).tolist()
    return correct / total
