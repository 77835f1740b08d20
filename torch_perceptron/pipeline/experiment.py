"""One experiment: a data set and options in; a trainer, a model and its figures out."""

import time
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from ..data.dataset import Dataset
from ..kernels.devices import choose_device
from ..settings import Options, Settings
from ..training.distributed import ALONE, World
from ..training.loader import Loader
from ..training.order import TOY_ROWS, permutation
from ..training.snapshot import Snapshot
from ..training.trainer import Trainer
from ..utils import limits
from ..utils.arrays import CPU
from ..utils.errors import InputError, SettingError
from . import calibration, metrics, placement
from .classifier import Classifier
from .front import Front

TOY_WIDTH, TOY_EPOCHS = 16, 1000


class Experiment:
    def __init__(
        self,
        dataset: Dataset,
        options: Options,
        world: World = ALONE,
        earlier: Classifier | None = None,  # the model of the run that this one resumes
    ) -> None:
        started, settings = time.perf_counter(), options.learning
        self.dataset, self.options, self.world = dataset, options, world
        self.front = Front(dataset, options, earlier.transforms if earlier else None)
        is_auto = settings.device == "auto" and settings.backend != "triton"
        self._place(CPU if is_auto or not world.has_gpus else choose_device(settings.device))
        if is_auto and settings.backend != "numba" and world.has_gpus and torch.cuda.device_count():
            reason = placement.reason_for_cpu(self.trainer)
            if world.total(int(bool(reason))):  # the ranks must agree
                dataset.notes.append(f"Using the CPU: {reason or 'so does another process'}.")
            else:
                self._place(choose_device("cuda"))
        if self.trainer.collinear:
            dataset.notes.append(
                "Some features nearly agree, which the rule is slow to learn from, so it starts "
                "from Fisher's discriminant. --init zeros starts from nothing."
            )
        if dataset.test and options.data.test and dataset.schema.gaps:
            dataset.notes += self.transforms.notes_on(dataset.test.stored(), dataset.schema)
        train, most = self.trainer.train, (limits.TRACED_ROWS, limits.TRACED_FEATURES)
        if options.output.trace and (len(train) > most[0] or train.features > most[1]):
            raise SettingError("trace", "is for up to {} rows of {} features".format(*most))
        self.prepare_seconds = time.perf_counter() - started
        permutation(min(len(train), 1000), 0, 0)  # this and the empty epoch compile, untimed
        started = time.perf_counter()
        examples, order = next(self.trainer.blocks())
        self.prepare_seconds += time.perf_counter() - started
        self.trainer.learner.learn(examples, order[:0])
        dataset.notes += filter(None, [self.trainer.learner.backend.note])

    def _place(self, device: torch.device) -> None:
        dataset, settings = self.dataset, self.options.learning
        self.is_toy = device == CPU and _is_toy(dataset, settings)
        if self.is_toy:
            settings = replace(settings, backend="torch")
        self.device, self.transforms = device, self.front.transforms(device)
        self.trainer = Trainer(
            settings,
            self.world.share(dataset.train, settings.seed).to(device),
            len(dataset.classes),
            transforms=self.transforms,
            divisor=dataset.schema.divisor,
            world=self.world,
        )

    @cached_property
    def test(self) -> Loader | None:
        return self.dataset.test and self.transforms.apply_to(self.dataset.test, self.device)

    def resume(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["checksum"] != self.dataset.checksum:
            raise InputError(f"{self.dataset.name} is not the data that the run was trained on")
        self.trainer.load_state_dict(checkpoint["state"])
        done = len(self.trainer.history)
        if done > (self.trainer.settings.epochs or 0):
            raise SettingError("epochs", f"is the total, and the run has done {done} already")
        if self.trainer.stop_reason:
            self.dataset.notes.append("That run had ended, so this one has no more to learn.")

    def model(self, head: Snapshot) -> Classifier:
        dataset = self.dataset
        model = Classifier(dataset.classes, dataset.schema, self.transforms, head).to(self.device)
        if dataset.in_memory:
            return model
        data = replace(self.options.data, dataset=dataset.name, data_dir=None, mirror=None)
        model.origin = {
            "data": {name: value for name, value in data.flat().items() if value is not None},
            "seed": self.options.learning.seed,
            "checksum": dataset.checksum,
            "rows": dataset.rows_checksum,
        }
        return model

    def calibrate(self, model: Classifier, world: World) -> None:
        exhaustive = self.dataset.truth_table
        found = calibration.calibrate(self.trainer, model.snapshot(), exhaustive=exhaustive)
        model.temperature, model.damping = map(world.average, found)

    def evaluate(self, model: Classifier, world: World) -> dict[str, metrics.Evaluation]:
        """Every rank scores its share of the training rows, and the first scores the test rows."""
        shared = {"train": self.trainer.train, "validation": self.trainer.validation}
        scored = {part: metrics.evaluate(model, x, world) for part, x in shared.items() if x}
        if world.rank == 0 and self.test:
            scored["test"] = metrics.evaluate(model, self.test)
        return scored


def _is_toy(dataset: Dataset, settings: Settings) -> bool:
    """Would plain torch be done before the compiler? Rows in memory tend to be one fit of many."""
    small = len(dataset.train) <= TOY_ROWS and dataset.schema.width <= TOY_WIDTH
    plain = settings.backend == "auto" and not dataset.schema.names_of("text")
    return small and plain and (settings.epochs or 0) <= TOY_EPOCHS and not dataset.in_memory
