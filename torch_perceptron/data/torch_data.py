"""Gathering the items of torch's `Dataset`, or of the one behind a `DataLoader`."""

from numbers import Number
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from ..utils import limits
from ..utils.arrays import dense
from ..utils.errors import InputError

BYTES_PER_ITEM = 200  # that Python takes


def is_torch_data(data: Any) -> bool:
    return isinstance(data, torch_data.Dataset | torch_data.DataLoader)


def gathered(data: Any) -> tuple[Any, ...]:
    """(X, y), or (X,) if the items have no labels."""
    data = _behind(data) if isinstance(data, torch_data.DataLoader) else data
    if type(data) is torch_data.TensorDataset:
        return data.tensors
    if not isinstance(data, torch_data.IterableDataset):
        if not hasattr(data, "__len__"):
            raise InputError("the data set has no __len__")
        data = map(data.__getitem__, range(len(data)))
    items, size = [], 0
    for item in data:
        is_row = isinstance(item, list) and all(isinstance(cell, Number) for cell in item)
        x, *rest = item if isinstance(item, tuple | list) and not is_row else [item]
        items.append(tuple(map(_own, (dense(x), *rest))))
        size += BYTES_PER_ITEM + getattr(items[-1][0], "nbytes", 0)
        limits.check_memory(size, "the data set")
    if not items or isinstance(items[0][0], dict):
        raise InputError("the data set must give inputs, or pairs of an input and its label")
    try:
        return tuple(map(_stacked, zip(*items, strict=True)))
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the data set's items differ in shape: {error}") from error


def _behind(loader: Any) -> Any:
    """Its data set, in order: shuffled rows would lose their answers, and a run its seed."""
    whole = (torch_data.SequentialSampler, torch_data.RandomSampler)
    takes_all = isinstance(loader.dataset, torch_data.IterableDataset) or (
        type(loader.sampler) in whole and len(loader.sampler) == len(loader.dataset)
    )
    if not (takes_all and loader.batch_size and loader.collate_fn is torch_data.default_collate):
        raise InputError("this DataLoader picks or collates its rows; give a Dataset or a Subset")
    return loader.dataset


def _own(part: Any) -> Any:
    """A data set may write its next item into the same buffer."""
    if isinstance(part, torch.Tensor):
        return part.detach().clone()
    return part.copy() if isinstance(part, np.ndarray | list) else part


def _stacked(parts: tuple[Any, ...]) -> Any:
    if isinstance(parts[0], torch.Tensor):
        return torch.stack(parts)
    return np.stack(parts) if isinstance(parts[0], np.ndarray) else list(parts)
