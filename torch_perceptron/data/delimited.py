"""From the text of a CSV or TSV file to its cells, past any title and empty rows."""

import itertools
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..utils import limits
from ..utils.errors import InputError
from ..utils.text import plural
from . import dialect
from .cells import LIKE_THOUSANDS, SHOWS_COMMA, Cells
from .dataset import Request
from .header import LABEL_NAMES, LIKELY_LABEL_NAMES, Header

GAPS = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "?", " ?"]  # others take the slow way
PLAIN = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*)?([eE][-+]?\d+)?")
RULER = r"(?=.*---)[-+|:,;\t ]+\r?$"
FRAME_TOP = re.compile(rf"(?m)\A(?:\+{RULER}(\n))?(.*\n){RULER}")
FRAME_END = re.compile(
    rf"(?m)^((\+{RULER}|\(\d+ rows?( affected)?\)|\d+ rows? in set.*)\s*){{1,2}}\Z"
)
MOST_COPIED = 2**26  # bytes
REPEATING = pa.dictionary(pa.int32(), pa.string())


def parse(text: str, source: str, request: Request) -> Cells:
    text = _without_frame(text)
    if not re.search(r"[^,;|\s]", text):
        raise InputError(f"{source} has no rows")
    separator = dialect.find_separator(text, request)
    if separator == " ":  # columns lined up with spaces
        text = re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
        first, *rest = dialect.first_rows(text, separator, most=2)
        if text.startswith("# ") and rest and len(first) == len(rest[0]) + 1:
            text = text[2:]  # as numpy.savetxt marks its header
    head, data = text[: 2**24 + 40 * text.find("\n")], text.encode()
    del text  # a large file is held once
    if separator == "\t" and b'"' in data:
        # If every line is a whole row, then a quote mark that never closes is just a character.
        with suppress(InputError):
            return _unquoted(_parse(head, data, source, request, separator, quoted=False))
    cells = _parse(head, data, source, request, separator, quoted=b'"' in data)
    if b'"' in data and data.count(b"\n") > cells.line(cells.rows - 1):
        _check_quotes(data, separator, source)
    return cells


def _without_frame(text: str) -> str:
    """A database's client rules off the header, and counts the rows below the last."""
    if end := FRAME_END.search(text, max(0, len(text) - 2**14)):
        text = text[: end.start()]
    return FRAME_TOP.sub(r"\1\2", text) if FRAME_TOP.match(text) else text


def _parse(
    text: str, data: bytes, source: str, request: Request, separator: str, quoted: bool
) -> Cells:
    head = dialect.first_rows(text, separator, quoted)
    width, _ = dialect.usual_width(head)
    if width == 0:
        raise InputError(f"{source} has no rows")
    limits.check(width, limits.FEATURES + 1, f"columns in {source}")
    if not quoted:
        head = [
            [cell[1:-1] if re.fullmatch('".*"', cell) else cell for cell in row] for row in head
        ]
    skipped, names = dialect.find_header(head, separator, source, request)
    if names and skipped == 1:
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt marks its header
    header = Header(source, names, width)
    body = dialect.whole_rows(head[skipped:], width)
    types = _column_types(header, body, separator, request)
    columns, lines = _read(data, source, separator, quoted, skipped, types)

    titles = sum(map(any, head[: skipped - bool(names)]))
    notes = [f"Left out {plural(titles, 'line')} above the table in {source}."] if titles else []
    blank = np.arange(len(columns[0]))
    for column in columns:
        if len(blank):
            some = column if len(blank) == len(column) else column.take(blank)
            blank = blank[_is_blank(some)]
    if len(blank) == len(columns[0]):
        raise InputError(f"{source} has a header but no rows")
    if len(blank):
        kept = np.delete(np.arange(len(columns[0])), blank)
        only_at_the_end = kept[-1] == len(kept) - 1
        inner = int(np.count_nonzero(blank < kept[-1]))
        notes += [f"Left out {plural(inner, 'empty row')} of {source}."] if inner else []
        columns = [c[: len(kept)] if only_at_the_end else c.take(kept) for c in columns]
        lines = lines[kept]
    return Cells(header, columns, lines, semicolons=separator == ";", notes=notes)


def _is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_primitive(cells.type):
        return cells.is_null().to_numpy()
    return pc.equal(pc.utf8_trim_whitespace(cells.cast(pa.string())), "").to_numpy()


