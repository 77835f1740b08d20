"""A run's folder: its name, and the files that make the run safe to lose the process."""

import json
import time
from pathlib import Path
from typing import Any

from ..settings import Options
from ..utils.errors import InputError
from ..utils.files import claim, write_atomically
from ..utils.text import for_path
from . import checkpoint
from .classifier import Classifier
from .experiment import Experiment

CHECKPOINT_SECONDS = 3.0
NOT_IN_A_NAME = (
    "dataset",
    "digits",
    "data_dir",
    "mirror",
    "test",
    "copies_by_class",
    "copies_of_few",
)
SAID_BY_THEIR_VALUES = ("model", "multiclass", "activation", "update", "penalty", "class-weight")
MOST_OPTION_BYTES = 120


class RunFolder:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, output = experiment, experiment.options.output
        assert output.logdir
        try:
            if output.run_name is None:
                self.path = claim(output.logdir, _name(experiment))
            else:
                self.path = output.logdir / output.run_name
                if self.path.exists():
                    raise InputError(
                        f"{self.path} exists, and runs are never overwritten; pick another name"
                    )
                self.path.mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"cannot write a run into {output.logdir}: {error.strerror}"
            ) from error
        self.has_model = False
        self._next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() >= self._next_checkpoint

    def save(self, model: Classifier) -> None:
        """The model, and the checkpoint. It is called between epochs."""
        started, experiment = time.monotonic(), self.experiment
        self.save_model(model)
        state = experiment.trainer.state_dict()
        checkpoint.save(self.path, experiment.options, experiment.dataset, state)
        took = time.monotonic() - started  # a huge model spends at most a fifth of its time here
        self._next_checkpoint = time.monotonic() + max(CHECKPOINT_SECONDS, 4 * took)

    def save_model(self, model: Classifier) -> None:
        model.save(self.path)
        self.has_model = True

    def save_results(self, results: dict[str, Any]) -> None:
        write_atomically(self.path / "results.json", json.dumps(results, indent=2).encode())


def _name(experiment: Experiment) -> str:
    """Options that differ from their defaults come first, since TensorBoard cuts names short."""
    dataset, options, defaults = experiment.dataset, experiment.options, Options().flat()
    changed = [
        _spelled(name.replace("_", "-"), value)
        for name, value in (options.learning.flat() | options.data.flat()).items()
        if value != defaults[name] and name not in NOT_IN_A_NAME
    ]
    first = "_".join(changed).encode()[:MOST_OPTION_BYTES].decode(errors="ignore")
    classes = "-vs-".join(for_path(label, 12) for label in dataset.classes[:2])
    classes = classes if len(dataset.classes) == 2 else f"{len(dataset.classes)}-classes"
    parts = [first, for_path(Path(dataset.name).stem), classes, time.strftime("%Y%m%d-%H%M%S")]
    return "_".join(filter(None, parts))


def _spelled(option: str, value: Any) -> str:
    if isinstance(value, bool):
        return option if value else f"no-{option}"
    items = value if isinstance(value, list) else [value]
    words = "-".join(f"{item:g}" if isinstance(item, float) else for_path(item) for item in items)
    return words if option in SAID_BY_THEIR_VALUES else f"{option}-{words[:26]}"
