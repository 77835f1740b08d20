"""`torch-perceptron predict`."""

import csv
import io
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ..data.dataset import Request, Rows
from ..data.loading import read_inputs
from ..pipeline.classifier import Classifier
from ..pipeline.storage import load
from ..report import terminal
from ..settings import DataOptions
from ..utils.errors import InputError, SettingError
from ..utils.files import claim
from ..utils.text import for_path, for_spreadsheet, short
from .options import Predict


def run(options: Predict) -> int:
    reading = DataOptions(label=options.label, header=options.header, delimiter=options.delimiter)
    reading.check()
    model = load(options.model, options.device)
    if not options.inputs:
        raise InputError("name at least one file or folder to predict")
    if options.save_inputs and not model.schema.image_shape:
        raise SettingError("save_inputs", "applies only to a model of images")
    if options.probabilities and model.temperature is None:
        raise SettingError("probabilities", "needs a calibrated model, and this one never was")
    # Everything is read first, so that a bad file leaves no half of an answer.
    request = Request(reading, model.schema, labelled=False, keep=options.keep)
    inputs = [(path, read_inputs(path, request)) for path in options.inputs]
    if len(model.classes) == 2:
        note = "This model knows only {} and {}: it calls anything one of the two."
        terminal.say(note.format(*map(short, model.classes)), aside=True)

    if isinstance(sys.stdout, io.TextIOWrapper):  # the output is data, whatever the console takes
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
    names = ["input", "row", "prediction", "confidence"]
    names += [f"probability_{label}" for label in model.classes] if options.probabilities else []
    kept = [f"{name}_input" if name in names else name for name in inputs[0][1].kept]
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(map(for_spreadsheet, [*names[:2], *kept, *names[2:]]))
    for path, rows in inputs:
        for note in rows.notes + model.notes_on(rows.x):
            terminal.say(note, aside=True)
        if options.save_inputs:
            _save_images(model, path, rows, options.save_inputs)
        table.writerows(_answers(model, path, rows, options.probabilities))
    return 0


def _answers(
    model: Classifier, path: Path, rows: Rows, every_class: bool
) -> Iterator[Iterable[object]]:
    labels, head, done = list(map(for_spreadsheet, model.classes)), model.snapshot(), 0
    for scores in model.scores(rows.x, warn=False):
        part, predicted = slice(done, done + len(scores)), head.choose(scores)
        columns: list[Iterable[object]] = [
            itertools.repeat(for_spreadsheet(path)),
            range(done + 1, part.stop + 1),
        ]
        if rows.names:
            columns = [map(for_spreadsheet, rows.names[part]), itertools.repeat(1)]
        columns += [map(for_spreadsheet, cells[part].to_pylist()) for cells in rows.kept.values()]
        columns.append(labels[index] for index in predicted.tolist())
        if model.temperature is None:
            columns.append(itertools.repeat(""))
        else:
            probabilities = model.probabilities(scores)
            columns.append(
                map("{:.4f}".format, probabilities[np.arange(len(scores)), predicted].tolist())
            )
            columns += (
                [map("{:.6g}".format, p) for p in probabilities.T.tolist()] if every_class else []
            )
        yield from zip(*columns, strict=False)
        done = part.stop


def _save_images(model: Classifier, path: Path, rows: Rows, folder: Path) -> None:
    assert model.schema.image_shape
    for row in range(len(rows)):
        stem = Path(rows.names[row]).stem if rows.names else f"{for_path(path.stem)}-{row + 1}"
        pixels = np.asarray(rows.x[row : row + 1]).reshape(model.schema.image_shape)
        Image.fromarray(pixels).save(claim(folder, stem, ".png"))
