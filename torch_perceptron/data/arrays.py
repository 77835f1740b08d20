"""NumPy files, and telling pixels from other features. Pickled arrays are never opened."""

import math
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from ..kernels.scoring import check_finite
from ..training.loader import STREAM_ABOVE
from ..training.order import sample
from ..utils import limits
from ..utils.arrays import as_numbers
from ..utils.errors import InputError, SettingError
from .dataset import Rows, as_labels, listing
from .digits import mostly_centred
from .schema import Schema, as_pixels

SMALLEST_SIDE = 8  # a flat row of fewer pixels is not guessed to be an image
UNREADABLE = (ValueError, EOFError, OSError, MemoryError, zipfile.BadZipFile, zlib.error)


def read(
    path: Path, schema: Schema | None, label: str | None, labelled: bool
) -> tuple[Rows, Rows | None]:
    if path.suffix.lower() == ".npy":
        return _read_npy(path, schema, label, labelled), None
    if label:
        raise SettingError("label", "does not apply to a .npz file, whose labels are its array y")
    arrays = _read_npz(path)
    parts = [part for part in ("", "_train", "_test") if f"x{part}" in arrays]
    if not parts or (labelled and any(f"y{part}" not in arrays for part in parts)):
        raise InputError(
            f"{path} needs arrays X and y, or x_train, y_train, x_test and y_test; "
            f"it has {listing(list(arrays)) or 'none'}"
        )

    def part(name: str, schema: Schema | None) -> Rows:
        y = arrays[f"y{name}"] if labelled else None
        return as_labelled(arrays[f"x{name}"], y, schema, f"{path} (x{name})")

    first = part(parts[0], schema)
    return first, part("_test", first.schema) if "_test" in parts[1:] else None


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
        hint = "; save text labels with .astype(str)" if "Object arrays" in str(error) else ""
        raise InputError(f"{path} is not a .npz file of plain arrays: {error}{hint}") from error


def _map(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except UNREADABLE as error:
        raise InputError(f"{path} is not a whole .npy file of a plain array: {error}") from error
    return array if array.nbytes > STREAM_ABOVE else np.array(array)


def _read_npy(path: Path, schema: Schema | None, label: str | None, labelled: bool) -> Rows:
    """The labels are in a second file (y.npy beside X.npy), or in the first or last column."""
    x = _map(path)
    if label in ("1", "-1") or (x.ndim == 2 and label == str(x.shape[1])):
        if x.ndim != 2:
            raise SettingError("label", f"cannot be a column of an array of shape {x.shape}")
        x, y = (x[:, 1:], x[:, 0]) if label == "1" else (x[:, :-1], x[:, -1])
        return as_labelled(x, np.array(y) if labelled else None, schema, str(path))
    if not labelled:
        return as_labelled(x, None, schema, str(path))
    stems = (re.sub(r"(?<![a-zA-Z])[xX](?![a-zA-Z])", y, path.stem) for y in "yY")
    beside = [path.with_stem(stem) for stem in stems if stem != path.stem]
    for file in [Path(label), path.parent / label] if label else beside:
        if file.is_file():
            return as_labelled(x, _map(file), schema, str(path))
    raise InputError(
        f"{path} has no labels{f' in {label}' if label else ''}: name the files X.npy and "
        "y.npy, or give --label a .npy file, or 1 or -1 for the first or last column"
    )


def as_labelled(x: np.ndarray, y: np.ndarray | None, schema: Schema | None, source: str) -> Rows:
    if schema is None:
        x, schema = describe(x, source)
    else:
        x = schema.conform(x, source)
    if y is not None:
        if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
            y = y.argmax(1)  # one-hot
        if y.shape not in ((len(x),), (len(x), 1)):
            raise InputError(f"{source} has {len(x):,} rows, but its labels have shape {y.shape}")
        y = as_labels(np.ravel(y), f"the label array of {source}")
    return Rows(x, y, schema)


def describe(x: np.ndarray, source: str, may_be_pixels: bool = True) -> tuple[np.ndarray, Schema]:
    """Training rows as [rows, features], as bytes if they are images, and their schema."""
    x = as_numbers(x, source)
    streamed = isinstance(x, np.memmap)
    if x.ndim == 4 and x.shape[1] == 3 != x.shape[3] and not streamed:
        x = np.moveaxis(x, 1, 3)  # torch puts the channels first
    shape = tuple(side for side in x.shape[1:] if side != 1)
    if streamed and x.ndim > 2 and not x.flags.c_contiguous:
        raise InputError(f"{source} is in Fortran order; save it with numpy.ascontiguousarray")
    x = x.reshape(len(x), -1)
    limits.check(x.shape[1], limits.FEATURES, f"features in {source}")
    check_finite(x, source)

    if not may_be_pixels:
        return x, Schema(x.shape[1])
    side = math.isqrt(x.shape[1])
    if len(shape) < 2 and side >= SMALLEST_SIDE and side**2 == x.shape[1] and _like_pixels(x):
        shape = (side, side)
    if len(shape) >= 2 and shape[2:] in ((), (3,)) and not (streamed and x.dtype != np.uint8):
        pixels = as_pixels(x) if _like_pixels(x, in_a_grid=True) else None
        if pixels is not None:
            return pixels, Schema(x.shape[1], shape, shape == (28, 28) and mostly_centred(pixels))
    return x, Schema(x.shape[1])


def _like_pixels(x: np.ndarray, in_a_grid: bool = False) -> bool:
    """Bytes that use their range, or values that were such bytes before a division by 255."""
    some = x[sample(len(x), max(1, 200_000 // x.shape[1]))].astype(np.float64)
    if some.max() <= 1 and (in_a_grid or x.shape[1] == 784):
        some *= 255
    return bool(some.max() > 127 and np.abs(some - np.rint(some)).max() < 0.05)
