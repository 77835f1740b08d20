"""The back ends of the rule, and the choice between them. Only `auto` ever falls back."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..model import straight_through
from ..rule import Rule, State
from ..settings import Settings
from ..utils.arrays import CPU
from ..utils.errors import InputError, first_line
from . import cpu, eager, joint
from .eager import Examples

__all__ = ["Backend", "Examples", "Job", "choose_backend"]

MOST_IN_REGISTERS = 4096  # features, in the kernel that has a program for each unit
LARGE_BATCH = 2**18  # values that one unit scores between two updates
MANY_UNITS = 256  # that all want every row


class Backend(NamedTuple):
    name: str
    epoch: Callable[[Examples, Tensor, Tensor | None, State, Rule], Tensor] = eager.epoch
    obstacle: str = ""  # why it is not Triton, where that was expected

    @property
    def runs_several_epochs(self) -> bool:
        return self.epoch is cpu.epoch

    @property
    def note(self) -> str:
        return self.obstacle and f"Using the torch back end: {self.obstacle}."


class Job(NamedTuple):
    """What the choice of a back end, and the variant of a kernel, depend on."""

    device: torch.device
    rule: Rule
    features: int
    dtype: torch.dtype
    units: int = 1
    units_per_row: int = 1
    fractional: bool = False
    weighted: bool = False
    averaged: bool = False

    @property
    def by_batch(self) -> bool:
        """Should a GPU spread each batch over its chip, rather than give a unit one processor?"""
        rows = self.rule.batch_size * self.units_per_row // self.units
        large = rows * self.features >= LARGE_BATCH or (self.units >= MANY_UNITS and rows >= 32)
        return large or self.rule.joint or self.features > MOST_IN_REGISTERS

    def smallest_alike(self) -> "Job":
        """A job that needs the same variant of its Triton kernel, and no more."""
        rule = Rule(sigmoid=self.rule.sigmoid, joint=self.rule.joint)
        if not self.by_batch:
            return self._replace(rule=rule, units=1, units_per_row=1)
        return self._replace(
            rule=rule, features=16 + self.features % 16, units=min(self.units, MANY_UNITS)
        )


def choose_backend(settings: Settings, job: Job) -> Backend:
    name, kind = settings.backend, job.device.type
    if settings.update == "straight-through":
        return Backend("torch", partial(eager.epoch, update=straight_through))
    if name == "torch" or (name == "auto" and kind not in ("cpu", "cuda")):
        return Backend("torch")
    if name == "numba" or (name == "auto" and kind == "cpu"):
        if kind != "cpu":
            raise InputError(f"the numba back end runs on the CPU, not on {job.device}")
        # Few classes go straight to the plain kernel, which can run several epochs in a call.
        many = job.rule.joint and job.units >= joint.FEWEST_UNITS
        return Backend("numba", joint.epoch if many else cpu.epoch)
    if kind != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(
            "the triton back end cannot run: it needs a CUDA GPU, "
            "or TRITON_INTERPRET=1 for its interpreter"
        )
    if not (obstacle := triton_obstacle(job.smallest_alike(), job.by_batch)):
        return Backend("triton", _triton_epoch(job.by_batch))
    if name == "triton":
        raise InputError(f"the triton back end cannot run: {obstacle}")
    return Backend("torch", eager.epoch, obstacle)


def _triton_epoch(whole_chip: bool) -> Callable[..., Tensor]:
    from .cuda import by_batch, by_unit

    return (by_batch if whole_chip else by_unit).epoch


@cache
def triton_obstacle(job: Job, by_batch: bool) -> str:
    """Why the job's own variant of the kernel cannot be used; empty if it can."""
    try:
        is_right = equals_the_rule(_triton_epoch(by_batch), job)
        return "" if is_right else "the Triton kernel gave a wrong result"
    except Exception as error:  # the compiler, the driver and the linker each raise their own
        needs = "Triton needs Linux, a recent GPU and a C compiler"
        return f"{needs}, and it reported: {first_line(error)}"


def equals_the_rule(epoch: Callable[..., Tensor], job: Job) -> bool:
    """Train on a few small whole numbers like the job's, and compare with the CPU."""
    with CPU:
        values = torch.randint(4, (12, job.features), generator=torch.Generator().manual_seed(0))
        order, signs = (
            torch.arange(12),
            torch.tensor([[-1], [1]], dtype=torch.int8).repeat(1, job.units),
        )
    rule, results = job.rule._replace(batch_size=5, gain=0.01 / job.features), []
    shape = (job.units, job.features + 1)
    for run, device in ((epoch, job.device), (eager.epoch, CPU)):
        rows = order.to(device)
        weight = (rows % 3).double() if job.weighted else None
        examples = Examples(values.to(device, job.dtype), rows % 2, weight, job.fractional)
        # Two allocations, as in a real job: Triton compiles anew for a pointer that is not aligned.
        weights, correction = (rows.new_zeros(shape).double() for _ in range(2))
        state = State(weights, correction if job.averaged else None)
        run(examples, rows, None if rule.joint else signs.to(device), state, rule)
        results.append(torch.cat([weights, correction]).cpu())
    return torch.allclose(results[0], results[1], rtol=0, atol=1e-3 if rule.sigmoid else 0)
