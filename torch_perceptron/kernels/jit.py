"""Compiling with Numba, and running the result on all cores.

Kernels are serial and release the GIL. Numba's own `parallel=True` would change torch's thread
count and break forked workers and threaded callers.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, wraps
from itertools import pairwise
from typing import Any, ParamSpec, TypeVar

import numba
import torch

WORK_PER_THREAD = 2_000_000  # multiplications that repay waking a thread
IMPORTED_IN = os.getpid()
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(function, **options)


def inlined(function: Callable[..., Any]) -> Any:
    """For helpers of inner loops: they allocate nothing, so they need not count references."""
    return numba.njit(function, forceinline=True, error_model="numpy", _nrt=False)


def parallel_for(task: Callable[[slice], object], items: int, work: int) -> None:
    """Run `task` on slices that cover `items`, on as many of torch's threads as the work repays."""
    threads = min(torch.get_num_threads(), items, work // WORK_PER_THREAD)
    if threads <= 1:
        task(slice(0, items))
        return
    edges = [items * thread // threads for thread in range(threads + 1)]
    first, *others = (slice(*ends) for ends in pairwise(edges))
    running = [_pool(os.getpid()).submit(task, part) for part in others]
    try:
        task(first)
    finally:
        wait(running)  # even after Ctrl-C, nothing may still be writing
    for future in running:
        future.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Kept, as a new thread takes a millisecond to get a core. A forked child starts its own."""
    return ThreadPoolExecutor(os.cpu_count(), "torch-perceptron")


def safe_after_fork(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A forked child would wait for ever on torch's OpenMP threads, so there it uses just one."""

    @wraps(function)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if os.getpid() == IMPORTED_IN:
            return function(*args, **kwargs)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return function(*args, **kwargs)
        finally:
            torch.set_num_threads(threads)

    return guarded
