"""A trained model, whole: from the user's rows to their labels. This is what `load` returns."""

import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data import pixels
from ..data.dataset import Request
from ..data.loading import read_inputs
from ..data.schema import Schema
from ..data.table import Table
from ..kernels.jit import safe_after_fork
from ..training.mlp import MLP
from ..training.snapshot import Snapshot, parameters_of
from ..transforms import Chain, Join, Standardize
from ..utils.arrays import Mapped, is_sparse, on_device, slices
from ..utils.errors import InputError
from .calibration import calibrated

VALUES_AT_ONCE = 2**24
FEWEST_TO_WARN = 5  # rows


class Classifier(nn.Module):
    """rows → `schema` → `transforms` → `head` → `class_map` → class.

    `forward` and `classify` define that in plain torch. The other methods run the same steps on
    the compiled kernels. They take arrays, tensors, data frames, Pillow images, or a path.

    Attributes
    ----------
    classes : list of int or str
    head : Perceptron, or the MLP
    temperature : float or None
        Probabilities are softmax(logits / temperature). None if it was never calibrated.
    damping : float
        Unless it is 0, logits larger than 1 / damping are first drawn in.
    """

    damping = 0.0

    def __init__(self, classes: list[Any], schema: Schema, transforms: Chain, head: Snapshot):
        super().__init__()
        self.classes, self.schema, self.class_map = classes, schema, head.class_map
        self.transforms, self.head = transforms, head.head().requires_grad_(False).eval()
        plain = len(set(map(type, classes))) == 1 and max(len(str(c)) for c in classes) <= 32
        self._labels = np.array(classes, None if plain else object)  # a fixed width must be small
        self._request = Request(schema=schema, labelled=False)
        linear = not isinstance(self.head, MLP)
        only_scaled = all(isinstance(t, Standardize) and not t.centred for t in transforms)
        self._keeps_sparse = linear and only_scaled
        sparse = linear and any(isinstance(t, Join) and t.sparse for t in transforms)
        self._widest = max(schema.width, 0 if sparse else next(self.head.parameters()).shape[1])
        self._snapshot = replace(head, parameters={})
        self.temperature: float | None = None
        self.origin: dict[str, Any] = {}  # how to find the rows that it was tested on
        self._store_calibration()

    def forward(self, x: Tensor) -> Tensor:
        """Each unit's score [rows, units], for rows [rows, features] in the data's own units."""
        if self.schema.kinds:
            raise InputError("this model's rows have categories or text; give them to `predict`")
        shape = self.schema.image_shape or ()
        if len(shape) == 3 and x.shape[-3:] == (3, *shape[:2]) != shape:
            x = x.movedim(-3, -1)  # torch puts the channels first
        rows = torch.atleast_2d(x).flatten(1)
        if rows.shape[1] != self.schema.width:
            raise InputError(f"the model takes {self.schema.width} features, not {tuple(x.shape)}")
        if len(shape) == 3 and x.shape[-3:] != shape and not _is_recording(x):
            with suppress(RuntimeError):  # under vmap it has no values to look at
                pixels.check_colours_last(rows, shape, "the input")
        if shape:
            rows = rows if rows.is_floating_point() else rows.float()
            rows = pixels.rescale(rows, self.schema.dim_rows)
        head: Any = self.head
        features = self.transforms(rows).to(next(head.parameters()).dtype)
        return head.score(features / self.schema.divisor)

    def classify(self, x: Tensor) -> tuple[Tensor, ...]:
        """Each row's index in `classes` and, if the model is calibrated, its probabilities."""
        scores = self(x)
        label = self.class_map.decision(scores).argmax(1)
        if self.temperature is None:
            return (label,)
        return label, calibrated(self.class_map.logits(scores), self.temperature, self.damping)

    @safe_after_fork
    def predict(self, x: Any) -> np.ndarray:
        """The labels [rows]."""
        head = self.snapshot()
        return self._labels[np.concatenate([head.predict(block) for block in self._blocks(x)])]

    @safe_after_fork
    def predict_proba(self, x: Any) -> np.ndarray:
        """Calibrated probabilities [rows, classes], among the classes that the model knows."""
        return np.concatenate([self.probabilities(scores) for scores in self.scores(x)])

    @safe_after_fork
    def decision_function(self, x: Any) -> np.ndarray:
        """The score [rows] for a pair; otherwise [rows, classes], highest for the prediction."""
        return np.concatenate([self._snapshot.decision(scores) for scores in self.scores(x)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `load`, `predict` and `export` open."""
        from .storage import save

        save(self, Path(path))

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    def snapshot(self) -> Snapshot:
        return replace(self._snapshot, parameters=parameters_of(self.head))

    def scores(self, x: Any, *, warn: bool = True) -> Iterator[np.ndarray]:
        """The units' scores, a block of rows at a time."""
        return map(self.snapshot().scores, self._blocks(x, warn))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.temperature is None:
            raise InputError(
                "this model was never calibrated, so it has no probabilities; "
                "`train` and the command line calibrate theirs"
            )
        return calibrated(self._snapshot.logits(scores), self.temperature, self.damping).numpy()

    def features(self, rows: Any) -> Any:
        """What the head takes, for rows that conform to the schema."""
        if isinstance(rows, Table):  # cells are encoded on the CPU, and scored there
            return (
                self.transforms.cpu()(rows) if self.device.type != "cpu" else self.transforms(rows)
            )
        if isinstance(rows, np.ndarray) and not len(self.transforms) and self.device.type == "cpu":
            return rows
        return self.transforms(on_device(rows, self.device))

    def notes_on(self, rows: Any) -> list[str]:
        """What a user should know about these rows."""
        return self.transforms.notes_on(rows, self.schema)

    def _save_to_state_dict(self, *arguments: Any) -> None:
        self._store_calibration()
        super()._save_to_state_dict(*arguments)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        temperature, damping = self._store_calibration()  # older states lack one or both
        has_temperature = f"{prefix}calibration" in state
        state.setdefault(f"{prefix}calibration", temperature)
        state.setdefault(
            f"{prefix}calibration_damping", 0 * damping if has_temperature else damping
        )
        super()._load_from_state_dict(state, prefix, *rest)
        self.temperature = float(self.get_buffer("calibration")) or None
        self.damping = float(self.get_buffer("calibration_damping"))

    def _store_calibration(self) -> list[Tensor]:
        """In buffers, for `state_dict`. Tracing needs the attributes to be plain numbers."""
        kind = torch.promote_types(next(self.head.parameters()).dtype, torch.float32)
        values = {"calibration": self.temperature or 0, "calibration_damping": self.damping}
        for name, value in values.items():
            self.register_buffer(name, torch.tensor(value, dtype=kind, device=self.device))
        return [self.get_buffer(name) for name in values]

    def _blocks(self, x: Any, warn: bool = True) -> Iterator[Any]:
        rows = x if isinstance(x, Table | Mapped) else read_inputs(x, self._request).x
        if warn and rows.shape[0] >= FEWEST_TO_WARN:  # of a column that is all but lost
            for note in self.transforms.notes_on(rows, self.schema, rows.shape[0] // 2 + 1):
                warnings.warn(note, skip_file_prefixes=(str(Path(__file__).parents[1]),))
        size = self._snapshot.block_rows
        if not (is_sparse(rows) and self._keeps_sparse):
            size = min(size, VALUES_AT_ONCE // self._widest)
        if rows.shape[0] <= size:
            yield self.features(rows)
        else:
            yield from (self.features(rows[part]) for part in slices(rows.shape[0], size))


def _is_recording(x: Tensor) -> bool:
    """Is this call being turned into a graph?"""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return is_traced or (x.is_cuda and torch.cuda.is_current_stream_capturing())
