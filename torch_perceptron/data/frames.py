"""From columns that have types, as in a data frame or a Parquet file, to cells."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..training.facts import THIN, WIDE
from ..utils import limits
from ..utils.errors import InputError
from .cells import BYTES, Cells
from .dataset import Rows
from .header import Header
from .identifiers import SURE_IDENTIFIER
from .schema import Schema

ROWS_AT_ONCE = 256
MOST_KEYS = 20  # times as many as the fullest record has, counted as at least ten
VARIED_KEYS = pa.map_(pa.string(), pa.null())

Named = Iterator[tuple[str, pa.ChunkedArray]]


def read_frame(frame: Any) -> Cells:
    """A pandas or Polars data frame, a DuckDB relation, or an Arrow table."""
    frame = computed(frame)
    is_arrow = isinstance(frame, pa.Table)
    names = [str(name) for name in (frame.column_names if is_arrow else frame.columns)]
    if len(frame) == 0:
        raise InputError("the data frame has no rows")
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"the data frame has more than one column named {name!r}")
    columns = frame.columns if is_arrow else (_as_arrow(frame[name]) for name in frame.columns)
    return typed_cells("the data frame", names, list(columns))


def computed(frame: Any) -> Any:
    """What a lazy frame or a relation stands for."""
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    return frame.to_arrow_table() if hasattr(type(frame), "to_arrow_table") else frame


def as_sparse(frame: Any, schema: Schema | None) -> Rows | None:
    """A wide frame of pandas' sparse columns, as one of words is, stays sparse."""
    if not (hasattr(type(frame), "sparse") and hasattr(frame, "sparse")) or frame.shape[1] < WIDE:
        return None
    of_zeros = all(k.subtype.kind in "biuf" and k.fill_value == 0 for k in set(frame.dtypes))
    if not of_zeros or (schema.header if schema else frame.sparse.density > THIN):
        return None
    header = Header("the data frame", list(map(str, frame.columns)), frame.shape[1])
    x = frame.sparse.to_coo().tocsr()
    if not schema:
        full = np.flatnonzero(2 * np.bincount(x.indices) > len(frame)).tolist()
        if np.isnan(x.data).any() or any(SURE_IDENTIFIER.fullmatch(header.name(c)) for c in full):
            return None  # a table after all
        schema = Schema(header.count, columns=tuple(map(header.name, range(header.count))))
    if schema.columns:
        x = x[:, list(map(header.find, schema.columns))]
    return Rows(schema.conform(x, header.source), None, schema)


def read_records(rows: Any) -> Cells:
    """One row of mixed cells, or a list or array of them, with no names."""
    grid = np.atleast_2d(np.asarray(rows, object))
    if grid.ndim != 2 or grid.size == 0:
        raise InputError(f"the input must be rows of cells, not of shape {grid.shape}")
    cells = typed_cells("the input", [""] * grid.shape[1], [_as_arrow(c) for c in grid.T])
    cells.header.names = None
    return cells


def read_dicts(rows: Iterable[dict[Any, Any]], source: str = "the input") -> Cells:
    """Rows of named cells. A name that some of them lack is a gap there."""
    columns: dict[Any, list[Any]] = {}
    for number, batch in enumerate(itertools.batched(rows, ROWS_AT_ONCE)):
        done, names = number * ROWS_AT_ONCE, dict.fromkeys(itertools.chain(columns, *batch))
        limits.check_memory(8 * (done + len(batch)) * len(names), source)
        for name in names:
            cells = columns[name] = columns.get(name) or [None] * done
            cells += [row.get(name) for row in batch]
    if not columns:
        raise InputError(f"{source} has no cells")
    return typed_cells(source, list(map(str, columns)), list(map(_as_arrow, columns.values())))


