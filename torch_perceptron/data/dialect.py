"""How a text table is written, judged from its first rows: the separator, and the header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..utils.errors import InputError
from .cells import MISSING, NUMBER
from .dataset import Request
from .header import FILE_NAME, LABEL_NAMES, name_key
from .schema import Schema

HEAD_ROWS, HEAD_CELLS = 300, 50_000
SEPARATORS = "\t;|, "  # of two that fit equally well, the earlier is the less likely to be chance
QUOTED_NAMES = re.compile(r'("[^"\n]*" )+"[^"\n]*"\r?\n')
PARTS_WORDS = re.compile(r"[^\W\d][,;|\t]|[,;|\t][^\W\d]")
UNSURE = "cannot tell if the first row is a header; say --header yes or no"
TEXT_NAME = (
    "(text|sentence|phrase|review|comment|message|tweet|post|body|content|document|feedback"
    "|description|title|headline|question|sms|email)s?"
)

Head = list[list[str]]
csv.field_size_limit(max(csv.field_size_limit(), 2**30))


def first_rows(text: str, separator: str, quoted: bool = True, most: int = HEAD_ROWS) -> Head:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    rows = csv.reader(
        _lines(text), delimiter=separator, skipinitialspace=separator == " ", quoting=quoting
    )
    head, cells = [], 0
    for row in itertools.islice(rows, most):
        head.append([cell.strip() for cell in row])
        if (cells := cells + len(row)) > HEAD_CELLS and len(head) > 10:
            break
    return head


def usual_width(head: Head) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of the rows that have it."""
    widths = Counter(len(row) for row in reversed(head) if any(row))
    [(width, count)] = widths.most_common(1) or [(0, 0)]
    return width, count / max(1, widths.total())


def whole_rows(head: Head, width: int) -> Head:
    return [row for row in head if len(row) == width and any(row)]


def find_separator(text: str, request: Request) -> str:
    """The one that gives the most rows one width, and then the most numbers."""
    if given := request.options.delimiter:
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
    text, schema = text[: 2**23], request.schema

    def fit(separator: str) -> tuple[float, float]:
        head = first_rows(text, separator, quoted=separator != "\t", most=60)
        head = [row[:-1] if separator == " " and row and not row[-1] else row for row in head]
        if separator == " " and QUOTED_NAMES.match(text):
            head = head[1:] or head  # R's header has no cell for the row names
        width, share = usual_width(head)
        cells = [cell for row in head[-3:] for cell in row[:50] if cell]
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / max(1, len(cells))
        if separator == "\t" and width < 2:  # cells of several lines
            width, share = usual_width(first_rows(text, separator, most=60))
        is_prose = separator == " " and numbers < 0.3 and (share < 1 or len(head) < 5)
        if separator == " " and all(_is_parted_otherwise(row) for row in head if row):
            numbers = -1
        return (0, 0) if width < 2 or is_prose else (share, numbers)

    first = re.sub('^"(.*)"$', r"\1", next(_lines(text), "").strip())
    if schema and schema.width == 1 and name_key(first) == name_key(schema.feature_names[0]):
        return "\x1f"  # a single column
    fits = {separator: fit(separator) for separator in SEPARATORS if separator in text[: 2**20]}
    best = max(fits, key=lambda separator: fits[separator], default=",")
    return best if fits and fits[best][0] >= 0.4 else "\x1f"


def _is_parted_otherwise(cells: list[str]) -> bool:
    """In 42 g,green the space only seems to set a number apart. In 42 0.3 Austin,TX it does."""
    line = " ".join(cells)
    has_neighbours = any(all(map(NUMBER.fullmatch, pair)) for pair in itertools.pairwise(cells))
    is_lone_mark = "\t" not in line and max(map(line.count, ",;|")) < 2
    return any(
        map(PARTS_WORDS.search, [cells[0], cells[-1]] if has_neighbours and is_lone_mark else cells)
    )


