"""A run in words: what was read, and how it went."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..data.schema import Kind
from ..pipeline.classifier import Classifier
from ..pipeline.experiment import Experiment
from ..pipeline.results import Run
from ..training.trainer import Trainer, accuracy
from ..transforms.chain import name_at
from ..utils.text import listing, plural, short

STRONGEST = 5
MOST_LISTED = 30  # classes in a printed table


def describe_data(experiment: Experiment) -> str:
    dataset = experiment.dataset
    schema, rows = dataset.schema, plural(len(dataset.train), "row")
    if dataset.test and not dataset.tests_on_training_rows:
        rows = f"{len(dataset.train):,} training and {len(dataset.test):,} test rows"
    features = f"{'×'.join(map(str, schema.image_shape or ()))} pixels"
    if not schema.image_shape:
        nouns: dict[Kind, str] = {
            "number": "standardised feature" if experiment.front.standardizes else "feature",
            "category": "category column",
            "text": "text column",
        }
        named = {noun: names for kind, noun in nouns.items() if (names := schema.names_of(kind))}
        features = ", ".join(
            plural(len(names), noun) + (f" ({listing(names, 6)})" if schema.columns else "")
            for noun, names in named.items()
        )
    label = f"Label {short(schema.label)!r}, classes" if schema.label else "Classes"
    return f"{dataset.name}: {rows} of {features}\n{label}: {listing(dataset.classes)}"


def unlike_by_hand(experiment: Experiment) -> list[str]:
    """What would keep a trace from matching a textbook's arithmetic."""
    settings, lines = experiment.trainer.settings, []
    if settings.batch_size != 1:
        lines.append(
            f"Rows are learnt {settings.batch_size} at a time, with a margin of {settings.margin:g}"
            ". --batch-size 1 is the textbook's rule."
        )
    if experiment.front.standardizes:
        lines.append("x and w are on the standardised scale. --no-standardize takes rows as given.")
    return lines


