"""A picture of one digit, prepared as MNIST was: white ink, in 20×20, centred by mass."""

import numpy as np
from PIL import Image

from ..utils.errors import InputError

SIDE, BOX = 28, 20
WORKING_SIDE = 400  # larger pictures are reduced first
STROKE = 2.2  # in final pixels; thinner strokes are thickened to this
FAINTEST = 20  # grey levels between ink and paper


def is_centred(image: np.ndarray) -> bool:
    """Is this 28×28 array already what MNIST would hold?"""
    if image.shape != (SIDE, SIDE) or image.max() < 128:
        return False
    return bool(BOX - 3 <= _extent(image) <= BOX and np.abs(_centre(image) - SIDE / 2).max() <= 1)


def mostly_centred(rows: np.ndarray) -> bool:
    """Were these rows of 784 pixels prepared as MNIST was?"""
    some = rows[:: max(1, len(rows) // 200)].reshape(-1, SIDE, SIDE)
    return bool(np.mean([is_centred(image) for image in some]) > 0.9)


def prepare(picture: Image.Image, source: object) -> np.ndarray:
    """uint8 [28, 28] from a grey picture, whether dark on light or light on dark."""
    from scipy import ndimage

    if is_centred(np.asarray(picture)):
        return np.asarray(picture)
    picture = _without_frame(picture)
    zoom = WORKING_SIDE / max(picture.size)
    size = (max(1, round(picture.width * zoom)), max(1, round(picture.height * zoom)))
    ink = _ink(np.asarray(picture.resize(size, Image.Resampling.BILINEAR), np.float32), source)

    # Specks are dropped, but the separate strokes of one digit are kept.
    blobs, count = ndimage.label(ink > 0.3, np.ones((3, 3)))
    masses = np.bincount(blobs.ravel(), ink.ravel(), count + 1)
    masses[0] = 0
    strokes = (masses > 0.08 * masses.max())[blobs]
    ink *= ndimage.binary_dilation(strokes, iterations=3)

    solid = strokes & (ink > 0.5)
    outline = np.count_nonzero(solid ^ ndimage.binary_erosion(solid))
    thickness = 1.8 * int(solid.sum()) / max(1, int(outline))  # a stroke has two edges
    extent = _extent(strokes)
    extra = (STROKE * extent - BOX * thickness) / (BOX - STROKE)
    if extra > 0.6 * thickness:
        ink = np.pad(ink, round(extra))
        ink = np.maximum(ink, ndimage.distance_transform_edt(ink <= 0.5) <= extra / 2)
    return _place(ink)


def _without_frame(picture: Image.Image) -> Image.Image:
    """Cut off solid lines along the edges, as a screenshot of a canvas has."""
    grey = np.asarray(picture, np.int16)
    unlike_paper = np.abs(grey - int(np.median(grey))) > FAINTEST
    box = []
    for solid in (unlike_paper.mean(0) > 0.95, unlike_paper.mean(1) > 0.95):
        edge = len(solid) // 16
        near, far = (
            np.flatnonzero(side[:edge]).max(initial=-1) + 1 for side in (solid, solid[::-1])
        )
        box.append((int(near), int(len(solid) - far)))
    (left, right), (top, bottom) = box
    return picture.crop((left, top, right, bottom))


def _ink(grey: np.ndarray, source: object) -> np.ndarray:
    """0 for paper and 1 for ink, under uneven light."""
    from scipy import ndimage

    v, u = np.meshgrid(*(np.linspace(-1, 1, side) for side in grey.shape), indexing="ij")
    terms = np.stack([u * 0 + 1, u, v, u * v, u * u, v * v], -1)
    few, levels = terms[::5, ::5].reshape(-1, 6), grey[::5, ::5].ravel()
    deviation = levels - np.median(levels)
    for _ in range(4):  # fit the paper to the points that agree best, which leaves out the ink
        paper = np.abs(deviation) <= np.quantile(np.abs(deviation), 0.6)
        surface = np.linalg.lstsq(few[paper], levels[paper])[0]
        deviation = levels - few @ surface
    ink = ndimage.gaussian_filter(grey - terms @ surface, 0.8)

    # Ink strays far from the local median, on one side only. Then take off shadows, which are wide.
    local = ndimage.median_filter(ink[::10, ::10], 25).repeat(10, 0).repeat(10, 1)
    ink *= np.sign(np.mean((ink - local[: ink.shape[0], : ink.shape[1]]) ** 3))
    ink -= ndimage.grey_opening(ink, WORKING_SIDE // 3)
    darkest, level = np.quantile(ink, [0.05, 0.35])  # at least that much of any picture is paper
    ink -= level
    if ink.max() < max(FAINTEST, 7 * (level - darkest)):
        raise InputError(f"{source} is blank: no digit stands out from its background")
    return np.clip((ink / np.quantile(ink[ink > ink.max() / 2], 0.7) - 0.1) / 0.9, 0, 1)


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


def _extent(image: np.ndarray) -> int:
    return max(int(np.ptp(axis)) + 1 for axis in np.nonzero(image))


def _centre(image: np.ndarray) -> np.ndarray:
    return (np.indices(image.shape) * image).sum((1, 2)) / image.sum()
