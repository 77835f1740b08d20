"""From a table's cells to rows: as training finds them, or as a trained model expects them."""

import itertools
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..utils import limits
from ..utils.errors import InputError
from . import roles
from .arrays import describe
from .cells import Cells
from .dataset import Rows, listing
from .schema import Schema
from .table_files import read_delimited, read_parquet

PIXEL_NAME = re.compile(r"(pixel|pix|px|p|column)?[ _]?\d+([x_]\d+)?", re.IGNORECASE)


def read(
    path: Path, schema: Schema | None, label: str | None, features: Sequence[str], labelled: bool
) -> Rows:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".pt", ".pkl", ".h5", ".mat"):
        raise InputError(f"{path}: {suffix} files are not read; save it as CSV, Parquet or .npz")
    cells = read_parquet(path) if suffix in (".parquet", ".pq") else read_delimited(path)
    return (
        for_model(cells, schema, label, labelled)
        if schema
        else for_training(cells, label, features)
    )


def for_training(cells: Cells, label: str | None, features: Sequence[str]) -> Rows:
    chosen, reasons = [cells.find(name) for name in features], roles.unusable(cells)
    target = roles.guess_label(cells, reasons, chosen) if label is None else cells.find(label)
    if target in chosen or len(set(chosen)) < len(chosen):
        raise InputError(f"{cells.source}: a feature is named twice, or is also the label")
    header = tuple(map(cells.name, range(len(cells.columns))))
    chosen = chosen or [c for c in range(len(header)) if c != target and c not in reasons]
    others = sorted(set(range(len(header))) - {target, *chosen})
    left_out = listing([f"{header[c]} ({reasons.get(c, 'not chosen')})" for c in others])
    if not chosen:
        rest = f"; --features can keep one of {left_out}" if others else ""
        raise InputError(f"{cells.source} has no numeric column to learn from{rest}")
    names = tuple(header[column] for column in chosen)
    cells.match(names)  # refuses a name that stands twice

    y = cells.labels(target)
    pixel_names = len(names) == 784 or all(map(PIXEL_NAME.fullmatch, names))
    x, schema = describe(_matrix(cells, chosen), cells.source, may_be_pixels=pixel_names)
    skipped = tuple(header[column] for column in others if column in reasons)
    notes = [f"Left out: {left_out}. --features chooses the columns."] if others else []
    if label is None and not roles.named_label(cells, [target]):
        notes.insert(0, f"Took {header[target]!r} for the label. --label chooses another.")
    schema = replace(schema, columns=names, label=header[target], header=header, skipped=skipped)
    return Rows(x, y, schema, notes)


def for_model(cells: Cells, schema: Schema, label: str | None, labelled: bool) -> Rows:
    """Columns go by name. Without names on both sides, they go by position."""
    target = None if label is None else cells.find(label)
    everything = range(len(cells.columns))
    named = cells.names not in (None, list(map(str, everything)))  # pandas' default is no name
    model_named = schema.columns is not None and not schema.columns[0].startswith("column ")
    if target is None and named:
        own = cells.match([schema.label] if model_named and schema.label else [])
        others = [c for c in everything if cells.name(c) not in schema.feature_names]
        target = next((c for c in [*own, *roles.named_label(cells, others)] if c is not None), None)

    matches = cells.match(schema.feature_names) if named and model_named else [None]
    if None not in matches:
        chosen = [column for column in matches if column is not None]
    elif named and model_named and not schema.image_shape:
        lacking = [n for n, c in zip(schema.feature_names, matches, strict=True) if c is None]
        raise InputError(f"{cells.source} lacks the model's columns {listing(lacking)}")
    else:
        chosen, target = _by_position(cells, schema, target)
    if labelled and target is None:
        raise InputError(
            f"{cells.source} has no label column {schema.label or 'label'!r} to test on"
        )
    y = cells.labels(target) if labelled and target is not None else None
    return Rows(schema.conform(_matrix(cells, chosen), cells.source), y, schema)


def _by_position(cells: Cells, schema: Schema, target: int | None) -> tuple[list[int], int | None]:
    """Lay the training file's columns over these in every way that fits. Only one way may."""
    features, label, reasons = schema.feature_names, schema.label or "label", roles.unusable(cells)
    orders = [schema.header] if schema.header else [(label, *features), (*features, label)]
    unused = set(orders[0]) - {label, *features}
    templates = {
        tuple(name for name in order if name not in dropped and (with_label or name != label))
        for order in orders
        for dropped in ((), schema.skipped, unused)
        for with_label in (False, target is None)
    }
    present = [column for column in range(len(cells.columns)) if column != target]
    without_numbering = [c for c in present if reasons.get(c, roles.TEXT) == roles.TEXT]
    numeric = [column for column in present if column not in reasons]

    readings: dict[tuple[int, ...], int | None] = {}
    for columns, template in itertools.product((present, without_numbering, numeric), templates):
        if len(columns) != len(template):
            continue
        at = dict(zip(template, columns, strict=True))
        chosen, rest = tuple(at[name] for name in features), {label, *schema.skipped} & set(at)
        fits = (
            reasons.keys().isdisjoint(chosen) and reasons.get(at.get(label, -1)) != roles.ROW_NUMBER
        )
        if fits and all(roles.could_be_labels(cells, at[name]) for name in rest):
            readings.setdefault(chosen, at.get(label, target))
    if len(readings) > 1 and schema.image_shape and None not in readings.values():
        end = roles.beside_pixels(cells, [c for c in readings.values() if c is not None])
        readings = {chosen: column for chosen, column in readings.items() if column == end}
    if len(readings) != 1:
        raise InputError(
            f"{cells.source}: cannot tell which of its {len(cells.columns)} columns are the "
            f"model's {schema.width} features; keep only those, or name the label with --label"
        )
    [(chosen, target)] = readings.items()
    return list(chosen), target


def _matrix(cells: Cells, columns: Sequence[int]) -> np.ndarray:
    limits.check_memory(8 * len(cells) * len(columns), cells.source)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return np.stack(list(pool.map(cells.numbers, columns))).T
