"""From any kind of table file to its cells. Each format is one library call."""

import csv
import io
import re
import warnings
import zipfile
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..utils import limits
from ..utils.errors import InputError
from . import delimited, json_rows
from .cells import Cells
from .dataset import Request
from .frames import read_dicts, typed_cells
from .unpacking import read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = {".json", ".jsonl", ".ndjson"}
FASTTEXT = re.compile(r"__label__(?P<label>[^\s,]++)[\s,]*+(?!__label__)(?P<text>.*)")


def read_file(path: Path, request: Request) -> Cells:
    suffix, suffixes = path.suffix.lower(), {part.lower() for part in path.suffixes[-2:]}
    if suffix in (".pt", ".pkl", ".h5", ".mat"):
        raise InputError(f"{path}: {suffix} files are not read; save it as CSV, Parquet or .npz")
    if suffix in (".heic", ".heif", ".avif"):
        raise InputError(f"{path}: {suffix} pictures are not read; save it as PNG or JPEG")
    if {".tar", ".tgz", ".7z", ".rar"} & suffixes:
        raise InputError(f"{path} is an archive; unpack it, and name its folder or one file")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path)
    if suffix in WORKBOOKS:
        return _read_workbook(path, request)
    if ".arff" in suffixes:
        return _read_arff(path)
    if JSON & suffixes and suffix not in (".csv", ".tsv"):
        return json_rows.read(path, request)
    if ".mtx" in suffixes:
        raise InputError(f"{path}: Matrix Market is not read; save it with scipy.sparse.save_npz")
    text = read_text(path)
    options, schema = request.options, request.schema
    as_a_table = options.header or options.delimiter or (schema and not schema.named)
    if re.match(r"__label__[^\s,;|]+ ", text) and not (as_a_table or {".csv", ".tsv"} & suffixes):
        return _read_fasttext(text, str(path))
    return delimited.parse(text, str(path), request)


def _read_fasttext(text: str, source: str) -> Cells:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if found := FASTTEXT.fullmatch(line):
            rows.append(found.groupdict())
        elif line.strip():
            raise InputError(f"{source}, row {number}: it must begin with just one __label__")
    return read_dicts(rows, source)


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
    return typed_cells(str(path), table.column_names, table.columns)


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
        values = records[name].copy()
        if values.dtype.kind == "S":
            found, codes = np.unique(values, return_inverse=True)
            values = pa.DictionaryArray.from_arrays(codes, [unescape(v.decode()) for v in found])
        columns.append(pa.chunked_array([values]))
    return typed_cells(str(path), list(map(unescape, about.names())), columns)
