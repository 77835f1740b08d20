"""A head's weights at one moment, and the compiled path from features to a class.

Validation, reports, the estimator and a trained model all predict through it. Its definition in
plain torch is `Classifier.classify`.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..kernels import scoring, votes
from ..model import Perceptron
from ..settings import Activation
from ..utils.arrays import GPU_BLOCK, Array, as_rows, is_on_gpu, send, slices
from .multiclass import ClassMap

SCORES_AT_ONCE = 2**21


@dataclass
class Snapshot:
    parameters: dict[str, np.ndarray]  # the head's state dict
    class_map: ClassMap
    divisor: float = 1.0  # a feature counts as its value / divisor
    activation: Activation = "step"

    @property
    def block_rows(self) -> int:
        return max(1, SCORES_AT_ONCE // self.class_map.units)

    def head(self) -> nn.Module:
        """A float64 module over these weights, which it shares."""
        with torch.device("meta"):
            head = self._empty_head()
        weights = {name: torch.from_numpy(values) for name, values in self.parameters.items()}
        head.load_state_dict(weights, assign=True)
        return head.double()

    def scores(self, x: Array) -> np.ndarray:
        """float64 [rows, units]."""
        scores = scoring.scores(x, self.parameters["weight"])
        scores /= self.divisor
        scores += self.parameters["bias"]
        return scores

    def decision(self, scores: np.ndarray) -> np.ndarray:
        """A lone unit's score [rows]; otherwise `ClassMap.decision` [rows, classes]."""
        if self.class_map.units == 1:
            return scores[:, 0]
        if not self.class_map.paired:
            return scores
        if not votes.is_worth_counting(scores):
            return self.class_map.decision(torch.from_numpy(scores)).numpy()
        return votes.count(scores, self.class_map.classes)[0]

    def choose(self, scores: np.ndarray) -> np.ndarray:
        """Each row's class, as an index."""
        decision = self.decision(scores)
        return (decision > 0).astype(np.int64) if decision.ndim == 1 else decision.argmax(1)

    def logits(self, scores: np.ndarray) -> Tensor:
        if self.class_map.paired and self.class_map.units > 1 and votes.is_worth_counting(scores):
            return torch.from_numpy(votes.count(scores, self.class_map.classes)[1])
        return self.class_map.logits(torch.from_numpy(scores))

    def predict(self, x: Array) -> np.ndarray:
        """`choose(scores(x))`, in bounded memory."""
        if is_on_gpu(x):
            return self._predict_on_gpu(x.detach())
        if x.shape[0] <= self.block_rows:
            return self._predict(x)
        return np.concatenate([self._predict(x[at]) for at in slices(x.shape[0], self.block_rows)])

    def _predict(self, x: Array) -> np.ndarray:
        weight, bias = self.parameters["weight"], self.parameters["bias"] * self.divisor
        if not self.class_map.paired:
            return scoring.best_unit(x, weight, bias)
        if not votes.is_worth_searching(x, weight):
            return self.choose(self.scores(x))
        found = votes.unbeaten(x, weight, bias, *self.class_map.own_units)
        if len(rest := np.flatnonzero(found < 0)):
            found[rest] = self.choose(self.scores(x[rest]))
        return found

    def _predict_on_gpu(self, x: Tensor) -> np.ndarray:
        """The weights go there once, and only the answers come back."""
        weight = send(as_rows(self.parameters["weight"]), x.device).double()
        bias = send(as_rows(self.parameters["bias"]), x.device).double()
        blocks = x.split(max(1, GPU_BLOCK // max(weight.shape)))
        scores = ((block.double() @ weight.T).div_(self.divisor).add_(bias) for block in blocks)
        return torch.cat([self.class_map.decision(part).argmax(1) for part in scores]).cpu().numpy()

    def _empty_head(self) -> nn.Module:
        units, features = self.parameters["weight"].shape
        head = Perceptron(features, units, activation=self.activation)
        head.in_pairs = self.class_map.paired and units > 1
        return head


def parameters_of(head: nn.Module) -> dict[str, np.ndarray]:
    """On the CPU these are views, which follow the module, except of half precision."""
    return {
        name: (values.double() if values.itemsize < 4 else values).numpy(force=True)
        for name, values in head.named_parameters()
    }
