"""Each option, declared once, for every front end. Importing this imports nothing heavy."""

import math
import re
from collections.abc import Iterable
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from tyro.conf import Suppress, arg

from .utils.errors import SettingError

Activation = Literal["step", "sigmoid"]
Init = Literal["zeros", "uniform", "normal"]
RANDOM_INITS = ("uniform", "normal")
Start = Literal[Init, "lda"]
Scheme = Literal["ovo", "ovr", "joint"]
PenaltyKind = Literal["l1", "l2", "elasticnet"]
Update = Literal["manual", "straight-through"]
Backend = Literal["auto", "torch", "numba", "triton"]
NO_HINT = arg(help_behavior_hint="")
# On by default, so the command line offers it as --no-NAME, and the help says what that does.
On = Annotated[bool, NO_HINT]
Columns = Annotated[tuple[str, ...], arg(metavar="COLUMN ..."), NO_HINT]

# What a stored run did about the options that its files do not name.
IF_UNNAMED = {"group_copies": False, "copies_by_class": False, "copies_of_few": False}


@dataclass(frozen=True)
class Group:
    def flat(self) -> dict[str, Any]:
        """The options by name, as JSON can hold them."""
        return {name: _plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Source(Group):
    """Where the data comes from."""

    dataset: str | None = None
    """mnist, fashion-mnist, kmnist, mnist-sample, iris, and, or, nand, xor, l-vs-7, or a path."""
    label: str | None = None
    """The label column's name or number (from 1), or a .npy file of labels."""
    header: Literal["yes", "no"] | None = None
    """Does the table's first row name its columns? None: judged from the rows."""
    delimiter: str | None = None
    """The character between a table's cells, or tab or space. None: judged from the rows."""
    data_dir: Path | None = None
    """Where downloads are kept. None: $TORCH_PERCEPTRON_DATA, or the user's cache folder."""
    mirror: str | None = None
    """Download from this address instead of the usual ones."""

    def check(self) -> None:
        if self.header not in (None, "yes", "no"):
            raise SettingError("header", f"must be yes or no, not {self.header!r}")
        if self.delimiter is not None and not re.fullmatch(
            r"tab|space|\\t|[\t -!#-~]", self.delimiter
        ):
            raise SettingError(
                "delimiter", f"must be one character, tab or space, not {self.delimiter!r}"
            )
        if self.mirror is not None and not self.mirror.startswith(("http://", "https://", "file:")):
            raise SettingError("mirror", f"must be an http(s) or file URL, not {self.mirror!r}")


@dataclass(frozen=True)
class DataOptions(Source):
    """What to learn. With no --dataset: MNIST, or its bundled sample if that cannot be had."""

    digits: Annotated[
        tuple[str, ...], arg(aliases=["--classes"], metavar="A B ...|all"), NO_HINT
    ] = ()
    """The classes to tell apart. By default 0 and 1 on MNIST, and all elsewhere."""
    features: Columns = ()
    """The columns to learn from, by name or number. By default all that can teach."""
    exclude: Columns = ()
    """Columns to leave out."""
    categorical: Columns = ()
    """Columns to take as categories, such as codes that are written as numbers."""
    text: Columns = ()
    """Columns to take as running text."""
    group: str | None = None
    """A column such as a patient's number, whose rows are held out together and not learnt from."""
    ngrams: int = 1
    """Learn from runs of up to this many words."""
    characters: Literal["yes", "no"] | None = None
    """Learn from runs of characters too? None: where many words occur only once, as names do."""
    kind: Literal["images", "table"] | None = None
    """What rows are: pixels or listed images, or a table. None: judged from the file."""
    test: Path | None = None
    """A second file or folder to test on."""
    holdout: float | None = None
    """Share of the rows to test on when the data has no test rows. None: 0.2."""
    group_copies: On = True
    """Switch off keeping a row and its copies on the same side when rows are held out."""
    copies_by_class: Suppress[bool] = True  # off in stored runs that were split without it
    copies_of_few: Suppress[bool] = True  # likewise
    standardize: On = True
    """Switch off scaling features, and the pixels of faint images, to a common size."""

    def check(self) -> None:
        super().check()
        check_number("holdout", self.holdout, zero=True, below=1)
        check_whole("ngrams", self.ngrams, 1, 5)
        if self.characters not in (None, "yes", "no"):
            raise SettingError("characters", f"must be yes or no, not {self.characters!r}")
        if self.kind not in (None, "images", "table"):
            raise SettingError("kind", f"must be images or table, not {self.kind!r}")


@dataclass(frozen=True)
class Settings(Group):
    """The model, how it learns, and where."""

    model: Literal["perceptron", "mlp"] = "perceptron"
    """The perceptron, or a multilayer network as a yardstick."""
    association: bool = False
    """Put a fixed layer of association units between the features and the perceptron."""
    filters: int = 64
    """The size of the association layer for images."""
    activation: Activation = "step"
    """What turns a score into an output."""
    init: Start | None = None
    """Initial weights: zero, uniform in [0, 1), normal with deviation 0.01, or Fisher's
    discriminant. None: zero, or the discriminant for collinear features and for embeddings in
    many classes."""
    weights: tuple[float, ...] | None = None
    """Initial weights by hand: one per feature, then the bias if it is not 0."""
    bias: On = True
    """Switch off the bias."""
    bias_input: float | None = None
    """The constant input whose weight is the bias. None: 1, or one that suits the rows."""
    multiclass: Scheme | None = None
    """A unit per pair of classes, or per class, alone or competing. None: what suits the data."""
    update: Update = "manual"
    """Apply the rule directly, or get the same update from autograd."""
    epochs: int | None = None
    """Most passes. None: about 10, more on small data and fewer on large; 20 for the MLP."""
    lr: float | None = None
    """Learning rate. None: one that suits the model and the data."""
    batch_size: int | None = None
    """Rows per update; 1 is Rosenblatt's rule. None: 32; 1 for photos, more for many classes."""
    margin: float | None = None
    """Also learn from rows that are right by no more than this. None: from the data."""
    class_weight: Literal["balanced"] | None = None
    """Let each class count the same, however few rows it has."""
    penalty: PenaltyKind | None = None
    """Shrink the weights. l1 and elasticnet set many to exactly 0."""
    alpha: float | None = None
    """The penalty's strength. None: from the data, or 0.0001 at batch size 1."""
    l1_ratio: float = 0.15
    """The share of l1 in elasticnet."""
    average: On = True
    """Switch off averaging, and keep the last weights instead of their mean over all steps."""
    shuffle: On = True
    """Switch off shuffling, and show the rows in their own order."""
    seed: int = 0
    """Fixes the row order, the held-out rows and any random weights."""
    loss_threshold: float | None = None
    """Stop once an epoch's loss is at most this."""
    validation: float | None = None
    """Share of the training rows to hold out and score after each epoch."""
    patience: int | None = None
    """Stop after this many epochs without a better validation accuracy (or else, loss)."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    backend: Backend = "auto"
    """Plain torch, the Numba CPU kernel or the Triton GPU kernel."""

    def check(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                listed = ", ".join(choice for choice in choices if choice)
                raise SettingError(name, f"must be one of {listed}, not {getattr(self, name)!r}")
        for name in ("bias", "average", "shuffle"):
            if getattr(self, name) not in (True, False):
                raise SettingError(name, f"must be True or False, not {getattr(self, name)!r}")
        for name in ("epochs", "batch_size", "patience"):
            check_whole(name, getattr(self, name), 1, 2**31 - 1)
        check_whole("filters", self.filters, 1, 2048)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_number("lr", self.lr)
        if self.lr is not None and not 1e-30 <= self.lr <= 1e30:
            raise SettingError("lr", f"must be from 1e-30 to 1e30, not {self.lr!r}")
        check_number("margin", self.margin, zero=True)
        check_number("loss_threshold", self.loss_threshold, zero=True)
        check_number("validation", self.validation, below=1)
        check_number("bias_input", self.bias_input, below=1e30)
        check_number("alpha", self.alpha, zero=True)
        if not (isinstance(self.l1_ratio, Real) and 0 <= float(self.l1_ratio) <= 1):
            raise SettingError("l1_ratio", f"must be from 0 to 1, not {self.l1_ratio!r}")
        check_device(self.device)
        if self.multiclass == "joint" and self.activation == "sigmoid":
            raise SettingError("multiclass", "joint does not apply to sigmoid units")
        if self.margin and self.activation == "sigmoid":
            raise SettingError("margin", "does not apply to a sigmoid unit")
        if self.weights is not None and self.init not in (None, "zeros"):
            raise SettingError("weights", f"cannot be combined with {self.init} initial weights")
        if not all(map(math.isfinite, self.weights or ())):
            raise SettingError("weights", "must be finite numbers")
        if self.update == "straight-through" and self.backend not in ("auto", "torch"):
            raise SettingError("backend", f"{self.backend} has no autograd for straight-through")


@dataclass(frozen=True)
class Output(Group):
    """Where the run goes."""

    logdir: Path | None = Path("runs")
    """The folder that holds the runs."""
    run_name: str | None = None
    """This run's folder, which must be new. None: the options, the data and the time."""
    resume: Annotated[Path | None, arg(metavar="RUN")] = None
    """Go on from that run, with its options, into a new one. --epochs is the total."""
    trace: bool = False
    """Print each row's score, verdict and new weights (tiny data sets only)."""

    def check(self) -> None:
        name = self.run_name
        if name is not None and (name in ("", "..") or Path(name).name != name):
            raise SettingError("run_name", f"must be a plain folder name, not {name!r}")


@dataclass(frozen=True)
class Options:
    """Train a perceptron, and log it for TensorBoard."""

    data: DataOptions = field(default_factory=DataOptions)
    learning: Settings = field(default_factory=Settings)
    output: Output = field(default_factory=Output)

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        """From values by name, in the forms that Python callers and JSON have."""
        rest, groups = dict(given), list[Any]()
        for group in (DataOptions, Settings, Output):
            own = {f.name: _typed(f, rest.pop(f.name)) for f in fields(group) if f.name in rest}
            groups.append(group(**own))
            groups[-1].check()
        for name in rest:
            raise SettingError(name, "is not an option")
        return cls(*groups)

    def flat(self) -> dict[str, Any]:
        return self.data.flat() | self.learning.flat() | self.output.flat()

    def check_given(self, names: Iterable[str]) -> None:
        """An option that was given must have an effect, even if it only repeats a default."""
        for name in sorted(names):
            if self.learning.model == "mlp" and name in PERCEPTRON_ONLY.split():
                spelled = f"no_{name}" if name in ("bias", "average") else name
                raise SettingError(spelled, "does not apply to --model mlp")
            if name == "bias_input" and not self.learning.bias:
                raise SettingError("bias_input", "does not apply with --no-bias")
            if name == "alpha" and not self.learning.penalty:
                raise SettingError("alpha", "applies only with --penalty")
            if name == "l1_ratio" and self.learning.penalty != "elasticnet":
                raise SettingError("l1_ratio", "applies only with --penalty elasticnet")
            if name == "filters" and not self.learning.association:
                raise SettingError("filters", "applies only with --association")


def _typed(option: Field[Any], value: Any) -> Any:
    if value is not None and option.name in ("data_dir", "test", "logdir", "resume"):
        if not isinstance(value, str | PathLike):
            raise SettingError(option.name, f"must be a path, not a {type(value).__name__}")
        return Path(value)
    if value is not None and option.default == ():  # one name or number, or several
        return tuple(map(str, [value] if isinstance(value, str | Integral) else value))
    if value is not None and option.name in ("dataset", "label", "group", "device"):
        return str(value)
    if isinstance(value, bool) and option.name == "header":
        return "yes" if value else "no"
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers
        value = value.tolist()
    return tuple(value) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    return list(value) if isinstance(value, tuple) else value


PERCEPTRON_ONLY = (
    "activation init weights bias bias_input multiclass update margin average backend "
    "association filters trace penalty alpha l1_ratio"
)
_CHOICES = {
    "model": ("perceptron", "mlp"),
    "activation": get_args(Activation),
    "init": (None, *get_args(Start)),
    "multiclass": (None, *get_args(Scheme)),
    "penalty": (None, *get_args(PenaltyKind)),
    "class_weight": (None, "balanced"),
    "update": get_args(Update),
    "backend": get_args(Backend),
}


def check_whole(name: str, value: object, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise SettingError(name, f"must be a whole number from {least} to {most:,}, not {value!r}")


def check_number(name: str, value: object, *, zero: bool = False, below: float = math.inf) -> None:
    if value is None or (zero and value == 0):
        return
    if not (isinstance(value, Real) and 0 < float(value) < below):
        lower = "of 0 or more" if zero else "above 0"
        upper = f" and below {below}" if below < math.inf else ""
        raise SettingError(name, f"must be a finite number {lower}{upper}, not {value!r}")


def check_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", name):
        raise SettingError("device", f"must be auto, cpu, cuda or cuda:N, not {name!r}")
