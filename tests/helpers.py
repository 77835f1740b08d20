import csv
import io
from pathlib import Path

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from torch_perceptron.data.dataset import Request
from torch_perceptron.data.loading import load_dataset, read_path
from torch_perceptron.pipeline import checkpoint, tensor_file
from torch_perceptron.settings import DataOptions

TRAIN_PY = Path(__file__).parents[1] / "train.py"


def dataset(name, classes=("all",), seed=0):
    return load_dataset(DataOptions(dataset=name, digits=tuple(map(str, classes))), seed)


def embeddings(rows=1500, features=64, classes=40):
    """Training rows and labels, then unseen ones. The features vary together."""
    random = np.random.default_rng(0)
    y = random.integers(classes, size=2 * rows)
    x = 0.55 * random.normal(size=(classes, features))[y] + random.normal(size=(len(y), features))
    x += random.normal(size=(len(y), 8)) @ random.normal(size=(8, features)) + 3
    return x[:rows], y[:rows], x[rows:], y[rows:]


def heavy_tailed(rows):
    """Rows and labels. A row's length says nothing of how sure its label is."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 4))
    y = x.sum(1) + 1.2 * random.normal(size=rows) > 0
    return x * random.lognormal(size=(rows, 1)), y.astype(int)


def accuracy_of(run):
    return run.results["test"]["accuracy"]


def assert_equal(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0, check_device=False)


def as_version(run, version, **options):
    """Mark a run's checkpoint as an earlier release's, which stored these options."""
    file = run.folder / checkpoint.FILE_NAME
    with tensor_file.read(file, checkpoint.FORMAT, checkpoint.VERSION) as (about, tensors):
        about["options"] |= options
    tensor_file.write(file, checkpoint.FORMAT, version, about, tensors)


def table(outcome):
    """The rows that `predict` printed."""
    assert outcome.status == 0, outcome.err
    return list(csv.DictReader(io.StringIO(outcome.out)))


def read_file(path, schema=None, labelled=True, **options):
    """A file's rows, and its test rows or None."""
    return read_path(Path(path), Request(DataOptions(**options), schema, labelled))


def labels_of(rows):
    return [None if code < 0 else rows.labels.values[code] for code in rows.labels.codes]


def events(folder):
    return EventAccumulator(str(folder), size_guidance={"images": 0, "histograms": 0}).Reload()
