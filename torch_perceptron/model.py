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
    return output + torch.where(z.isinf(), 0, score - z)  # adds 0, and carries the gradient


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
    device, dtype : optional
        As for `nn.Linear`.

    Examples
    --------
    >>> unit, x = Perceptron(2), torch.tensor([[1.0, 0.0], [0.0, 1.0]])
    >>> errors = unit.update(x, torch.tensor([0, 1]))
    >>> unit(x).tolist()
    [[0.0], [1.0]]
    """

    bias: nn.Parameter | None
    init: Init = "zeros"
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
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        Settings(activation=activation, init=init).check()
        if init == "lda":
            raise SettingError("init", "lda needs training rows, which a module does not have")
        self.activation, self.init = activation, init
        self.weight = nn.Parameter(torch.empty(units, in_features, device=device, dtype=dtype))
        self.register_parameter(
            "bias", nn.Parameter(self.weight.new_empty(units)) if bias else None
        )
        self.reset_parameters(generator)

    @property
    def in_features(self) -> int:
        return self.weight.shape[1]

    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """Forget what was learnt."""
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        if self.init == "uniform":
            nn.init.uniform_(self.weight, generator=generator)
        elif self.init == "normal":
            nn.init.normal_(self.weight, std=0.01, generator=generator)

    def score(self, x: Tensor) -> Tensor:
        """w·x + b: [..., features] → [..., units]."""
        if not isinstance(x, Tensor):
            raise InputError(f"x must be a tensor, not {type(x).__name__}; try torch.as_tensor(x)")
        if x.shape[-1:] != (self.in_features,):
            raise InputError(f"x must have shape [..., {self.in_features}], not {list(x.shape)}")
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
        rows, rate = x if x.ndim == 2 else x.reshape(len(e), x.shape[-1]), lr / max(1, len(e))
        self.weight.add_(rate * (e.T @ rows.to(e.dtype)))
        if self.bias is not None:
            self.bias.add_(rate * e.sum(0))
        if torch.is_autocast_enabled(x.device.type):
            torch.clear_autocast_cache()  # it holds a copy of the earlier weights
        return e

    def _target(self, target: Tensor | float, score: Tensor) -> Tensor:
        """0 or 1 for each score."""
        try:
            wanted, units = torch.as_tensor(target).to(score.device), score.shape[-1]
        except (TypeError, ValueError, RuntimeError) as problem:
            raise InputError(f"the target must be a tensor of numbers: {problem}") from None
        if units > 1 and wanted.numel() * units == score.numel():
            wanted = wanted.reshape(-1, 1) == torch.arange(units, device=score.device)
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
        return wanted.reshape(score.shape).to(score)

    def _rule(self, margin: float) -> Rule:
        return Rule(margin=margin, sigmoid=self.activation == "sigmoid")

    def extra_repr(self) -> str:
        units, features = self.weight.shape
        return f"{features}, {units=}, bias={self.bias is not None}, activation={self.activation!r}"
