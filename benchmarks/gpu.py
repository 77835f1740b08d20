"""The CUDA tests, then GPU speed beside its baselines: python -m benchmarks.gpu

`--rehearse` runs every line of the benchmark on the CPU with little data, to check the script.
"""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import Perceptron
from sklearn.multiclass import OneVsOneClassifier

from torch_perceptron import PerceptronClassifier

from . import peers, probe
from .common import (
    accuracy_on,
    arrays,
    comparison_header,
    dataset,
    duration,
    header,
    machine,
    row,
    timed,
    trained,
)


def report(device: str, name: str, large_rows: int, probe_rows: int, mlp_epochs: int) -> None:
    def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
        def to_the_end() -> None:
            work()
            if device == "cuda":
                torch.cuda.synchronize()

        if repeats:
            return timed(to_the_end, repeats)[0]
        started = time.perf_counter()  # too slow to repeat, or to need a warm-up
        to_the_end()
        return time.perf_counter() - started

    def fitting(x: Any, y: np.ndarray, repeats: int = 5, **options: Any) -> float:
        return seconds(
            partial(PerceptronClassifier(**{"max_iter": 10} | options).fit, x, y), repeats
        )

    def beside(work: str, ours: float, peer: str, theirs: float, target: str) -> None:
        row(work, duration(ours), f"{peer}: {duration(theirs)}, {theirs / ours:.3g}x", target)

    data, (x, y, *_) = dataset(name), arrays(name)
    on_device = torch.from_numpy(x).to(device)
    header("work", "ours", "beside", "target")
    ours, work = fitting(on_device, y), "45 pairs, ten epochs, batch 32"
    beside(work, ours, "our CPU kernel", fitting(x, y), "≤ 20 ms")
    beside(work, ours, "plain PyTorch", fitting(on_device, y, 0, backend="torch"), "100x")
    theirs = OneVsOneClassifier(Perceptron(max_iter=10, tol=None), n_jobs=-1)
    beside(work, ours, "scikit-learn", seconds(partial(theirs.fit, x.astype("f"), y), 1), "50x")
    online = (fitting(rows, y, batch_size=1) for rows in (on_device, x))
    beside("the same at batch 1", next(online), "our CPU kernel", next(online), "≤ 40 ms")
    pair = np.flatnonzero((y == 3) | (y == 5))
    beside(
        "3 vs 5", fitting(on_device[pair], y[pair]), "our CPU kernel", fitting(x[pair], y[pair]), ""
    )

    large = torch.randn(large_rows, 1024, device=device)
    labels = large[:, :4].argmax(1).cpu().numpy()
    ours = fitting(large, labels, 1, batch_size=4096, multiclass="ovr", standardize=False)
    reading = 11 * seconds(large.sum)  # ten epochs, and the check for NaN
    beside(f"{large_rows:,} × 1,024 float32, batch 4,096", ours, "only reading it", reading, "0.5x")
    del large

    for flags, options in (("", {}), (" --epochs 5", {"epochs": 5})):
        layer = partial(trained, data, association=True, device=device, **options)
        work = f"`--association{flags}`, {accuracy_on(layer(), data):.2%}"
        on_cpu = seconds(partial(layer, device="cpu"), 1)
        beside(work, seconds(layer, 3), "our CPU kernel", on_cpu, "≤ 0.25 s to 99%")
    mlp = partial(trained, data, model="mlp", device=device)
    mlp(epochs=1), peers.usual_mlp(peers.loader(x[:512], y[:512], 128), device, 1)  # warm-ups
    ours = seconds(partial(mlp, epochs=mlp_epochs), 0)
    usual = seconds(partial(peers.usual_mlp, peers.loader(x, y, 128), device, mlp_epochs), 0)
    beside(f"the MLP, {mlp_epochs} epochs", ours, "the `DataLoader` loop", usual, "5x")

    comparison_header()  # the linear probe, whose target is 2x
    for rows, classes in ((probe_rows, 1000), (probe_rows // 10, 100), (probe_rows // 10, 10)):
        probe.beside_adam(probe.clouds(rows, classes, device))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # scikit-learn warns that ten epochs did not converge
    if "--rehearse" in sys.argv:
        report("cpu", "mnist-sample", large_rows=10_000, probe_rows=3000, mlp_epochs=1)
        sys.exit()
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA GPU here")
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda"]).returncode
    print(f"{torch.cuda.get_device_name()}; {machine('triton')}")
    print("The equality checks", "FAILED" if status else "passed")
    share = min(1, torch.cuda.mem_get_info()[0] / 14e9)  # a small card gets fewer rows
    report("cuda", "mnist", int(share * 1_000_000), int(share * 1_280_000), mlp_epochs=20)
    sys.exit(status)
