"""`torch-perceptron evaluate`."""

import json
from pathlib import Path

from ..data.dataset import listing
from ..data.loading import NAMES, known_name, load_dataset, read_source
from ..pipeline import metrics
from ..pipeline.classifier import Classifier
from ..pipeline.storage import load
from ..report import summary, terminal
from ..settings import Options, Source
from ..training.loader import Loader
from ..utils.errors import InputError, SettingError
from .options import Evaluate


def run(options: Evaluate) -> int:
    options.data.check()
    model, source = load(options.model, options.device), options.data
    trained_on = model.origin.get("data", {}).get("dataset")
    # A built-in set without test rows of its own is split again as it was for training.
    own = source.dataset is None or known_name(source.dataset) == trained_on in NAMES
    rows = _own_test_rows(model, source) if own else _other_rows(model, source)
    scores = metrics.evaluate(model, rows.to(model.device).map(model.transforms))
    figures = scores.summary(model.classes)
    terminal.say(json.dumps(figures, indent=2) if options.json else summary.evaluation(figures))
    return 0


def _own_test_rows(model: Classifier, source: Source) -> Loader:
    if source.label:
        raise SettingError("label", "applies only with --dataset")
    if not model.origin:
        raise InputError("this model does not know its training data; name data with --dataset")
    places = {"data_dir": source.data_dir, "mirror": source.mirror}
    options = Options.of(model.origin["data"] | places).data
    if options.dataset not in NAMES and not Path(options.dataset or "").exists():
        raise InputError(
            f"the training data, {options.dataset}, is not here; name data with --dataset"
        )
    dataset = load_dataset(options, model.origin["seed"])
    if dataset.fingerprint != model.origin["fingerprint"]:
        raise InputError(
            f"{dataset.name} has changed since training; name test data with --dataset"
        )
    if dataset.test is None:
        raise InputError("this model was trained with no test rows; name some with --dataset")
    return dataset.test


def _other_rows(model: Classifier, source: Source) -> Loader:
    train, test = read_source(source, schema=model.schema)
    rows = test or train
    if rows.schema.width != model.schema.width or rows.schema.divisor != model.schema.divisor:
        raise InputError(f"{source.dataset} does not have the features that the model takes")
    known, classes = rows.of_classes(model.classes), listing(model.classes)
    if len(known) == 0:
        raise InputError(f"{source.dataset} has none of the model's classes, {classes}")
    if unknown := len(rows.x) - len(known):
        terminal.say(f"Left out {unknown:,} rows: the model knows only {classes}.", aside=True)
    return known
