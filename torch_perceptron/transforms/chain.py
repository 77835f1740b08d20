"""What a transform is, and several in a row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from ..data.schema import Schema
from ..data.table import Table
from ..training.distributed import ALONE, World
from ..training.loader import Loader
from ..utils.arrays import CPU, as_rows, dense, is_on_gpu, is_sparse

MOST_NOTES = 12  # from one transform

Names = list[Sequence[str]]  # of the features, in runs; the numbers come first


class Transform(nn.Module):
    """A module whose whole state is buffers, which `fit` sets from the training rows."""

    name: ClassVar[str]  # in the model file
    stored: ClassVar[tuple[str, ...]] = ()  # its buffers
    added: ClassVar[dict[str, Tensor]] = {}  # those that earlier releases lacked, as they would be

    def __init__(self) -> None:
        super().__init__()
        for name in self.stored:
            self.register_buffer(name, torch.empty(0))

    def fit(self, rows: Loader, seed: int) -> Loader | None:
        """It may return the transformed rows, if fitting has made them anyway."""

    def names(self, before: Names, schema: Schema) -> Names:
        return before

    def notes_on(self, rows: Any, schema: Schema, fewest: int) -> list[str]:
        """What a user should know about `fewest` or more of these rows, not yet transformed."""
        return []

    def cleaned(self, rows: Any) -> Any:
        """The rows that later transforms should give their notes on."""
        return rows

    @classmethod
    def restore(cls, schema: Schema, tensors: dict[str, Tensor]) -> Self:
        transform = cls()
        transform._buffers.update(tensors)
        return transform

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_buffers": self.added | state["_buffers"]})

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        earlier = {prefix + name: value for name, value in self.added.items()}
        super()._load_from_state_dict(earlier | state, prefix, *rest)

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """It follows `to`, but no lower than float32: a mean income would overflow float16."""

        def not_to_half(buffer: Tensor) -> Tensor:
            changed = change(buffer)
            is_half = changed.dtype in (torch.float16, torch.bfloat16)
            return buffer.float().to(changed.device) if is_half else changed

        return super()._apply(not_to_half, recurse)


class OnNumbers(Transform):
    """Changes a matrix, or a table's numbers and nothing else of it."""

    def forward(self, x: Any) -> Any:
        if isinstance(x, Table):
            return replace(x, numbers=self.change(as_rows(x.numbers)))
        if is_sparse(x):  # such rows are on the CPU, wherever the model is
            x = dense(x).to(next(self.buffers()).device)
        return self.change(x)

    def change(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    @staticmethod
    def numbers_of(rows: Loader) -> Loader:
        if isinstance(rows.x, Table):
            return rows.map(lambda x: as_rows(x.numbers))
        return rows.map(dense) if rows.sparse else rows


class Chain(nn.Sequential):
    """Transforms in a row. An empty chain passes its input on."""

    def __iter__(self) -> Iterator[Any]:
        return super().__iter__()

    def fit(self, rows: Loader, seed: int, world: World = ALONE) -> Loader:
        """Fit each on what the earlier ones give, and return the rows' features.

        It is done on the CPU, so that the device changes nothing, unless x is on a GPU already.
        """
        device, rows = rows.device, rows if is_on_gpu(rows.x) else rows.to(CPU)
        if isinstance(rows.x, Table):  # gathered once, rather than once for each transform
            rows = replace(rows, x=rows.stored(), rows=None)
        for transform in self:
            fitted = transform.fit(rows, seed)
            if world.size > 1:
                fitted = None
                transform._buffers.update(world.broadcast(transform._buffers))
            rows = fitted or rows.map(transform)
        return self._moved(rows, device)

    def apply_to(self, rows: Loader, device: torch.device) -> Loader:
        return self._moved(rows.to(CPU).map(self) if len(self) else rows, device)

    def _moved(self, rows: Loader, device: torch.device) -> Loader:
        if device == CPU:
            return rows
        if isinstance(rows.x, Table):  # its cells are encoded on the CPU
            return rows.ready().to(device)
        self.to(device)
        return rows.to(device)

    def names(self, schema: Schema) -> Names:
        """What the last transform's outputs stand for."""
        runs = [schema.names_of("number")]
        for transform in self:
            runs = transform.names(runs, schema)
        return runs

    def notes_on(self, rows: Any, schema: Schema, fewest: int = 1) -> list[str]:
        notes = []
        for transform in self if rows is not None else ():
            notes += transform.notes_on(rows, schema, fewest)
            rows = transform.cleaned(rows)
        return notes


def name_at(names: Names, index: int) -> str:
    for run in names:
        if index < len(run):
            break
        index -= len(run)
    return run[index]
