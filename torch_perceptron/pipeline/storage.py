"""The model file. docs/files.md has the format."""

import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..data.schema import Schema
from ..kernels.devices import choose_device
from ..kernels.jit import safe_after_fork
from ..training.mlp import MLP, MLPSnapshot
from ..training.multiclass import ClassMap
from ..training.snapshot import Snapshot
from ..transforms import BY_NAME, Chain
from ..utils.errors import InputError
from . import tensor_file
from .classifier import Classifier

FILE_NAME = "model.safetensors"
FORMAT, VERSION = "torch_perceptron", 10


def save(model: Classifier, path: Path) -> None:
    is_mlp = isinstance(model.head, MLP)
    about = {
        "model": "mlp" if is_mlp else "perceptron",
        "activation": getattr(model.head, "activation", None),
        "front": [transform.name for transform in model.transforms],
        "classes": model.classes,
        "multiclass": model.class_map.scheme,
        "layout": asdict(model.schema),
        "temperature": model.temperature,
        "damping": model.damping,
        "origin": model.origin,
    }
    kind = torch.float32 if is_mlp else torch.float64  # as it was trained
    tensors = {name: t.to(kind) for name, t in model.head.state_dict().items()}
    for transform in model.transforms:
        tensors |= {_key(name): buffer for name, buffer in transform.named_buffers()}
    tensor_file.write(path / FILE_NAME if path.is_dir() else path, FORMAT, VERSION, about, tensors)


@safe_after_fork
def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Classifier:
    """Open a model that `train`, the command line or the estimator saved.

    Parameters
    ----------
    path : str or path
        A run's folder, or a model file.
    device : str or torch.device, default "cpu"

    Examples
    --------
    >>> load("runs/digits").predict("seven.png")  # doctest: +SKIP
    array([7])
    """
    file = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"there is no model at {file}")
    with tensor_file.read(file, FORMAT, VERSION) as (about, tensors):
        model = _build(about, tensors)
    return model.to(choose_device(str(device)))


def _build(about: dict[str, Any], tensors: dict[str, Tensor]) -> Classifier:
    schema, is_mlp = Schema.from_json(about["layout"]), about["model"] == "mlp"
    names = about["front"] or []
    transforms = Chain()
    for name in [names] if isinstance(names, str) else names:  # version 1 had at most one
        kind = BY_NAME[name]
        found = {_key(n): value.clone() for n, value in kind.added.items()} | tensors
        transforms.append(kind.restore(schema, {n: found[_key(n)] for n in kind.stored}))
    parameters = {name: t.numpy() for name, t in tensors.items() if not name.startswith("front.")}
    class_map = ClassMap(len(about["classes"]), about["multiclass"], one_per_class=is_mlp)
    snapshot = MLPSnapshot if is_mlp else Snapshot
    head = snapshot(parameters, class_map, schema.divisor, about["activation"])
    model = Classifier(about["classes"], schema, transforms, head)
    model.temperature, model.origin = about["temperature"], dict(about["origin"])
    model.damping = about.get("damping", 0.0)  # new in version 7

    finite = (
        all(tensor.isfinite().all() for tensor in tensors.values())
        and 0 <= model.damping < math.inf
    )
    if not finite or not (model.temperature is None or 0 < model.temperature < math.inf):
        raise ValueError("it holds numbers that are not finite")
    *_, last = model.head.parameters()
    features = next(model.head.parameters()).shape[1]
    if len(last) != class_map.units or features != sum(map(len, transforms.names(schema))):
        raise ValueError("its weights are not for its classes and features")
    if math.prod(schema.image_shape or (schema.width,)) != schema.width:
        raise ValueError("the image size is wrong")
    return model


def _key(buffer: str) -> str:
    return "front.spread" if buffer == "std" else f"front.{buffer}"