def find_header(
    head: Head, separator: str, source: str, request: Request
) -> tuple[int, list[str] | None]:
    """How many rows come before the data, and the column names if the last of those has them."""
    width = usual_width(head)[0]
    start = _count_titles(head, width)
    if width == 1 and request.schema and request.options.header != "no":
        start = _header_of_texts(head, request.schema, source) or start
    # Above two columns, a title looks like a row with a gap. Only a header below gives it away.
    near = range(start, min(start + 10, len(head)))
    full = next((at for at in near if sum(map(bool, head[at])) > 1), start)
    below = whole_rows(head[full + 1 :], width)
    if full > start and head[start][0] and len(head[full]) == width and below:
        with suppress(InputError):
            start = full if _is_header(head[full], below, source, request) else start
    first, body = head[start], whole_rows(head[start + 1 :], width)
    if not any(first[width:]):  # a header may end in a separator
        first = first[:width]
    if body and len(first) == width - 1:  # R leaves out the name of its row numbers
        ends_empty = not any(row[-1] for row in body)
        if not (ends_empty or _has_row_names(body, separator)):
            raise InputError(
                f"{source}: the first row has {len(first)} cells, and the others {width}; "
                "name every column, and quote a cell that holds the separator"
            )
        first = [*first, ""] if ends_empty else ["", *first]
    answer = request.options.header
    if answer == "yes" and len(first) != width:
        raise InputError(f"{source}: the header has {len(first)} cells, and the rows {width}")
    if answer == "yes" or (
        answer is None and len(first) == width and _is_header(first, body, source, request)
    ):
        return start + 1, first
    return start, None


def _header_of_texts(head: Head, schema: Schema, source: str) -> int:
    """In a lone column of texts, a title is like any row. A name just below gives it away."""
    for at, row in enumerate(head[:6] if schema.kinds == ("text",) else []):
        if len(row) == 1 and name_key(row[0]) == name_key(schema.feature_names[0]):
            return at
        if len(row) == 1 and re.fullmatch(TEXT_NAME, row[0], re.IGNORECASE):
            if any(map(any, head[:at])):
                problem = "this looks like a header; remove the lines above it, or say --header no"
                raise InputError(f"{source}, row {at + 1}: {problem}")
            return at
    return 0


def _has_row_names(body: Head, separator: str) -> bool:
    """The cell too many might instead be the end of a number such as 85,000."""
    columns = list(zip(*body, strict=True))
    names = columns[0]
    counts = names in [tuple(map(str, range(first, first + len(body)))) for first in (0, 1)]
    for before, after in itertools.pairwise(columns) if separator == "," else ():
        joined = map(",".join, zip(before, after, strict=True))
        split = all(re.fullmatch(r"\W?\d{1,3},\d{3}(\.\d+)?", cell) for cell in joined)
        # Many rows would show it, since a tenth of such ends begin with 0.
        if split and (any(cell[0] == "0" for cell in after) or (len(body) < 30 and not counts)):
            return False
    return len(set(names)) == len(names)


def _count_titles(head: Head, width: int) -> int:
    """A title is words, in fewer cells than a row of the table fills."""
    rows = [row for row in head if any(row)]
    counts = Counter(column for row in rows for column, cell in enumerate(row) if cell)
    usual = [column for column, count in counts.items() if 2 * count > len(rows)]
    most = max(sum(map(bool, row)) for row in head)

    def is_title(row: list[str]) -> bool:
        filled = [cell for cell in row if cell]
        if len(row) >= width and usual and all(row[c] for c in usual if c < len(row)):
            return False  # however far a few other rows spill over
        alone = len(filled) == 1 and row[0] and most > 2
        short = (
            len(row) < max(2, width - 1)
            or alone
            or (2 * len(filled) < most and not any(map(NUMBER.fullmatch, filled)))
        )
        return not filled or bool(short and _is_word(filled[0]) and width > 1)

    return next((number for number, row in enumerate(head) if not is_title(row)), 0)


