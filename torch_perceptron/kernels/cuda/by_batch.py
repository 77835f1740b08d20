"""The whole chip works on one batch at a time. This takes any rule and any shape.

A batch takes four steps, as in `rule.py`: a matrix product for the scores, their errors, a product
for the change, and adding that to the weights. The programs share out each step's tiles, and wait
for each other after it, which is far quicker than another launch. No weight's sum depends on which
program comes first, so a run can be repeated bit for bit.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...rule import Rule, State
from ..eager import Examples
from .common import Chip, Launch, add_to_state, error_and_loss, run

BATCHES_AT_ONCE = 2**13  # a card that drives a screen ends a launch that takes seconds


class Tiles(NamedTuple):
    UNITS: int  # a product's tile is LENGTH × UNITS, and it is summed DEPTH terms at a time
    LENGTH: int
    DEPTH: int
    PARTS: int  # where tiles are few, up to this many programs each sum a part of one
    JUDGED_UNITS: int
    JUDGED_ROWS: int
    ADDED: int


TILES = {  # by the most units that they suit
    16: Tiles(16, 64, 64, 8, 16, 32, 128),
    128: Tiles(32, 64, 32, 8, 128, 8, 512),
    float("inf"): Tiles(64, 64, 32, 1, 512, 8, 1024),
}


def epoch(
    examples: Examples, order: Tensor, signs: Tensor | None, state: State, rule: Rule
) -> Tensor:
    return run(launches, BATCHES_AT_ONCE, examples, order, signs, state, rule)


def launches(given: dict[str, Any], examples: Examples, chip: Chip) -> list[Launch]:
    weights, units, columns = given["weights"], given["units"], given["features"] + 1
    tiles = next(tiles for most, tiles in TILES.items() if units <= most)
    groups, edge = triton.cdiv(units, tiles.UNITS), max(tiles.LENGTH, tiles.DEPTH)
    height, width = (triton.cdiv(count, edge) * edge for count in (given["batch_size"], columns))
    jobs = [groups * length // tiles.LENGTH for length in (height, width)]  # of the two products
    score_parts, change_parts = (
        max(1, min(tiles.PARTS, chip.processors // count, depth // tiles.DEPTH))
        for count, depth in zip(jobs, (width, height), strict=True)
    )
    w = weights.new_zeros(groups * tiles.UNITS, width, dtype=examples.sums)
    w[:units, :columns] = weights
    scratch = {
        "w": w,
        "late": w.new_zeros(w.shape),
        "errors": w.new_zeros(len(w), height),
        "products": w.new_empty(units * max(score_parts * height, change_parts * width)),
        "stats": weights.new_zeros(units, 2),
        "arrivals": given["order"].new_zeros(1),
        "height": height,
        "width": width,
        "score_parts": score_parts,
        "change_parts": change_parts,
        # Three TF32 products are about as precise as one in float32, and faster.
        "PRECISION": "tf32x3" if examples.fractional and chip.has_tf32 else "ieee",
    }
    programs = min(chip.processors, max(jobs[0] * score_parts, jobs[1] * change_parts))
    stages = 2 if examples.x.itemsize == 8 else 3  # a third would outgrow 99 KB of shared memory
    options = {"num_warps": 4, "num_stages": stages, "launch_cooperative_grid": True}
    options["enable_fp_fusion"] = True  # Triton warns unless it is told
    return [Launch(_epoch, programs, given | scratch | tiles._asdict(), options)]


@triton.jit(do_not_specialize=["rows", "units", "batch_size", "score_parts", "change_parts"])
def _epoch(
    x: tl.tensor,
    labels: tl.tensor,
    sample_weight: tl.tensor,
    signs: tl.tensor,
    weights: tl.tensor,
    correction: tl.tensor,
    order: tl.tensor,
    numbers: tl.tensor,
    w: tl.tensor,  # [units, width]: the weights in the type of the sums, padded to whole tiles
    late: tl.tensor,  # Σ batch · change, in the same shape
    errors: tl.tensor,  # [units, height], padded too
    products: tl.tensor,  # the scores [parts, units, height], then the change [parts, units, width]
    stats: tl.tensor,
    arrivals: tl.tensor,
    rows: tl.tensor,
    units: tl.tensor,
    batch_size: tl.tensor,
    features: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    score_parts: tl.tensor,
    change_parts: tl.tensor,
    SIGMOID: tl.constexpr,
    PRECISION: tl.constexpr,
    UNITS: tl.constexpr,
    LENGTH: tl.constexpr,
    DEPTH: tl.constexpr,
    PARTS: tl.constexpr,
    JUDGED_UNITS: tl.constexpr,
    JUDGED_ROWS: tl.constexpr,
    ADDED: tl.constexpr,
) -> None:
    margin, bias_input = tl.load(numbers), tl.load(numbers + 1).to(w.dtype.element_ty)
    gain, expected = tl.load(numbers + 2), tl.zeros((), tl.int64)
    pieces = tl.cdiv(units * width, ADDED)
    for step in range(tl.cdiv(rows, batch_size)):
        chosen, size = order + step * batch_size, tl.minimum(batch_size, rows - step * batch_size)
        batch, learnt = (x, chosen, size, features, bias_input), (w, late, step)
        out = (products, score_parts, units, height)
        _multiply(out, learnt, w, width, batch, False, False, UNITS, LENGTH, DEPTH, PRECISION)
        expected = _wait_for_all(arrivals, expected)
        _judge(
            out, errors, stats, labels, sample_weight, signs, chosen, size, margin, gain,
            SIGMOID, PARTS, JUDGED_UNITS, JUDGED_ROWS,
        )  # fmt: skip
        expected = _wait_for_all(arrivals, expected)
        out = (products, change_parts, units, width)
        _multiply(
            out, learnt, errors, height, batch, True, PARTS == 1, UNITS, LENGTH, DEPTH, PRECISION
        )
        expected = _wait_for_all(arrivals, expected)
        if PARTS > 1:
            for job in range(tl.program_id(0), pieces, tl.num_programs(0)):
                at = job * ADDED + tl.arange(0, ADDED)
                _add(learnt, at, at < units * width, _read(out, at, at < units * width, PARTS))
            expected = _wait_for_all(arrivals, expected)
    for job in range(tl.program_id(0), pieces, tl.num_programs(0)):
        at = job * ADDED + tl.arange(0, ADDED)
        inside = (at < units * width) & (at % width <= features)
        own = at // width * (features + 1) + at % width
        after, lateness = tl.load(w + at, inside, 0), tl.load(late + at, inside, 0)
        add_to_state(weights, correction, own, inside, after, lateness, tl.load(numbers + 3))


@triton.jit
def _wait_for_all(arrivals: tl.tensor, expected: tl.tensor) -> tl.tensor:
    """A barrier over the grid. A cooperative launch makes sure that all programs run at once."""
    expected += tl.num_programs(0)
    tl.debug_barrier()
    arrived = tl.atomic_add(arrivals, 1, sem="acq_rel") + 1
    while arrived < expected:
        arrived = tl.atomic_add(arrivals, 0, sem="acquire")
    tl.debug_barrier()
    return expected


@triton.jit
def _multiply(
    out: tl.tuple,
    learnt: tl.tuple,
    factor: tl.tensor,
    depth: tl.tensor,
    batch: tl.tuple,
    OVER_ROWS: tl.constexpr,
    ADD: tl.constexpr,  # straight to the weights, as the product has one part
    UNITS: tl.constexpr,
    LENGTH: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """factor [units, depth] times the batch, summed over its columns or over its rows."""
    products, parts, units, length = out
    x, chosen, size, features, bias_input = batch
    across, down, slabs = length // LENGTH, tl.cdiv(units, UNITS), depth // DEPTH
    for job in range(tl.program_id(0), across * down * parts, tl.num_programs(0)):
        i = job % across * LENGTH + tl.arange(0, LENGTH)[:, None]
        unit = (job // across % down * UNITS + tl.arange(0, UNITS)[None, :]).to(tl.int64)
        part, total = job // (across * down), tl.zeros((LENGTH, UNITS), bias_input.dtype)
        for slab in range(part * slabs // parts, (part + 1) * slabs // parts):
            k = slab * DEPTH + tl.arange(0, DEPTH)
            place, column = (k[None, :], i) if OVER_ROWS else (i, k[None, :])
            row = tl.load(chosen + place, place < size, 0)
            tile = tl.load(x + row * features + column, (place < size) & (column < features), 0)
            tile = tl.where(column == features, bias_input, tile.to(total.dtype))
            if x.dtype.element_ty != total.dtype:  # Triton's float64 dot must not see a narrow load
                tile = tl.sum(tile[:, :, None], 2)
            other = tl.load(factor + unit * depth + k[:, None])
            total = tl.dot(tile, other, total, PRECISION, out_dtype=total.dtype)
        at = (part * units + unit) * length + i
        if ADD:
            _add(learnt, at, unit < units, total)
        else:
            tl.store(products + at, total, unit < units)


@triton.jit
def _read(out: tl.tuple, at: tl.tensor, inside: tl.tensor, PARTS: tl.constexpr) -> tl.tensor:
    """Some values of a product, whose parts are added up here."""
    products, parts, units, length = out
    total = tl.load(products + at, inside, 0)
    for part in tl.static_range(1, PARTS):
        present = tl.where(part < parts, inside, False)  # the interpreter mistypes `&` on a scalar
        total += tl.load(products + part * units * length + at, present, 0)
    return total


@triton.jit
def _judge(
    scores: tl.tuple,
    errors: tl.tensor,
    stats: tl.tensor,
    labels: tl.tensor,
    sample_weight: tl.tensor,
    signs: tl.tensor,
    chosen: tl.tensor,
    size: tl.tensor,
    margin: tl.tensor,
    gain: tl.tensor,
    SIGMOID: tl.constexpr,
    PARTS: tl.constexpr,
    UNITS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    SUM: tl.constexpr = errors.dtype.element_ty
    _, _, units, height = scores
    for job in range(tl.program_id(0), height // ROWS, tl.num_programs(0)):
        place = job * ROWS + tl.arange(0, ROWS)[None, :]
        row = tl.load(chosen + place, place < size, 0)
        label = tl.load(labels + row)
        if signs is None:
            rival, lead = _best_rival(scores, place, label, PARTS, UNITS)
        for first in range(0, units, UNITS):
            unit = (first + tl.arange(0, UNITS)[:, None]).to(tl.int64)
            if signs is None:
                sign = (unit == label).to(SUM) - (unit == rival).to(SUM)
                score = sign * lead
            else:
                sign = tl.load(signs + label * units + unit, unit < units, 0).to(SUM)
                score = _read(scores, unit * height + place, unit < units, PARTS)
            error, loss = error_and_loss(score, sign, margin.to(SUM), gain.to(SUM), SIGMOID)
            if sample_weight is not None:
                error *= tl.load(sample_weight + row).to(SUM)
            live = (place < size) & (sign != 0)
            tl.store(errors + unit * height + place, tl.where(live, error, 0), unit < units)
            _count(stats + 2 * unit, (live & (error != 0)).to(SUM))
            _count(stats + 2 * unit + 1, tl.where(live, loss, 0))


@triton.jit
def _best_rival(
    scores: tl.tuple, place: tl.tensor, label: tl.tensor, PARTS: tl.constexpr, UNITS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """For each row [1, rows], the first of the best other units, and its own unit's lead."""
    _, _, units, height = scores
    own = _read(scores, label * height + place, label < units, PARTS)
    rival, best = tl.zeros_like(place), tl.full(own.shape, float("-inf"), own.dtype)
    for first in range(0, units, UNITS):
        unit = (first + tl.arange(0, UNITS)[:, None]).to(tl.int64)
        score = _read(scores, unit * height + place, unit < units, PARTS)
        score = tl.where((unit < units) & (unit != label), score, float("-inf"))
        top, at = tl.max(score, 0, return_indices=True, keep_dims=True)
        rival, best = tl.where(top > best, first + at, rival), tl.maximum(best, top)
    return rival, own - best


@triton.jit
def _count(totals: tl.tensor, values: tl.tensor) -> None:
    found = tl.sum(values, 1, keep_dims=True)
    tl.atomic_add(totals, found.to(tl.float64), found != 0, sem="relaxed")


@triton.jit
def _add(learnt: tl.tuple, at: tl.tensor, inside: tl.tensor, change: tl.tensor) -> None:
    """Atomics spare waiting for a read. Each weight gets one term, so their order is no matter."""
    w, late, step = learnt
    tl.atomic_add(w + at, change, inside, sem="relaxed")
    tl.atomic_add(late + at, step * change, inside, sem="relaxed")
