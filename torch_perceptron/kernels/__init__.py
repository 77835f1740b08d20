"""The back ends of the rule, and the choice between them. Only `auto` ever falls back."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..model import straight_through
from ..rule import Rule, State
from ..settings import Settings, check_device
from ..utils.arrays import CPU
from ..utils.errors import InputError
from . import cpu, eager, joint
from .eager import Examples

__all__ = ["Backend", "Examples", "choose_backend", "choose_device"]


class Backend(NamedTuple):
    name: str
    epoch: Callable[[Examples, Tensor, Tensor | None, State, Rule], Tensor] = eager.epoch
    note: str = ""  # why `auto` did not get the fastest one


def choose_device(name: str, *, prefer_gpu: bool = True) -> torch.device:
    check_device(name)
    if name == "cpu" or (name == "auto" and not (prefer_gpu and torch.cuda.is_available())):
        return CPU
    if not torch.cuda.is_available():
        raise InputError(f"device {name} was asked for, but PyTorch finds no CUDA GPU here")
    index = int(name.partition(":")[2]) if ":" in name else torch.cuda.current_device()
    if index >= (count := torch.cuda.device_count()):
        raise InputError(f"device {name} was asked for, but the last GPU here is cuda:{count - 1}")
    return torch.device("cuda", index)


def choose_backend(settings: Settings, device: torch.device, is_joint: bool = False) -> Backend:
    name = settings.backend
    if settings.update == "straight-through":
        return Backend("torch", partial(eager.epoch, update=straight_through))
    if name == "torch" or (name == "auto" and device.type not in ("cpu", "cuda")):
        return Backend("torch")
    if name == "numba" or (name == "auto" and device.type == "cpu"):
        if device.type != "cpu":
            raise InputError(f"the numba back end runs on the CPU, not on {device}")
        return Backend("numba", joint.epoch if is_joint else cpu.epoch)
    if not (obstacle := triton_obstacle(device)):
        from . import cuda

        return Backend("triton", cuda.epoch)
    if name == "triton":
        raise InputError(f"the triton back end cannot run: {obstacle}")
    return Backend("torch", eager.epoch, f"Using the slower torch back end: {obstacle}.")


@cache
def triton_obstacle(device: torch.device) -> str:
    """Why Triton cannot run on this device; empty if it can."""
    if device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        return "it needs a CUDA GPU, or TRITON_INTERPRET=1 for its interpreter"
    try:
        from . import cuda

        if device.type == "cuda":
            cuda.try_launch(device)
    except Exception as error:  # the compiler, the driver and the linker each raise their own
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        return f"Triton needs Linux, a recent GPU and a C compiler, and it reported: {reason}"
    return ""
