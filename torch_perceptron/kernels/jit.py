"""Compiling with Numba, and running the result on all cores.

Kernels are serial and release the GIL. Numba's own `parallel=True` would change torch's thread
count and break forked workers and threaded callers.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache, wraps
from itertools import pairwise
from typing import Any

import numba
import torch
from numba.core.caching import FunctionCache

WORK_PER_THREAD = 2_000_000  # multiplications that repay waking a thread
TOY_WORK = 500_000  # multiplications
IMPORTED_IN = os.getpid()
INLINED = {"forceinline": True, "error_model": "numpy", "_nrt": False}
INLINED |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # which take time to compile


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """A kernel leaves allocating to its caller. So it counts no references, and compiles fast."""
    options |= {"_nrt": False}
    kernel = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    with suppress(RuntimeError):  # no writable folder for the cache
        kernel._cache = _Cache(function)
    return kernel


class _Cache(FunctionCache):
    """Numba's cache on disk, where a damaged file or a full disk only means compiling again."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def is_worth_compiling(work: int, kernel: Any) -> bool:
    """A toy never waits for the compiler, but it uses a kernel that is there already."""
    return work > TOY_WORK or bool(kernel.overloads)


def inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(function, **INLINED)


def parallel_for(task: Callable[[slice], object], items: int, work: int) -> None:
    """Run `task` on slices that cover `items`, on as many of torch's threads as the work repays."""
    threads = min(torch.get_num_threads(), items, work // WORK_PER_THREAD)
    if threads <= 1:
        task(slice(0, items))
        return
    edges = [items * thread // threads for thread in range(threads + 1)]
    *others, last = (slice(*ends) for ends in pairwise(edges))  # the last is the longest
    running = [in_background(task, part) for part in others]
    try:
        task(last)
    finally:
        wait(running)  # even after Ctrl-C, nothing may still be writing
    for future in running:
        future.result()


def parallel_map[Result](function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """For items that are each worth a thread."""
    results: list[Any] = [None] * len(items)

    def task(part: slice) -> None:
        results[part] = map(function, items[part])

    parallel_for(task, len(items), len(items) * WORK_PER_THREAD)
    return results


def in_background[Result](function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    try:
        return _pool(os.getpid()).submit(function, *arguments)
    except RuntimeError:  # once the main thread has ended, a pool takes no work
        done = Future[Result]()
        done.set_result(function(*arguments))
        return done


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Kept, as a new thread takes a millisecond to get a core. A forked child starts its own."""
    return ThreadPoolExecutor(os.cpu_count(), "torch-perceptron")


def safe_after_fork[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """A forked child would wait for ever on torch's OpenMP threads, so there it uses just one."""

    @wraps(function)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if os.getpid() == IMPORTED_IN:
            return function(*args, **kwargs)
        with at_most_threads(1):
            return function(*args, **kwargs)

    return guarded


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if count < before:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if count < before:
            torch.set_num_threads(before)