def _column_types(
    header: Header, body: dialect.Head, separator: str, request: Request
) -> list[list[Any]]:
    """For each column, the types to try, narrowest first. It saves memory and changes no result."""
    options, schema = request.options, request.schema
    verbatim = {0, 1, header.count - 1} if header.count > 3 else set(range(header.count))
    names = [
        options.label,
        options.group,
        schema and schema.label,
        *LABEL_NAMES,
        *LIKELY_LABEL_NAMES,
    ]
    names += (schema and schema.forms) or ()
    for name in filter(None, [*names, *options.categorical, *options.text, *request.keep]):
        with suppress(InputError):
            verbatim.add(header.find(str(name)))
    wary = separator == ";" or any(
        "," in c and SHOWS_COMMA.fullmatch(c) for row in body for c in row
    )

    def types(column: int) -> list[Any]:
        cells = {row[column] for row in body}
        as_text = [REPEATING if 2 * len(cells) <= len(body) else pa.string()]
        cells.difference_update(GAPS)
        if column in verbatim or not cells or not all(map(PLAIN.fullmatch, cells)):
            return as_text
        if all(cell.isdecimal() and int(cell) < 256 for cell in cells):
            return [pa.uint8(), pa.int64() if wary else pa.float64(), pa.string()]
        if wary and not any("." in cell and not LIKE_THOUSANDS.fullmatch(cell) for cell in cells):
            return [pa.string()]
        return [pa.float64(), pa.string()]

    return [types(column) for column in range(header.count)]


def _read(
    data: bytes, source: str, separator: str, quoted: bool, skipped: int, types: list[list[Any]]
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """The columns, and each row's number in the file."""
    names, careful = [str(column) for column in range(len(types))], False
    ragged: list[Any] = []
    buffer = data if len(data) > MOST_COPIED else _in_arrows_memory(data)

    def skip_if_blank(row: Any) -> str:
        ragged.append(row)
        return "error" if row.text.strip(f"{separator} \t") else "skip"

    for attempt in itertools.count():
        ragged.clear()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(buffer),
                pyarrow.csv.ReadOptions(
                    use_threads=not careful,  # only one thread knows the number of a ragged row
                    block_size=min(2**30, max(2**22, 2**14 * len(names), 2**27 * careful)),
                    column_names=names,
                    skip_rows_after_names=skipped,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char='"' if quoted else False,
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=skip_if_blank if careful else None,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={name: t[0] for name, t in zip(names, types, strict=True)},
                    null_values=GAPS,
                ),
            )
            break
        except pa.ArrowInvalid as error:
            failed = re.match(r"In CSV column #(\d+)", str(error))
            if failed and len(types[int(failed[1])]) > 1:
                too_narrow = types[int(failed[1])][0]
                for choices in [types[int(failed[1])]] if attempt < 2 else types:
                    del choices[: int(choices[0] == too_narrow)]
            elif not careful:
                careful = True
            elif ragged:
                row, cells = ragged[-1].number, ragged[-1].actual_columns
                problem = f"{cells} cells, where others have {len(types)}"
                raise InputError(f"{source}, row {row}: {problem}") from error
            else:
                raise InputError(f"{source} has no rows that can be read: {error}") from error
    lines = np.arange(table.num_rows + len(ragged)) + skipped + 1
    return table.columns, np.delete(lines, [row.number - skipped - 1 for row in ragged])


def _in_arrows_memory(data: bytes) -> pa.Buffer:
    """An Arrow thread that lets go of Python's bytes while Python exits hangs the process.

    The work on a large file outlasts those threads.
    """
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def _unquoted(cells: Cells) -> Cells:
    """Take the quote marks off the cells that are properly quoted."""
    for at, column in enumerate(cells.columns):
        if not cells.is_typed(at):
            text = column.cast(pa.string())
            inner = pc.replace_substring(pc.utf8_slice_codeunits(text, 1, -1), '""', '"')
            cells.columns[at] = pc.if_else(
                pc.match_substring_regex(text, '^"([^"]|"")*"$'), inner, text
            )
    return cells


def _check_quotes(data: bytes, separator: str, source: str) -> None:
    """A quote mark that never closes would swallow the rows after it."""
    ends = b"\r\n" + separator.encode()
    for cell in re.finditer(rb'"(?<![^%s]")[^"]*+(?:""[^"]*+)*+("?) *' % re.escape(ends), data):
        closed = cell[1] and data[cell.end() : cell.end() + 1] in ends
        if not closed and b"\n" in cell[0].rstrip():
            line = data.count(b"\n", 0, cell.start()) + 1
            raise InputError(
                f"{source}, line {line}: a quote mark opens a cell and never closes it"
            )
