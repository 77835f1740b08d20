"""From columns that have types, as in a data frame or a Parquet file, to cells."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..utils.errors import InputError
from .cells import Cells
from .header import Header

Named = Iterator[tuple[str, pa.ChunkedArray]]


def read_frame(frame: Any) -> Cells:
    """A pandas or Polars data frame, a DuckDB relation, or an Arrow table."""
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    frame = frame.to_arrow_table() if hasattr(type(frame), "to_arrow_table") else frame
    is_arrow = isinstance(frame, pa.Table)
    names = [str(name) for name in (frame.column_names if is_arrow else frame.columns)]
    if len(frame) == 0 or len(set(names)) < len(names):
        raise InputError("the data frame has no rows, or two columns of one name")
    columns = frame.columns if is_arrow else (_as_arrow(frame[name]) for name in frame.columns)
    return typed_cells("the data frame", names, list(columns))


def read_records(rows: Any) -> Cells:
    """One row of mixed cells, or a list or array of them, with no names."""
    grid = np.atleast_2d(np.asarray(rows, object))
    if grid.ndim != 2 or grid.size == 0:
        raise InputError(f"the input must be rows of cells, not of shape {grid.shape}")
    cells = typed_cells("the input", [""] * grid.shape[1], [_as_arrow(c) for c in grid.T])
    cells.header.names = None
    return cells


def read_dicts(rows: Sequence[dict[Any, Any]], source: str = "the input") -> Cells:
    """Rows of named cells. A name that some of them lack is a gap there."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not names:
        raise InputError(f"{source} has no cells")
    columns = [_as_arrow([row.get(name) for row in rows]) for name in names]
    return typed_cells(source, list(map(str, names)), columns)


def _as_arrow(values: Any) -> pa.ChunkedArray:
    dtype = getattr(values, "dtype", None)
    if hasattr(getattr(dtype, "categories", None), "left"):  # pandas.cut
        values = values.cat.rename_categories(str)
    if hasattr(dtype, "fill_value"):  # a sparse column of pandas, which Arrow does not read
        values = values.sparse.to_dense()
    try:
        array = (
            values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError, UnicodeError):  # mixed types, or half a character
        array = pa.array([str(value).encode(errors="replace").decode() for value in values])
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def typed_cells(source: str, names: list[str], columns: list[pa.ChunkedArray]) -> Cells:
    plain: list[tuple[str, pa.ChunkedArray]] = []
    nominal, notes = set(), []
    for whole_name, whole in zip(names, columns, strict=True):
        for name, column in _fields(whole_name, whole):
            if pa.types.is_dictionary(column.type):
                nominal.add(len(plain))
            try:
                plain += _plain_columns(source, name, column, must_fit=column is whole)
            except pa.ArrowException:  # such as pictures' bytes
                notes.append(f"Column {name!r} counts as empty: its cells are no numbers or text.")
                plain.append((name, pa.chunked_array([pa.nulls(len(column), pa.string())])))
    header = Header(source, [name for name, _ in plain], len(plain))
    return Cells(header, [column for _, column in plain], nominal=frozenset(nominal), notes=notes)


def _fields(name: str, column: pa.ChunkedArray) -> Named:
    """A column of records is a column for each of their fields."""
    if not (pa.types.is_struct(column.type) and column.type.num_fields):
        yield name, column
        return
    for field, values in zip(column.type, column.flatten(), strict=True):
        yield from _fields(f"{name}.{field.name}", values)


def _plain_columns(source: str, name: str, column: pa.ChunkedArray, *, must_fit: bool) -> Named:
    """Of numbers or text. Equally long lists of numbers, such as embeddings, give many."""
    kind = column.type
    if pa.types.is_duration(kind):  # in one unit, whichever the file has
        yield name, column.cast(pa.duration("us"), safe=False).cast(pa.int64())
    elif not pa.types.is_nested(kind):
        is_number = pa.types.is_primitive(kind) and not pa.types.is_temporal(kind)
        yield name, column if is_number else column.cast(pa.large_string())
    elif str((values := pc.list_flatten(column)).type) in ("string", "large_string", "string_view"):
        yield name, pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
    else:
        numbers = values.cast(pa.float64()).to_numpy()
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        width = lengths.max()
        for row in np.flatnonzero(lengths % max(width, 1) | (width == 0))[:1]:
            kind = InputError if must_fit and width else pa.ArrowInvalid
            raise kind(f"{source}, row {row + 1}: the lists in column {name!r} differ in length")
        if not lengths.all():  # a row with no list has gaps
            numbers, filled = np.full((len(column), width), np.nan), numbers
            numbers[lengths > 0] = filled.reshape(-1, width)
        matrix = numbers.reshape(len(column), width)
        yield from ((f"{name}[{k}]", pa.chunked_array([matrix[:, k]])) for k in range(width))
