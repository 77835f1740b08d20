"""Image files, and folders of them with a subfolder per class."""

import math
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..utils import limits
from ..utils.errors import InputError
from . import digits
from .dataset import Rows, listing
from .schema import Schema

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # none of them runs a program
SUFFIXES = ".png .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .pgm .ppm .pbm"
TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
LARGEST_KEPT = 64  # training images of one size, up to this side, are used as they are
REDUCED = (32, 32)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES.split()


def read(path: Path, schema: Schema | None, labelled: bool) -> tuple[Rows, Rows | None]:
    if labelled and not path.is_dir():
        raise InputError(
            f"{path} is one image; labels come from a folder with a subfolder per class"
        )
    folders = sorted(part for part in path.iterdir() if part.is_dir()) if labelled else []
    by_class = {f.name.lower(): f for f in folders if any(e.is_dir() for e in f.iterdir())}
    if not (train_folder := by_class.get("train") or by_class.get("training")):
        return _read_images(path, schema, labelled), None
    train = _read_images(train_folder, schema, labelled)
    test_folder = next((by_class[name] for name in TEST_FOLDERS if name in by_class), None)
    if others := [f.name for f in folders if f not in (train_folder, test_folder)]:
        train.notes.append(f"Left out the folders {listing(others)}.")
    return train, _read_images(test_folder, train.schema, labelled) if test_folder else None


def _read_images(path: Path, schema: Schema | None, labelled: bool) -> Rows:
    found = _files_in(path) if path.is_dir() else [path]
    files = [file for file in found if is_image(file)]
    if not files:
        raise InputError(f"{path} holds no images ({SUFFIXES}); name a table by its own file")
    others = [str(file.relative_to(path)) for file in found if not is_image(file)]
    y = _labels(path, files) if labelled else None

    fresh = schema is None
    schema = schema or _schema_for(files)
    limits.check_memory(len(files) * schema.width, path)
    x = np.empty((len(files), schema.width), np.uint8)
    for row, file in zip(x, files, strict=True):
        row[:] = as_row(_open(file), schema, file)
    if fresh and schema.image_shape == (digits.SIDE, digits.SIDE):
        schema = replace(schema, centred=digits.mostly_centred(x))
    notes = [f"Left out, as they are not images: {listing(others, 5)}."] if others else []
    return Rows(x, y, schema, notes, list(map(str, files)))


def _files_in(folder: Path) -> list[Path]:
    """All the files, through linked folders too, but not hidden ones."""
    entries = sorted(e for e in folder.iterdir() if not e.name.startswith((".", "__MACOSX")))
    here = folder.resolve()
    return [
        file
        for entry in entries
        if not here.is_relative_to(entry.resolve())  # a link back up would never end
        for file in (_files_in(entry) if entry.is_dir() else [entry])
    ]


def _labels(folder: Path, files: list[Path]) -> np.ndarray:
    if loose := next((file for file in files if file.parent == folder), None):
        raise InputError(f"{loose} has no label; put each image in a subfolder named for its class")
    names = np.array([file.relative_to(folder).parts[0] for file in files])
    whole_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in set(names))
    return names.astype(np.int64) if whole_numbers else names


def _schema_for(files: list[Path]) -> Schema:
    """The size and colours to train at, judged from a spread of the files."""
    pictures = (_as_shown(_open(file)) for file in files[:: max(1, len(files) // 64)])
    sizes, coloured = set(), False
    for picture in pictures:
        sizes.add((picture.height, picture.width))
        colours = np.asarray(picture.convert("RGB").resize(REDUCED))
        coloured |= bool(np.ptp(colours, axis=2).max() > 16)
    size = sizes.pop()
    shape = (size if not sizes and max(size) <= LARGEST_KEPT else REDUCED) + (3,) * coloured
    return Schema(math.prod(shape), shape)


def as_row(picture: Image.Image, schema: Schema, source: object) -> np.ndarray:
    if schema.image_shape is None:
        raise InputError(f"{source} is an image, but the model was not trained on images")
    height, width, *colours = schema.image_shape
    picture = _as_shown(picture).convert("RGB" if colours else "L")
    if schema.centred:
        return digits.prepare(picture, source).ravel()
    return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS)).ravel()


def _open(file: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as stored:
            limits.check(stored.width * stored.height, limits.IMAGE_PIXELS, f"pixels in {file}")
            stored.draft(None, (2 * digits.WORKING_SIDE,) * 2)  # a JPEG decodes faster when reduced
            return ImageOps.exif_transpose(stored)  # this reads the pixels, while errors are caught
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as an image: {error}") from error


def _as_shown(picture: Image.Image) -> Image.Image:
    """As a viewer shows it: upright, opaque, 8 bits deep."""
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these
        values = np.nan_to_num(np.asarray(picture, np.float32))
        white = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
        picture = Image.fromarray(np.rint(values.clip(0) * (255 / white)).astype(np.uint8))
    return _opaque(picture.convert("RGBA")) if picture.has_transparency_data else picture


def _opaque(picture: Image.Image) -> Image.Image:
    """Ink on nothing gets a contrasting paper; paper with clear edges gets more of itself."""
    grey, alpha = np.moveaxis(np.asarray(picture.convert("LA")), -1, 0)
    solid = alpha > alpha.max() // 2
    shade = int(np.median(grey[solid])) if solid.any() else 0
    if solid.mean() < 0.5 or np.ptp(grey[solid]) < 32:
        shade = 255 if shade < 160 else 0
    return Image.alpha_composite(Image.new("RGBA", picture.size, (shade,) * 3), picture)
