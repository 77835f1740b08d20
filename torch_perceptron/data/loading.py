"""From a name, a path or an object in memory to rows, and from rows to a data set."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..settings import DataOptions
from ..training.loader import Loader
from ..training.order import Stream
from ..utils.arrays import is_sparse, is_thin
from ..utils.errors import InputError, SettingError
from ..utils.text import listing, plural
from . import arrays, copies, folders, images, mnist, toys
from .dataset import Dataset, Request, Rows
from .download import Progress, Unreachable
from .header import name_key
from .labels import Label, Labels, choose_classes, find_classes, is_missing, match_labels
from .schema import Schema
from .table import Table
from .torch_data import gathered, is_torch_data

NAMES = (*mnist.SETS, mnist.SAMPLE, "iris", *toys.NAMES)
HOLDOUT = 0.2
FEWEST_TO_SPLIT = 20  # rows; a smaller table is a worked example, and all of it is learnt
TABLES_ONLY = ("features", "exclude", "categorical", "text", "group", "header", "delimiter")


def load_dataset(
    options: DataOptions,
    seed: int = 0,
    progress: Progress | None = None,
    data: Any = None,
    schema: Schema | None = None,
    learnt: Sequence[Label] = (),
) -> Dataset:
    """`data` is a data frame or (X, y), in place of a name. `schema` and `learnt` are a model's."""
    named = (*options.digits, *map(str, learnt))
    name, notes = known_name(options.dataset or "mnist") if data is None else "data", []
    request = Request(replace(options, dataset=name), schema, again=schema is not None)
    try:
        train, test = (
            read_source(request, progress) if data is None else (_read_memory(data, request), None)
        )
    except Unreachable as error:
        if options.dataset:
            raise
        name, (train, test) = mnist.SAMPLE, mnist.read_sample()
        notes.append(f"Using {name}, a bundled part of MNIST. {error}")
    assert train.labels is not None

    known: list[Label] = list(
        mnist.SETS[name].classes if name in mnist.SETS else toys.CLASSES.get(name, ())
    )
    known = known or find_classes(
        train.labels, f"the label {train.schema.label or 'array'} of {name}", named
    )
    wanted = options.digits or (("0", "1") if name in ("mnist", mnist.SAMPLE) else ())
    unlabelled = _unlabelled(train.labels, "row", named)
    if len(known) == 1 and unlabelled and not wanted:
        raise InputError(f"learning needs two classes, not only {known[0]!r}. {unlabelled[0]}")
    classes = choose_classes(known, wanted, name, numbered=name in (*mnist.SETS, "iris"))
    scalable = not (is_thin(train.x) or name in toys.NAMES)
    dataset = Dataset(
        name,
        classes,
        train.schema,
        train.of_classes(classes),
        None,
        standardize=options.standardize and scalable,
        truth_table=name in toys.NAMES,
        notes=notes + train.notes + unlabelled,
        in_memory=data is not None,
    )

    if options.group_copies and name not in NAMES and train.groups is None:
        dataset.train.groups = copies.groups(
            dataset.train, options.copies_by_class, options.copies_of_few
        )

    if options.test:
        test = _read_test(options.test, train.schema, options)
    if test is None:
        _hold_out_test_rows(dataset, options.holdout, seed)
        return dataset
    if options.holdout is not None:
        raise SettingError("holdout", "does not apply to data that has its own test rows")
    assert test.labels is not None
    found = [label for label in test.labels.values if not is_missing(label)]
    unknown = [label for label, at in zip(found, match_labels(found, known), strict=True) if at < 0]
    if unknown and not wanted:
        raise InputError(f"the test rows have classes that training lacks: {listing(unknown)}")
    dataset.test = test.of_classes(classes)
    dataset.notes += test.notes + _unlabelled(test.labels, "test row", named)
    if len(dataset.test) == 0:
        raise InputError(f"the test rows have none of the classes {listing(classes)}")
    overlap = [] if name in NAMES else _overlap(dataset.train, dataset.test)
    if overlap and not dataset.tests_on_training_rows:
        dataset.notes += overlap
    return dataset


def known_name(name: str) -> str:
    """A built-in name in any letter case, or else the path as it was given."""
    return name.lower() if name.lower() in NAMES and not Path(name).is_file() else name


def read_source(request: Request, progress: Progress | None = None) -> tuple[Rows, Rows | None]:
    """The labelled training rows of a name or a path, and its test rows if it has its own."""
    options = request.options
    name = known_name(options.dataset or "mnist")
    if name not in NAMES:
        if not Path(name).exists():
            raise InputError(f"{name!r} is no file, folder or data set; try {', '.join(NAMES)}")
        return read_path(Path(name), request)
    has_columns = name == "iris" or name in toys.NAMES
    for option in ("label", "kind", *TABLES_ONLY[has_columns:]):
        if getattr(options, option):
            raise SettingError(option, f"does not apply to {name}, which is built in")
    features = (request.schema.columns or ()) if request.schema else options.features
    if name == "iris":
        return toys.iris(features), None
    if name in toys.NAMES:
        rows = toys.truth_table(name, features)
        return rows, rows
    return mnist.read_sample() if name == mnist.SAMPLE else mnist.read(name, options, progress)


