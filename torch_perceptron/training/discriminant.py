"""Fisher's linear discriminant (1936), as first weights for the joint rule.

The rule is slow to learn which features vary together, and with few rows for each weight it keeps
much of their noise. Class means and one shared covariance give it a better place to begin.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from .distributed import World
from .loader import Loader
from .order import sample

ROWS_PER_FEATURE, FEWEST_ROWS = 32, 8192  # that the covariance is measured on
LEAST_SHRINKAGE = 1e-3


def discriminant(rows: Loader, classes: int, world: World) -> tuple[Tensor, Tensor]:
    """Weights [classes, features] and biases [classes], whose scores are logits."""
    sums = torch.zeros(classes, rows.features, dtype=torch.float64, device=rows.device)
    sizes = sums.new_zeros(classes)
    for x, labels, weight in _blocks(rows):
        sums += _sum_by_class(x if rows.sample_weight is None else x * weight, labels, classes)
        sizes += _sum_by_class(weight, labels, classes)[:, 0]
    sums, sizes = world.sum(sums.cpu()), world.sum(sizes.cpu())
    sizes = sizes.clamp(min=sizes[sizes > 0].min())  # a class may have no rows
    means = sums / sizes[:, None]

    some = rows.subset(sample(len(rows), max(FEWEST_ROWS, ROWS_PER_FEATURE * rows.features)))
    factor, _ = torch.linalg.cholesky_ex(_covariance(some, means, world))
    centre = means.mean(0)  # what all the classes share decides nothing, and would hide the rest
    weight = torch.cholesky_solve((means - centre).T, factor).T
    bias = sizes.log() - (weight * (means + centre)).sum(1) / 2
    return weight, bias - bias.mean()


def _covariance(rows: Loader, means: Tensor, world: World) -> Tensor:
    """Within the classes, shrunk towards a sphere by Ledoit and Wolf's estimate (2004)."""
    variances = rows.take(sample(len(rows), 256)).double().var(0, correction=0)
    spread = float(world.mean(variances.mean().cpu())) or 1.0
    centres = means.to(rows.device)
    scatter = centres.new_zeros(rows.features, rows.features)
    fourth_powers = centres.new_zeros(())
    for x, labels, weight in _blocks(rows):
        # In units of the features' spread, so that float32 has room for the squares.
        offsets = (x - centres.to(x)[labels]).mul_(weight.sqrt() / spread**0.5).float()
        with torch.autocast(rows.device.type, enabled=False):
            scatter += offsets.T @ offsets
        fourth_powers += torch.linalg.vector_norm(offsets, dim=1).double().pow(4).sum()
    count, identity = world.total(len(rows)), torch.eye(rows.features, device="cpu").double()
    measured = world.sum(scatter.cpu()) / count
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
    for x, labels in rows.blocks(len(rows)):
        x = x if x.is_floating_point() else x.float()
        yield x, torch.from_numpy(labels).to(x.device), weights[done : done + len(x), None].to(x)
        done += len(x)


def _sum_by_class(x: Tensor, labels: Tensor, classes: int) -> Tensor:
    sums = x.new_zeros(classes, x.shape[1])
    if x.is_cuda:  # each device has its own way to add in a fixed order
        return sums.index_put_((labels,), x, accumulate=True)
    return sums.index_add_(0, labels, x)
