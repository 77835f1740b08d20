import json
import os
import socket
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from sklearn.datasets import load_iris

from torch_perceptron.cli import main
from torch_perceptron.data import mnist

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    folder: Path | None = None

    @property
    def results(self):
        assert self.status == 0, self.err
        return json.loads((self.folder / "results.json").read_text())

    def refused(self, *words):
        """One line that names the cause, and a status that says so."""
        assert self.status != 0
        assert self.err.startswith("error: ") and self.err.count("\n") == 1, self.err
        for word in words:
            assert word in self.err
        return True


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def command(cli, tmp_path):
    """`command("--epochs 2", ...)`: strings are split into words, and paths are kept whole."""
    numbers = count()

    def run(*parts):
        words = [w for part in parts for w in (part.split() if isinstance(part, str) else [part])]
        folder = tmp_path / "runs" / f"run{next(numbers)}"
        outcome = cli("train", "--logdir", folder.parent, "--run-name", folder.name, *words)
        outcome.folder = folder
        return outcome

    return run


@pytest.fixture(scope="session")
def sample():
    """x, y, test x, test y of the bundled digits."""
    return tuple(array for rows in mnist.read_sample() for array in (rows.x, rows.labels.codes))


@pytest.fixture(scope="session")
def needs():
    def check(name):
        folder = mnist.folder_of(name)
        if not all((folder / file).exists() for file in mnist.FILES):
            pytest.skip(f"no copy of {name}; set TORCH_PERCEPTRON_DATA, or train on it once")

    return check


@pytest.fixture(scope="session")
def digit_model(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    arguments = ["--dataset", "mnist-sample", "--digits", "all", "--device", "cpu"]
    assert main(["train", *arguments, "--logdir", str(runs), "--run-name", "digits"]) == 0
    return runs / "digits"


@pytest.fixture(scope="session")
def iris_rows():
    """Iris as rows of text, under a header."""
    flowers = load_iris()
    cells = np.column_stack([flowers.data.astype(str), flowers.target_names[flowers.target]])
    return [["sepal length", "sepal width", "petal length", "petal width", "kind"], *cells.tolist()]


@pytest.fixture
def iris_csv(tmp_path, iris_rows):
    path = tmp_path / "clean.csv"
    path.write_text("".join(",".join(row) + "\n" for row in iris_rows))
    return path
