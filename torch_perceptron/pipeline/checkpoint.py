"""A run's checkpoint: its options and the trainer's state, for `--resume`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.dataset import Dataset
from ..data.loading import NAMES, is_stored
from ..settings import IF_UNNAMED, Options
from ..utils.errors import SettingError
from . import storage, tensor_file
from .classifier import Classifier

FILE_NAME = "checkpoint.safetensors"
FORMAT, VERSION = "torch_perceptron checkpoint", 11
# What may differ from the first run. Paths may, because the rows' checksum is compared.
FREE = {"epochs", "loss_threshold", "dataset", "test"}
NOT_INHERITED = {"logdir", "run_name", "trace", "resume", "device", "backend", "data_dir", "mirror"}


def save(folder: Path, options: Options, dataset: Dataset, state: dict[str, Any]) -> None:
    tensors: dict[str, Tensor] = {}

    def without_tensors(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: without_tensors(part, f"{name}.{key}") for key, part in value.items()}
        if isinstance(value, Tensor | np.ndarray):
            tensors[name] = torch.as_tensor(value)
            return {"tensor": name}
        return value

    inherited = {name: v for name, v in options.flat().items() if name not in NOT_INHERITED}
    about = {
        "options": inherited | {"dataset": None if dataset.in_memory else dataset.name},
        "checksum": dataset.checksum,
        "state": without_tensors(state, "state"),
    }
    tensor_file.write(folder / FILE_NAME, FORMAT, VERSION, about, tensors)


def model_of(run: Path) -> Classifier | None:
    """It shows how the run read and scaled its data, which another release may do otherwise."""
    folder = run.parent if run.is_file() else run
    return storage.load(folder) if (folder / storage.FILE_NAME).is_file() else None


def load(run: Path, model: Classifier | None = None) -> dict[str, Any]:
    """The run's `options`, its data's `checksum`, and the trainer's `state`.

    An earlier release's run needs its `model`.
    """
    file = (run.parent if run.is_file() else run) / FILE_NAME
    if not file.is_file():
        raise SettingError("resume", f"needs a run's folder with a checkpoint, and found no {file}")
    with tensor_file.read(file, FORMAT, VERSION) as (about, tensors):

        def with_tensors(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            if "tensor" in value:
                return tensors[value["tensor"]]
            return {key: with_tensors(part) for key, part in value.items()}

        options = IF_UNNAMED | about["options"]
        if about["version"] < VERSION:  # its defaults were others
            options["bias_input"] = about["state"]["learner"].get("bias_input")
            options |= _defaults_used(file.parent, model)
        return about | {"options": options, "state": with_tensors(about["state"])}


def _defaults_used(run: Path, model: Classifier | None) -> dict[str, Any]:
    """Those that a release may choose otherwise. A killed run has no record, but has a model."""
    if model is None:
        raise SettingError("resume", f"needs the {storage.FILE_NAME} of this earlier run in {run}")
    try:
        used = json.loads((run / "results.json").read_bytes())["options"]
        return {name: used[name] for name in ("batch_size", "margin", "init", "multiclass")}
    except (OSError, ValueError, LookupError):
        return {"multiclass": model.class_map.scheme}


def resumed_options(stored: dict[str, Any], given: dict[str, Any], has_data: bool) -> Options:
    """The first run's options, under those that were given now."""
    before, now = Options.of(stored), Options.of(stored | given)
    if now.data.dataset is None and not has_data:
        raise SettingError("resume", "needs the data again: the run was given its rows in Python")
    data = now.data.dataset or ""
    if not (has_data or "dataset" in given or data in NAMES or is_stored(Path(data))):
        raise SettingError("resume", f"needs {data}, which is not here; name it with --dataset")
    for name, value in before.flat().items():
        if name not in FREE | NOT_INHERITED and now.flat()[name] != value:
            had = "left it to the default" if value is None else f"had {value}"
            raise SettingError(name, f"cannot change on resuming; the run {had}")
    return now
