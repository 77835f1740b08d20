"""Compile the Triton kernel for real chips, with no GPU, and read the code that comes out.

It fails on a register spill, and on float64 inside a loop that should have none. By default a few
variants cover every option between them. `--all` compiles, for every chip, each combination of
options at the width of MNIST and the heaviest ones at each size of tile.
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

TYPES = {
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int64: "i64",
    torch.float32: "fp32",
    torch.float64: "fp64",
}
CHIPS = {f"sm_{n}": GPUTarget("cuda", n, 32) for n in (75, 80, 86, 90, 120)}
CHIPS["gfx942"] = GPUTarget("hip", "gfx942", 64)
# input type, sigmoid, features, averaged, weighted. Margin and batch size are plain data.
COVERING = {
    (torch.uint8, False, 784, True, False): CHIPS,
    (torch.uint8, False, 3200, False, False): ["sm_75"],
    (torch.float32, True, 21, True, True): ["sm_86"],
}
BOTH = (False, True)
HEAVIEST = [(torch.uint8, False, False), (torch.float32, True, True), (torch.float64, False, True)]
WIDTHS = [2**power - odd for power in range(4, 13) for odd in (0, 1)]
EVERY = [
    *itertools.product([torch.uint8, torch.float32, torch.float64], BOTH, [784], BOTH, BOTH),
    *((x, sigmoid, n, True, weighted) for x, sigmoid, weighted in HEAVIEST for n in [1, *WIDTHS]),
]


def sources(dtype, sigmoid, features, averaged, weighted):
    """Each launch's type of sums and its kernel, specialised as a real launch would be."""
    order, weights = torch.arange(64), torch.zeros(1, features + 1, dtype=torch.float64)
    x = torch.zeros(64, features, dtype=dtype)
    examples = Examples(x, order, order.double() if weighted else None, dtype == torch.float32)
    signs, state = torch.ones(2, 1, dtype=torch.int8), State(weights, weights if averaged else None)
    for arguments in cuda.launches(examples, order, signs, state, Rule(32, sigmoid=sigmoid)):
        signature, constants, aligned = {}, {}, {}
        for index, name in enumerate(cuda._epoch.arg_names):
            value = arguments[name]
            if name.isupper() or value is None or (name == "features" and value == 1):
                signature[name], constants[name] = "constexpr", value
                continue
            signature[name] = "*" + TYPES[value.dtype] if torch.is_tensor(value) else "i32"
            if torch.is_tensor(value) or (name == "features" and value % 16 == 0):
                aligned[index,] = [["tt.divisibility", 16]]
        yield str(arguments["SUM"]), ASTSource(cuda._epoch, signature, constants, aligned)


def registers_and_spills(kernel):
    if code := kernel.asm.get("amdgcn"):
        pattern = (
            r"(?s)\.private_segment_fixed_size:\s+(?P<spills>\d+).*\.vgpr_count:\s+(?P<used>\d+)"
        )
    else:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "kernel.cubin")).write_bytes(kernel.asm["cubin"])
            command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", path]
            code = subprocess.check_output(command, text=True)
        pattern = r"REG:(?P<used>\d+) STACK:(?P<spills>\d+)"
    found = re.search(pattern, code)
    return int(found["used"]), int(found["spills"])


def loops_have_float64(kernel):
    """LLVM says in a comment on each block of the assembly whether it is in a loop."""
    blocks = re.split(
        r"(?m)^(?=\$L__BB|\.LBB|(?://|;) %bb)", kernel.asm.get("ptx") or kernel.asm["amdgcn"]
    )
    in_loops = "".join(block for block in blocks if re.search("in Loop:|Loop Header", block))
    assert in_loops.count("\n") > 100
    return bool(re.search(r"[._]f64", in_loops))


if __name__ == "__main__":
    faults = 0
    variants = dict.fromkeys(EVERY, CHIPS) if "--all" in sys.argv else COVERING
    for variant, chips in variants.items():
        for (sums, source), chip in itertools.product(sources(*variant), chips):
            amd = chip.startswith("gfx")
            kernel = triton.compile(source, CHIPS[chip], cuda.options(amd=amd))
            (registers, spilled), slow = registers_and_spills(kernel), loops_have_float64(kernel)
            # A row's weight is stored as float64, and converted as it is read.
            faults += spilled > 0 or (slow != (sums == "fp64") and not variant[-1])
            print(
                f"{chip} {variant} in {sums}: {registers} registers, {spilled} bytes spilled, "
                f"{'float64' if slow else 'no float64'} in its loops",
                flush=True,
            )
    sys.exit(1 if faults else 0)
