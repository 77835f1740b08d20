"""Watches a run for its pictures and, if it has a folder, logs it for TensorBoard."""

import io
from contextlib import suppress
from functools import cache, partial
from typing import Any

from PIL import Image

from ..pipeline.experiment import Experiment
from ..pipeline.folder import RunFolder
from ..pipeline.results import Run
from ..pipeline.runner import Watcher
from ..training.trainer import Epoch, accuracy
from . import summary
from .film import Film, Frame
from .image_views import ImageViews
from .table_views import TableViews

WATCHED_ROWS = 10_000  # accuracy curves are measured on at most this many
NUMERIC = ("epochs", "lr", "batch_size", "margin", "seed", "validation")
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
        for tag, value in (
            curves | {"loss/train": epoch.loss, "updates/train": epoch.updates}
        ).items():
            self.board.scalar(tag, value, step)
        del model
        self._log_epoch_pictures()

    def finish(self, run: Run) -> None:
        run.describe = cache(partial(summary.summary, run, self.experiment))
        film = cache(lambda: self.film if self.board else Film.replay(self.views))
        run.figures = self.views.figures(run) | {"filmstrip": lambda: film().strip()}
        if self.board is None or run.folder is None:
            return
        step = len(run.history)
        self._log_epoch_pictures()  # a signal may have made the last epoch the final one
        for name, draw in run.figures.items():
            (run.folder / f"{name}.png").write_bytes(self._log_image(draw(), step, f"final/{name}"))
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

    def _log_histograms(self, step: int) -> None:
        for name, values in self.experiment.trainer.snapshot(latest=True).parameters.items():
            self.board.histogram(f"parameters/{name}", values, step)

    def _log_frame(self, frame: Frame) -> None:
        for name, picture in frame.pictures.items():
            if frame.epoch is not None:
                self._log_image(picture, frame.epoch, f"by_epoch/{name}")

    def _log_image(self, picture: Image.Image, step: int, tag: str) -> bytes:
        png = io.BytesIO()
        picture.save(png, "PNG", compress_level=3)
        self.board.image(tag, png.getvalue(), picture.size, step)
        return png.getvalue()

    def _log_hyperparameters(self, results: dict[str, Any], step: int) -> None:
        """With the same keys and types for every run, or TensorBoard would drop columns."""
        facts = ("dataset", "device", "backend", "stop_reason", "classes")
        table: dict[str, float | str] = {}
        for name, value in (results["options"] | {name: results[name] for name in facts}).items():
            if name in NUMERIC:
                table[name] = float(value or 0)
            elif name not in NOT_LISTED:
                table[name] = (" ".join(map(str, value)) if type(value) is list else str(value))[
                    :200
                ]
        self.board.hyperparameters(table, step)
        self.board.scalar("final/train_seconds", results["train_seconds"], step)
        for part in self.watched:
            self.board.scalar(f"final/{part}_accuracy", results[part]["accuracy"], step)
