"""From a CSV, TSV or Parquet file to its cells, past any title and empty rows."""

import bz2
import csv
import gzip
import itertools
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from bs4.dammit import UnicodeDammit

from ..utils import limits
from ..utils.errors import InputError
from .cells import HEAD_ROWS, LABEL_NAMES, MISSING, NUMBER, Cells


def read_parquet(path: Path) -> Cells:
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
    return _typed_cells(str(path), dict(zip(table.column_names, table.columns, strict=True)))


def read_frame(frame: Any) -> Cells:
    """A pandas or Polars data frame."""

    def convert(values: Any) -> pa.ChunkedArray:
        try:
            return pa.chunked_array([pa.array(values)])
        except pa.ArrowException:  # mixed types
            return pa.chunked_array([list(map(str, values))])

    if len(frame) == 0 or len(set(frame.columns)) < len(frame.columns):
        raise InputError("the data frame has no rows, or two columns of one name")
    return _typed_cells(
        "the data frame", {str(name): convert(frame[name]) for name in frame.columns}
    )


def _typed_cells(source: str, columns: dict[str, pa.ChunkedArray]) -> Cells:
    named: dict[str, pa.ChunkedArray] = {}
    for name, column in columns.items():
        try:
            if pa.types.is_nested(column.type):
                named |= _spread_vectors(source, name, column)
                continue
            if not pa.types.is_primitive(column.type):
                column = column.cast(pa.string())
        except pa.ArrowException:  # pictures, records, lists of words: left out, as text is
            column = pa.chunked_array([pa.repeat(str(column.type), len(column))])
        named[name] = column
    return Cells(source, list(named), list(named.values()))


def _spread_vectors(source: str, name: str, column: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """A column of equally long lists of numbers, such as embeddings, becomes that many columns."""
    values = pc.list_flatten(column).cast(pa.float64()).to_numpy()
    if column.null_count or len(pc.unique(pc.list_value_length(column))) != 1:
        raise InputError(f"{source}: the lists in column {name!r} differ in length")
    matrix = values.reshape(len(column), -1)
    return {f"{name}[{k}]": pa.chunked_array([matrix[:, k]]) for k in range(matrix.shape[1])}


def read_delimited(path: Path) -> Cells:
    text = _read_text(path).removeprefix("# ")  # as numpy.savetxt marks its header
    lines = list(itertools.islice(_lines(text), HEAD_ROWS))
    filled = [line for line in lines if line.strip(",;|\t \r\n")]
    if not filled:
        raise InputError(f"{path} has no rows")
    # The end of the sample is past any title. A little of it is enough.
    sample = "".join((filled[1:] or filled)[-max(2, 2_000 // len(filled[-1])) :])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t| "))
    separator = (dialect and dialect.delimiter) or ","
    if separator == " ":  # columns lined up with spaces
        text = re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
    try:
        head = list(itertools.islice(csv.reader(_lines(text), delimiter=separator), HEAD_ROWS))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from error
    head = [[cell.strip() for cell in row] for row in head]
    width = Counter(len(row) for row in reversed(head) if any(row)).most_common(1)[0][0]
    limits.check(width, limits.FEATURES + 1, f"columns in {path}")
    skipped, names = _find_header(head, width)
    columns, numbers = _parse(path, text.encode(), separator, width, skipped)

    blank = np.arange(len(columns[0]))
    for column in columns:
        if len(blank):
            blank = blank[pc.equal(pc.utf8_trim_whitespace(column.take(blank)), "").to_numpy()]
    kept = np.delete(np.arange(len(columns[0])), blank)
    if len(kept) == 0:
        raise InputError(f"{path} has a header but no rows")
    if len(blank):
        columns = [column.take(kept) for column in columns]
    return Cells(str(path), names, columns, numbers[kept], semicolons=separator == ";")


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def _read_text(path: Path) -> str:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}
    what, advice = f"bytes of text in {path}", "Save it as Parquet or .npy."
    limits.check(path.stat().st_size, limits.TEXT_BYTES, what, advice)
    try:
        with openers.get(path.suffix.lower(), open)(path, "rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    limits.check(len(data), limits.TEXT_BYTES, what, advice)
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text table; save it as CSV in UTF-8")
    return text


def _unzip(path: Path, _mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files; unpack it and name one")
        return archive.open(names[0])


def _find_header(head: list[list[str]], width: int) -> tuple[int, list[str] | None]:
    """How many rows come before the data, and the column names if the last of those has them."""

    def is_word(cell: str) -> bool:
        return cell.casefold() not in MISSING and not NUMBER.fullmatch(cell)

    def is_title(row: list[str]) -> bool:
        filled = [cell for cell in row if cell]
        short = len(row) < max(2, width - 1) or 2 * len(filled) < used
        return not filled or (short and is_word(filled[0]) and width > 1)

    used = max(sum(map(bool, row)) for row in head)
    start = next((number for number, row in enumerate(head) if not is_title(row)), 0)
    first, body = head[start], [row for row in head[start + 1 :] if len(row) == width and any(row)]
    if body and len(first) == width - 1:  # R leaves out the name of its row numbers
        first = [*first, ""] if not any(row[-1] for row in body) else ["", *first]
    if len(first) != width:
        return start, None
    numeric = [c for c in range(width) if not body or any(NUMBER.fullmatch(r[c]) for r in body)]
    # Names may be numbers: pandas' 0, 1, 2, or years or wavelengths beside one word.
    figures = [cell for cell in first if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = np.diff(np.array(figures, float))
    a_scale = len(steps) > 0 and steps.min() > 0 and (len(steps) > 8 or np.ptp(steps) < 1e-9)
    words = [(column, cell) for column, cell in enumerate(first) if is_word(cell)]
    strangers = [
        not re.search(r"\d", cell)
        and cell not in (below := {row[column] for row in body})
        and 0 < 2 * len(below) <= len(body)
        for column, cell in words
    ]
    counts = len(figures) > 2 and figures == [str(k) for k in range(len(figures))] and bool(body)
    if (
        2 * sum(is_word(first[column]) for column in numeric) >= max(1, len(numeric))
        or not LABEL_NAMES.isdisjoint(cell.casefold() for cell in first)
        or (a_scale and all(strangers) and (words or counts))
    ):
        return start + 1, first
    return start, None


def _parse(
    path: Path, data: bytes, separator: str, width: int, skipped: int
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """Every cell as text, and each row's number in the file."""
    names, ragged = [str(column) for column in range(width)], []

    def parse(on_ragged: Any = None) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=not on_ragged,
                block_size=2**24,
                column_names=names,
                skip_rows_after_names=skipped,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def skip_if_blank(row: Any) -> str:
        ragged.append(row)
        return "error" if row.text.strip(f"{separator} \t") else "skip"

    try:
        try:
            table = parse()
        except pa.ArrowInvalid:  # only a single thread knows the number of a ragged row
            table = parse(skip_if_blank)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{path} has no rows that can be read: {error}") from error
        number, cells = ragged[-1].number, ragged[-1].actual_columns
        raise InputError(
            f"{path}, row {number}: {cells} cells, where others have {width}"
        ) from error
    numbers = np.arange(table.num_rows + len(ragged)) + skipped + 1
    return table.columns, numbers[~np.isin(numbers, [row.number for row in ragged])]
