"""From a table's cells to rows: as training decides them, or as a trained model expects them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from ..utils import limits
from ..utils.errors import InputError, SettingError
from ..utils.text import listing
from . import images, odd_rows, picture_lists, quantities, roles
from .arrays import describe
from .cells import NO_CATEGORY, Cells
from .dataset import Request, Rows
from .header import FILE_COLUMN, LABEL_NAMES, name_key
from .labels import Labels
from .schema import Kind, Schema
from .table import Table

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
    rows.notes[:0] = cells.notes
    return rows


def _for_training(cells: Cells, request: Request, labels: Labels | None) -> Rows:
    options, header = request.options, cells.header
    chosen, excluded = (
        [header.find(name) for name in names] for names in (options.features, options.exclude)
    )
    told = dict.fromkeys(map(header.find, options.categorical), "category")
    told |= dict.fromkeys(map(header.find, options.text), "text")
    role = {c: told.get(c) or roles.role_of(cells, c) for c in range(header.count)}
    target = None if options.label is None else header.find(options.label)
    notes = []
    if target is None and labels is None:
        taken = {*chosen, *excluded, *told}
        target = roles.guess_label(cells, {c: r for c, r in role.items() if c not in taken})
        notes.append(f"Took {header.name(target)!r} for the label. --label chooses another.")
    if target in chosen or len(set(chosen)) < len(chosen):
        raise InputError(f"{cells.source}: a feature is named twice, or is also the label")

    free = [c for c in role if c != target and c not in excluded]
    forms = {
        c: form
        for c in free
        if c not in told and (form := quantities.as_feature(cells, c, role[c]))
    }
    role |= dict.fromkeys(forms, "number")
    role |= {c: "category" for c in free if role[c] == roles.UNITS and roles.has_codes(cells, c)}
    for column in (c for c in free if role[c] == roles.IDENTIFIER):
        codes = labels.codes if labels else cells.distinct(cast(int, target))[0]
        role[column] = "number" if roles.is_sort_key(cells, column, codes) else roles.IDENTIFIER
    if chosen:
        chosen = [c for c in dict.fromkeys([*chosen, *told]) if c in free]
    else:
        chosen = [c for c in free if role[c] in roles.FEATURES]
    if not chosen:  # short texts, and nothing else
        unique = (c for c in free if role[c] == roles.UNIQUE)
        chosen = [c for c in unique if not FILE_COLUMN.fullmatch(header.name(c))][:1]
    wants_images = not chosen or options.kind == "images"
    if wants_images and (listed := picture_lists.read(cells, request, target)):
        own = None if target is None else cells.labels(target)
        return replace(listed, labels=own, notes=notes + listed.notes)
    why = {
        c: "excluded" if c in excluded else "not chosen" if role[c] in roles.FEATURES else role[c]
        for c in sorted(role.keys() - {target, *chosen})
    }
    left_out = listing([f"{header.name(column)} ({reason})" for column, reason in why.items()])
    if not chosen:
        rest = f"; --features can keep one of {left_out}" if why else ""
        raise InputError(f"{cells.source} has no column to learn from{rest}")
    notes += [f"Left out: {left_out}. --features chooses the columns."] if why else []
    if any(role[c] == roles.FILES and images.is_image(Path(cells.sample(c)[0])) for c in why):
        notes.append("--kind images learns from the images that it names instead.")

    names = tuple(map(header.name, chosen))
    header.match(names)  # refuses a name that stands twice
    instead = dict.fromkeys((roles.IDENTIFIER, roles.EMPTY, roles.DATE_NUMBER), "number")
    instead |= dict.fromkeys((roles.UNIQUE, roles.FILES), "text")
    kinds = tuple(
        cast(Kind, role[c] if role[c] in roles.FEATURES else instead.get(role[c], "category"))
        for c in chosen
    )
    schema = Schema(
        len(names),
        columns=names,
        kinds=None if set(kinds) == {"number"} else kinds,
        forms={header.name(c): forms[c] for c in chosen if c in forms} or None,
        gaps=True,
        label=None if target is None else header.name(target),
        header=tuple(map(header.name, role)),
        skipped=tuple(header.name(c) for c in why if role[c] != "number"),
    )
    if target is not None:
        odd_rows.check_for_second_header(cells, target)
        odd_rows.check_for_footnote(cells, target)
        labels = cells.labels(target)
    x = _values(cells, chosen, schema)
    like_pixels = len(names) == 784 or all(map(PIXEL_NAME.fullmatch, names))
    if schema.kinds and options.kind == "images":
        raise SettingError("kind", "images needs a table of numbers alone")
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


def _for_model(cells: Cells, schema: Schema, request: Request) -> Rows:
    """Columns go by name. Without names on both sides, they go by position."""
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

    listed = picture_lists.read(cells, request, target) if lists else None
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
    counters = {column for column in present[:2] if roles.is_counter(cells, column)}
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
            roles.could_be_labels(cells, at[name])
            or (name != label and roles.role_of(cells, at[name]) != "number")
            for name in {label, *schema.skipped} & set(at)
        ):
            continue
        if not dropped and template == schema.header:  # as in training
            return [at[name] for name in features], at.get(label, target)
        readings.setdefault(tuple(at[name] for name in features), at.get(label, target))
    if len(readings) > 1 and schema.image_shape and None not in readings.values():
        end = roles.beside_pixels(cells, [c for c in readings.values() if c is not None])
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
    return Table(numbers.T, codes.T, tuple(spellings), tuple(map(cells.text, of["text"])))