def _as_arrow(values: Any) -> pa.ChunkedArray:
    dtype = getattr(values, "dtype", None)
    if hasattr(getattr(dtype, "categories", None), "left"):  # pandas.cut
        values = values.cat.rename_categories(str)
    if hasattr(dtype, "fill_value"):  # a sparse column of pandas, which Arrow does not read
        values = values.sparse.to_dense()
    is_plain = isinstance(values, list) or str(dtype) == "object"
    if is_plain and all(isinstance(value, dict) or _is_gap(value) for value in values):
        return pa.chunked_array([_of_records([{} if _is_gap(v) else v for v in values])])
    try:
        array = (
            values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError, UnicodeError):  # mixed types, or half a character
        array = pa.array(list(map(_as_text, values)), pa.string())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _is_gap(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _of_records(records: list[dict[Any, Any]]) -> pa.Array:
    """Field by field, so that one odd cell spoils no other."""
    names = list(dict.fromkeys(itertools.chain(*records)))
    if not 0 < len(names) <= MOST_KEYS * max(10, *map(len, records)):
        return pa.nulls(len(records), VARIED_KEYS if names else None)
    fields = (_as_arrow([record.get(name) for record in records]) for name in names)
    return pa.StructArray.from_arrays([f.combine_chunks() for f in fields], list(map(str, names)))


def _as_text(value: Any) -> str | None:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return None if value is None else text.encode(errors="replace").decode()


def typed_cells(source: str, names: list[str], columns: list[pa.ChunkedArray]) -> Cells:
    plain: list[tuple[str, pa.ChunkedArray]] = []
    nominal, inner, lists, unread, blobs, durations = set(), set[int](), set(), {}, {}, {}
    for whole_name, whole in zip(names, columns, strict=True):
        for name, column in _fields(whole_name, whole):
            at, kind = len(plain), column.type
            if pa.types.is_dictionary(kind):
                nominal.add(at)
            if pa.types.is_nested(kind):
                lists.add(at)
            if pa.types.is_duration(kind):
                durations[at] = kind.unit
            try:
                plain += _plain_columns(name, column)
            except (pa.ArrowException, ValueError) as error:
                unread[at] = (
                    "no numbers or text" if isinstance(error, pa.ArrowException) else str(error)
                )
                if "binary" in str(kind) and not pa.types.is_nested(kind):
                    unread[at], blobs[at] = BYTES, column
                plain.append((name, pa.chunked_array([pa.nulls(len(column), pa.string())])))
            if pa.types.is_nested(whole.type):
                inner.update(range(at, len(plain)))
    return Cells(
        Header(source, [name for name, _ in plain], len(plain)),
        [column for _, column in plain],
        nominal=frozenset(nominal),
        inner=frozenset(inner),
        lists=frozenset(lists),
        unread=unread,
        blobs=blobs,
        durations=durations,
    )


def with_absent_parts(cells: Cells, schema: Schema) -> Cells:
    """A field that all of these records lack is a column of gaps, as is each part of a null."""
    header, wanted, known = cells.header, schema.columns or (), set(schema.header or ())
    nulls = [c for c, column in enumerate(cells.columns) if column.null_count == cells.rows]
    starts = {header.name(c) + mark for c in nulls if c not in cells.unread for mark in ".["}
    inner = known.intersection(map(header.name, cells.inner))  # or else they were renamed
    starts |= {name.split(".")[0] + "." for name in inner}
    if not (starts and header.names):
        return cells
    prefixes = tuple(starts)
    parts = (name for name in wanted if name.startswith(prefixes))
    # A list that is there, but too short, is a mistake.
    absent = [n for n in parts if header.match([n, n.split("[")[0] + "[0]"]) == [None, None]]
    if not absent:
        return cells
    gaps = pa.chunked_array([pa.nulls(cells.rows, pa.large_string())])
    header = Header(cells.source, header.names + absent, header.count + len(absent))
    return replace(cells, header=header, columns=cells.columns + [gaps] * len(absent))


def _fields(name: str, column: pa.ChunkedArray) -> Named:
    """A column of records is a column for each of their fields."""
    if not (pa.types.is_struct(column.type) and column.type.num_fields):
        yield name, column
        return
    for field, values in zip(column.type, column.flatten(), strict=True):
        yield from _fields(f"{name}.{field.name}", values)


def _plain_columns(name: str, column: pa.ChunkedArray) -> Named:
    """Of numbers or text. Equally long lists of numbers, such as embeddings, give many."""
    if not pa.types.is_nested(column.type):
        is_number = pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type)
        yield name, column if is_number else column.cast(pa.large_string())
        return
    if pa.types.is_map(column.type):
        raise ValueError("records whose keys vary too much")
    items = pc.list_flatten(column)
    if pa.types.is_struct(items.type):
        raise ValueError("lists of records")
    try:
        numbers = items.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        yield name, pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
        return
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = lengths.max()
    if not width or (lengths % width).any():
        raise ValueError("lists that differ in length" if width else "empty")
    if not lengths.all():  # a row with no list has gaps
        numbers, filled = np.full((len(column), width), np.nan), numbers
        numbers[lengths > 0] = filled.reshape(-1, width)
    matrix = numbers.reshape(len(column), width)
    yield from ((f"{name}[{k}]", pa.chunked_array([matrix[:, k]])) for k in range(width))
