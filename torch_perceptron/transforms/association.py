"""Rosenblatt's association units: a fixed layer between the pixels and the units that learn.

An image is set upright, then matched against small filters. A unit reports the best match of one
filter, or of its negative, in one region, as far as that beats the other filters there. Every sum
is a whole number that float32 holds exactly, so all devices compute the same bytes.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ..data.schema import Schema
from ..training.loader import Loader
from ..utils import limits
from ..utils.text import Numbered
from .chain import Names, Transform

SIDE = 7  # of a filter
CELLS = 6  # along an edge; a region is 2×2 cells, and regions overlap
WHITENING_FLOOR = 0.5  # as a share of the mean variance: weaker directions are not boosted
RESPONSES_AT_ONCE = {"cpu": 2**21, "cuda": 2**27}  # to fit a cache, and to fill a GPU


class Association(Transform):
    """uint8 images [rows, pixels] → uint8 features [rows, out_features]."""

    name, stored = "association", ("filters", "gain")
    filters: Tensor  # int8 [filters, colours, 7, 7]
    gain: Tensor  # brings all but the strongest 0.1% of responses into a byte

    def __init__(self, image_shape: tuple[int, ...], filters: int) -> None:
        super().__init__()
        height, width, *colours = image_shape
        self.shape = (height, width, colours[0] if colours else 1)
        self.padding = tuple(max(1, (SIDE + 2 - side) // 2) for side in (height, width))
        self.places = [
            s + 2 * p - SIDE + 1 for s, p in zip(image_shape, self.padding, strict=False)
        ]
        self.cell = [max(1, places // CELLS) for places in self.places]
        self.regions = [p // c - 1 for p, c in zip(self.places, self.cell, strict=True)]
        self.out_features = self.regions[0] * self.regions[1] * 2 * filters
        shape = (filters, self.shape[2], SIDE, SIDE)
        limits.check(self.out_features, limits.FEATURES, "association units")
        self.filters = torch.zeros(shape, dtype=torch.int8)

    @classmethod
    def restore(cls, schema: Schema, tensors: dict[str, Tensor]) -> Self:
        layer = cls(schema.image_shape or (), len(tensors["filters"]))
        layer._buffers.update(tensors)
        return layer

    def fit(self, rows: Loader, seed: int) -> None:
        """Cut the filters from some training images. Their labels play no part."""
        most = max(8, 400_000 // (self.shape[0] * self.shape[1]))
        x = rows.sample(most).resident.x
        down, across = self.padding
        images = nn.functional.pad(self._upright(x), (across, across, down, down))
        windows = images.unfold(2, SIDE, 1).unfold(3, SIDE, 1).permute(0, 2, 3, 1, 4, 5)  # a view
        generator, places = torch.Generator().manual_seed(seed), windows.shape[:3]
        drawn = torch.randint(places.numel(), (50_000,), generator=generator)
        patches = windows[np.unravel_index(drawn.numpy(), places)].flatten(1)
        total = patches.sum(1, keepdim=True)
        patches = patches.mul_(patches.shape[1]).sub_(total).double()  # zero mean, yet whole
        contrast = torch.einsum("pi,pi->p", patches, patches)
        patches = patches[contrast >= contrast.median()]

        # Whitening makes a filter answer to what is special about its patch.
        covariance = patches.T @ patches / len(patches)
        floor = WHITENING_FLOOR * covariance.diagonal().mean() + 1
        covariance.diagonal().add_(floor)
        filters = torch.linalg.solve(covariance, patches[: len(self.filters)].T).T
        filters = nn.functional.normalize(filters, dim=1)
        self.filters = (127 * filters).round().to(torch.int8).reshape(self.filters.shape)
        responses = torch.cat([self._responses(part) for part in self._chunks(x[:200])]).flatten()
        strong = responses.topk(len(responses) - int(0.999 * len(responses)) + 1).values[-1]
        self.gain = 255**2 / strong.clamp(min=1).float()

    def names(self, before: Names, schema: Schema) -> Names:
        return [Numbered("unit ", 1, self.out_features)]

    def forward(self, x: Tensor) -> Tensor:
        def as_bytes(chunk: Tensor) -> Tensor:
            level = (self._responses(chunk) * self.gain).clamp_(0, 255**2).floor_()
            return level.add_(0.5).sqrt_().to(torch.uint8)  # the half keeps roots off whole numbers

        return torch.cat([as_bytes(chunk) for chunk in self._chunks(x)])

    def _responses(self, x: Tensor) -> Tensor:
        """int32 [rows, regions × 2 × filters]."""
        last = torch.channels_last
        images, filters = self._upright(x), self.filters.float()
        images, filters = images.to(memory_format=last), filters.to(memory_format=last)
        with torch.autocast(x.device.type, enabled=False):  # half precision would round the sums
            matches = nn.functional.conv2d(images, filters, padding=self.padding)
        matches = matches.permute(0, 2, 3, 1)  # [rows, height, width, filters]
        (down, across), (tall, wide) = self.regions, self.cell
        cells = matches[:, : (down + 1) * tall, : (across + 1) * wide]
        cells = cells.unflatten(1, (-1, tall)).unflatten(3, (-1, wide))
        best = torch.cat([cells.amax(2).amax(3), -cells.amin(2).amin(3)], -1)
        best = torch.maximum(best[:, :-1], best[:, 1:])
        best = torch.maximum(best[:, :, :-1], best[:, :, 1:])
        best = best.round_().int()  # some convolution algorithms are off by a rounding error
        return (best - (best.sum(-1, keepdim=True) // best.shape[-1]).int()).flatten(1)

    def _upright(self, x: Tensor) -> Tensor:
        """Shear each image sideways so that its ink does not slant: [rows, colours, h, w]."""
        height, width, colours = self.shape
        images = x.reshape(-1, height, width, colours).float()
        row = torch.arange(height, device=x.device, dtype=torch.float64) - (height - 1) / 2
        column = torch.arange(width, device=x.device, dtype=torch.float64)
        ink = images.sum(3).double()
        per_row, leaning = ink.sum(2), ink @ column  # each [rows, height]
        mass, lowness = per_row.sum(1), per_row @ row
        covariance = mass * (leaning @ row) - lowness * leaning.sum(1)
        variance = mass * (per_row @ row.square()) - lowness.square()
        slant = (covariance / variance.clamp(min=1)).clamp(-1, 1)

        sixteenths = (16 * slant[:, None] * row).round().long()[:, :, None, None]
        source = torch.arange(width + 1, device=x.device)[:, None] + sixteenths // 16
        shifted = images.gather(2, source.clamp_(0, width - 1).expand(-1, -1, -1, colours))
        blended = torch.lerp(shifted[:, :, :-1], shifted[:, :, 1:], (sixteenths % 16) / 16)
        return blended.round_().permute(0, 3, 1, 2)

    def _chunks(self, x: Tensor) -> tuple[Tensor, ...]:
        if torch.compiler.is_compiling():  # an exported graph takes any number of rows at once
            return (x,)
        per_image = self.places[0] * self.places[1] * len(self.filters)
        return x.split(max(1, RESPONSES_AT_ONCE["cuda" if x.is_cuda else "cpu"] // per_image))

    def in_the_image(self, values: np.ndarray) -> np.ndarray:
        """Spread a value per feature [n, out_features] over the pixels it sees: [n, h, w]."""
        by_region = values.reshape(len(values), *self.regions, -1).sum(3)
        reach = []
        for side, count, cell, pad in zip(
            self.shape, self.regions, self.cell, self.padding, strict=False
        ):
            centres = (np.arange(count) + 1) * cell + SIDE / 2 - pad - 1
            reach.append(np.exp(-2 * ((np.arange(side)[:, None] - centres) / (1.3 * cell)) ** 2))
        return reach[0] @ by_region @ reach[1].T
