"""The textbooks' small problems."""

import itertools

import numpy as np

from ..utils.errors import SettingError
from .dataset import Rows
from .schema import Schema

GATES = {
    "and": lambda x: x.all(1),
    "or": lambda x: x.any(1),
    "nand": lambda x: ~x.all(1),
    "xor": lambda x: x.sum(1) % 2,
}
NAMES = (*GATES, "l-vs-7")
L_VS_7 = ("L", "7")  # class 0, class 1
MOST_INPUTS = 10


def truth_table(name: str, inputs: tuple[str, ...]) -> Rows:
    """A gate over the named inputs: by default three of them, and two for XOR."""
    if name == "l-vs-7":
        pixels = ("top left", "top right", "bottom left", "bottom right")
        if inputs not in ((), pixels):
            raise SettingError("features", "does not apply to l-vs-7")
        x = np.array([[1, 0, 1, 1], [1, 1, 0, 1]], np.uint8)
        return Rows(x, np.array(L_VS_7), Schema(4, columns=pixels))
    inputs = inputs or ("x1", "x2", "x3")[: 2 if name == "xor" else 3]
    if len(set(inputs)) < len(inputs) or len(inputs) > MOST_INPUTS:
        raise SettingError("features", f"must name up to {MOST_INPUTS} different inputs of a gate")
    x = np.array(list(itertools.product((0, 1), repeat=len(inputs))), np.uint8)
    return Rows(x, GATES[name](x).astype(np.int64), Schema(len(inputs), columns=inputs))


def iris(features: tuple[str, ...], schema: Schema | None) -> Rows:
    """Fisher's measurements, from scikit-learn's copy, read like any other table."""
    import pyarrow as pa
    from sklearn.datasets import load_iris

    from .cells import Cells
    from .tables import for_model, for_training

    flowers = load_iris()
    names = [name.removesuffix(" (cm)").replace(" ", "_") for name in flowers.feature_names]
    columns = [*flowers.data.T, flowers.target_names[flowers.target]]
    cells = Cells("iris", [*names, "species"], [pa.chunked_array([c]) for c in columns])
    return (
        for_model(cells, schema, None, True) if schema else for_training(cells, "species", features)
    )
