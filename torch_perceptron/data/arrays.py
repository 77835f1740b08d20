"""NumPy files, and arrays in memory. Pickled arrays are never opened."""

import math
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..training import loader
from ..utils import limits
from ..utils.arrays import as_numbers, is_sparse
from ..utils.errors import InputError, SettingError
from ..utils.text import listing
from . import pixels
from .dataset import Request, Rows
from .digits import mostly_centred
from .labels import Labels
from .schema import Schema, squeezed

UNREADABLE = (ValueError, EOFError, OSError, MemoryError, zipfile.BadZipFile, zlib.error)


def read(path: Path, request: Request) -> tuple[Rows, Rows | None]:
    if path.suffix.lower() == ".npy":
        return _read_npy(path, request), None
    arrays = _read_npz(path)
    if {"format", "shape", "data"} <= arrays.keys():
        return _with_labels_beside(_read_sparse(path), path, request), None
    if request.options.label:
        raise SettingError("label", "does not apply to a .npz file, whose labels are its array y")
    parts = [part for part in ("", "_train", "_test") if f"x{part}" in arrays]
    if not parts or (request.labelled and any(f"y{part}" not in arrays for part in parts)):
        raise InputError(
            f"{path} needs arrays X and y, or x_train, y_train, x_test and y_test; "
            f"it has {listing(list(arrays)) or 'none'}"
        )

    def part(name: str, schema: Schema | None) -> Rows:
        x, y = arrays[f"x{name}"], arrays.get(f"y{name}")
        return as_labelled(x, y, replace(request, schema=schema), f"{path} (x{name})")

    first = part(parts[0], request.schema)
    return first, part("_test", first.schema) if "_test" in parts[1:] else None


def as_labelled(x: Any, y: Any, request: Request, source: str) -> Rows:
    schema = request.schema or describe(x, source, request.options.kind)
    rows = Rows(schema.conform(x, source), None, schema)
    is_guess = not (request.schema or request.options.kind)
    if is_guess and not schema.image_shape and len(squeezed(getattr(x, "shape", ())[1:])) > 1:
        rows.notes.append(
            f"Read the grids of {source} as plain numbers. Images have one or three colours, "
            "from 0 to 255 or from 0 to 1."
        )
    if request.labelled:
        rows.labels = Labels.of(y, f"the label array of {source}")
        if len(rows.labels.codes) != len(rows):
            raise InputError(
                f"{source} has {len(rows):,} rows, but {len(rows.labels.codes):,} labels"
            )
    return rows


def describe(values: Any, source: str, kind: str | None) -> Schema:
    """Decide what these training rows are: images, or a table of numbers."""
    if is_sparse(values):
        return Schema(values.shape[-1])
    x = as_numbers(values, source)
    if x.ndim == 4 and x.shape[1] == 3 != x.shape[3]:
        x = np.moveaxis(x, 1, 3)  # torch puts the channels first
    width = math.prod(x.shape[1:])
    limits.check(width, limits.FEATURES, f"features in {source}")
    shape = (
        None if kind == "table" else pixels.image_shape(x, squeezed(x.shape[1:]), kind == "images")
    )
    if shape is None and kind == "images":
        raise SettingError("kind", f"images needs square rows or grids, and {source} is {x.shape}")
    if shape is None:
        return Schema(width)
    some = np.asarray(x[:: max(1, len(x) // 200)])
    schema = Schema(width, shape, dim_rows=bool(some.max() > pixels.DIM) and pixels.has_dim_rows(x))
    return replace(
        schema, centred=shape == (28, 28) and mostly_centred(schema.conform(some, source))
    )


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_memory(sum(entry.file_size for entry in archive.infolist()), path)
        with np.load(path) as arrays:
            # Anything else in the archive, such as a pickled list of names, is left unopened.
            used = re.compile(r"[xy](_train|_test)?", re.IGNORECASE)
            return {n.lower(): arrays[n] if used.fullmatch(n) else np.empty(0) for n in arrays}
    except InputError:
        raise
    except UNREADABLE as error:
        hint = "; save text labels with .astype(str), and a sparse X by save_npz"
        hint = hint if "Object arrays" in str(error) else ""
        raise InputError(f"{path} is not a .npz file of plain arrays: {error}{hint}") from error


def _read_sparse(path: Path) -> Any:
    from scipy.sparse import load_npz

    try:
        x = load_npz(path)
        limits.check(x.shape[-1], limits.SPARSE_FEATURES, f"features in {path}")
        limits.check_memory(8 * x.shape[0], path)
        if hasattr(x, "check_format"):
            x.check_format()  # or else an index could lead out of the weights
    except InputError:
        raise
    except (*UNREADABLE, KeyError, TypeError, NotImplementedError) as error:
        raise InputError(f"{path} is not a sound sparse matrix: {error}") from error
    return x


def _map(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except UNREADABLE as error:
        raise InputError(f"{path} is not a whole .npy file of a plain array: {error}") from error
    return array if array.nbytes > loader.STREAM_ABOVE else np.array(array)


def _read_npy(path: Path, request: Request) -> Rows:
    """The labels are in a second file (y.npy beside X.npy), or in the first or last column."""
    x, label = _map(path), request.options.label
    if label in ("1", "-1") or (x.ndim == 2 and label == str(x.shape[1])):
        if x.ndim != 2:
            raise SettingError("label", f"cannot be a column of an array of shape {x.shape}")
        x, y = (x[:, 1:], x[:, 0]) if label == "1" else (x[:, :-1], x[:, -1])
        return as_labelled(x, y, request, str(path))
    return _with_labels_beside(x, path, request)


def _with_labels_beside(x: Any, path: Path, request: Request) -> Rows:
    label = request.options.label
    if not request.labelled:
        return as_labelled(x, None, request, str(path))
    stems = (re.sub(r"(?<![a-zA-Z])[xX](?![a-zA-Z])", y, path.stem) for y in "yY")
    beside = [path.with_name(f"{stem}.npy") for stem in stems if stem != path.stem]
    for file in [Path(label), path.parent / label] if label else beside:
        if file.is_file():
            return as_labelled(x, _map(file), request, str(path))
    by_column = "" if is_sparse(x) else ", or 1 or -1 for the first or last column"
    raise InputError(
        f"{path} has no labels{f' in {label}' if label else ''}: name the files X{path.suffix} "
        f"and y.npy, or give --label a .npy file{by_column}"
    )
