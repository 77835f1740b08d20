"""Image files as rows of bytes."""

import io
import math
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..utils import limits
from ..utils.errors import InputError
from . import digits
from .dataset import Request
from .pixels import DIM, OVERSHOOT, has_dim_rows
from .schema import Schema

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # none of them runs a program
SUFFIXES = ".png .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .pgm .ppm .pbm"
LARGEST_KEPT = 64  # training images of one size, up to this side, are used as they are
REDUCED, DRAFT = (32, 32), (800, 800)
PALE, VIVID = 4, 16  # levels; a grey picture's colours differ by less, even in a JPEG


class Embedded(io.BytesIO):
    """An image file inside a table."""

    def __init__(self, data: bytes | None, place: str) -> None:
        super().__init__(data or b"")
        self.place = place

    def __repr__(self) -> str:
        return self.place


Sources = Sequence[Path | Embedded | Image.Image]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES.split()


def are_arrays(pictures: Sequence[Image.Image]) -> bool:
    """Are they of one shape, and stored just as a viewer shows them?"""

    def is_plain(picture: Image.Image) -> bool:
        upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return picture.mode in ("L", "RGB") and upright and not picture.has_transparency_data

    return len({(one.size, one.mode) for one in pictures}) == 1 and all(map(is_plain, pictures))


def read(files: Sources, request: Request, source: object) -> tuple[np.ndarray, Schema]:
    schema = request.schema
    decided = schema or _schema_for(files)
    reading = replace(decided, centred=False) if request.again else decided  # as the first time
    limits.check_memory(len(files) * decided.width, source)
    x, shape = np.empty((len(files), decided.width), np.uint8), decided.image_shape or ()
    tinted = False
    for at, file in enumerate(files):
        picture = _open(file)
        x[at] = as_row(picture, reading, f"picture {at + 1}" if picture is file else file)
        tinted = tinted or (not schema and len(shape) == 2 and _tint(picture) > PALE)
    if schema:
        return x, schema
    centred = shape == (digits.SIDE, digits.SIDE) and digits.mostly_centred(x)
    if tinted and not centred:  # rare or pale colour may be just what tells a class
        decided = replace(decided, width=3 * decided.width, image_shape=(*shape, 3))
        x = read(files, replace(request, schema=decided), source)[0]
    return x, replace(decided, centred=centred, dim_rows=has_dim_rows(x))


def _schema_for(files: Sources) -> Schema:
    """The size, scale and paper to train at, judged from a spread of the files."""
    sizes, papers, coloured, deep, bright = set(), [], False, False, False
    for stored in map(_open, files[:: max(1, len(files) // 64)]):
        picture, deep = _as_shown(stored, Schema(0)), deep or _is_deep(stored)
        bright = bright or _brightest(picture.convert("RGB")) > DIM
        coloured = coloured or _tint(stored) > VIVID
        sizes.add((picture.height, picture.width))
        if stored.has_transparency_data and not _is_deep(stored):
            papers.append(_paper_for(stored.convert("RGBA"), None))
    size = sizes.pop()
    size = size if not sizes and max(size) <= LARGEST_KEPT else REDUCED
    shape = (*size, 3) if coloured else size
    # Files that are nowhere bright are masks of zeros and ones.
    black, white = _scale_of(files) if deep else (0.0, None if bright else 1.0)
    paper = statistics.median_high(papers) if papers else None
    return Schema(math.prod(shape), shape, black=black, white=white, paper=paper)


def _scale_of(files: Sources) -> tuple[float, float]:
    """Black and white for a whole set: as many bits as it needs, or else its own range."""
    deep = map(_levels, filter(_is_deep, map(_open, files)))
    ends = np.array([[end.reduce(values, None) for end in (np.fmin, np.fmax)] for values in deep])
    lows, highs = np.nan_to_num(ends.T)
    low, high = float(lows.min()), float(highs.max())
    is_signed = np.median(lows) < -OVERSHOOT * high  # in most files, and not in a stray pixel
    low = low if is_signed else max(low, 0.0)
    white = float(2 ** math.ceil(math.log2(max(high, 1) + 1)) - 1)
    return (low, high) if low < high and (is_signed or high - low < white / 4) else (0.0, white)


def as_row(picture: Image.Image, schema: Schema, source: object) -> np.ndarray:
    if schema.image_shape is None:
        raise InputError(f"{source} is an image, but the model was not trained on images")
    height, width, *colours = schema.image_shape
    picture = _as_shown(picture, schema).convert("RGB" if colours else "L")
    if schema.white == 1 and _brightest(picture) == 1:
        picture = picture.point(lambda level: 255 * bool(level))
    if schema.centred:
        return digits.prepare(picture, source).ravel()
    return np.asarray(picture.resize((width, height), Image.Resampling.LANCZOS)).ravel()


def _open(file: Path | Embedded | Image.Image) -> Image.Image:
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


def _tint(picture: Image.Image) -> int:
    """The most that its colours differ by."""
    if Image.getmodebase(picture.mode) == "L":
        return 0
    shown = _as_shown(picture, Schema(0)).convert("RGB")
    red, green, blue = np.asarray(shown.resize(REDUCED), np.int16).T
    return int(np.abs([red - green, green - blue, blue - red]).max())


def _levels(picture: Image.Image) -> np.ndarray:
    """NaN where maps and instruments mark that there is no data."""
    values = np.asarray(picture, np.float32)
    return np.where((values > -9999) & (values != -999) & (values < math.inf), values, np.nan)


def _as_shown(picture: Image.Image, schema: Schema) -> Image.Image:
    """As a viewer shows it: upright, opaque, 8 bits deep."""
    picture = ImageOps.exif_transpose(picture)
    if _is_deep(picture):
        values, white = np.nan_to_num(_levels(picture) - schema.black), schema.white
        if white is None:
            white = 65535 if picture.mode != "F" else 1 if values.max() <= DIM else 255
        values *= 255 / (white - schema.black)
        picture = Image.fromarray(np.rint(values).clip(0, 255).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture
    picture = picture.convert("RGBA")
    shade = _paper_for(picture, None if schema.centred else schema.paper)
    return Image.alpha_composite(Image.new("RGBA", picture.size, (shade,) * 3), picture)


def _paper_for(picture: Image.Image, usual: int | None) -> int:
    """The set's usual paper, unless that would hide the picture.

    Else ink on nothing gets a contrasting paper, and paper with clear edges gets more of itself.
    """
    grey, alpha = np.moveaxis(np.asarray(picture.convert("LA")), -1, 0)
    solid = alpha > alpha.max() // 2
    if usual is not None and (not solid.any() or np.abs(grey[solid] - float(usual)).max() > VIVID):
        return usual
    shade = int(np.median(grey[solid])) if solid.any() else 0
    if solid.mean() < 0.5 or np.ptp(grey[solid]) < 32:
        return 255 if shade < 160 else 0
    return shade
