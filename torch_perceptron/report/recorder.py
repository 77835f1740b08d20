"""Watches a run for its pictures and, if it has a folder, logs it for TensorBoard."""

import time
from contextlib import suppress
from functools import cache, partial
from typing import Any

from PIL import Image

from ..pipeline.experiment import Experiment
from ..pipeline.folder import RunFolder
from ..pipeline.results import Run, as_png
from ..pipeline.runner import Watcher
from ..settings import PERCEPTRON_ONLY
from ..training.trainer import Epoch, accuracy
from . import charts, summary
from .film import Film, Frame
from .image_views import ImageViews
from .table_views import TableViews

WATCHED_ROWS = 10_000  # accuracy curves are measured on at most this many
OVERVIEW = "_overview"  # TensorBoard sorts its groups, and this one must come first
SLIDER = f"{OVERVIEW}/weights"  # every frame, by the rows shown so far
FIRST = ("dataset", "classes", "model", "average", "association")  # of the HParams columns
NUMERIC = ("epochs", "kept_epoch", "lr", "batch_size", "seed", "validation")
METRICS = ("final/test_accuracy", "final/train_accuracy", "final/train_seconds")
NOT_LISTED = ("digits", "data_dir", "mirror", "logdir", "run_name", "trace")


class Recorder(Watcher):
    """Without a folder it does nothing until a figure is asked for."""

    board: Any = None

    def start(self, experiment: Experiment, folder: RunFolder | None, command: str) -> None:
        kind = ImageViews if experiment.dataset.schema.image_shape else TableViews
        self.experiment, self.views = experiment, kind(experiment)
        if folder is None:
            return
        from .board import Board

        self.board, self.film = Board(folder.path), Film(self.views)
        parts = {"train": experiment.trainer.train, "test": self.views.tested and experiment.test}
        self.watched = {part: rows.sample(WATCHED_ROWS) for part, rows in parts.items() if rows}
        self.featured = list(self.watched)[-1]  # the part whose accuracy the first screen shows
        self.percents, self.glance_is_due = list[float](), time.monotonic() + 1
        self.board.text("command", command, 0)
        self._log_histograms(len(experiment.trainer.history))
        for frame in self.film.opening(experiment.trainer):
            self._log_frame(frame)

    def epoch(self, epoch: Epoch) -> None:
        if self.board is None:
            return
        trainer, step = self.experiment.trainer, epoch.number
        model = trainer.snapshot(latest=True)
        curves = {f"accuracy/{part}": accuracy(model, rows) for part, rows in self.watched.items()}
        if epoch.validation_accuracy is not None:
            curves["accuracy/validation"] = epoch.validation_accuracy
        curves |= {"loss/train": epoch.loss, "updates/train": epoch.updates}
        for tag, value in curves.items():
            self.board.scalar(tag, value, step)
        self.percents.append(100 * curves[f"accuracy/{self.featured}"])
        del model
        self._log_epoch_pictures()
        if time.monotonic() > self.glance_is_due and not epoch.stop_reason:
            self._log_glance(self.film.frames[-1].main, epoch.loss, self.percents[-1])

    def finish(self, run: Run) -> None:
        run.describe = cache(partial(summary.summary, run, self.experiment))
        views, film = (
            self.views,
            cache(lambda: self.film if self.board else Film.replay(self.views)),
        )
        is_last = not views.averaged and run.results["kept_epoch"] == len(run.history)
        run.figures = views.figures(run)
        run.figures["filmstrip"] = lambda: film().strip(None if is_last else run.model.snapshot())
        run.animate, run.key = lambda: film().animation(run.figure()), views.key
        if self.board is None or run.folder is None:
            return
        step = len(run.history)
        self._log_epoch_pictures()  # a signal may have made the last epoch the final one
        for name, draw in run.figures.items():
            (run.folder / f"{name}.png").write_bytes(self._log_image(draw(), step, f"final/{name}"))
        self._log_image(main := run.figure(), step * len(self.experiment.trainer.train) + 1, SLIDER)
        kept = run.history[run.results["kept_epoch"] - 1]
        self._log_glance(main, kept.loss, 100 * run.results[self.featured]["accuracy"])
        run.save_animation(run.folder / "animation.gif")
        if key := "".join(f"{number}  {name}\n" for number, name in run.key.items()):
            (run.folder / "key.txt").write_text(key, "utf-8", "backslashreplace")
            self.board.text("key", key, step)
        self.board.text("summary", run.summary, step)
        self._log_hyperparameters(run.results, step)

    def close(self) -> None:
        if self.board:
            with suppress(OSError):
                self.board.file.close()

    def _log_epoch_pictures(self) -> None:
        if frame := self.film.after_epoch(self.experiment.trainer):
            self._log_frame(frame)
            self._log_histograms(len(self.experiment.trainer.history))

    def _log_glance(self, main: Image.Image, loss: float, percent: float) -> None:
        history, self.glance_is_due = self.experiment.trainer.history, time.monotonic() + 5
        curves = {f"loss {loss:.3g}": [epoch.loss for epoch in history]}
        if self.percents:
            curves[f"{self.featured} accuracy {percent:.2f}%"] = self.percents
        self._log_image(charts.at_a_glance(main, curves), len(history), f"{OVERVIEW}/at_a_glance")

    def _log_histograms(self, step: int) -> None:
        for name, values in self.experiment.trainer.snapshot(latest=True).parameters.items():
            self.board.histogram(f"parameters/{name}", values, step)

    def _log_frame(self, frame: Frame) -> None:
        png = self._log_image(frame.main, frame.rows, SLIDER)
        for name, picture in frame.pictures.items() if frame.epoch is not None else ():
            data = png if picture is frame.main else as_png(picture)
            self.board.image(f"by_epoch/{name}", data, picture.size, frame.epoch)

    def _log_image(self, picture: Image.Image, step: int, tag: str) -> bytes:
        self.board.image(tag, png := as_png(picture), picture.size, step)
        return png

    def _log_hyperparameters(self, results: dict[str, Any], step: int) -> None:
        """With the same keys and types for every run, or TensorBoard would drop columns."""
        facts = ("dataset", "device", "backend", "stop_reason", "kept_epoch", "classes")
        values = results["options"] | {name: results[name] for name in facts}
        if values["model"] == "mlp":
            values |= {name: "n/a" for name in PERCEPTRON_ONLY.split() if name not in facts}
        table: dict[str, float | str] = {}
        for name, value in values.items():
            text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
            if name not in NOT_LISTED:
                table[name] = float(value or 0) if name in NUMERIC else text[:200]
        figures = {f"final/{part}_accuracy": results[part]["accuracy"] for part in self.watched}
        for tag, value in (figures | {"final/train_seconds": results["train_seconds"]}).items():
            self.board.scalar(tag, value, step)
        self.board.hyperparameters(table, FIRST, METRICS, step)
