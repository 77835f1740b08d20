"""Finding a GPU, and trying it before any work is trusted to it."""

import warnings
from functools import cache

import torch

from ..rule import Rule
from ..settings import check_device
from ..utils.arrays import CPU
from ..utils.errors import InputError, first_line
from . import Job, eager, equals_the_rule


def choose_device(name: str) -> torch.device:
    """The device that is named, or an error. `auto` is a GPU if one works."""
    check_device(name)
    if name == "cpu":
        return CPU
    index = int(name.partition(":")[2]) if ":" in name else None
    if not (obstacle := gpu_obstacle(index)):
        return torch.device("cuda", torch.cuda.current_device() if index is None else index)
    if name == "auto":
        return CPU
    raise InputError(f"device {name} was asked for, but {obstacle}")


@cache
def gpu_obstacle(index: int | None = None) -> str:
    """Why torch cannot train on that GPU, or on the current one; empty if it can."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the reason is given once, below
            if not torch.cuda.is_available():
                return "PyTorch finds no CUDA GPU here"
            if (index or 0) >= (count := torch.cuda.device_count()):
                return f"the last GPU here is cuda:{count - 1}"
            device = torch.device("cuda" if index is None else f"cuda:{index}")
            job = Job(device, Rule(), 16, torch.uint8, averaged=True)
            return "" if equals_the_rule(eager.epoch, job) else "the GPU gave a wrong result"
    except RuntimeError as error:  # such as a card that this torch was not built for
        return f"PyTorch cannot use the GPU: {first_line(error)}"