def read_path(path: Path, request: Request) -> tuple[Rows, Rows | None]:
    """Read any supported file or folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    options, suffix = request.options, path.suffix.lower()
    if not is_stored(path):
        return _read_pipe(path, request), None
    if suffix in (".npy", ".npz"):
        _refuse_table_options(request)
        return arrays.read(path, request)
    if path.is_dir() or images.is_image(path) or _is_one_document(path, request):
        _refuse_table_options(request, "label", source=path)
        return folders.read(path, request)

    from . import formats, libsvm, tables

    if not (options.delimiter or options.header or options.kind) and libsvm.is_libsvm(path):
        _refuse_table_options(request)
        return libsvm.read(path, request), None
    return tables.as_rows(formats.read_file(path, request), request), None


def is_stored(path: Path) -> bool:
    """Is it there, and can it be read again, unlike a pipe?"""
    return path.is_file() or path.is_dir()


def _read_pipe(path: Path, request: Request) -> Rows:
    from . import delimited, libsvm, tables
    from .unpacking import read_text

    text = read_text(path)
    if libsvm.begins_so(text[: libsvm.HEAD].encode()):
        raise InputError(f"{path} is a pipe, and LIBSVM rows are read only from a file")
    return tables.as_rows(delimited.parse(text, str(path), request), request)


def _is_one_document(path: Path, request: Request) -> bool:
    """A text model's .txt is, unless it names the model's column or has a tab in every line."""
    options, schema = request.options, request.schema
    as_a_table = request.labelled or options.header or options.delimiter or request.keep
    if as_a_table or path.suffix.lower() != ".txt" or not schema or schema.kinds != ("text",):
        return False
    from .unpacking import read_text

    lines = [line for line in read_text(path)[: 2**20].split("\n", 20)[:20] if line.strip()]
    if len(lines) < 2:
        return True
    names = [name_key(cell.strip('"\r')) for cell in re.split("[,;|\t]", lines[0])]
    has_header = schema.header and name_key(schema.feature_names[0]) in names
    is_table = all("\t" in line.strip() or line.startswith("__label__") for line in lines)
    return not (has_header or is_table)


def read_inputs(x: Any, request: Request) -> Rows:
    """Rows to predict, from a path or from memory. An archive's test rows are preferred."""
    schema = request.schema
    assert schema is not None
    of_text = schema.kinds == ("text",)
    if isinstance(x, str) and of_text:
        like_a_path = ("." in x or os.sep in x) and x.strip("./")
        x = x if like_a_path and os.path.exists(x) else [x]
    if isinstance(x, str | os.PathLike):
        rows, test = read_path(Path(x), request)
        return test or rows
    x = gathered(x)[0] if is_torch_data(x) else list(x) if isinstance(x, Iterator) else x
    x = [x] if isinstance(x, Image.Image | dict) and not is_sparse(x) else x
    x = list(x) if schema.image_shape and _are_image_files(x) else x
    if _is_list_of(x, os.PathLike | str if schema.image_shape else os.PathLike):
        return folders.read_files(list(map(Path, x)), request)
    if _is_list_of(x, Image.Image):
        return Rows(images.read(x, request, "the pictures")[0], None, schema)
    if _is_list_of(x, dict):
        from . import frames, tables

        return tables.as_rows(frames.read_dicts(x), request)
    if of_text and not schema.header and _is_list_of(x, list) and max(map(len, x)) > 1:
        raise InputError("each text must be one string, not a list of words; join them with spaces")
    is_series = hasattr(x, "to_frame")
    if is_series and (schema.width > 1 or schema.feature_names[0] in getattr(x, "index", ())):
        x = x.to_frame().T  # one row of a data frame, with names
    if _is_frame(x):
        from . import frames, tables

        return frames.as_sparse(x, schema) or tables.as_rows(frames.read_frame(x), request)
    if of_text and _are_texts(x):
        return Rows(Table.of_texts(x, schema.erased_from(schema.feature_names[0])), None, schema)
    if schema.kinds or (schema.forms and _has_strings(x)):
        from . import frames, tables

        return tables.as_rows(frames.read_records(x), request)
    return Rows(schema.conform(x), None, schema)


