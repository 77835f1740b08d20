"""A linear probe for many classes: python -m benchmarks.probe FOLDER [GROUP ...]

FOLDER holds what benchmarks.embeddings writes. It takes about five minutes.
"""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from torch_perceptron import PerceptronClassifier
from torch_perceptron.kernels.estimates import estimate

from .common import (
    Arrays,
    Timing,
    compare,
    comparison_header,
    header,
    in_turns,
    once,
    row,
    run_groups,
    timed,
)


def two_hundred_classes() -> Arrays:
    random, y = np.random.RandomState(0), np.repeat(range(200), 30)
    x = random.randn(200, 256)[y] + 3 * random.randn(6000, 256) + 3 * random.randn(256)
    x, seen = x / np.linalg.norm(x, axis=1, keepdims=True), np.arange(6000) % 3 > 0
    return x[seen], y[seen], x[~seen], y[~seen]


def clouds(rows: int, classes: int, device: str = "cpu") -> tuple[Any, ...]:
    """768 features: a class's centre and much noise, mixed so that features vary together."""
    generator = torch.Generator(device).manual_seed(classes)
    draw = partial(torch.randn, generator=generator, device=device)
    y = torch.randint(classes, (rows + 10_000,), generator=generator, device=device)
    x = draw(classes, 768)[y].mul_(0.15).add_(draw(len(y), 768))
    x.addmm_(draw(len(y), 32), draw(32, 768), alpha=0.05).add_(draw(768), alpha=0.3)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def embeddings(folder: Path) -> None:
    sets = {"200 classes, 4,000 × 256": two_hundred_classes()}
    for title, name in (
        ("MiniLM of newsgroups", "minilm"),
        ("ResNet-18 of Fashion-MNIST", "resnet"),
    ):
        with np.load(folder / f"{name}.npz") as file:
            sets[title] = file["x"], file["y"], file["test_x"], file["test_y"]
    comparison_header()
    for title, (x, y, test_x, test_y) in sets.items():
        models = PerceptronClassifier(), make_pipeline(StandardScaler(), LogisticRegression())
        repeats = 7 if len(x) < 10_000 else 1
        ours, theirs = (
            (timed(partial(m.fit, x, y), repeats)[0], m.score(test_x, test_y)) for m in models
        )
        compare(title, ours, "standardised `LogisticRegression`", theirs)


def adam_curve(data: tuple[Any, ...], batch_size: int, lr: float, epochs: int) -> list[Timing]:
    """The time so far and the test accuracy, after each epoch of `nn.Linear` with fused Adam."""
    x, y, test_x, test_y = data
    torch.manual_seed(0)
    layer, curve, seconds = nn.Linear(768, int(y.max()) + 1, device=x.device), list[Timing](), 0.0
    optimizer = torch.optim.Adam(layer.parameters(), lr, fused=True)
    for _ in range(epochs):
        started = time.perf_counter()
        for rows in torch.randperm(len(x), device=x.device).split(batch_size):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(layer(x[rows]), y[rows])
            loss.backward()
            optimizer.step()
        loss.item()  # waits for a GPU
        seconds += time.perf_counter() - started
        curve.append((seconds, float((layer(test_x).argmax(1) == test_y).float().mean())))
    return curve


def beside_adam(data: tuple[Any, ...]) -> None:
    """Our default fit, beside the quickest of six Adam settings to come close to its accuracy.

    Close is within 0.1 points, and within 0.5, of ours or of Adam's own best if that is lower.
    """
    x, y, test_x, test_y = data
    seconds, model = timed(partial(PerceptronClassifier().fit, x, y), 3)
    ours, title = (
        (seconds, model.score(test_x, test_y)),
        f"{len(x):,} × 768, {len(model.classes_):,} classes",
    )
    points = [
        p
        for size in ((256, 1024) if x.is_cpu else (1024, 4096))  # a GPU is idle at smaller ones
        for lr in (3e-4, 1e-3, 3e-3)
        for p in adam_curve(data, size, lr, 8)
    ]
    best = max(accuracy or 0 for _, accuracy in points)
    for short in (0.001, 0.005):
        goal = min(ours[1], best) - short
        peer = f"`nn.Linear` with Adam, to {goal:.1%}; its best is {best:.1%}"
        compare(title, ours, peer, min(point for point in points if point[1] >= goal))
    if x.is_cpu:
        seconds, plain = once(partial(PerceptronClassifier(init="zeros").fit, x, y))
        compare(title, ours, 'ours with `init="zeros"`', (seconds, plain.score(test_x, test_y)))
        seconds, fisher = once(partial(LinearDiscriminantAnalysis().fit, x.numpy(), y.numpy()))
        accuracy = fisher.score(test_x.numpy(), test_y.numpy())
        compare(title, ours, "`LinearDiscriminantAnalysis`", (seconds, accuracy))


def adam(_: Path) -> None:
    comparison_header()
    for classes in (100, 1000):
        beside_adam(clouds(100_000, classes))


def rates(_: Path) -> None:
    x, y, *_ = clouds(100_000, 1000)
    model = PerceptronClassifier().fit(x, y)
    w = torch.tensor(model.coef_, dtype=torch.float32)
    works = (
        partial(PerceptronClassifier(max_iter=1).fit, x, y),
        partial(PerceptronClassifier(max_iter=3).fit, x, y),
        lambda: [(part @ w.T).shape for part in x.split(2048)],
        lambda: [estimate(part, w).shape for part in x.split(2048)],
        partial(model.predict, x),
        lambda: (x @ w.T).argmax(1),
    )
    one, three, plain, onednn, ours, theirs = (
        seconds for seconds, _ in in_turns(*(partial(once, work) for work in works), rounds=5)
    )
    header("100,000 × 768, 1,000 classes", "GFLOP/s", "an epoch's share of it")
    work, epoch = 2e-9 * x.numel() * 1000, (three - one) / 2
    row("an epoch of the joint rule", f"{work / epoch:.0f}", "")
    for title, seconds in (("`x @ w.T`", plain), ("oneDNN's float32 product", onednn)):
        row(title, f"{work / seconds:.0f}", f"{seconds / epoch:.0%}")
    comparison_header()
    compare("predicting those rows", (ours, None), "`(x @ w.T).argmax(1)`", (theirs, None))


if __name__ == "__main__":
    run_groups([embeddings, adam, rates], needs_folder=True)
