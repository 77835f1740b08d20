"""From a table's cells to rows: as training decides them, or as a trained model expects them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..utils import limits
from ..utils.errors import InputError, SettingError
from ..utils.text import listing
from . import frames, leaks, odd_rows, picture_lists, quantities, roles
from .arrays import describe
from .cells import BYTES, NO_CATEGORY, Cells
from .dataset import Request, Rows
from .header import FILE_COLUMN, LABEL_NAMES, name_key
from .identifiers import is_counter
from .label_column import beside_pixels, could_be_labels
from .labels import Labels
from .schema import Schema
from .selection import Selection
from .table import Table, erase

IMAGE_NAME = re.compile("(?i)image|img|photo|picture")
FEWEST_PIXELS = 64  # so many features are the image itself
PIXEL_NAME = re.compile(r"(pixel|pix|px|p|column)?[ _]?\d+([x_]\d+)?", re.IGNORECASE)


def as_rows(cells: Cells, request: Request, labels: Labels | None = None) -> Rows:
    """`labels` are those of a table that has none of its own."""
    odd_rows.check_last_row(cells)
    rows = (
        _for_model(cells, request.schema, replace(request, labelled=False) if labels else request)
        if request.schema
        else _for_training(cells, request, labels)
    )
    rows.labels = labels or rows.labels
    if rows.schema.grouped_by and request.labelled:
        rows.groups = leaks.groups(cells, rows.schema.grouped_by)
    rows.notes[:0] = cells.notes
    return rows


def _for_training(cells: Cells, request: Request, labels: Labels | None) -> Rows:
    options, name = request.options, cells.header.name
    selection = Selection(cells, options, labels)
    label, chosen, notes = selection.label, selection.chosen, selection.notes
    if listed := _listed_images(cells, request, selection):
        if label is not None:
            listed.labels, listed.schema = (
                cells.labels(label),
                replace(listed.schema, label=name(label)),
            )
        schema = replace(listed.schema, grouped_by=selection.grouped_by)
        return replace(listed, schema=schema, notes=notes + listed.notes)
    left_out, unused = selection.left_out(), selection.unused
    if not chosen:
        rest = f"; --features can keep one of {left_out}" if unused else ""
        if any(FILE_COLUMN.fullmatch(name(column)) for column in unused):
            rest = f", and names no images in its folder{rest}"
        raise InputError(f"{cells.source} has no column to learn from{rest}")
    notes += [f"Left out: {left_out}. --features chooses the columns."] if unused else []
    if any(selection.role[c] in (roles.FILES, BYTES) or IMAGE_NAME.search(name(c)) for c in unused):
        notes.append("If the table lists images, --kind images learns from those instead.")

    schema = selection.schema()
    if schema.erased:
        names = listing(list(schema.erased))
        notes.append(f"Erased the dates and running numbers in {names}. --text keeps them.")
    if label is not None:
        odd_rows.check_for_second_header(cells, label)
        odd_rows.check_for_footnote(cells, label)
        labels = cells.labels(label)
    x = _values(cells, chosen, schema)
    like_pixels = schema.width == 784 or all(map(PIXEL_NAME.fullmatch, schema.feature_names))
    if schema.kinds and options.kind == "images":
        raise SettingError(
            "kind", "images needs a table of numbers alone, or one that names images in its folder"
        )
    if not schema.kinds and (like_pixels or options.kind):
        found = describe(x, cells.source, options.kind)
        if found.image_shape:
            schema = replace(
                schema,
                gaps=False,
                image_shape=found.image_shape,
                centred=found.centred,
                dim_rows=found.dim_rows,
            )
            x = schema.conform(x, cells.source)
    return Rows(x, labels, schema, notes)


def _listed_images(cells: Cells, request: Request, selection: Selection) -> Rows | None:
    """If they are asked for, or if the table has nothing else to learn from."""
    options, chosen = request.options, selection.chosen
    if cells.blobs.keys() & chosen or (options.kind == "images" and len(chosen) < FEWEST_PIXELS):
        return picture_lists.read(cells, request, chosen if options.features else selection.free)
    is_told = options.features or options.text or options.categorical or options.kind
    if is_told or not all(FILE_COLUMN.fullmatch(cells.header.name(c)) for c in chosen):
        return None
    return picture_lists.read(cells, request, selection.free)


def _for_model(cells: Cells, schema: Schema, request: Request) -> Rows:
    """Columns go by name. Without names on both sides, they go by position."""
    cells = frames.with_absent_parts(cells, schema)
    header, label = cells.header, request.options.label
    target = None if label is None else header.find(label)
    matches = header.match(schema.feature_names) if header.names and schema.named else [None]
    chosen = [column for column in matches if column is not None]
    if request.again and not header.names and header.count == len(schema.header or ()):
        places = {name: column for column, name in enumerate(schema.header or ())}
        chosen, target = (
            [places[name] for name in schema.feature_names],
            places.get(schema.label or ""),
        )
    unnamed_text = schema.kinds == ("text",) and not schema.header
    if unnamed_text and not chosen and header.names and header.count > 1:
        # The model's texts had no name, so any lone column of sentences is theirs.
        chosen = [c for c in range(header.count) if roles.role_of(cells, c) == "text"]
        chosen = chosen if len(chosen) == 1 else []
    lists = schema.image_shape and header.count < schema.width  # too few columns to be pixels
    if target is None and (header.names or (lists and schema.label)):
        own = header.match([schema.label] if schema.label and (schema.named or lists) else [])
        usual = [c for c in range(header.count) if name_key(header.name(c)) in LABEL_NAMES]
        target = next((c for c in [*own, *usual] if c is not None and c not in chosen), None)

    others = [column for column in range(header.count) if column != target]
    listed = picture_lists.read(cells, request, others) if lists else None
    if not listed and len(set(chosen)) < schema.width:
        numbered = header.names == list(map(str, range(header.count)))  # pandas' default is no name
        one_text = schema.kinds == ("text",) and (header.count == 1 or not header.names)
        renamed = not chosen and (schema.image_shape or one_text)
        if header.names and schema.named and not renamed and not (numbered and not chosen):
            pairs = zip(schema.feature_names, matches, strict=True)
            lacking = [name for name, column in pairs if column is None] or schema.feature_names
            raise InputError(f"{cells.source} lacks the model's columns {listing(lacking)}")
        chosen, target = _by_position(cells, schema, target)
    if request.labelled and target is None:
        raise InputError(
            f"{cells.source} has no label column {schema.label or 'label'!r} to test on"
        )
    labels = cells.labels(target) if request.labelled and target is not None else None
    kept = {header.name(c): cells.text(c) for c in map(header.find, request.keep)}
    if listed:
        return replace(listed, labels=labels, kept=kept)
    x = _values(cells, chosen, schema)
    return Rows(
        schema.conform(x, cells.source) if schema.image_shape else x, labels, schema, kept=kept
    )


def _by_position(cells: Cells, schema: Schema, target: int | None) -> tuple[list[int], int | None]:
    """Lay the training file's columns over these in every way that fits. Only one way may."""
    features, label = schema.feature_names, schema.label or "\0label"
    present = [column for column in range(cells.header.count) if column != target]
    if len(present) == schema.width and (
        schema.header is None or set(schema.header) <= {label, *features}
    ):
        order = [name for name in schema.header or features if name != label]
        at = dict(zip(order, present, strict=True))
        return [at[name] for name in features], target

    orders = [schema.header] if schema.header else [(label, *features), (*features, label)]
    templates = {
        tuple(name for name in order if name not in dropped and (with_label or name != label))
        for order in orders
        for dropped in (set(), set(schema.skipped), set(order) - {label, *features})
        for with_label in (False, target is None)
    }
    words = {column for column in present if cells.has_words(column)}
    if schema.forms:
        words = {column for column in words if not quantities.find_form(cells, column)}
    counters = {column for column in present[:2] if is_counter(cells, column)}
    empty = {column for column in present[-1:] if not cells.sample(column)}
    numbers = set(schema.names_of("number"))
    readings: dict[tuple[int, ...], int | None] = {}
    for dropped, template in itertools.product(
        (set(), empty, counters, counters | empty, counters | empty | words), templates
    ):
        columns = [column for column in present if column not in dropped]
        if len(columns) != len(template):
            continue
        at = dict(zip(template, columns, strict=True))
        fits = words.isdisjoint(at[name] for name in numbers) and counters.isdisjoint(
            at.get(name) for name in (label, *features)
        )
        if not fits or not all(
            could_be_labels(cells, at[name])
            or (name != label and roles.role_of(cells, at[name]) != "number")
            for name in {label, *schema.skipped} & set(at)
        ):
            continue
        if not dropped and template == schema.header:  # as in training
            return [at[name] for name in features], at.get(label, target)
        readings.setdefault(tuple(at[name] for name in features), at.get(label, target))
    if len(readings) > 1 and schema.image_shape and None not in readings.values():
        end = beside_pixels(cells, [c for c in readings.values() if c is not None])
        readings = {chosen: column for chosen, column in readings.items() if column == end}
    if len(readings) != 1:
        raise InputError(
            f"{cells.source}: cannot tell which of its {cells.header.count} columns are the "
            f"model's {schema.width} features; keep only those, or name the label with --label"
        )
    [(chosen, target)] = readings.items()
    return list(chosen), target


