"""The textbooks' small problems."""

import itertools
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..utils.errors import SettingError
from .dataset import Rows
from .header import Header
from .labels import Labels
from .schema import Schema

GATES = {
    "and": lambda x: x.all(1),
    "or": lambda x: x.any(1),
    "nand": lambda x: ~x.all(1),
    "xor": lambda x: x.sum(1) % 2,
}
NAMES = (*GATES, "l-vs-7")
CLASSES = {"l-vs-7": ("L", "7")}  # class 0, class 1
MOST_INPUTS = 10


def truth_table(name: str, inputs: tuple[str, ...]) -> Rows:
    """A gate over the named inputs: by default three of them, and two for XOR."""
    if name == "l-vs-7":
        pixels = ("top left", "top right", "bottom left", "bottom right")
        if inputs not in ((), pixels):
            raise SettingError("features", "does not apply to l-vs-7")
        x = np.array([[1, 0, 1, 1], [1, 1, 0, 1]], np.uint8)
        return Rows(x, Labels.of(CLASSES[name], name), Schema(4, columns=pixels))
    inputs = inputs or ("x1", "x2", "x3")[: 2 if name == "xor" else 3]
    if len(set(inputs)) < len(inputs) or len(inputs) > MOST_INPUTS:
        raise SettingError("features", f"must name up to {MOST_INPUTS} different inputs of a gate")
    x = np.array(list(itertools.product((0, 1), repeat=len(inputs))), np.uint8)
    return Rows(x, Labels.of(GATES[name](x).astype(int), name), Schema(len(inputs), columns=inputs))


def iris(features: tuple[str, ...]) -> Rows:
    """Fisher's measurements, from scikit-learn's copy. Importing scikit-learn takes a second."""
    spec = find_spec("sklearn")
    assert spec and spec.origin
    table = np.loadtxt(
        Path(spec.origin).parent / "datasets/data/iris.csv", delimiter=",", skiprows=1
    )
    names = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
    chosen = [Header("iris", names, 4).find(name) for name in features or names]
    if len(set(chosen)) < len(chosen):
        raise SettingError("features", "names a column twice")
    schema = Schema(
        len(chosen),
        columns=tuple(names[column] for column in chosen),
        gaps=True,
        label="species",
        header=(*names, "species"),
    )
    labels = Labels(table[:, 4].astype(np.intp), ["setosa", "versicolor", "virginica"])
    return Rows(np.ascontiguousarray(table[:, chosen]), labels, schema)
