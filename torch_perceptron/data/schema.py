"""What a model expects of its input, and how an array is brought into that form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.scoring import check_finite
from ..utils.arrays import as_numbers
from ..utils.errors import InputError


@dataclass(frozen=True)
class Schema:
    width: int  # features per row
    image_shape: tuple[int, ...] | None = None  # (height, width) or (height, width, 3): bytes
    centred: bool = False  # images are MNIST-like, so new pictures are prepared as MNIST was
    columns: tuple[str, ...] | None = None  # for a table: the features' names
    label: str | None = None  # ... the label's name
    header: tuple[str, ...] | None = None  # ... and every column of the training file, in order
    skipped: tuple[str, ...] = ()  # ... of which these were row numbers, text or empty

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Schema":
        plain: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()
        }
        return cls(**plain)

    @property
    def divisor(self) -> float:
        """Pixels, and the association units' bytes, count as value / 255."""
        return 255.0 if self.image_shape else 1.0

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.columns or tuple(f"x{number}" for number in range(1, self.width + 1))

    def conform(self, values: object, source: object = "the input") -> np.ndarray:
        """One row or image, or many, as checked rows [rows, width]."""
        x = as_numbers(values, source)
        shape = self.image_shape
        if shape and len(shape) == 3 and x.shape[-3:] == (3, *shape[:2]) != shape:
            x = np.moveaxis(x, -3, -1)  # torch puts the channels first
        row_shapes = {_squeezed((self.width,)), _squeezed(shape or (self.width,))}
        if not shape and math.prod(x.shape[1:]) == self.width:
            row_shapes.add(_squeezed(x.shape[1:]))  # a grid that was flattened for training too
        if row_shapes.isdisjoint({_squeezed(x.shape), _squeezed(x.shape[1:])}):
            wanted = f"{'×'.join(map(str, shape))} images" if shape else f"{self.width} features"
            raise InputError(f"{source} has shape {x.shape}, but the model takes {wanted}")
        x = x.reshape(-1, self.width)
        check_finite(x, source)
        if shape is None:
            return x
        if (pixels := as_pixels(x)) is None:
            raise InputError(f"{source} must hold pixels, from 0 to 255 or from 0 to 1")
        return pixels


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(side for side in shape if side != 1)


def as_pixels(x: np.ndarray) -> np.ndarray | None:
    """Values in 0–255 or in 0–1 as bytes; None for any other range."""
    if x.dtype == np.uint8 and (x[:1].max() > 1 or x.max() > 1):
        return x
    low, high = x.min(), x.max()
    if low < 0 or high > 255:
        return None
    scaled = x * np.uint8(255) if high <= 1 else x
    if scaled.dtype.kind == "f":
        scaled = np.rint(scaled, out=np.empty_like(x, np.uint8), casting="unsafe")
    return np.ascontiguousarray(scaled, np.uint8)
