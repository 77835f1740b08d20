"""The perceptron as a torch module, and the step that lets autograd train it."""

import torch
from torch import Tensor, nn

from .rule import Batch, Rule, error
from .settings import Activation, Init, Settings
from .utils.errors import InputError, SettingError


def fire(score: Tensor, target: Tensor | None, rule: Rule) -> Tensor:
    """The unit's output, with its derivative by the score taken as 1 (straight-through).

    With a target, a score of 0 or one inside the margin gives the wrong output, so it is learnt.
    """
    z = score.detach()
    if rule.sigmoid:
        output = torch.sigmoid(rule.gain * z)
    elif rule.joint and target is not None:
        output = target - error(z, 2 * target - 1, rule)
    elif target is None:
        output = (z > 0).to(z.dtype)
    else:
        beyond = z - rule.margin * (2 * target - 1) if rule.margin else z
        output = torch.heaviside(beyond, 1 - target)
    return output + (score - z)  # adds exactly 0, and carries the gradient


def straight_through(weights: Tensor, batch: Batch, rule: Rule) -> tuple[Tensor, Tensor]:
    """`rule.manual` by autograd: the change is minus the gradient of half the squared error."""
    target = (batch.sign + 1) / 2
    if torch.is_inference_mode_enabled():  # its tensors cannot enter a graph, but their copies can
        with torch.inference_mode(False):
            return straight_through(weights.clone(), Batch(*(t.clone() for t in batch)), rule)
    with torch.enable_grad():
        weights = weights.detach().requires_grad_()
        score = nn.functional.linear(batch.x, weights)
        loss = nn.functional.mse_loss(fire(score, target, rule), target, reduction="none")
        counts = batch.sample_weight * batch.sign.abs()  # 0 where a unit ignores the row
        (change,) = torch.autograd.grad(loss, weights, grad_outputs=-0.5 * counts)
    return score.detach(), change


class Perceptron(nn.Module):
    """`units` linear threshold units over the same inputs; one by default.

    Train it with any optimiser on the squared error of `forward`, by hand with `update`, or on
    the compiled kernels with `torch_perceptron.fit`.

    Parameters
    ----------
    in_features : int
    units : int, default 1
    bias : bool, default True
    activation : "step" or "sigmoid", default "step"
    init : "zeros", "uniform" in [0, 1) or "normal" with deviation 0.01; default "zeros"
    generator : torch.Generator, optional
        Draws the random initial weights.
    dtype : torch.dtype, optional

    Examples
    --------
    >>> unit, x = Perceptron(2), torch.tensor([[1.0, 0.0], [0.0, 1.0]])
    >>> errors = unit.update(x, torch.tensor([0, 1]))
    >>> unit(x).tolist()
    [[0.0], [1.0]]
    """

    bias: nn.Parameter | None
    in_pairs = False  # True for the head of a one-vs-one model, whose units are not classes

    def __init__(
        self,
        in_features: int,
        units: int = 1,
        *,
        bias: bool = True,
        activation: Activation = "step",
        init: Init = "zeros",
        generator: torch.Generator | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        Settings(activation=activation, init=init).check()
        if init == "lda":
            raise SettingError("init", "lda needs training rows, which a module does not have")
        self.activation = activation
        weight = torch.zeros(units, in_features, dtype=dtype)
        if init == "uniform":
            weight.uniform_(generator=generator)
        elif init == "normal":
            weight.normal_(std=0.01, generator=generator)
        self.weight = nn.Parameter(weight)
        self.register_parameter("bias", nn.Parameter(weight.new_zeros(units)) if bias else None)

    def score(self, x: Tensor) -> Tensor:
        """w·x + b: [..., features] → [..., units]."""
        features = self.weight.shape[1]
        if not isinstance(x, Tensor):
            raise InputError(f"x must be a tensor, not {type(x).__name__}; try torch.as_tensor(x)")
        if x.shape[-1:] != (features,):
            raise InputError(f"x must have shape [..., {features}], not {list(x.shape)}")
        return nn.functional.linear(x.to(self.weight.dtype), self.weight, self.bias)

    def forward(self, x: Tensor, target: Tensor | None = None, margin: float = 0.0) -> Tensor:
        """Outputs [..., units]. In training, pass the `target` so that ties count as mistakes.

        A target is 0 or 1 for each row and unit or, with several units, each row's class index.
        """
        score = self.score(x)
        return fire(
            score, None if target is None else self._target(target, score), self._rule(margin)
        )

    @torch.no_grad()
    def update(
        self, x: Tensor, target: Tensor | float, lr: float = 1.0, margin: float = 0.0
    ) -> Tensor:
        """One manual update from a row or a batch. Returns the errors [batch, units]."""
        score = self.score(x).reshape(-1, len(self.weight))
        e = error(score, 2 * self._target(target, score) - 1, self._rule(margin))
        self.weight.add_(lr / len(e) * (e.T @ x.reshape(len(e), -1).to(e.dtype)))
        if self.bias is not None:
            self.bias.add_(lr / len(e) * e.sum(0))
        return e

    def _target(self, target: Tensor | float, score: Tensor) -> Tensor:
        """0 or 1 for each score."""
        try:
            wanted, units = torch.as_tensor(target).to(score), score.shape[-1]
        except (TypeError, ValueError, RuntimeError) as problem:
            raise InputError(f"the target must be a tensor of numbers: {problem}") from None
        if units > 1 and wanted.numel() * units == score.numel():
            wanted = (wanted.reshape(-1, 1) == torch.arange(units, device=score.device)).to(score)
            fits, rule = wanted.sum(1) == 1, f"a class index from 0 to {units - 1}"
        elif wanted.numel() == score.numel() and (units == 1 or wanted.shape[-1] == units):
            fits, rule = (wanted == 0) | (wanted == 1), "0 or 1"
        else:
            shape = list(score.shape)
            raise InputError(
                f"the target must have shape {shape[:-1]} or {shape}, not {list(wanted.shape)}"
            )
        if not torch.compiler.is_compiling() and not fits.all():
            raise InputError(f"each target must be {rule}")
        return wanted.reshape(score.shape)

    def _rule(self, margin: float) -> Rule:
        return Rule(margin=margin, sigmoid=self.activation == "sigmoid")

    def extra_repr(self) -> str:
        units, features = self.weight.shape
        return f"{features}, {units=}, bias={self.bias is not None}, activation={self.activation!r}"
