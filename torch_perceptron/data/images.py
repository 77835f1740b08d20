"""Image files as rows of bytes."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..utils import limits
from ..utils.errors import InputError
from . import digits
from .dataset import Request
from .pixels import DIM, has_dim_rows
from .schema import Schema

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # none of them runs a program
SUFFIXES = ".png .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .pgm .ppm .pbm"
LARGEST_KEPT = 64  # training images of one size, up to this side, are used as they are
REDUCED, DRAFT = (32, 32), (800, 800)

Sources = Sequence[Path | Image.Image]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES.split()


def read(files: Sources, request: Request, source: object) -> tuple[np.ndarray, Schema]:
    schema = request.schema
    decided = schema or _schema_for(files)
    reading = replace(decided, centred=False) if request.again else decided  # as the first time
    limits.check_memory(len(files) * decided.width, source)
    x = np.empty((len(files), decided.width), np.uint8)
    for at, file in enumerate(files):
        row_name = file if isinstance(file, Path) else f"picture {at + 1}"
        x[at] = as_row(_open(file), reading, row_name)
    if schema is None:
        centred = decided.image_shape == (digits.SIDE, digits.SIDE) and digits.mostly_centred(x)
        decided = replace(decided, centred=centred, dim_rows=has_dim_rows(x))
    return x, decided


def _schema_for(files: Sources) -> Schema:
    """The size and colours to train at, judged from a spread of the files."""
    sizes, coloured, deep, bright = set(), False, False, False
    for stored in map(_open, files[:: max(1, len(files) // 64)]):
        picture, deep = _as_shown(stored, None), deep or _is_deep(stored)
        picture = picture.convert("RGB")
        bright = bright or _brightest(picture) > DIM
        sizes.add((picture.height, picture.width))
        colours = np.asarray(picture.resize(REDUCED))
        coloured |= bool(np.ptp(colours, axis=2).max() > 16)
    size = sizes.pop()
    size = size if not sizes and max(size) <= LARGEST_KEPT else REDUCED
    shape = (*size, 3) if coloured else size
    white = None if bright else 1.0  # masks of zeros and ones
    if deep:  # one scale for the set: as many bits as its brightest pixel needs
        top = max(_levels(picture).max() for picture in map(_open, files) if _is_deep(picture))
        white = float(2 ** math.ceil(math.log2(max(top, 1) + 1)) - 1)
    return Schema(math.prod(shape), shape, white=white)


def as_row(picture: Image.Image, schema: Schema, source: object) -> np.ndarray:
    if schema.image_shape is None:
        raise InputError(f"{source} is an image, but the model was not trained on images")
    height, width, *colours = schema.image_shape
    picture = _as_shown(picture, schema.white).convert("RGB" if colours else "L")
    if schema.white == 1 and _brightest(picture) == 1:
        picture = picture.point(lambda level: 255 * bool(level))
    if schema.centred:
        return digits.prepare(picture, source).ravel()
    return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS)).ravel()


def _open(file: Path | Image.Image) -> Image.Image:
    if isinstance(file, Image.Image):
        return file
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as stored:
            limits.check(stored.width * stored.height, limits.IMAGE_PIXELS, f"pixels in {file}")
            stored.draft(None, DRAFT)  # a JPEG decodes faster when reduced
            return ImageOps.exif_transpose(stored)  # this reads the pixels, while errors are caught
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as an image: {error}") from error


def _brightest(picture: Image.Image) -> int:
    return int(np.max(picture.getextrema()))


def _is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))  # Pillow's own conversion would clip these


def _levels(picture: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(picture, np.float32)).clip(0)


def _as_shown(picture: Image.Image, white: float | None) -> Image.Image:
    """As a viewer shows it: upright, opaque, 8 bits deep."""
    picture = ImageOps.exif_transpose(picture)
    if _is_deep(picture):
        values = _levels(picture)
        white = white or (65535 if picture.mode != "F" else 1 if values.max() <= DIM else 255)
        picture = Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
    return _opaque(picture.convert("RGBA")) if picture.has_transparency_data else picture


def _opaque(picture: Image.Image) -> Image.Image:
    """Ink on nothing gets a contrasting paper; paper with clear edges gets more of itself."""
    grey, alpha = np.moveaxis(np.asarray(picture.convert("LA")), -1, 0)
    solid = alpha > alpha.max() // 2
    shade = int(np.median(grey[solid])) if solid.any() else 0
    if solid.mean() < 0.5 or np.ptp(grey[solid]) < 32:
        shade = 255 if shade < 160 else 0
    return Image.alpha_composite(Image.new("RGBA", picture.size, (shade,) * 3), picture)
