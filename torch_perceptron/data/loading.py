"""From a name or a path to rows, and from rows to a data set with its classes and test rows."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from ..settings import DataOptions, Source
from ..training.order import Stream, hold_out
from ..utils.errors import InputError, SettingError
from . import mnist, toys
from .dataset import Dataset, Rows, check_classes, choose_classes, listing, match_classes
from .download import Progress, Unreachable
from .schema import Schema

NAMES = (*mnist.SETS, mnist.SAMPLE, "iris", *toys.NAMES)
HOLDOUT = 0.2
FEWEST_TO_SPLIT = 20  # rows; a smaller table is a worked example, and all of it is learnt


def load_dataset(
    options: DataOptions, seed: int = 0, progress: Progress | None = None, data: Any = None
) -> Dataset:
    """`data` is a data frame or (X, y), where the options name no data set."""
    name, notes = known_name(options.dataset or "mnist"), []
    try:
        if data is None:
            source = replace(options, dataset=name)
            train, test = read_source(source, options.features, None, progress)
        else:
            name, train, test = "data", _read_memory(data, options), None
    except Unreachable as error:
        if options.dataset:
            raise
        name = mnist.SAMPLE
        train, test = mnist.read_sample()
        notes.append(f"Using {name}, a bundled part of MNIST. {error}")
    assert train.y is not None

    if name in mnist.SETS and mnist.SETS[name].classes:
        known = list(mnist.SETS[name].classes)
    elif name == "l-vs-7":
        known = list(toys.L_VS_7)
    else:
        known = check_classes(
            train.y, f"the label {train.schema.label or 'array'} of {name}", options.digits
        )
    wanted = options.digits or (("0", "1") if name in ("mnist", mnist.SAMPLE) else ())
    classes = choose_classes(known, wanted, name, numbered=name in (*mnist.SETS, "iris"))
    dataset = Dataset(
        name,
        classes,
        train.schema,
        train.of_classes(classes),
        None,
        standardize=options.standardize and not train.schema.image_shape and name not in toys.NAMES,
        truth_table=name in toys.NAMES,
        notes=notes + train.notes,
        in_memory=data is not None,
    )

    if options.test:
        test = read_test(options.test, train.schema, options.label)
    if test is not None:
        if options.holdout is not None:
            raise SettingError("holdout", "does not apply to data that has its own test rows")
        assert test.y is not None
        found = np.unique(test.y)
        unknown = found[np.array(match_classes(found, known)) < 0].tolist()
        if unknown and not wanted:
            raise InputError(f"the test rows have classes that training lacks: {listing(unknown)}")
        dataset.test = test.of_classes(classes)
        if len(dataset.test) == 0:
            raise InputError(f"the test rows have none of the classes {listing(classes)}")
    else:
        _hold_out_test_rows(dataset, options.holdout, seed)
    return dataset


def _hold_out_test_rows(dataset: Dataset, share: float | None, seed: int) -> None:
    whole = dataset.train
    if share is None and len(whole) < FEWEST_TO_SPLIT:
        dataset.notes.append(f"With under {FEWEST_TO_SPLIT} rows, none is held out for testing.")
    elif share != 0:
        held = hold_out(whole.labels, share or HOLDOUT, seed, Stream.TEST)
        dataset.train, dataset.test = (whole.subset(np.flatnonzero(m)) for m in (~held, held))


def known_name(name: str) -> str:
    """A built-in name in any letter case, or else the path as it was given."""
    return name.lower() if name.lower() in NAMES and not Path(name).is_file() else name


def read_source(
    source: Source,
    features: tuple[str, ...] = (),
    schema: Schema | None = None,
    progress: Progress | None = None,
) -> tuple[Rows, Rows | None]:
    """The labelled training rows of a name or a path, and its test rows if it has its own."""
    name = known_name(source.dataset or "mnist")
    if name not in NAMES:
        if not Path(name).exists():
            raise InputError(f"{name!r} is no file, folder or data set; try {', '.join(NAMES)}")
        return read_path(Path(name), schema, label=source.label, features=features)
    if source.label:
        raise SettingError("label", f"does not apply to {name}, which has its own labels")
    if name == "iris":
        return toys.iris(features, schema), None
    if name in toys.NAMES:
        rows = toys.truth_table(name, (schema.columns or ()) if schema else features)
        return rows, rows
    if features:
        raise SettingError("features", f"does not apply to {name}, whose features are pixels")
    return mnist.read_sample() if name == mnist.SAMPLE else mnist.read(name, source, progress)


def read_test(path: Path, schema: Schema, label: str | None) -> Rows:
    """A table's schema knows its label. An array's labels are in the same column as in training."""
    in_a_column = path.suffix.lower() == ".npy" and label and not label.lower().endswith(".npy")
    train, test = read_path(path, schema, label=label if in_a_column else None)
    return test or train


def read_path(
    path: Path,
    schema: Schema | None = None,
    *,
    label: str | None = None,
    features: tuple[str, ...] = (),
    labelled: bool = True,
) -> tuple[Rows, Rows | None]:
    """Read any supported file or folder, in the form of `schema` if a model is waiting for it."""
    from . import arrays, images

    if not path.exists():
        raise InputError(f"{path} does not exist")
    is_array = path.suffix.lower() in (".npy", ".npz")
    if not (is_array or path.is_dir() or images.is_image(path)):
        from . import tables

        return tables.read(path, schema, label, features, labelled), None
    if features:
        raise SettingError("features", "applies only to tables")
    if is_array:
        return arrays.read(path, schema, label, labelled)
    if label:
        raise SettingError("label", "does not apply to images, whose folders are their labels")
    return images.read(path, schema, labelled)


def _read_memory(data: Any, options: DataOptions) -> Rows:
    from . import arrays

    if hasattr(data, "columns"):
        from . import table_files, tables

        return tables.for_training(table_files.read_frame(data), options.label, options.features)
    if not (isinstance(data, tuple | list) and len(data) == 2):
        raise InputError("the data set must be a name, a path, a data frame or (X, y)")
    x, y = data
    y = np.asarray(y.cpu() if isinstance(y, Tensor) else y)
    return arrays.as_labelled(x, np.array(y.tolist()) if y.dtype == object else y, None, "X")


def read_inputs(x: Any, schema: Schema, label: str | None = None) -> Rows:
    """Rows to predict, from a path or from memory. An archive's test rows are preferred."""
    if isinstance(x, str | os.PathLike):
        rows, test = read_path(Path(x), schema, label=label, labelled=False)
        return test or rows
    if isinstance(x, Image.Image):
        from .images import as_row

        return Rows(as_row(x, schema, "the picture")[None], None, schema)
    if hasattr(x, "to_frame") and schema.width > 1:  # one row of a data frame, with names
        x = x.to_frame().T
    if hasattr(x, "columns"):
        from . import table_files, tables

        return tables.for_model(table_files.read_frame(x), schema, None, labelled=False)
    return Rows(schema.conform(x), None, schema)
