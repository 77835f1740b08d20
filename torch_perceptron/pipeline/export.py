"""ONNX: the model's own `classify`, traced by torch."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from ..utils.errors import InputError
from ..utils.files import replacing
from .classifier import Classifier


class _Graph(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        black, white = self.model.schema.black, self.model.schema.white
        if white is not None and (black, white) != (0, 1):  # files of more than 8 bits
            x = ((x - black) * (255 / (white - black))).round().clamp(0, 255)
        label, *probabilities = self.model.classify(x)
        return label, *(part.float() for part in probabilities)


def export(model: Classifier, path: Path) -> None:
    """`x` float32 [rows, features] → `label` and, if the model is calibrated, `probabilities`."""
    if kinds := sorted(set(model.schema.kinds or ()) - {"number"}):
        raise InputError(
            "export takes models of numbers or pixels, "
            f"and this one has {' and '.join(kinds)} columns"
        )
    if not find_spec("onnxscript"):
        raise InputError('export needs the onnx extra: in the checkout, pip install ".[onnx]"')
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # about torch's own deprecations
        program = torch.onnx.export(
            _Graph(model).eval(),
            (torch.zeros(2, model.schema.width),),
            input_names=["x"],
            output_names=["label"] if model.temperature is None else ["label", "probabilities"],
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this computer
    program.model.metadata_props["classes"] = json.dumps(model.classes)
    if model.schema.columns:
        program.model.metadata_props["features"] = json.dumps(model.schema.columns)
    if model.schema.image_shape:
        program.model.metadata_props["image_shape"] = json.dumps(model.schema.image_shape)
    with replacing(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
