"""Arrays in the types that the kernels read."""

import numpy as np
import torch
from torch import Tensor

from .errors import InputError

KERNEL_TYPES = (torch.uint8, torch.float32, torch.float64)
CPU = torch.device("cpu")

Array = np.ndarray | Tensor


def as_rows(x: Array) -> Tensor:
    """A contiguous tensor in a type that the kernels read. It is a view where possible."""
    if isinstance(x, np.ndarray):
        if x.dtype.kind == "u" and x.itemsize > 1:  # torch cannot compare these
            x = x.astype(np.float64)
        # Unlike from_numpy, DLPack shares a read-only array without a warning.
        x = torch.from_dlpack(np.require(x, x.dtype.newbyteorder("="), ["C", "A"]))
    x = x.detach()
    if x.dtype not in KERNEL_TYPES:
        if x.is_floating_point():
            x = x.float()
        else:
            x = x.to(torch.uint8 if x.min() >= 0 and x.max().item() <= 255 else torch.float64)
    return x.contiguous()


def as_numbers(values: object, source: object = "the input") -> np.ndarray:
    """Anything array-like as a NumPy array of numbers that is not empty."""
    try:
        x = np.asanyarray(as_rows(values).cpu() if isinstance(values, Tensor) else values)
        x = x.astype(np.float64) if x.dtype == object else x
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} is not an array of numbers: {error}") from error
    if x.dtype.kind not in "biuf":
        raise InputError(f"{source} must hold numbers, not {x.dtype}")
    if x.size == 0 or x.ndim == 0:
        raise InputError(f"{source} has no rows of features: its shape is {x.shape}")
    return x


def slices(count: int, size: int) -> list[slice]:
    """Consecutive slices of `size` items, and at least one, that cover `count` items."""
    size = max(1, size)
    return [slice(start, start + size) for start in range(0, count, size)]
