"""Gathering the items of torch's `Dataset` or the batches of its `DataLoader`."""

import itertools
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from ..utils import limits
from ..utils.errors import InputError

BYTES_PER_ITEM = 200  # that Python takes


def is_torch_data(data: Any) -> bool:
    return isinstance(data, Dataset | DataLoader)


def gathered(data: Any) -> tuple[Any, ...]:
    """(X, y), or (X,) if the items have no labels."""
    if type(data) is TensorDataset:
        return data.tensors
    in_turn = isinstance(data, DataLoader | IterableDataset)
    items, size = [], 0
    for item in data if in_turn else map(data.__getitem__, range(len(data))):
        items.append(item if isinstance(item, tuple | list) else (item,))
        size += BYTES_PER_ITEM + getattr(items[-1][0], "nbytes", 0)
        limits.check_memory(size, "the data set")
    if not items or isinstance(items[0][0], dict):
        raise InputError("the data set must give inputs, or pairs of an input and its label")
    in_batches = isinstance(data, DataLoader) and data.batch_sampler is not None
    try:
        return tuple(_joined(parts, in_batches) for parts in zip(*items, strict=True))
    except (RuntimeError, ValueError) as error:
        raise InputError(f"the data set's items differ in shape: {error}") from error


def _joined(parts: tuple[Any, ...], in_batches: bool) -> Any:
    if isinstance(parts[0], torch.Tensor):
        return (torch.cat if in_batches else torch.stack)(parts).detach()
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts) if in_batches else np.stack(parts)
    return list(itertools.chain.from_iterable(parts) if in_batches else parts)
