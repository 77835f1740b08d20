"""Streaming a .npy file, and two ranks beside one (Linux): python -m benchmarks.scale

The files are MNIST's training rows sorted by class, repeated up to twenty times.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from .common import arrays, duration, header, machine, row

TWO_RANKS = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
ON_LOOPBACK = "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"


def watch(*arguments: object) -> tuple[float, float]:
    """Wall seconds, and peak MB of the process's own memory. Mapped files do not count."""
    started, peak = time.perf_counter(), 0
    command, env = [sys.executable, *map(str, arguments)], os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            own = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(own[1]) if own else 0)
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1000


def train(folder: Path, title: str, *arguments: object, launcher: str = "") -> None:
    run = Path(tempfile.mkdtemp(dir=folder), "run")
    place = ["--device", "cpu", "--logdir", run.parent, "--run-name", run.name]
    wall, memory = watch(*launcher.split(), "train.py", *place, *arguments)
    results = json.loads((run / "results.json").read_text())
    seconds, accuracy = duration(results["train_seconds"]), f"{results['test']['accuracy']:.2%}"
    row(title, seconds, duration(wall), "" if launcher else f"{memory:.0f} MB", accuracy)


if __name__ == "__main__":
    x, y, test_x, test_y = arrays()
    print(machine())
    header("run", "training", "whole command", "peak memory", "test accuracy")
    wall, memory = watch("-c", "import torch_perceptron.api")
    row("the imports alone", "", duration(wall), f"{memory:.0f} MB", "")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "test.npz", X=test_x, y=test_y)
        data = ["--dataset", folder / "X.npy", "--test", folder / "test.npz"]
        for times in (1, 2, 10, 20):
            rows = np.argsort(np.tile(y, times), kind="stable") % len(y)
            np.save(folder / "X.npy", x[rows])
            np.save(folder / "y.npy", y[rows])
            title = f"{len(rows):,} rows, {x.nbytes * times / 1e6:.0f} MB"
            train(folder, title + (", streamed" if times > 1 else ""), *data)
            if times in (1, 10):
                train(folder, f"{title}, two ranks", *data, launcher=f"{TWO_RANKS} {ON_LOOPBACK}")
        train(
            folder,
            "MNIST, `--association`",
            "--dataset",
            "mnist",
            "--digits",
            "all",
            "--association",
        )
