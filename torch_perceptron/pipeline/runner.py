"""A run from its options to its files. The model comes first: nothing else may cost it."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ..data.loading import load_dataset
from ..kernels.devices import choose_device
from ..kernels.jit import at_most_threads
from ..settings import Options
from ..training import distributed
from ..training.distributed import ALONE
from ..training.trainer import Epoch
from ..utils.errors import InputError, SettingError
from ..utils.signals import Interrupted, Signals
from . import checkpoint
from .experiment import Experiment
from .folder import RunFolder
from .results import Run, record

__all__ = ["Interrupted", "Watcher", "execute"]


class Watcher:
    """Is told how a run goes. It reads the trainer's snapshots, and changes nothing."""

    def progress(self, what: str, done: float = 0, total: float | None = None) -> None: ...
    def start(self, experiment: Experiment, folder: RunFolder | None, command: str) -> None: ...
    def epoch(self, epoch: Epoch) -> None: ...
    def finish(self, run: Run) -> None: ...
    def close(self) -> None: ...


class _Watchers:
    """One that fails is told no more, and its error waits until the model is safe."""

    def __init__(self, watchers: Sequence[Watcher]) -> None:
        self.watchers, self.errors = list(watchers), list[Exception]()

    def tell(self, event: str, *arguments: Any) -> None:
        for watcher in list(self.watchers):
            try:
                getattr(watcher, event)(*arguments)
            except Exception as error:
                self.watchers.remove(watcher)
                self.errors.append(error)

    def progress(self, what: str, done: float = 0, total: float | None = None) -> None:
        self.tell("progress", what, done, total)


def execute(
    given: dict[str, Any], command: str, watchers: Sequence[Watcher], data: Any = None
) -> Run:
    """Train with the options that were `given`. `data` stands in for the `dataset` option."""
    options, saved, earlier = Options.of(given), None, None
    if options.output.resume:
        earlier = checkpoint.model_of(options.output.resume)
        saved = checkpoint.load(options.output.resume, earlier)
        options = checkpoint.resumed_options(saved["options"], given, has_data=data is not None)
    options.check_given(given)

    with distributed.join(options.learning.device) as world, ExitStack() as stack:
        audience = _Watchers(watchers if world.rank == 0 else [])
        for watcher in watchers:
            stack.callback(watcher.close)
        if options.learning.device != "auto":
            choose_device(options.learning.device)  # fail before any download
        audience.progress("Reading the data")
        learnt = (earlier.schema, earlier.classes) if earlier else (None, ())
        dataset = load_dataset(
            options.data, options.learning.seed, audience.progress, data, *learnt
        )
        if "filters" in given and not dataset.schema.image_shape:
            raise SettingError("filters", f"applies only to images, and {dataset.name} has none")
        audience.progress("Preparing the features and the kernel")
        experiment = Experiment(dataset, options, world, earlier)
        if experiment.is_toy:  # on a busy machine, threads wait for each other at every step
            stack.enter_context(at_most_threads(1))
        if saved:
            experiment.resume(saved)
        folder = RunFolder(experiment) if options.output.logdir and world.rank == 0 else None
        try:
            return _run(experiment, folder, command, audience)
        except BaseException:
            if folder and not folder.has_model:  # a failed start frees its name
                stack.close()
                shutil.rmtree(folder.path, ignore_errors=True)
            raise


def _run(
    experiment: Experiment, folder: RunFolder | None, command: str, audience: _Watchers
) -> Run:
    trainer = experiment.trainer
    with Signals() as signals:
        signals.urgent = True
        audience.tell("start", experiment, folder, command)
        _learn(experiment, folder, audience, signals)
        signals.urgent = False
        model = experiment.model(trainer.snapshot())
        if folder:
            folder.save(model)
    audience.progress("Calibrating and testing")
    world = ALONE if signals.received else experiment.world  # the others may have gone
    experiment.calibrate(model, world)
    if folder:
        folder.save_model(model)
    scored = experiment.evaluate(model, world)
    results = record(experiment, command, scored)
    run = Run(model, results, trainer.history, folder.path if folder else None, scored)
    if folder:
        folder.save_results(results)
    audience.tell("finish", run)

    if signals.received:
        raise Interrupted(signals.received)
    for error in audience.errors:
        if isinstance(error, BrokenPipeError) or not folder:
            raise error
        reason = " ".join(str(error).split())
        raise InputError(f"the model is in {folder.path}, but its logs failed: {reason}") from error
    return run


def _learn(
    experiment: Experiment, folder: RunFolder | None, audience: _Watchers, signals: Signals
) -> None:
    """Run the epochs. A signal ends them, at the last one that was finished.

    It cuts an epoch short only if the one before is on the disk. Slow epochs all are.
    """
    trainer = experiment.trainer
    signals.urgent = not (folder and trainer.history)
    try:
        for epoch in trainer.epochs(watched=bool(folder) or experiment.options.output.trace):
            signals.urgent = False
            if signals.received:
                epoch.stop_reason = epoch.stop_reason or "interrupted"
            saving = folder and folder.checkpoint_is_due and not epoch.stop_reason
            if folder and saving:
                folder.save(experiment.model(trainer.snapshot()))
            audience.tell("epoch", epoch)
            if signals.received:
                epoch.stop_reason = epoch.stop_reason or "interrupted"
            signals.urgent = bool(saving) or (not folder and not epoch.stop_reason)
    except Interrupted:
        signals.urgent = False
        if not (folder and folder.has_model):
            raise
        trainer.load_state_dict(checkpoint.load(folder.path)["state"])
        trainer.history[-1].stop_reason = "interrupted"
