"""`torch-perceptron predict`."""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from ..data.dataset import Rows
from ..data.loading import read_inputs
from ..pipeline.classifier import Classifier
from ..pipeline.storage import load
from ..report import terminal
from ..utils.errors import InputError, SettingError
from ..utils.files import claim
from ..utils.text import for_path, for_spreadsheet
from .options import Predict


def run(options: Predict) -> int:
    model = load(options.model, options.device)
    if not options.inputs:
        raise InputError("name at least one file or folder to predict")
    if options.save_inputs and not model.schema.image_shape:
        raise SettingError("save_inputs", "applies only to a model of images")
    # Everything is read first, so that a bad file leaves no half of an answer.
    inputs = [(path, read_inputs(path, model.schema, options.label)) for path in options.inputs]
    if len(model.classes) == 2:
        note = "This model knows only {} and {}: it calls anything one of the two."
        terminal.say(note.format(*model.classes), aside=True)

    labels = list(map(for_spreadsheet, model.classes))
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["input", "row", "prediction", "confidence"])
    for path, rows in inputs:
        for note in rows.notes:
            terminal.say(note, aside=True)
        if options.save_inputs:
            _save_images(model, path, rows, options.save_inputs)
        done, source = 0, for_spreadsheet(path)
        for scores in model.scores(rows.x):
            predicted, confidence = model.snapshot().choose(scores), [""] * len(scores)
            if model.temperature is not None:
                chosen = model.probabilities(scores)[np.arange(len(scores)), predicted]
                confidence = [f"{probability:.4f}" for probability in chosen]
            for row, (index, sure) in enumerate(zip(predicted, confidence, strict=True), done):
                where = (for_spreadsheet(rows.names[row]), 1) if rows.names else (source, row + 1)
                table.writerow([*where, labels[index], sure])
            done += len(scores)
    return 0


def _save_images(model: Classifier, path: Path, rows: Rows, folder: Path) -> None:
    assert model.schema.image_shape
    for row, pixels in enumerate(rows.x):
        stem = Path(rows.names[row]).stem if rows.names else f"{for_path(path.stem)}-{row + 1}"
        Image.fromarray(pixels.reshape(model.schema.image_shape)).save(claim(folder, stem, ".png"))
