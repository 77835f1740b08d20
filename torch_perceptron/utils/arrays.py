"""Arrays in the types that the kernels read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import limits
from .errors import InputError

KERNEL_TYPES = (torch.uint8, torch.float32, torch.float64)
CPU = torch.device("cpu")
MOST_PINNED = 2**27  # bytes
GPU_BLOCK = 2**24  # values

Array = Any  # [rows, features]: a NumPy array, a tensor, or a SciPy sparse array


@dataclass
class Mapped:
    """A file that is too large to convert at once: its rows are converted as they are read."""

    file: np.ndarray
    convert: Callable[[np.ndarray], np.ndarray]  # [rows, ...] → [rows, features]

    def __post_init__(self) -> None:
        first = self[:1]
        self.shape, self.dtype = (len(self.file), first.shape[1]), first.dtype
        self.nbytes = self.file.nbytes

    def __len__(self) -> int:
        return len(self.file)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.convert(np.asarray(self.file[rows]))


def is_sparse(x: object) -> bool:
    """Is it one of SciPy's sparse types? Asking SciPy would mean importing it."""
    return hasattr(x, "tocsr") or (isinstance(x, Tensor) and x.layout != torch.strided)


def is_thin(x: Any) -> bool:
    """Is it sparse in fact? With most entries filled, it is a plain table in a sparse format."""
    return is_sparse(x) and (2 * x.nnz <= x.shape[0] * x.shape[1] or x.shape[1] > limits.FEATURES)


def used_columns(x: Any) -> tuple[np.ndarray, Any]:
    """The columns in which CSR rows have entries, at least one; and the rows with only those."""
    used, places = np.unique(x.indices, return_inverse=True)
    used = used if len(used) else np.zeros(1, int)
    return used, as_rows(type(x)((x.data, places, x.indptr), shape=(x.shape[0], len(used))))


def is_on_gpu(x: object) -> bool:
    """Is it a dense CUDA tensor?"""
    return isinstance(x, Tensor) and x.is_cuda and not is_sparse(x)


def is_contiguous(x: Any) -> bool:
    """Is it an array or a dense tensor whose rows lie whole, one after another?"""
    if isinstance(x, np.ndarray):
        return x.flags.c_contiguous and x.flags.aligned
    return isinstance(x, Tensor) and not is_sparse(x) and x.is_contiguous()


def is_ready(x: Any) -> bool:
    """Can the CPU's kernels read it as dense rows, with no copy?"""
    if isinstance(x, Tensor):
        return is_contiguous(x) and x.is_cpu and x.dtype in KERNEL_TYPES
    return is_contiguous(x) and x.dtype in ("u1", "f4", "f8")


def as_rows(x: Any) -> Any:
    """A contiguous tensor or a CSR array, in a type that the kernels read. A view if possible."""
    if is_sparse(x):
        return _as_csr(x)
    if isinstance(x, np.ndarray):
        if x.itemsize > 8:
            x = x.astype(np.float64)
        if not (x.flags.carray and x.dtype.isnative):
            x = np.require(x, x.dtype.newbyteorder("="), ["C", "A"])
        x = x.copy() if min(x.strides) < 0 else x  # NumPy calls one reversed row contiguous
        # Unlike from_numpy, DLPack shares a read-only array without a warning.
        x = torch.from_numpy(x) if x.flags.writeable else torch.from_dlpack(x)
    x = x.detach()
    if x.device.type == "mps":  # Apple's GPUs have no float64
        x = x.cpu()
    if x.dtype not in KERNEL_TYPES:
        if x.is_floating_point():
            x = x.float()
        elif x.is_complex():
            raise InputError("Complex data not supported")
        else:
            x = x if x.is_signed() or x.dtype == torch.bool else x.double()  # uint16 has no max
            x = x.to(torch.uint8 if x.min() >= 0 and x.max().item() <= 255 else torch.float64)
    return x.contiguous()


def _as_csr(x: Any) -> Any:
    from scipy import sparse

    if isinstance(x, Tensor):
        x = x.detach().cpu()
        entries = (x.to_dense() if x.dense_dim() else x).to_sparse_coo().coalesce()
        values = entries.values().double().numpy()
        x = sparse.coo_array((values, tuple(entries.indices().numpy())), shape=x.shape)
    x = x if isinstance(x, sparse.csr_array) else sparse.csr_array(x)
    if x.nnz > limits.ROW_ENTRIES:
        limits.check(int(np.diff(x.indptr).max()), limits.ROW_ENTRIES, "entries in a row")
    if x.dtype not in (np.float32, np.float64):
        x = sparse.csr_array((x.data.astype(np.float64), x.indices, x.indptr), shape=x.shape)
    return x


def on_device(x: Any, device: torch.device) -> Any:
    """`as_rows` on a device. Sparse rows stay on the CPU, and a table's cells as they are."""
    if isinstance(x, np.ndarray | Tensor | Mapped) or is_sparse(x):
        x = as_rows(x[:] if isinstance(x, Mapped) else x)
    return send(x, device) if isinstance(x, Tensor) else x


def send(x: Tensor, device: torch.device) -> Tensor:
    """`x.to(device)`. An order or a block of rows goes to a GPU without waiting for it."""
    if device == CPU and x.is_cpu:
        return x
    if device.type == "cuda" and x.is_cpu and x.nbytes <= MOST_PINNED:
        return x.pin_memory().to(device, non_blocking=True)
    return x.to(device)


def take(x: Any, rows: Tensor) -> Any:
    return x[rows.numpy()] if is_sparse(x) else x.index_select(0, rows)


def dense(x: Any) -> Tensor:
    if not is_sparse(x):
        return x
    return x.to_dense() if isinstance(x, Tensor) else torch.from_numpy(x.toarray())


def as_numbers(values: object, source: object = "the input") -> np.ndarray:
    """Anything array-like as a NumPy array of numbers that is not empty."""
    try:
        if isinstance(values, list) and values and all(isinstance(v, Tensor) for v in values):
            values = torch.stack(values)
        x = np.asanyarray(as_rows(values).cpu() if isinstance(values, Tensor) else values)
        x = x.astype(np.float64) if x.dtype == object else x
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{source} is not an array of numbers: {error}") from error
    if x.dtype.kind not in "biuf":
        raise InputError(f"{source} must hold numbers, not {x.dtype}")
    if x.size == 0 or x.ndim == 0:
        raise InputError(f"{source} has no rows of features: its shape is {x.shape}")
    return x


def at_once(size: int, device: torch.device) -> int:
    """A block of this size suits a CPU's cache. A GPU needs more to outlast its launches."""
    return size if device == CPU else max(size, GPU_BLOCK)


def slices(count: int, size: int) -> list[slice]:
    """Consecutive slices of `size` items, and at least one, that cover `count` items."""
    size = max(1, size)
    return [slice(start, start + size) for start in range(0, count, size)]


def aligned_zeros(rows: int, columns: int, dtype: type) -> np.ndarray:
    """Each row is padded to whole cache lines, and begins one, so no vector straddles two."""
    line = 64 // np.dtype(dtype).itemsize
    size = rows * (columns + -columns % line)
    memory: np.ndarray = np.zeros(size + line, dtype)  # unlike torch, NumPy asks for huge pages
    start = -memory.ctypes.data // memory.itemsize % line
    return memory[start : start + size].reshape(rows, -1)
