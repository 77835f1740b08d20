"""The yardstick: a multilayer perceptron, trained by backpropagation under the same `Trainer`."""

import math
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..kernels import Backend, Examples
from ..kernels.graphs import Graph
from ..settings import Settings
from ..utils import limits
from ..utils.arrays import CPU, Array, as_rows, dense, send, slices, take
from .distributed import World
from .facts import usual_epochs
from .loader import Loader
from .multiclass import ClassMap
from .snapshot import Snapshot, parameters_of

HIDDEN = (256, 256)
DROPOUT = 0.45


class MLP(nn.Module):
    """features → 256 → 256 → classes, with ReLU and dropout."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        limits.check(features * HIDDEN[0], limits.WEIGHTS, "weights")
        sizes = (features, *HIDDEN, classes)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x).relu_()
            x = x * _dropout_mask(x) if self.training else x
        return last(x)

    def score(self, x: Tensor) -> Tensor:
        return self(x)


def _dropout_mask(x: Tensor) -> Tensor:
    """Four decisions from each 64-bit draw. With `nn.Dropout`, training takes a quarter longer."""
    bits = x.new_empty(*x.shape[:-1], x.shape[-1] // 4, dtype=torch.int64)
    noise = bits.random_(-(2**63), None).view(torch.int16)
    return (noise >= round(DROPOUT * 2**16) - 2**15).to(x.dtype).mul_(1 / (1 - DROPOUT))


class MLPSnapshot(Snapshot):
    @property
    def block_rows(self) -> int:
        return min(4096, super().block_rows)

    @torch.no_grad()
    def scores(self, x: Array) -> np.ndarray:
        rows = dense(as_rows(x))
        return self.head().to(rows.device).eval()(rows.double() / self.divisor).cpu().numpy()

    def predict(self, x: Array) -> np.ndarray:
        parts = slices(x.shape[0], self.block_rows)
        return np.concatenate([self.choose(self.scores(x[part])) for part in parts])

    def _empty_head(self) -> nn.Module:
        return MLP(self.parameters["layers.0.weight"].shape[1], self.class_map.classes)


class Backprop:
    """Adam on cross-entropy. The rate falls along a half cosine, and then starts again.

    The cosine's length depends on the rows and not on `epochs`, so a run can be extended exactly.
    """

    backend = Backend("torch")

    def __init__(
        self, settings: Settings, class_map: ClassMap, rows: Loader, divisor: float, world: World
    ) -> None:
        assert settings.lr and settings.batch_size
        self.lr, self.batch_size, self.seed = settings.lr, settings.batch_size, settings.seed
        self.class_map, self.divisor, self.world = class_map, divisor, world
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.network = MLP(rows.features, class_map.classes).to(rows.device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)
        self.size = sum(parameter.numel() for parameter in self.network.parameters())
        self.rows_done = 0
        self.cycle = max(20, usual_epochs(world.total(len(rows)))) * len(rows)
        self._graph: Graph | None = None

    def __copy__(self) -> "Backprop":
        return deepcopy(self, {id(self._graph): None})  # a graph trains the tensors that it saw

    def state_dict(self) -> dict[str, Any]:
        moments = {str(index): part for index, part in self.optimizer.state_dict()["state"].items()}
        return {"network": self.network.state_dict(), "adam": moments, "rows": self.rows_done}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["network"])
        moments = {int(index): part for index, part in saved["adam"].items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.rows_done, self._graph = saved["rows"], None

    def learn(self, examples: Examples, order: Tensor) -> Tensor:
        device, total = order.device, torch.zeros((), device=order.device)
        with (
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),  # it would keep casts of stale weights
            torch.random.fork_rng(devices=[device] if order.is_cuda else []),
        ):
            generators = torch.cuda.default_generators
            generator = generators[device.index] if order.is_cuda else torch.default_generator
            generator.manual_seed(hash((self.seed, self.world.rank, self.rows_done)))  # for dropout
            batches = order.split(self.batch_size) if len(order) else ()
            for index, rate in enumerate(self._rates(len(order), device)):
                batch = batches[index]
                x = dense(take(examples.x, batch)).float()
                inputs = [rate, x, take(examples.labels, batch)]
                if examples.sample_weight is not None:
                    inputs.append(examples.sample_weight[batch].float())
                is_full = len(batch) == self.batch_size
                if order.is_cuda and is_full and index > 0 and not self._graph:  # after a warm-up
                    self._graph = Graph(self._step, *inputs)
                total += (self._graph if self._graph and is_full else self._step)(*inputs)
                self.rows_done += len(batch)
        return total

    def _rates(self, rows: int, device: torch.device) -> Any:
        """One for each batch of the next rows. A graph can only read its rate from a tensor."""
        starts = range(self.rows_done, self.rows_done + rows, self.batch_size)
        angles = (math.pi * (start % self.cycle) / self.cycle for start in starts)
        rates = [self.lr * (1 + math.cos(angle)) / 2 for angle in angles]
        if device == CPU:
            return rates
        return send(torch.tensor(rates, dtype=torch.float32, device="cpu"), device)

    def _step(self, rate: Any, x: Tensor, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        """Returns the batch's summed loss."""
        logits = self.network(x.mul_(1 / self.divisor))
        if weight is None:
            loss = nn.functional.cross_entropy(logits, labels)
        else:
            loss = (nn.functional.cross_entropy(logits, labels, reduction="none") * weight).mean()
        recording = x.is_cuda and torch.cuda.is_current_stream_capturing()
        self.optimizer.param_groups[0].update(lr=rate, capturable=recording)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach() * len(x)

    def finish_epochs(self, stats: Tensor, rows: int) -> list[tuple[list[int], float]]:
        for parameter in self.network.parameters():
            parameter.data.copy_(self.world.mean(parameter.data))
        sound = torch.stack([part.isfinite().all() for part in self.network.parameters()]).all()
        loss = torch.where(sound, self.world.sum(stats), math.nan)
        return [([rows], float(loss) / rows)]  # every row moves the weights

    def snapshot(self, *, averaged: bool = True) -> Snapshot:
        parameters = {name: values.copy() for name, values in parameters_of(self.network).items()}
        return MLPSnapshot(parameters, self.class_map, self.divisor)
