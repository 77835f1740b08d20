"""Compile the Triton kernels for real chips, with no GPU, and read the code that comes out.

It fails on register spills, too much shared memory, or float64 in an integer loop. By default a few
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

from torch_perceptron.kernels import Examples
from torch_perceptron.kernels.cuda import by_batch, by_unit, common
from torch_perceptron.rule import Rule, State

TYPES = {
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int32: "i32",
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
BOTH, DTYPES = (False, True), (torch.uint8, torch.float32, torch.float64)
HEAVIEST = [(torch.uint8, False, False), (torch.float32, True, True), (torch.float64, False, True)]
WIDTHS = [2**power - odd for power in range(4, 13) for odd in (0, 1)]
EVERY = [
    *itertools.product(DTYPES, BOTH, [784], BOTH, BOTH),
    *((x, sigmoid, n, True, weighted) for x, sigmoid, weighted in HEAVIEST for n in [1, *WIDTHS]),
]
# The same, then the units and whether they compete.
COVERING_BATCHES = {
    (torch.float32, False, 768, True, False, 1000, True): ["sm_75", "sm_120", "gfx942"],
    (torch.uint8, True, 21, False, True, 3, False): ["sm_86"],
    (torch.float64, False, 768, True, True, 3, True): ["sm_86"],
}
BATCHES = [
    (x, not is_joint, features, True, True, units, is_joint)
    for x, features, units, is_joint in itertools.product(DTYPES, [768, 21], [3, 99, 999], BOTH)
]
SHARED_BYTES = {"sm_75": 2**16, "gfx942": 2**16, "sm_86": 99 * 2**10, "sm_120": 99 * 2**10}
SHARED_BYTES |= {"sm_80": 163 * 2**10, "sm_90": 227 * 2**10}
MOST_SPILLED = 512


def launches(module, chip, dtype, sigmoid, features, averaged, weighted, units=1, is_joint=False):
    order, weights = torch.arange(64), torch.zeros(units, features + 1, dtype=torch.float64)
    x = torch.zeros(64, features, dtype=dtype)
    examples = Examples(x, order, order.double() if weighted else None, dtype == torch.float32)
    signs = None if is_joint else torch.ones(2, units, dtype=torch.int8)
    state, rule = State(weights, weights if averaged else None), Rule(32, sigmoid=sigmoid)
    card = common.Chip(64, chip.backend == "hip", chip.backend == "cuda" and chip.arch >= 80)
    return module.launches(common.arguments(examples, order, signs, state, rule), examples, card)


def compiled(launch, chip):
    """Specialised as a real launch would be."""
    signature, constants, aligned = {}, {}, {}
    for index, parameter in enumerate(launch.kernel.params):
        name, value = parameter.name, launch.arguments[parameter.name]
        sized = isinstance(value, int) and not parameter.do_not_specialize
        if parameter.is_constexpr or value is None or (sized and value == 1):
            signature[name], constants[name] = "constexpr", value
            continue
        signature[name] = "*" + TYPES[value.dtype] if torch.is_tensor(value) else "i32"
        if torch.is_tensor(value) or (sized and value % 16 == 0):
            aligned[index,] = [["tt.divisibility", 16]]
    source = ASTSource(launch.kernel, signature, constants, aligned)
    return triton.compile(source, chip, launch.options)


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


def is_sound(module, variant, name, launch):
    kernel = compiled(launch, CHIPS[name])
    (registers, spilled), slow = registers_and_spills(kernel), loops_have_float64(kernel)
    sums, shared = launch.arguments.get("SUM", "tiles"), kernel.metadata.shared
    print(
        f"{name} {variant} in {sums}: {registers} registers, {spilled} bytes spilled, "
        f"{shared} shared, {'float64' if slow else 'no float64'} in its loops",
        flush=True,
    )
    if module is by_batch:  # its loop adds to the float64 weights
        return shared <= SHARED_BYTES[name] and spilled <= MOST_SPILLED
    weighted = variant[-1]  # a row's weight is stored as float64, and converted as it is read
    return not spilled and (weighted or slow == (str(sums) == "fp64"))


if __name__ == "__main__":
    plans = {by_unit: COVERING, by_batch: COVERING_BATCHES}
    if "--all" in sys.argv:
        plans = {by_unit: dict.fromkeys(EVERY, CHIPS), by_batch: dict.fromkeys(BATCHES, CHIPS)}
    verdicts = [
        is_sound(module, variant, name, launch)
        for module, plan in plans.items()
        for variant, names in plan.items()
        for name in names
        for launch in launches(module, CHIPS[name], *variant)
    ]
    sys.exit(not all(verdicts))
