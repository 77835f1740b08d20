"""What a transform is, and several in a row."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from ..data.schema import Schema
from ..training.distributed import ALONE, World
from ..training.loader import Loader
from ..utils.arrays import CPU


class Transform(nn.Module):
    """A module whose whole state is buffers, which `fit` sets from the training rows."""

    name: ClassVar[str]  # in the model file
    stored: ClassVar[tuple[str, ...]]  # its buffers

    def __init__(self) -> None:
        super().__init__()
        for name in self.stored:
            self.register_buffer(name, torch.empty(0))

    def fit(self, rows: Loader, seed: int) -> None:
        raise NotImplementedError

    @classmethod
    def restore(cls, schema: Schema, tensors: dict[str, Tensor]) -> Self:
        transform = cls()
        transform._buffers.update({name: tensors[name] for name in cls.stored})
        return transform


class Chain(nn.Sequential):
    """Transforms in a row. An empty chain passes its input on."""

    def __iter__(self) -> Iterator[Any]:
        return super().__iter__()

    def fit(self, rows: Loader, seed: int, world: World = ALONE) -> Loader:
        """Fit each on what the earlier ones give, and return the rows' features.

        It is done on the CPU, so that the device cannot change the result.
        """
        device, rows = rows.device, rows.to(CPU)
        for transform in self:
            transform.fit(rows, seed)
            transform._buffers.update(world.broadcast(transform._buffers))
            rows = rows.map(transform)
        self.to(device)
        return rows.to(device)
