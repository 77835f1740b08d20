"""`torch-perceptron evaluate`."""

import json
import zlib
from pathlib import Path

import numpy as np

from ..data.dataset import Dataset, Request, checksum
from ..data.loading import NAMES, is_stored, known_name, load_dataset, read_source
from ..pipeline import metrics
from ..pipeline.classifier import Classifier
from ..pipeline.storage import load
from ..report import summary, terminal
from ..settings import IF_UNNAMED, DataOptions, Options, Source
from ..training.loader import Loader
from ..utils.errors import InputError, SettingError
from ..utils.text import listing, plural
from .options import Evaluate


def run(options: Evaluate) -> int:
    options.data.check()
    model, source = load(options.model, options.device), options.data
    trained_on = model.origin.get("data", {}).get("dataset")
    # A built-in set without test rows of its own is split again as it was for training.
    own = source.dataset is None or known_name(source.dataset) == trained_on in NAMES
    rows, title = _own_test_rows(model, source) if own else _other_rows(model, source)
    for note in model.notes_on(rows.stored() if model.schema.gaps else None):
        terminal.say(note, aside=True)
    figures = metrics.evaluate(model, rows.map(model.features)).summary(model.classes)
    terminal.say(
        json.dumps(figures, indent=2) if options.json else summary.evaluation(title, figures)
    )
    return 0


def _own_test_rows(model: Classifier, source: Source) -> tuple[Loader, str]:
    for name in ("label", "header", "delimiter"):
        if getattr(source, name):
            raise SettingError(name, "applies only with --dataset")
    origin, places = model.origin, {"data_dir": source.data_dir, "mirror": source.mirror}
    if "data" not in origin:
        raise InputError("this model does not know its training data; name data with --dataset")
    options = Options.of(IF_UNNAMED | origin["data"] | places).data
    if options.dataset not in NAMES and not is_stored(Path(options.dataset or "")):
        raise InputError(
            f"the training data, {options.dataset}, is not here; "
            "put it back, or name other test data with --dataset"
        )
    dataset = load_dataset(options, origin["seed"], schema=model.schema, learnt=model.classes)
    same = (
        origin["checksum"] == dataset.checksum
        if "checksum" in origin
        else origin["fingerprint"] == _first_fingerprint(dataset, model)
    )
    if not same:
        raise InputError(
            f"{dataset.name} has changed since training; name test data with --dataset"
        )
    if dataset.test is None:
        raise InputError("this model was trained with no test rows; name some with --dataset")
    return dataset.test, "Train accuracy" if dataset.tests_on_training_rows else "Test accuracy"


def _other_rows(model: Classifier, source: Source) -> tuple[Loader, str]:
    train, test = read_source(Request(DataOptions(**vars(source)), model.schema))
    rows = test or train
    if rows.schema.width != model.schema.width or rows.schema.divisor != model.schema.divisor:
        raise InputError(f"{source.dataset} does not have the features that the model takes")
    known, classes = rows.of_classes(model.classes), listing(model.classes)
    if len(known) == 0:
        raise InputError(f"{source.dataset} has none of the model's classes, {classes}")
    if unknown := len(rows) - len(known):
        terminal.say(
            f"Left out {plural(unknown, 'row')}: the model knows only {classes}.", aside=True
        )
    trained_on = Path(model.origin.get("data", {}).get("dataset", ""))
    given = Path(source.dataset or "")
    same_file = trained_on.is_file() and given.exists() and trained_on.samefile(given)
    if model.origin.get("rows") == checksum(rows.x):
        terminal.say(
            "The model was trained on rows of this data, so the figures flatter it.", aside=True
        )
    elif same_file and not test:
        terminal.say("The model was trained on an earlier form of this file.", aside=True)
    return known, "Accuracy"  # not a test: the model may have been trained on these rows


def _first_fingerprint(dataset: Dataset, model: Classifier) -> int:
    """What version 1 files hold: a checksum of the classes, the labels and the first test rows."""
    labels = np.full(dataset.train.x.shape[0], -1)
    for rows in filter(None, (dataset.train, dataset.test)):
        if rows.x is dataset.train.x:
            labels[slice(None) if rows.rows is None else rows.rows] = rows.labels
    first = (dataset.test or dataset.train).stored(slice(1 + 100_000 // dataset.schema.width))
    named = str(model.classes).encode()
    return zlib.crc32(named + labels.tobytes() + np.asarray(first[:]).tobytes())