def _values(cells: Cells, columns: Sequence[int], schema: Schema) -> Any:
    """A matrix of numbers, or a `Table`. It uses the cells up, so as not to hold both."""
    kinds = schema.kinds or ("number",) * schema.width
    of = {
        kind: [c for c, k in zip(columns, kinds, strict=True) if k == kind]
        for kind in roles.FEATURES
    }
    parts: list[Any] = []
    for column, name in zip(of["number"], schema.names_of("number"), strict=True):
        form = (schema.forms or {}).get(name)
        parts.append(
            quantities.numbers(cells, column, form) if form else cells.numbers(column, schema.gaps)
        )
        cells.release(column)
    kind = np.result_type(np.uint8, *{part.dtype for part in parts})
    limits.check_memory(cells.rows * len(parts) * kind.itemsize, cells.source)
    numbers = np.empty((len(parts), cells.rows), kind)
    for at in range(len(parts)):
        numbers[at], parts[at] = parts[at], None
    pa.default_memory_pool().release_unused()
    if not schema.kinds:
        return numbers.T
    codes, spellings = np.empty((len(of["category"]), cells.rows), np.int32), []
    for at, column in enumerate(of["category"]):
        codes[at], found = cells.distinct(column)
        spellings.append(["" if cell.casefold() in NO_CATEGORY else cell for cell in found])
    texts = (
        erase(cells.text(column), schema.erased_from(name))
        for column, name in zip(of["text"], schema.names_of("text"), strict=True)
    )
    return Table(numbers.T, codes.T, tuple(spellings), tuple(texts))
