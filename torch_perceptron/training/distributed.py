"""Training under `torchrun`: each process has a share of the rows, and they mix weights."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ..utils.arrays import Mapped
from ..utils.errors import InputError, first_line
from .loader import Loader
from .order import Stream, permutation

RUN = 64  # neighbouring rows dealt together, so that a rank reads only its part of a mapped file


@dataclass(frozen=True)
class World:
    """This process's place among its peers. The default is a process on its own."""

    rank: int = 0
    size: int = 1
    has_gpus: bool = True  # False if the ranks have agreed on the CPU

    def share(self, rows: Loader, seed: int) -> Loader:
        """This rank's rows. They are dealt at random, so a file sorted by class is no problem."""
        if self.size == 1:
            return rows
        if self.total(len(rows)) != self.size * len(rows):
            raise InputError("the processes read different data")
        if len(rows) < self.size:
            raise InputError(f"{self.size} processes cannot share {len(rows)} training rows")
        run = max(1, min(RUN, len(rows) // (1000 * self.size)))
        owners = permutation(len(range(0, len(rows), run)), seed, Stream.SHARD) % self.size
        mine = rows.subset(np.flatnonzero(np.repeat(owners == self.rank, run)[: len(rows)]))
        return (
            mine
            if isinstance(rows.x, np.memmap | Mapped)
            else replace(mine, x=mine.stored(), rows=None)
        )

    def broadcast(self, value: Any) -> Any:
        """The first rank's value."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]

    def sum(self, values: Tensor) -> Tensor:
        if self.size == 1:
            return values
        total = values.clone()
        try:
            dist.all_reduce(total)
        except RuntimeError as error:
            reason = first_line(error)
            raise InputError(f"rank {self.rank} cannot reach the others: {reason}") from error
        return total

    def total(self, count: int) -> int:
        return count if self.size == 1 else int(self.sum(torch.tensor(count)))

    def average(self, value: float) -> float:
        alone = self.size == 1
        return float(value if alone else self.mean(torch.tensor(value, dtype=torch.float64)))

    def mean(self, values: Tensor) -> Tensor:
        if self.size == 1:
            return values
        return self.sum(values) / values.new_tensor(self.size)  # CUDA rounds `/ 3` twice


ALONE = World()


@contextmanager
def join(device: str) -> Iterator[World]:
    """Meet the other processes, if `torchrun` started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield ALONE
        return
    ranks_here = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    on_gpu = (
        device != "cpu" and dist.is_nccl_available() and torch.cuda.device_count() >= ranks_here
    )
    if ":" in device or (device == "cuda" and not on_gpu):
        raise InputError("each process needs NCCL and a GPU of its own; try --device auto")
    if on_gpu:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    try:
        yield World(dist.get_rank(), dist.get_world_size(), on_gpu)
    finally:
        dist.destroy_process_group()