def _read_memory(data: Any, request: Request) -> Rows:
    if is_torch_data(data) and len(data := gathered(data)) != 2:
        raise InputError("each item of the data set must be an input and its label")
    pair = isinstance(data, tuple | list) and len(data) == 2
    x, y = (
        [list(part) if isinstance(part, Iterator) else part for part in data]
        if pair
        else (data, None)
    )
    if not (pair or _is_frame(x)):
        raise InputError("the data set must be a name, a path, a data frame or (X, y)")
    if _is_frame(x) or _is_frame(y):
        from . import frames

        x, y = frames.computed(x), frames.computed(y)
    if isinstance(x, np.ndarray) and x.shape[1:] == (1,) and _are_texts(x[:100, 0]):
        x = x[:, 0] if any(" " in str(text).strip() for text in x[:100, 0]) else x  # not "1.5"
    pictures = _is_list_of(x, Image.Image) and not images.are_arrays(x)
    if pair and (pictures or _are_image_files(x)):
        x, schema = images.read(x if pictures else list(map(Path, x)), request, "X")
        request = replace(request, schema=schema)
    if pair and not _is_frame(x) and not _are_texts(x):
        _refuse_table_options(request, "label")
        return arrays.as_labelled(x, y, request, "X")
    labels = Labels.of(y, "y") if pair else None
    if labels and len(labels.codes) != len(x):
        raise InputError(f"X has {len(x):,} rows, but {len(labels.codes):,} labels")
    if not _is_frame(x):
        return Rows(Table.of_texts(x), labels, Schema(1, columns=("text",), kinds=("text",)))
    from . import frames, tables

    is_plain = pair and not any(getattr(request.options, name) for name in TABLES_ONLY)
    if is_plain and (rows := frames.as_sparse(x, request.schema)):
        return replace(rows, labels=labels)
    return tables.as_rows(frames.read_frame(x), request, labels)


def _is_list_of(x: Any, kind: Any) -> bool:
    return isinstance(x, list | tuple) and bool(x) and all(isinstance(item, kind) for item in x)


def _are_image_files(x: Any) -> bool:
    """A list, array or series of paths."""
    if not (isinstance(x, list | tuple) or (getattr(x, "ndim", 0) == 1 and not is_sparse(x))):
        return False
    named = (isinstance(item, str | os.PathLike) and images.is_image(Path(item)) for item in x)
    return len(x) > 0 and all(named)


def _is_frame(x: Any) -> bool:
    return hasattr(type(x), "columns")  # asking a lazy frame itself would make it work them out


def _has_strings(x: Any) -> bool:
    if not (isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype.kind in "OU")):
        return False
    return any(isinstance(cell, str) for cell in np.asarray(x, object).flat)


def _are_texts(x: Any) -> bool:
    if is_sparse(x) or getattr(x, "ndim", 1) != 1 or not hasattr(x, "__iter__"):
        return False
    first = next((item for item in x if isinstance(item, str | bytes | list | tuple)), None)
    return isinstance(first, str | bytes)


def _read_test(path: Path, schema: Schema, options: DataOptions) -> Rows:
    """A table's schema knows its label. An array's labels are in the same column as in training."""
    label, reading = options.label or "", DataOptions()
    if path.suffix.lower() == ".npy":
        from_array = Path(options.dataset or "").suffix.lower() == ".npy"
        reading = DataOptions(label=label if from_array and label.lstrip("-").isdecimal() else None)
    elif path.suffix.lower() == Path(options.dataset or "").suffix.lower() or not schema.named:
        reading = DataOptions(header=options.header, delimiter=options.delimiter)
    train, test = read_path(path, Request(reading, schema))
    return test or train


def _refuse_table_options(request: Request, *others: str, source: Path | None = None) -> None:
    hint = "; name a table by its own file, not by its folder" if source and source.is_dir() else ""
    for name in (*TABLES_ONLY, *others):
        if getattr(request.options, name):
            raise SettingError(name, f"applies only to tables{hint}")
    if request.keep:
        raise SettingError("keep", "applies only to tables")


def _unlabelled(labels: Labels, noun: str, named: Sequence[str]) -> list[str]:
    marks = [at for at, label in enumerate(labels.values) if is_missing(label, named)]
    count = int(np.isin(labels.codes, [-1, *marks]).sum())
    spelled = (
        f" ({listing([labels.values[at] for at in marks])}; --classes can list it)" if marks else ""
    )
    return [f"Left out {plural(count, noun)} with no label{spelled}."] if count else []


def _hold_out_test_rows(dataset: Dataset, share: float | None, seed: int) -> None:
    whole = dataset.train
    if share is None and len(whole) < FEWEST_TO_SPLIT:
        dataset.notes.append(
            f"With under {FEWEST_TO_SPLIT} rows, none is held out for testing, "
            "and the model will claim little confidence."
        )
    elif share != 0:
        dataset.train, dataset.test = whole.split(share or HOLDOUT, seed, Stream.TEST)
        if whole.of_subjects:
            column = dataset.schema.grouped_by
            dataset.notes.append(f"The rows of each {column!r} stay together, in training or test.")
            dataset.notes += _overlap(dataset.train, dataset.test)
        elif whole.groups is not None:
            dataset.notes.append("Rows repeat, so each stays with its copies, in training or test.")


def _overlap(train: Loader, test: Loader) -> list[str]:
    seen, what = copies.leaked(train, test), "are training rows too"
    if not seen and train.groups is not None and test.groups is not None:
        seen, what = int(np.isin(test.groups, train.groups).sum()), "share a group with training"
    return [f"{seen:,} of the test rows {what}, so the figures flatter the model."] if seen else []
