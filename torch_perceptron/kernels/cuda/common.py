"""What the two kernels have in common: their arguments, how they are launched, and the error."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...rule import Rule, State
from ...utils.arrays import send
from ..eager import Examples


class Launch(NamedTuple):
    kernel: Any
    programs: int
    arguments: dict[str, Any]
    options: dict[str, Any]  # for the compiler


class Chip(NamedTuple):
    processors: int = 1  # Triton's interpreter runs one program at a time
    amd: bool = False
    has_tf32: bool = False

    @classmethod
    def of(cls, device: torch.device) -> "Chip":
        if device.type != "cuda":
            return cls()
        card, amd = torch.cuda.get_device_properties(device), bool(torch.version.hip)
        return cls(card.multi_processor_count, amd, card.major >= 8 and not amd)


def run(
    launches: Callable[[dict[str, Any], Examples, Chip], list[Launch]],
    batches_at_once: int,
    examples: Examples,
    order: Tensor,
    signs: Tensor | None,
    state: State,
    rule: Rule,
) -> Tensor:
    """An epoch, a piece at a time. It returns while the GPU is still at work."""
    stats, chip = [], Chip.of(order.device)
    # Triton launches on the current device's current stream, wherever the tensors are.
    with torch.cuda.device(order.device) if order.is_cuda else nullcontext():
        for piece in order.split(batches_at_once * rule.batch_size):
            for launch in launches(arguments(examples, piece, signs, state, rule), examples, chip):
                launch.kernel[(launch.programs,)](**launch.arguments, **launch.options)
            stats.append(launch.arguments["stats"])
            state = state._replace(steps=state.steps + batches_at_once)
    return sum(stats[1:], stats[0])


def arguments(
    examples: Examples, order: Tensor, signs: Tensor | None, state: State, rule: Rule
) -> dict[str, Any]:
    numbers = [rule.margin, rule.bias_input, rule.gain, state.steps]  # Triton's floats are float32
    return {
        "x": examples.x,
        "labels": examples.labels,
        "sample_weight": examples.sample_weight,
        "signs": signs,
        "weights": state.weights,
        "correction": state.correction,
        "order": order,
        "numbers": send(torch.tensor(numbers, dtype=torch.float64, device="cpu"), order.device),
        "rows": len(order),
        "units": len(state.weights),
        "batch_size": max(1, min(rule.batch_size, len(order))),
        "features": examples.x.shape[1],
        "SIGMOID": rule.sigmoid,
    }


@triton.jit
def error_and_loss(
    score: tl.tensor, sign: tl.tensor, margin: tl.tensor, gain: tl.tensor, SIGMOID: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """`rule.error` for a sign of ±1, and its square if there were no margin."""
    if SIGMOID:
        power, most = -gain * score, 709.0 if score.dtype.is_fp64() else 88.0  # exp's range
        output = tl.where(power > most, 0, 1 / (1 + tl.exp(tl.minimum(power, most))))
        error = (sign + 1) / 2 - output
        loss = error * error
    else:
        error = tl.where(sign * score > margin, 0, sign)
        loss = tl.where(sign * score > 0, 0, 1).to(sign.dtype)
    return error, loss


@triton.jit
def add_to_state(
    weights: tl.tensor,
    correction: tl.tensor,
    at: tl.tensor,
    inside: tl.tensor,
    w: tl.tensor,
    late: tl.tensor,  # Σ batch · change, counting from the launch's first batch
    first_step: tl.tensor,
) -> None:
    """Add what the launch has changed to the float64 state."""
    start = tl.load(weights + at, inside, 0)
    change = w.to(tl.float64) - start.to(w.dtype).to(tl.float64)
    before = tl.zeros_like(start)
    if correction is not None:
        before = tl.load(correction + at, inside, 0)
    tl.debug_barrier()  # several threads may read one value, and one of them writes it
    tl.store(weights + at, start + change, inside)
    if correction is not None:
        tl.store(correction + at, before + first_step * change + late.to(tl.float64), inside)
