"""CUDA graphs: a step of many small torch calls, recorded once and then sent as one."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from threading import Lock

import torch
from torch import Tensor

_RECORDING = Lock()  # torch records one graph at a time


class Graph:
    """`step(*inputs)` for inputs of these shapes. Recording runs nothing.

    The step must have run before, and the tensors that it changes must stay where they are.
    """

    def __init__(self, step: Callable[..., Tensor], *inputs: Tensor) -> None:
        self.inputs, self.graph = [part.clone() for part in inputs], torch.cuda.CUDAGraph()
        with _RECORDING, torch.cuda.device(inputs[0].device), ExitStack() as stack:
            if gc.isenabled():  # freeing an old graph would spoil the recording
                gc.disable()
                stack.callback(gc.enable)
            stream = torch.cuda.Stream()
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.output = step(*self.inputs)

    def __call__(self, *inputs: Tensor) -> Tensor:
        """The next call overwrites the result."""
        for held, given in zip(self.inputs, inputs, strict=True):
            held.copy_(given)
        self.graph.replay()
        return self.output
