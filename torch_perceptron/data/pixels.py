"""Telling images from other numbers, once; and bringing each image to bytes, on its own."""

import math

import numpy as np
import torch
from torch import Tensor

from ..kernels.jit import compiled, inlined, is_worth_compiling
from ..training.order import permutation, sample
from ..utils.arrays import as_rows, slices
from ..utils.errors import InputError

OVERSHOOT = 0.35  # resizing and sharpening leave values this far outside their range
DIM = 1 + OVERSHOOT  # an image with nothing brighter is on the scale of 0 to 1
SMALLEST_SIDE = 8  # a flat row of fewer pixels is not taken for an image
JUDGED_ROWS = 8  # for the order of their colours


def rescale(x: Tensor, dim_rows: bool) -> Tensor:
    """Float images [rows, pixels], each from 0 to 255 or from 0 to 1, as whole numbers to 255."""
    unit_scale = x.amax(1, keepdim=True) <= DIM
    if dim_rows:  # there, zeros and ones alone mean a dark image
        unit_scale = unit_scale & ((x - x.round()).abs().amax(1, keepdim=True) > 0)
    scaled = torch.where(unit_scale, x * 255, x)
    return scaled + (scaled.round().clamp(0, 255) - scaled).detach()  # gradients pass through


def as_bytes(x: np.ndarray, dim_rows: bool, source: object) -> np.ndarray:
    """`rescale`, for any type of array, refusing values on any other scale."""
    if x.dtype == np.uint8 and (dim_rows or not has_dim_rows(x)):
        return x if x.flags.c_contiguous else np.ascontiguousarray(x)
    out = np.empty(x.shape, np.uint8)
    for part in slices(len(x), 2**18 // x.shape[1]):
        rows = as_rows(x[part]).float()
        if not _in_range(rows).all():
            raise InputError(f"{source} must hold pixels, from 0 to 255 or from 0 to 1")
        out[part] = rescale(rows, dim_rows).round_().numpy()
    return out


def has_dim_rows(x: np.ndarray) -> bool:
    """Is there a row that is not blank, and no brighter than `DIM`?"""
    if x.dtype == np.uint8 and x.flags.c_contiguous and is_worth_compiling(x.size, _any_dim):
        return bool(_any_dim(np.asarray(x).reshape(len(x), -1)))
    brightest = x.max(tuple(range(1, x.ndim)))
    return bool(((brightest > 0) & (brightest <= DIM)).any())


def image_shape(x: np.ndarray, shape: tuple[int, ...], sure: bool) -> tuple[int, ...] | None:
    """The shape of the images in x, whose rows have that `shape`; None if they are no images."""
    flat, side = len(shape) < 2, math.isqrt(math.prod(shape))
    if flat and side**2 == math.prod(shape) and (sure or side >= SMALLEST_SIDE):
        shape = (side, side)
    if len(shape) < 2 or shape[2:] not in ((), (3,)):
        return None
    if sure:
        return shape
    rows = as_rows(x[sample(len(x), max(50, 400_000 // math.prod(shape)))]).flatten(1).float()
    if not (rows.isfinite().all() and _in_range(rows).all()):
        return None
    brightest = float(rows.max())
    levels = rows * 255 if brightest <= DIM else rows
    of_bytes = bool((levels - levels.round()).abs().max() < 0.05) and float(levels.max()) > 127
    is_strip = min(shape[:2]) < 2 * SMALLEST_SIDE and max(shape[:2]) > 3 * min(shape[:2])
    if not flat and of_bytes and not is_strip:  # as a window of a few sensors is
        return shape
    return shape if (of_bytes or not flat) and _is_smooth(rows.view(-1, *shape).numpy()) else None


def check_colours_last(x: np.ndarray | Tensor, shape: tuple[int, ...], source: object) -> None:
    """Flat rows do not say their order, but only the true one makes neighbours alike."""
    if len(shape) < 3 or x.shape[-1] != math.prod(shape) or min(shape[:2]) < SMALLEST_SIDE:
        return
    rows = x[None] if x.ndim == 1 else x[:: 1 + len(x) // JUDGED_ROWS]
    if not len(rows):
        return
    some = as_rows(rows).cpu().float().numpy()
    # Steps from red to green, to blue, and on to the next red differ, unless they are all alike.
    phases = np.abs(np.diff(some.ravel(), prepend=0)).reshape(-1, 3).mean(0)
    if phases.min() <= 0.7 * phases.max():
        return
    as_given = _steps(some.reshape(-1, *shape))
    by_colour = _steps(np.moveaxis(some.reshape(-1, 3, *shape[:2]), 1, 3))
    if (by_colour < 0.8 * as_given).all() and (by_colour < 0.8 * _step_by_chance(some)).all():
        raise InputError(
            f"the rows of {source} seem to run colour by colour, and flat rows must run pixel by "
            f"pixel: give the images unflattened, as (-1, 3, {shape[0]}, {shape[1]}) if so"
        )


def extent(image: np.ndarray) -> int:
    """The longer side of the box around what is not 0."""
    return max(int(np.ptp(axis)) + 1 for axis in np.nonzero(image))


def _in_range(rows: Tensor) -> Tensor:
    """Standardised images, from about −1 to 3, fit neither scale."""
    low, high = rows.aminmax(dim=1)
    white = torch.where(high <= DIM, 1, 255)
    neither = (high > DIM) & (high < 16) & ((rows - rows.round()).abs().amax(1) > 0.01)
    return (low >= -OVERSHOOT * white) & (high <= DIM * white) & ~neither


def _is_smooth(images: np.ndarray) -> bool:
    """In images many places reach full brightness, and neighbours vary together, both ways."""
    if len(images) < 2 or (images.max(0) > images.max() / 2).mean() < 0.2:
        return False
    varying = images - images.mean(0)
    return bool((_steps(varying) < 0.85 * _step_by_chance(varying)).all())


def _steps(images: np.ndarray) -> np.ndarray:
    """The mean difference between neighbours, down and across."""
    return np.array([np.abs(np.diff(images, axis=axis)).mean() for axis in (1, 2)])


def _step_by_chance(images: np.ndarray) -> float:
    flat = images.reshape(len(images), -1)
    return float(np.abs(flat - flat[:, permutation(flat.shape[1], 0, 0)]).mean())


@compiled
def _any_dim(x: np.ndarray) -> bool:
    middle = max(0, x.shape[1] // 2 - 32)
    for row in x:  # noqa: SIM110 (Numba has no generator expressions)
        if _any_bits(row[middle : middle + 64]) <= 1 and _any_bits(row) == 1:  # the first is quick
            return True
    return False


@inlined
def _any_bits(values: np.ndarray) -> int:
    found = np.uint8(0)
    for j in range(len(values)):
        found = np.uint8(found | values[j])
    return int(found)
