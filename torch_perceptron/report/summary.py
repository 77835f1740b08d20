"""A run in words: what was read, and how it went."""

from collections.abc import Sequence
from typing import Any

from ..data.dataset import Dataset, listing
from ..pipeline.classifier import Classifier
from ..pipeline.experiment import Experiment
from ..pipeline.results import Run
from ..utils.text import plural

MOST_LISTED = 30  # classes in a printed table


def describe_data(dataset: Dataset) -> str:
    schema, test = dataset.schema, len(dataset.test) if dataset.test else 0
    rows = f"{len(dataset.train):,} training and {test:,} test rows"
    if schema.image_shape:
        features = f"{'×'.join(map(str, schema.image_shape))} pixels"
    else:
        features = plural(
            schema.width, "standardised feature" if dataset.standardize else "feature"
        )
        features += f" ({listing(schema.columns, 6)})" if schema.columns else ""
    label = f"Label {schema.label!r}, classes" if schema.label else "Classes"
    rows = f"{test} rows" if dataset.truth_table else rows
    lines = [f"{dataset.name}: {rows} of {features}", f"{label}: {listing(dataset.classes)}"]
    return "\n".join(lines)


def summary(run: Run, experiment: Experiment) -> str:
    results, truth_table = run.results, experiment.dataset.truth_table
    options, epochs = results["options"], len(results["updates"])
    why = {
        "converged": "converged, with a whole pass and no update",
        "loss-threshold": f"the loss reached the threshold of {options['loss_threshold']}",
        "stalled": f"stalled, with no gain for {options['patience']} epochs",
        "epochs": "reached the limit on epochs",
        "interrupted": "interrupted",
    }[results["stop_reason"]]
    seconds = results["train_seconds"]
    took = f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
    lines = [
        f"Stopped after epoch {epochs}: {why} ({took}, {results['backend']} on {results['device']})"
    ]
    if results["kept_epoch"] != epochs:
        lines.append(f"Kept the best epoch, {results['kept_epoch']}")
    for part in ("train",) if truth_table else ("train", "validation", "test"):
        if results.get(part, {}).get("n"):
            lines.append(accuracy_line(part, results[part]))
    if results["test"]["n"] and not truth_table:
        lines[-1] += f" on {options['test'] or results['dataset']}"
    if pairs := results.get("pairs"):
        done = ["{} vs {}".format(*pair["classes"]) for pair in pairs if pair["converged"]]
        worst = min(pairs, key=lambda pair: pair["accuracy"])
        which = f": {listing(done, 4)}" if done else ""
        lines.append(f"{len(done)} of {len(pairs)} pairs converged{which}")
        if worst["accuracy"] < 1:
            lines.append(
                "Hardest pair: {} vs {}, {:.2%}".format(*worst["classes"], worst["accuracy"])
            )
    if results["train"]["accuracy"] < 1 and (truth_table or not results["test"]["n"]):
        lines.append(_no_line(results))
    return "\n".join(lines)


def _no_line(results: dict[str, Any]) -> str:
    if results["options"]["model"] == "mlp":
        return "Some rows are still wrong; more --epochs may mend that."
    if results["dataset"] == "xor":
        return (
            "No line was found that separates the classes, and none exists: XOR is not linearly\n"
            "separable, so one unit never converges. A hidden layer can learn it: --model mlp"
        )
    return "No line was found that separates the classes: none exists, or it takes more --epochs."


def accuracy_line(part: str, scores: dict[str, Any]) -> str:
    wrong = round(scores["n"] * (1 - scores["accuracy"]))
    name = f"{part.capitalize()} accuracy"
    return f"{name:<20}{scores['accuracy']:>7.2%}  ({wrong:,} of {scores['n']:,} wrong)"


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)


def truth_table(model: Classifier, dataset: Dataset) -> str:
    x, labels = dataset.train.x, dataset.train.labels
    rows: list[Sequence[object]] = [[*model.schema.feature_names, "wanted", "learnt", ""]]
    for inputs, label, learnt in zip(x.tolist(), labels, model.predict(x).tolist(), strict=True):
        wanted = model.classes[label]
        rows.append([*inputs, wanted, learnt, "" if learnt == wanted else "wrong"])
    return table(rows)


def evaluation(scores: dict[str, Any]) -> str:
    names = [n for n in ("precision", "recall", "f1", "log_loss") if scores[n] is not None]
    by_class = list(scores["per_class"].items())
    rows: list[Sequence[object]] = [["class", "rows", *names]]
    for label, values in [*by_class, ("overall", scores)]:
        rows.append([label, f"{values['n']:,}", *(f"{values[name]:.4f}" for name in names)])
    parts = [accuracy_line("test", scores), table(rows)]
    if len(by_class) <= MOST_LISTED:
        labels = [label for label, _ in by_class]
        counts = zip(labels, scores["confusion_matrix"], strict=True)
        parts.append(table([["true \\ predicted", *labels], *([t, *row] for t, row in counts)]))
    return "\n\n".join(parts)
