"""Ten digits, from pixels in memory to a trained model: python -m benchmarks.models

Each figure is the median time and mean accuracy of three seeds. It takes about five minutes.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import Perceptron

from . import peers
from .common import accuracy_on, arrays, dataset, duration, header, machine, row, trained


def measure(name: str, train: Callable[[int], Any], score: Callable[[Any], float]) -> None:
    seconds, scores = [], []
    for seed in range(3):
        started = time.perf_counter()
        model = train(seed)
        seconds.append(time.perf_counter() - started)
        scores.append(score(model))
    row(name, f"{np.mean(scores):.2%}", duration(statistics.median(seconds)))


if __name__ == "__main__":
    data, (x, y, test_x, test_y) = dataset(), arrays()
    floats, batches = x.astype(np.float32), peers.loader(x, y, 128)

    def ours(options: dict[str, Any], seed: int) -> Any:
        return trained(data, seed=seed, **options)

    def usual_loop(seed: int) -> Any:
        torch.manual_seed(seed)
        return peers.usual_mlp(batches)

    print(machine())
    header("model", "test accuracy", "training time")
    measure(
        "scikit-learn `Perceptron`, 10 epochs",
        lambda seed: Perceptron(max_iter=10, tol=None, n_jobs=-1, random_state=seed).fit(floats, y),
        lambda model: model.score(test_x, test_y),
    )
    for name, options in {
        "`--digits all`": {},
        "`--digits all --association`": {"association": True},
        "`--digits all --model mlp`": {"model": "mlp"},
    }.items():
        measure(name, partial(ours, options), partial(accuracy_on, data=data))
    score = partial(peers.accuracy_of, x=test_x, y=test_y)
    measure("the same MLP in the usual `DataLoader` loop", usual_loop, score)
