"""From any kind of table to its cells. Each format is one library call."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from html import unescape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..utils import limits
from ..utils.errors import InputError
from . import delimited
from .cells import Cells
from .dataset import Request
from .header import Header
from .unpacking import read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_file(path: Path, request: Request) -> Cells:
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".pt", ".pkl", ".h5", ".mat"):
        raise InputError(f"{path}: {suffix} files are not read; save it as CSV, Parquet or .npz")
    if suffix in (".heic", ".heif", ".avif"):
        raise InputError(f"{path}: {suffix} pictures are not read; save it as PNG or JPEG")
    if {".tar", ".tgz", ".7z", ".rar"} & {part.lower() for part in path.suffixes[-2:]}:
        raise InputError(f"{path} is an archive; unpack it, and name its folder or one file")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path)
    if suffix in WORKBOOKS:
        return _read_workbook(path, request)
    if ".arff" in (part.lower() for part in path.suffixes[-2:]):
        return _read_arff(path)
    return delimited.parse(read_text(path), str(path), request)


def read_frame(frame: Any) -> Cells:
    """A pandas or Polars data frame, or an Arrow table."""
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    is_arrow = isinstance(frame, pa.Table)
    names = [str(name) for name in (frame.column_names if is_arrow else frame.columns)]
    if len(frame) == 0 or len(set(names)) < len(names):
        raise InputError("the data frame has no rows, or two columns of one name")
    columns = frame.columns if is_arrow else (_as_arrow(frame[name]) for name in frame.columns)
    return _typed_cells("the data frame", names, list(columns))


def read_records(rows: Any) -> Cells:
    """One row of mixed cells, or a list or array of them, with no names."""
    grid = np.atleast_2d(np.asarray(rows, object))
    if grid.ndim != 2 or grid.size == 0:
        raise InputError(f"the input must be rows of cells, not of shape {grid.shape}")
    cells = _typed_cells("the input", [""] * grid.shape[1], [_as_arrow(c) for c in grid.T])
    cells.header.names = None
    return cells


def read_dicts(rows: Sequence[dict[Any, Any]]) -> Cells:
    """Rows of named cells. A name that some of them lack is a gap there."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not names:
        raise InputError("the input has no cells")
    columns = [_as_arrow([row.get(name) for row in rows]) for name in names]
    return _typed_cells("the input", list(map(str, names)), columns)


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


def _read_parquet(path: Path) -> Cells:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        counts = (g.column(c).num_values for g in groups for c in range(g.num_columns))
        limits.check_memory(8 * sum(counts), path)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
    if table.num_rows == 0:
        raise InputError(f"{path} has no rows")
    return _typed_cells(str(path), table.column_names, table.columns)


def _read_workbook(path: Path, request: Request) -> Cells:
    """The sheet with the most filled cells, by way of CSV, so that titles and gaps read alike."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
            limits.check(
                size, limits.WORKBOOK_BYTES, f"unpacked bytes in {path}", "Save it as CSV."
            )
        quiet = warnings.catch_warnings(action="ignore")  # about defaults that are not used here
        with quiet, CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable workbook: {error}") from error
    sizes = {name: sum(cell != "" for row in rows for cell in row) for name, rows in sheets.items()}
    name, text = max(sizes, key=lambda name: sizes[name]), io.StringIO()
    rows = (
        [int(c) if type(c) is float and c.is_integer() else c for c in row] for row in sheets[name]
    )
    csv.writer(text).writerows(rows)
    as_csv = replace(request, options=replace(request.options, delimiter=","))
    cells = delimited.parse(text.getvalue(), str(path), as_csv)
    if sum(map(bool, sizes.values())) > 1:
        cells.notes.append(f"Read the largest sheet, {name!r}.")
    return cells


def _read_arff(path: Path) -> Cells:
    from scipy.io import arff

    # SciPy's reader takes only ASCII, so other letters pass through it as character references.
    text = read_text(path).encode("ascii", "xmlcharrefreplace").decode()
    # It learns the quote mark from the first row, and takes " if that row has none.
    *head, rows = re.split(r"(?im)(^@data\b)", text, maxsplit=1)
    # It keeps the quote marks of a name of one letter, and a stray space among a column's values.
    declared = re.sub(r"(?im)^(@attribute\s+)'(\w)'", r"\1\2", "".join(head))
    declared = re.sub(r"""\{[^{'"\n]*\}""", lambda found: re.sub(", +", ",", found[0]), declared)
    text = declared + re.sub(r"(?m)(^|,)([ \t]*)'([^'\"\n]*)'", r'\1\2"\3"', rows)
    try:
        records, about = arff.loadarff(io.StringIO(text, newline=None))
    except NotImplementedError as error:
        raise InputError(f"{path} has string attributes; save it as CSV") from error
    except (OSError, ValueError, RuntimeError, StopIteration, IndexError, csv.Error) as error:
        raise InputError(f"{path} is not an ARFF file that SciPy reads: {error}") from error
    if len(records) == 0:
        raise InputError(f"{path} has no rows")
    columns = []
    for name in about.names():
        values = records[name]
        if values.dtype.kind == "S":
            found, codes = np.unique(values, return_inverse=True)
            values = pa.DictionaryArray.from_arrays(codes, [unescape(v.decode()) for v in found])
        columns.append(
            pa.chunked_array([values if isinstance(values, pa.Array) else values.copy()])
        )
    return _typed_cells(str(path), list(map(unescape, about.names())), columns)


def _typed_cells(source: str, names: list[str], columns: list[pa.ChunkedArray]) -> Cells:
    plain: list[tuple[str, pa.ChunkedArray]] = []
    nominal = set()
    for name, column in zip(names, columns, strict=True):
        try:
            if pa.types.is_nested(column.type):
                plain += _vector_columns(source, name, column)
                continue
            if pa.types.is_dictionary(column.type):
                nominal.add(len(plain))
            if not pa.types.is_primitive(column.type) or pa.types.is_temporal(column.type):
                column = column.cast(pa.large_string())
        except pa.ArrowException:  # pictures, records, lists of words: left out, as if empty
            column = pa.chunked_array([pa.nulls(len(column), pa.string())])
        plain.append((name, column))
    header = Header(source, [name for name, _ in plain], len(plain))
    return Cells(header, [column for _, column in plain], nominal=frozenset(nominal))


def _vector_columns(source: str, name: str, column: pa.ChunkedArray) -> list[tuple[str, Any]]:
    """A column of equally long lists of numbers, such as embeddings, becomes that many columns."""
    values = pc.list_flatten(column).cast(pa.float64()).to_numpy()
    if column.null_count or len(pc.unique(pc.list_value_length(column))) != 1:
        raise InputError(f"{source}: the lists in column {name!r} differ in length")
    matrix = values.reshape(len(column), -1)
    return [(f"{name}[{k}]", pa.chunked_array([matrix[:, k]])) for k in range(matrix.shape[1])]
