"""A pretend CUDA card. Its tensors are on the CPU, but torch says that they are on `cuda:0`.

It refuses what a real card refuses, such as mixing devices, and notes each call that would make
the host wait. The Triton kernel runs in Triton's interpreter.
"""

from contextlib import nullcontext

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CARD = torch.device("cuda", 0)
READS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "equal", "allclose"}
SIZED_BY_VALUES = {"nonzero", "unique", "bincount", "masked_select"}


def on_card(value):
    strided = isinstance(value, Tensor) and value.layout == torch.strided
    return strided and getattr(value.untyped_storage(), "on_card", False)


def is_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class SimulatedGPU(TorchFunctionMode):
    def __init__(self, monkeypatch):
        super().__init__()
        self.waits, self.fault, self.free_memory = [], None, 2**34
        answers = {
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "device": lambda _: nullcontext(),
            "mem_get_info": lambda _: (self.free_memory, 2**34),
            "default_generators": (torch.default_generator,),
            "get_rng_state": lambda _: torch.get_rng_state(),
            "set_rng_state": lambda *_: None,
            "is_current_stream_capturing": lambda: False,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            told = {"device": CARD, "is_cuda": True, "is_cpu": False}
            asked = getattr(function.__self__, "__name__", "")
            if asked == "grad" and on_card(args[0]):  # autograd's own calls are not seen here
                return self.mark(function(*args))
            return told[asked] if asked in told and on_card(args[0]) else function(*args)
        if name in ("to", "cpu", "cuda"):
            return self.move(name, args[0], args[1:], kwargs)
        if name in ("__set__", "pin_memory", "_parse_to", "_has_compatible_shallow_copy_type"):
            return args[0].clone() if name == "pin_memory" else function(*args, **kwargs)

        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        made_there, there = is_card(kwargs.get("device")), [on_card(t) for t in tensors]
        if not (made_there or any(there)):
            return function(*args, **kwargs)
        if self.fault:
            raise self.fault
        if name in ("numpy", "__array__", "__dlpack__"):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return self.move("cpu", args[0].detach(), (), {}).numpy()
        mixed = any(there) and any(t.ndim and not on_card(t) for t in tensors)
        indexing = name in ("__getitem__", "__setitem__")
        if mixed and name != "copy_" and not (indexing and there[0]):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        masked = indexing and any(t.dtype == torch.bool for t in tensors[1:])
        if mixed or masked or name in {*READS, *SIZED_BY_VALUES, "tensor", "new_tensor"}:
            self.waits.append(name)
        result = function(*args, **kwargs | ({"device": "cpu"} if made_there else {}))
        return result if name == "copy_" else tree_map(self.mark, result)

    def move(self, name, x, args, kwargs):
        waits, target, dtype = not kwargs.get("non_blocking"), name != "cpu" and on_card(x), None
        for value in (*args, *kwargs.values(), *(["cuda"] if name == "cuda" else [])):
            if isinstance(value, Tensor):
                target, dtype = on_card(value), value.dtype
            elif isinstance(value, str | torch.device):
                target = is_card(value)
            elif isinstance(value, torch.dtype):
                dtype = value
        layout = kwargs.get("memory_format", torch.preserve_format)
        result = x.to(dtype or x.dtype, copy=target != on_card(x), memory_format=layout)
        if target != on_card(x) and waits:
            self.waits.append("to the card" if target else "to the host")
        return self.mark(result) if target else result

    @staticmethod
    def mark(value):
        if isinstance(value, Tensor):
            value.untyped_storage().on_card = True
        return value
