"""Compile the Triton kernel for sm_80 and sm_90, with no GPU, and fail on a register spill.

By default a few variants cover every option between them. `--all` compiles every combination.
"""

import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from torch_perceptron.kernels import Examples, cuda
from torch_perceptron.rule import Rule, State
from torch_perceptron.training.multiclass import ClassMap

TYPES = {
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float32: "fp32",
    torch.float64: "fp64",
}
RULES = {"step": Rule(32), "sigmoid": Rule(32, sigmoid=True)}
# input type, rule, features, classes, averaged, weighted. Margin and batch size are plain data.
COVERING = [
    (torch.uint8, "step", 784, 10, True, False),
    (torch.uint8, "step", 784, 2, False, False),
    (torch.float32, "sigmoid", 784, 2, True, True),
    (torch.float64, "step", 784, 10, True, True),
    (torch.uint8, "step", 1, 10, True, True),
    (torch.float32, "step", 20_001, 2, False, False),
]
EVERY = itertools.product(
    [torch.uint8, torch.float32, torch.float64],
    RULES,
    [1, 200, 784, 20_001],
    [2, 10],
    [False, True],
    [False, True],
)


def source(dtype, rule, features, classes, averaged, weighted):
    """The kernel, specialised as a real launch would specialise it."""
    code, order = ClassMap(classes), torch.arange(64)
    weights = torch.zeros(code.units, features + 1, dtype=torch.float64)
    x = torch.zeros(64, features, dtype=dtype)
    examples = Examples(x, order, order.double() if weighted else None)
    signs, state = torch.from_numpy(code.signs), State(weights, weights if averaged else None)
    arguments = cuda.launch_arguments(examples, order, signs, state, RULES[rule])
    signature, constants, aligned = {}, {}, {}
    for index, name in enumerate(cuda._epoch.arg_names):
        value = arguments[name]
        if name.isupper() or value is None or (name == "features" and value == 1):
            signature[name], constants[name] = "constexpr", value
            continue
        signature[name] = "*" + TYPES[value.dtype] if torch.is_tensor(value) else "i32"
        if torch.is_tensor(value) or (name == "features" and value % 16 == 0):
            aligned[index,] = [["tt.divisibility", 16]]
    return ASTSource(cuda._epoch, signature, constants, aligned)


def registers_and_stack(cubin):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
        usage = subprocess.check_output(command, text=True)
    return map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())


if __name__ == "__main__":
    spills = 0
    for variant in EVERY if "--all" in sys.argv else COVERING:
        for chip in (80, 90):
            kernel = triton.compile(source(*variant), GPUTarget("cuda", chip, 32), cuda.LAUNCH)
            registers, stack = registers_and_stack(kernel.asm["cubin"])
            print(f"sm_{chip} {variant}: {registers} registers, {stack} bytes spilled", flush=True)
            spills += stack
    sys.exit(1 if spills else 0)
