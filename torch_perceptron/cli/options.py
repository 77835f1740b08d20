"""The options of the commands that take a model. Importing this imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from ..settings import Columns, Source


@dataclass(frozen=True)
class Saved:
    model: Positional[Path]
    """A run's folder, or its model file."""


@dataclass(frozen=True)
class Evaluate(Saved):
    """Score a model. With no --dataset: on the test rows of the data that it was trained on."""

    data: Source
    json: bool = False
    """Print the figures as JSON."""
    device: str = "cpu"
    """auto, cpu, cuda or cuda:N."""


@dataclass(frozen=True)
class Predict(Saved):
    """Write CSV to standard output: a prediction and its confidence for each row or image."""

    inputs: Annotated[Positional[tuple[Path, ...]], arg(metavar="INPUT...")]
    """Tables, .npy or .npz arrays, LIBSVM files, images, text files, or folders of them."""
    label: str | None = None
    """A label column to pass over, by name or number, where that is not plain."""
    keep: Columns = ()
    """Columns to copy from the input, such as an identifier to join the answers on."""
    probabilities: bool = False
    """Add a column for each class, with its probability."""
    header: Literal["yes", "no"] | None = None
    """Does the table's first row name its columns? None: judged from the rows."""
    delimiter: str | None = None
    """The character between a table's cells, or tab or space. None: judged from the rows."""
    save_inputs: Path | None = None
    """A folder in which to save each image as the model saw it."""
    device: str = "cpu"
    """auto, cpu, cuda or cuda:N."""


@dataclass(frozen=True)
class Export(Saved):
    """Write a model as ONNX: `x` [rows, features] in; `label` and `probabilities` out."""

    file: Annotated[Positional[Path], arg(metavar="FILE.onnx")]
    """The file to write."""
