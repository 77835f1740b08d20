"""What a model expects of its input. It is decided once, at training, and stored in the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from ..kernels.scoring import check_finite
from ..utils.arrays import Mapped, as_numbers, as_rows, is_sparse
from ..utils.errors import InputError
from ..utils.text import Numbered
from . import digits, pixels

Kind = Literal["number", "category", "text"]


@dataclass(frozen=True)
class Schema:
    width: int  # values or cells per row

    image_shape: tuple[int, ...] | None = None  # (height, width) or (height, width, 3): bytes
    centred: bool = False  # images are MNIST-like, so new pictures are prepared as MNIST was
    dim_rows: bool = False  # some image had no value above 1, and was still on the scale of 255
    white: float | None = None  # full brightness in files of more than 8 bits, or 1 for masks
    black: float = 0.0  # in such files
    paper: int | None = None  # the grey behind transparent pixels

    listed_by: str | None = None  # the column of a table that named the images

    columns: tuple[str, ...] | None = None  # for a table: the features' names
    kinds: tuple[Kind, ...] | None = None  # ... and their kinds, unless all are numbers
    forms: dict[str, str] | None = None  # by name, for numbers with a unit: "1,234.5 kg"
    erased: dict[str, list[str]] | None = None  # by name, patterns for texts' dates and counters
    lists: tuple[str, ...] = ()  # the texts that were lists of words
    gaps: bool = False  # a number may be missing
    label: str | None = None  # the label's name
    header: tuple[str, ...] | None = None  # every column of the training file, in order
    skipped: tuple[str, ...] = ()  # ... of which these were identifiers, dates, names or empty
    grouped_by: str | None = None  # the column whose rows were held out together

    first_index: int | None = None  # for a LIBSVM file: the number of its first feature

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
    def named(self) -> bool:
        """Did the training rows have names for their columns?"""
        header = self.header or self.columns or ()
        return any(name != f"column {number}" for number, name in enumerate(header, 1))

    @property
    def feature_names(self) -> Sequence[str]:
        first = 1 if self.first_index is None else self.first_index
        return self.columns or Numbered("x", first, self.width)

    def names_of(self, kind: Kind) -> Sequence[str]:
        if self.kinds is None:
            return self.feature_names if kind == "number" else ()
        return [n for n, k in zip(self.feature_names, self.kinds, strict=True) if k == kind]

    def erased_from(self, name: str) -> Sequence[str]:
        return (self.erased or {}).get(name, ())

    def conform(self, values: Any, source: object = "the input") -> Any:
        """One row or image of numbers, or many, as checked rows [rows, width]."""
        if is_sparse(values):
            one_row = values.ndim == 1 and hasattr(values, "tocsr")
            rows = as_rows(values.reshape(1, -1) if one_row else values)
            return self._conform_sparse(rows, source)
        x, shape = as_numbers(values, source), self.image_shape
        if shape and len(shape) == 3 and x.shape[-3:] == (3, *shape[:2]) != shape:
            x = np.moveaxis(x, -3, -1)  # torch puts the channels first
        pixels.check_colours_last(x, shape or (), source)
        if x.shape[1:] != (self.width,):
            row_shapes = {squeezed((self.width,)), squeezed(shape or (self.width,))}
            if not shape and math.prod(x.shape[1:]) == self.width:
                row_shapes.add(squeezed(x.shape[1:]))  # a grid that was flattened for training too
            is_one_grid = not shape and x.ndim > 2 and x.size == self.width
            if is_one_grid or squeezed(x.shape) in row_shapes:
                x = x[None]
            elif squeezed(x.shape[1:]) not in row_shapes:
                raise InputError(f"{source} has shape {x.shape}, but the model takes {self}")
        ready = x.flags.c_contiguous and not (shape and x.dtype != np.uint8)
        if isinstance(x, np.memmap) and not ready:
            return Mapped(x, partial(self._checked, source=source))
        return self._checked(x, source)

    def __str__(self) -> str:
        shape = self.image_shape
        return f"{'×'.join(map(str, shape))} images" if shape else f"{self.width} features"

    def _checked(self, x: np.ndarray, source: object) -> np.ndarray:
        x = x.reshape(len(x), self.width)
        check_finite(x, source, allow_nan=self.gaps)
        x = pixels.as_bytes(x, self.dim_rows, source) if self.image_shape else x
        return digits.on_dark_paper(x) if self.centred else x

    def _conform_sparse(self, x: Any, source: object) -> Any:
        # Rows that were read from a LIBSVM file end at the last feature that it uses.
        if self.first_index is not None and x.ndim == 2 and x.shape[1] < self.width:
            x = type(x)((x.data, x.indices, x.indptr), shape=(x.shape[0], self.width))
        if x.shape[1:] != (self.width,) or x.shape[0] == 0:
            raise InputError(f"{source} has shape {x.shape}, but the model takes {self}")
        check_finite(x, source)
        return self.conform(x.toarray(), source) if self.image_shape else x


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(side for side in shape if side != 1)