def _is_header(first: list[str], body: Head, source: str, request: Request) -> bool:
    schema, options, keys = request.schema, request.options, set(map(name_key, first)) - {""}
    columns = [
        [row[c] for row in body if row[c].casefold() not in MISSING] for c in range(len(first))
    ]
    if schema and schema.named:
        expected = set(map(name_key, schema.feature_names))
        words_found = [key for key in expected & keys if not key.isdecimal()]
        if expected <= keys or 2 * len(words_found) >= len(expected):
            return True
    named = [
        options.label or "",
        options.group or "",
        *options.features,
        *options.exclude,
        *options.categorical,
    ]
    if any(name_key(n) in keys for n in (*named, *options.text, *request.keep) if _is_word(n)):
        return True
    pairs = list(zip(first, columns, strict=True))
    if any(name_key(cell) in LABEL_NAMES and cell not in below for cell, below in pairs):
        return True

    if schema and schema.kinds == ("text",) and len(first) == 1:
        if re.fullmatch(f"({TEXT_NAME}[ _]?){{1,2}}", first[0], re.IGNORECASE):
            return True
        if body and re.fullmatch(rf"\w+ {TEXT_NAME}", first[0], re.IGNORECASE):
            raise InputError(f"{source}: {UNSURE}")  # `Customer feedback`, or `great review`

    numeric = [
        c
        for c, cells in enumerate(columns)
        if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells[:20]) > len(cells[:20])
    ]
    had_none = request.again and schema and not schema.named
    if numeric == [0] and not (first[0] or had_none) and len(set(columns[0])) == len(body):
        numeric = []  # R and pandas give their row numbers no name
    if not body:  # a lone row: for a model it is data, and for training there is nothing to learn
        return not (schema and schema.kinds) and 2 * sum(map(_is_word, first)) > len(first)
    if numeric and 2 * sum(_is_word(first[c]) for c in numeric) >= len(numeric):
        return True
    for cell, below in pairs if not numeric else ():
        of_files = below and all(map(FILE_NAME.fullmatch, below[:20]))
        if of_files and (FILE_NAME.fullmatch(cell) or (_is_word(cell) and "." not in cell)):
            return "." not in cell
    # A name does not occur again in a column of repeating words, but a value does.
    repeating = [
        c
        for c, cells in enumerate(columns)
        if c not in numeric and 0 < 2 * len(set(cells)) <= len(cells)
        if first[c] or 2 * len(cells) > len(body)  # stray cells need no name
    ]
    strangers = [c for c in repeating if _is_word(first[c]) and first[c] not in columns[c]]
    if numeric:
        return _is_scale(first) and len(strangers) == sum(map(_is_word, first))
    if len(strangers) == len(repeating) > 0 and len(keys) == sum(map(bool, first)):
        return not (schema and not schema.named and len(body) < 20)
    like_data = schema or (repeating and 3 * len(strangers) <= len(repeating))
    if like_data and not any(_heads_sentences(cell, below) for cell, below in pairs):
        return False
    raise InputError(f"{source}: {UNSURE}")


def _heads_sentences(cell: str, below: list[str]) -> bool:
    """One word above longer texts may be their name."""
    long = sum(len(text.split()) > 2 for text in below)
    return cell.isidentifier() and cell.isascii() and long > 0.9 * len(below)


def _is_scale(first: list[str]) -> bool:
    """Names may be numbers: pandas' 0, 1, 2, or years or wavelengths beside a word."""
    figures = [cell for cell in first if re.fullmatch(r"\d+(\.\d+)?", cell)]
    if not any(map(_is_word, first)):
        return len(figures) > 2 and figures == [str(number) for number in range(len(figures))]
    steps = np.diff(np.array(figures, float))
    steady = len(steps) > 0 and (steps.min() > 0 or steps.max() < 0)
    has_digits = any(re.search(r"\d", cell) for cell in first if _is_word(cell))
    return bool(steady and not has_digits and (len(steps) > 8 or np.ptp(steps) < 1e-9))


def _is_word(cell: str) -> bool:
    return cell.casefold() not in MISSING and not NUMBER.fullmatch(cell)


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
