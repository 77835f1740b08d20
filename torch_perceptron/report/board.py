"""A TensorBoard log. It is written in the caller's thread, so a full disk is the caller's error."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams import api_pb2 as api
from tensorboard.plugins.hparams import metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

IN_HISTOGRAMS = 200_000  # values


class Board:
    def __init__(self, folder: Path) -> None:
        self.file = (folder / f"events.out.tfevents.{int(time.time())}.0").open("xb", buffering=0)
        self._write(Event(file_version="brain.Event:2"))

    def scalar(self, tag: str, value: float, step: int) -> None:
        self._add(step, tag=tag, simple_value=value)

    def image(self, tag: str, png: bytes, size: tuple[int, int], step: int) -> None:
        image = Summary.Image(width=size[0], height=size[1], encoded_image_string=png)
        self._add(step, tag=tag, image=image)

    def histogram(self, tag: str, values: np.ndarray, step: int) -> None:
        some = values.ravel()[:: 1 + values.size // IN_HISTOGRAMS]
        reach = 1.001 * float(np.abs(some).max()) or 1.0  # even bins around 0 suit equal values too
        counts, edges = np.histogram(some, 61, (-reach, reach))
        figures = {"min": some.min(), "max": some.max(), "num": len(some), "sum": some.sum()}
        self._add(
            step, tag=tag, histo=HistogramProto(**figures, bucket_limit=edges[1:], bucket=counts)
        )

    def text(self, tag: str, text: str, step: int) -> None:
        # Indented lines are a code block, in which Markdown leaves users' names alone.
        block = "\n".join(f"    {line}" for line in text.splitlines())
        self._write(Event(step=step, summary=text_pb(f"{tag}/text_summary", block)))

    def hyperparameters(
        self, table: dict[str, float | str], first: Sequence[str], metrics: Sequence[str], step: int
    ) -> None:
        """Into this run; torch's `add_hparams` would make a second one.

        Unless the `metrics` are named, TensorBoard shows the last point of every curve.
        """
        columns = [
            api.HParamInfo(
                name=name,
                differs=name in first,  # which moves it to the front
                type=api.DATA_TYPE_STRING if isinstance(value, str) else api.DATA_TYPE_FLOAT64,
            )
            for name, value in table.items()
        ]
        shown = [api.MetricInfo(name=api.MetricName(tag=tag)) for tag in metrics]
        about = HParamsPluginData(
            experiment=api.Experiment(hparam_infos=columns, metric_infos=shown)
        )
        self._add(
            step,
            tag=metadata.EXPERIMENT_TAG,
            metadata=metadata.create_summary_metadata(about),
            tensor=metadata.NULL_TENSOR,
        )
        # Runs with the same id would share a row. With none, each row is named by its run's path.
        self._write(Event(step=step, summary=hparams_pb(table, trial_id="")))

    def _add(self, step: int, **value: Any) -> None:
        self._write(Event(step=step, summary=Summary(value=[Summary.Value(**value)])))

    def _write(self, event: Any) -> None:
        event.wall_time = time.time()
        RecordWriter(self.file).write(event.SerializeToString())
