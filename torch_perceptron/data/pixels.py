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
    if not flat and of_bytes:
        return shape
    return shape if (of_bytes or not flat) and _is_smooth(rows.view(-1, *shape).numpy()) else None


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
    flat = varying.reshape(len(images), -1)
    by_chance = np.abs(flat - flat[:, permutation(flat.shape[1], 0, 0)]).mean()
    return all(np.abs(np.diff(varying, axis=axis)).mean() < 0.85 * by_chance for axis in (1, 2))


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