def summary(run: Run, experiment: Experiment) -> str:
    results, truth_table = run.results, experiment.dataset.truth_table
    options, epochs = results["options"], len(results["updates"])
    patience = experiment.trainer.patience
    why = {
        "converged": "converged, with a whole pass and no update",
        "loss-threshold": f"the loss reached the threshold of {options['loss_threshold']}",
        "stalled": f"stalled, with no gain for {plural(patience, 'epoch')}"
        if patience
        else "stalled, as the loss is level",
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
    tested = results["test"]["n"] and not experiment.dataset.tests_on_training_rows
    parts: list[str] = [part for part in ("train", "validation") if part in results]
    parts += ["test"] if tested else []
    lines += [accuracy_line(f"{part.capitalize()} accuracy", results[part]) for part in parts]
    if tested:
        lines[-1] += f" on {options['test'] or results['dataset']}"
    if not truth_table:
        lines += context(results[parts[-1]])
    is_linear = options["model"] == "perceptron" and not options["association"]
    if is_linear and not (truth_table or experiment.dataset.schema.image_shape):
        lines += strongest(run.model)
    if theorem := results.get("theorem"):
        lines.append(
            plural(theorem["mistakes"], "mistake")
            + " in all, within the theorem's bound (R/γ)² = {bound:,.1f}: the longest row is "
            "R = {radius:.4g}, and the margin found is γ = {margin:.4g}".format(**theorem)
        )
    if pairs := results.get("pairs"):
        done = [" vs ".join(map(short, pair["classes"])) for pair in pairs if pair["converged"]]
        worst = min(pairs, key=lambda pair: pair["accuracy"])
        which = f": {listing(done, 4, longest=130)}" if done else ""
        lines.append(f"{len(done)} of {len(pairs)} pairs converged{which}")
        if worst["accuracy"] < 1:
            lines.append(
                "Hardest pair: {} vs {}, {:.2%}".format(
                    *map(short, worst["classes"]), worst["accuracy"]
                )
            )
    if results["train"]["accuracy"] < 1 and not tested:
        lines.append(_no_line(results, experiment.trainer))
    return "\n".join(lines)


def _no_line(results: dict[str, Any], trainer: Trainer) -> str:
    if results["options"]["model"] == "mlp":
        return "Some rows are still wrong; more --epochs may mend that."
    if accuracy(trainer.learner.snapshot(averaged=False), trainer.train) == 1:
        return (
            "The last weights get every row right, but the model, which is their average, lags.\n"
            "Give more --epochs, or --no-average."
        )
    if results["dataset"] == "xor" and not results["options"]["association"]:
        return (
            "No line was found that separates the classes, and none exists: XOR is not linearly\n"
            "separable, so one unit never converges. Association units cure that: --association"
        )
    more = (
        "more --epochs" if trainer.settings.batch_size == 1 else "--batch-size 1 or more --epochs"
    )
    return f"No line was found that separates the classes: none exists, or it takes {more}."


def accuracy_line(title: str, scores: dict[str, Any]) -> str:
    wrong = round(scores["n"] * (1 - scores["accuracy"]))
    return f"{title:<20}{scores['accuracy']:>7.2%}  ({wrong:,} of {scores['n']:,} wrong)"


def context(scores: dict[str, Any]) -> list[str]:
    """What keeps an accuracy from flattering: the baseline, and how the rarest class fares."""
    present = {label: figures for label, figures in scores["per_class"].items() if figures["n"]}
    rare, common = (pick(present, key=lambda label: present[label]["n"]) for pick in (min, max))
    lines = [f"{'Baseline':<20}{scores['baseline']:>7.2%}  (always answering {short(common)})"]
    if present[common]["n"] >= 1.5 * present[rare]["n"]:
        rows = plural(present[rare]["n"], "row")
        lines.append(
            f"{'Rare class recall':<20}{present[rare]['recall']:>7.2%}  ({short(rare)}, {rows})"
        )
    if scores["roc_auc"] is not None:
        lines.append(f"{'ROC-AUC':<20}{scores['roc_auc']:>7.4f}")
    return lines


def strongest(model: Classifier) -> list[str]:
    """The features that speak most for each class, or for the first few classes."""
    names, class_map = model.transforms.names(model.schema), model.class_map
    weight, lines = model.snapshot().parameters["weight"], []
    for index, label in enumerate(model.classes[: 20 if model.schema.names_of("text") else 6]):
        towards = (
            np.einsum("u,uf->f", class_map.signs[index], weight)
            if class_map.paired
            else weight[index]
        )
        if top := [name_at(names, at) for at in largest(towards, STRONGEST) if towards[at] > 0]:
            lines.append(f"For {short(label)}: {listing(top)}")
    return lines


def largest(values: np.ndarray, count: int) -> list[int]:
    """The places of the largest values, largest first."""
    some = (
        np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
    )
    return sorted(some.tolist(), key=lambda at: (-values[at], at))


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[short(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)


def truth_table(model: Classifier, dataset: Dataset) -> str:
    x, labels = dataset.train.x, dataset.train.labels
    rows: list[Sequence[object]] = [[*model.schema.feature_names, "wanted", "learnt", ""]]
    for inputs, label, learnt in zip(x.tolist(), labels, model.predict(x).tolist(), strict=True):
        wanted = model.classes[label]
        rows.append([*inputs, wanted, learnt, "" if learnt == wanted else "wrong"])
    return table(rows)


def evaluation(title: str, scores: dict[str, Any]) -> str:
    names = [n for n in ("precision", "recall", "f1", "log_loss") if scores[n] is not None]
    by_class = list(scores["per_class"].items())
    rows: list[Sequence[object]] = [["class", "rows", *names]]
    for label, values in [*by_class, ("overall", scores)]:
        rows.append([label, f"{values['n']:,}", *(f"{values[name]:.4f}" for name in names)])
    parts = ["\n".join([accuracy_line(title, scores), *context(scores)]), table(rows)]
    if len(by_class) <= MOST_LISTED:
        labels = [label for label, _ in by_class]
        counts = zip(labels, scores["confusion_matrix"], strict=True)
        parts.append(table([["true \\ predicted", *labels], *([t, *row] for t, row in counts)]))
    return "\n\n".join(parts)
