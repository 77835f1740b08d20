"""Fisher's linear discriminant (1936), as first weights for the rule.

The rule is slow to learn which features vary together, and with few rows for each weight it keeps
much of their noise. Class means and one shared covariance give it a better place to begin.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..utils.arrays import dense
from .distributed import World
from .loader import Loader
from .order import sample

ROWS_PER_FEATURE, FEWEST_ROWS = 32, 8192  # that the covariance is measured on
LEAST_SHRINKAGE, IF_COLLINEAR = 1e-3, 1e-5
IF_FEW_ROWS, NOISE_BANDS = 2, 32  # times the noise, as that many features show it
FAR = 10  # times the median squared distance
SPARSE_ROWS = 2**13  # made dense at once


def discriminant(
    rows: Loader, classes: int, world: World, *, collinear: bool = False
) -> tuple[Tensor, Tensor]:
    """Weights [classes, features] and biases [classes], whose scores are logits."""
    rows = _with_far_rows_lighter(rows) if collinear else rows
    sums = torch.zeros(classes, rows.features, dtype=torch.float64, device=rows.device)
    sizes = sums.new_zeros(classes)
    for x, labels, weight in _blocks(rows):
        sums += _sum_by_class(x if rows.sample_weight is None else x * weight, labels, classes)
        sizes += _sum_by_class(weight, labels, classes)[:, 0]
    sums, sizes = world.sum(sums.cpu()), world.sum(sizes.cpu())
    sizes = sizes.clamp(min=sizes[sizes > 0].min())  # a class may have no rows
    means = sums / sizes[:, None]

    some = rows.subset(sample(len(rows), max(FEWEST_ROWS, ROWS_PER_FEATURE * rows.features)))
    factor, _ = torch.linalg.cholesky_ex(_covariance(some, means, world, collinear))
    centre = means.mean(0)  # what all the classes share decides nothing, and would hide the rest
    weight = torch.cholesky_solve((means - centre).T, factor).T
    bias = sizes.log() - (weight * (means + centre)).sum(1) / 2
    return weight, bias - bias.mean()


def _with_far_rows_lighter(rows: Loader) -> Loader:
    """With no shrinking, a few giants would decide the covariance."""
    centre = _floats(rows.take(sample(len(rows), 256))).median(0).values
    distances = torch.cat([(x - centre).double().square().sum(1) for x, _, _ in _blocks(rows)])
    far = FAR * distances[distances > 0].median()
    shares = (far / distances).clamp(max=1).nan_to_num(1).numpy(force=True)
    return replace(rows, sample_weight=shares * rows.row_weights)


def _covariance(rows: Loader, means: Tensor, world: World, collinear: bool) -> Tensor:
    """Within the classes, shrunk towards a sphere by Ledoit and Wolf's estimate (2004).

    Not if the features are `collinear`: shrinking, or float32, would blur their small differences.
    """
    variances = _floats(rows.take(sample(len(rows), 256))).double().var(0, correction=0)
    spread = world.average(float(variances.mean())) or 1.0
    centres = means.to(rows.device)
    scatter = centres.new_zeros(rows.features, rows.features)
    fourth_powers = centres.new_zeros(())
    for x, labels, weight in _blocks(rows):
        # In units of the features' spread, so that float32 has room for the squares.
        offsets = (x - centres.to(x)[labels]).mul_(weight.sqrt() / spread**0.5)
        offsets = offsets.double() if collinear else offsets.float()
        with torch.autocast(rows.device.type, enabled=False):
            scatter += offsets.T @ offsets
        fourth_powers += torch.linalg.vector_norm(offsets, dim=1).double().pow(4).sum()
    count, identity = world.total(len(rows)), torch.eye(rows.features, device="cpu").double()
    measured = world.sum(scatter.cpu()) / count
    if collinear:
        ridge = IF_COLLINEAR
        if count < 3 * rows.features:  # so few rows underrate the noise in some directions
            step = math.ceil(rows.features / NOISE_BANDS)
            ridge += IF_FEW_ROWS * float(torch.linalg.eigvalsh(measured[::step, ::step]).median())
        return spread * (measured + ridge * identity)
    sphere = identity * measured.diagonal().mean()
    noise = (world.sum(fourth_powers.cpu()) / count - measured.square().sum()) / count
    share = (noise / (measured - sphere).square().sum()).nan_to_num(1).clamp(LEAST_SHRINKAGE, 1)
    # The last term keeps the weights finite where the classes have no scatter at all.
    return spread * (measured.lerp(sphere, share) + LEAST_SHRINKAGE * identity)


def _blocks(rows: Loader) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Features as floats, labels, and weights [rows, 1] whose mean is 1."""
    weights = torch.ones(len(rows), device="cpu")
    if rows.sample_weight is not None:
        weights = torch.from_numpy(rows.sample_weight / rows.sample_weight.mean())
    done = 0
    for x, labels in rows.blocks(SPARSE_ROWS if rows.sparse else len(rows)):
        x = _floats(x)
        yield x, torch.from_numpy(labels).to(x.device), weights[done : done + len(x), None].to(x)
        done += len(x)


def _floats(x: Any) -> Tensor:
    x = dense(x)
    return x if x.is_floating_point() else x.float()


def _sum_by_class(x: Tensor, labels: Tensor, classes: int) -> Tensor:
    sums = x.new_zeros(classes, x.shape[1])
    if x.is_cuda:  # each device has its own way to add in a fixed order
        return sums.index_put_((labels,), x, accumulate=True)
    return sums.index_add_(0, labels, x)
