"""A picture of one digit, prepared as MNIST was: white ink, in 20×20, centred by mass."""

from contextlib import suppress

import numpy as np
from PIL import Image

from ..utils.errors import InputError
from .pixels import extent

SIDE, BOX = 28, 20
STROKE = 2.2  # in final pixels; thinner strokes are thickened to this
LIGHT = 160  # paper, in an array
RINGING = 56  # what JPEG leaves around a stroke is fainter


def is_centred(image: np.ndarray) -> bool:
    """Is this 28×28 array already what MNIST would hold?"""
    if image.shape != (SIDE, SIDE) or image.max() < 128 or np.median(image) > 8:
        return False
    image = image * (image >= RINGING)
    return bool(BOX - 3 <= extent(image) <= BOX and np.abs(_centre(image) - SIDE / 2).max() <= 1)


def mostly_centred(rows: np.ndarray) -> bool:
    """Were these rows of 784 pixels prepared as MNIST was?"""
    some = rows[:: max(1, len(rows) // 200)].reshape(-1, SIDE, SIDE)
    return bool(np.mean([is_centred(image) for image in some]) > 0.9)


def prepare(picture: Image.Image, source: object) -> np.ndarray:
    """uint8 [28, 28] from a grey picture, whether dark on light or light on dark."""
    for image in (np.asarray(picture), 255 - np.asarray(picture)):
        if is_centred(image):
            return image
    from . import ink

    return _place(ink.find(picture, STROKE / BOX, source))


def on_dark_paper(rows: np.ndarray) -> np.ndarray:
    """Rows of 784 bytes, of which those on light paper are prepared as pictures are."""
    light = [at for at in np.flatnonzero(rows[:, 0] > LIGHT) if np.median(rows[at]) > LIGHT]
    rows = np.array(rows) if light else rows
    for at in light:
        with suppress(InputError):  # a blank row stays as it is
            rows[at] = prepare(Image.fromarray(rows[at].reshape(SIDE, SIDE)), "").ravel()
    return rows


def _place(ink: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(ink > 0.25)
    cut = ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    height, width = (max(1, round(side * BOX / max(cut.shape))) for side in cut.shape)
    small = Image.fromarray(cut.astype(np.float32)).resize(
        (width, height), Image.Resampling.LANCZOS
    )
    digit = np.clip(np.asarray(small), 0, 1)
    digit = np.rint(255 * digit / digit.max()).astype(np.uint8)
    corner = np.rint(SIDE / 2 - _centre(digit)).astype(int)
    top, left = np.clip(corner, 0, SIDE - np.array(digit.shape))
    image = np.zeros((SIDE, SIDE), np.uint8)
    image[top : top + height, left : left + width] = digit
    return image


def _centre(image: np.ndarray) -> np.ndarray:
    return (np.indices(image.shape) * image).sum((1, 2)) / image.sum()
