"""The terminal: a progress bar while a run goes, and its words before and after."""

import shlex
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..pipeline.experiment import Experiment
from ..pipeline.folder import RunFolder
from ..pipeline.results import Run
from ..pipeline.runner import Watcher
from ..rule import Rule, error
from ..training.preview import preview
from ..training.trainer import Epoch, Trainer
from ..utils.arrays import dense
from ..utils.text import plural, printable
from . import progress, summary


def say(text: object, *, aside: bool = False) -> None:
    print(printable(text), file=sys.stderr if aside else sys.stdout, flush=True)


class Terminal(Watcher):
    """`quiet` leaves only the bar and the trace."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.quiet, self.tracing = quiet, False
        self.bar: progress.Bar | None = None

    def progress(self, what: str, done: float = 0, total: float | None = None) -> None:
        if self.bar is None and not self.tracing:
            self.bar = progress.open_bar()
        if self.bar:
            self.bar.show(printable(what), done, total)

    def start(self, experiment: Experiment, folder: RunFolder | None, command: str) -> None:
        self.experiment, self.tracing = experiment, experiment.options.output.trace
        self._say(summary.describe_data(experiment), *experiment.dataset.notes)
        if self.tracing:
            self._say(*summary.unlike_by_hand(experiment))
        if folder:
            logdir = shlex.quote(str(folder.path.parent))
            self._say(
                f"Watch it: tensorboard --logdir={logdir} --samples_per_plugin=images=100",
                '  at http://localhost:6006/?smoothing=0, with "Reload data" on (under the gear)',
            )
        self._before_epoch()

    def epoch(self, epoch: Epoch) -> None:
        if self.tracing:
            say(f"End of epoch {epoch.number}: {plural(epoch.updates, 'update')}")
        self._before_epoch()

    def finish(self, run: Run) -> None:
        self.close()
        if self.quiet:
            return
        if self.experiment.dataset.truth_table:
            self._say(summary.truth_table(run.model, self.experiment.dataset))
        self._say(summary.summary(run, self.experiment))
        if run.folder:
            self._say(f"Saved {run.folder}")
            if run.key:
                self._say("Its pictures number the names that they cannot show; key.txt has those.")

    def close(self) -> None:
        if self.bar:
            self.bar.close()
            self.bar = None

    def _say(self, *lines: str) -> None:
        if self.tracing or not self.quiet:
            self.close()
        if lines and not self.quiet:
            say("\n".join(lines))

    def _before_epoch(self) -> None:
        trainer = self.experiment.trainer
        done = len(trainer.history)
        loss = f", loss {trainer.history[-1].loss:.4f}" if done else ""
        self.progress(f"Epoch {done}{loss}", done, trainer.settings.epochs)
        if self.tracing and not trainer.stop_reason:
            say("\n".join(trace(trainer, self.experiment.dataset.classes)))


def trace(trainer: Trainer, classes: Sequence[object]) -> list[str]:
    """The next epoch, a line for each row and unit. A unit's weights follow each of its batches."""
    settings, class_map, lines = trainer.settings, trainer.class_map, list[str]()
    rule = Rule(
        margin=settings.margin or 0, sigmoid=settings.activation == "sigmoid", joint=class_map.joint
    )
    before, last_line = trainer.learner.snapshot(averaged=False), dict[int, int]()
    for moment in preview(trainer, range(1, len(trainer.train) + 1)):
        scores, signs = before.scores(moment.x), class_map.signs[moment.label]
        judged = torch.from_numpy(scores.round(10)), torch.from_numpy(signs[None]).double()
        errors, mistakes = (error(*judged, r)[0] for r in (rule, Rule(joint=rule.joint)))
        for unit in np.flatnonzero(signs).tolist():
            score = round(scores[0, unit], 10) + 0
            verdict = "wrong" if mistakes[unit] else "close" if errors[unit] else "right"
            own = class_map.pairs[unit] if class_map.paired else [unit]
            name = f"unit {' vs '.join(str(classes[c]) for c in own)}  " if len(signs) > 1 else ""
            last_line[unit] = len(lines)
            lines.append(
                f"  {name}x = [{_numbers(dense(moment.x)[0] / before.divisor)}]"
                f"  class {classes[moment.label]}  score {score:>7.4g}  {verdict}"
            )
        if moment.rows % (settings.batch_size or 1) == 0 or moment.rows == len(trainer.train):
            before = moment.model
            for unit, line in last_line.items():
                lines[line] += f"  w = [{_numbers(before.parameters['weight'][unit])}]"
                if settings.bias:
                    lines[line] += f"  b = {_numbers(before.parameters['bias'][unit : unit + 1])}"
            last_line = {}
    return lines


def _numbers(values: Any) -> str:
    return ", ".join(f"{round(value, 10) + 0:.4g}" for value in values.tolist())
