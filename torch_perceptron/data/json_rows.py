"""The rows of a JSON file, in the shapes that programs write them."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..utils.errors import InputError
from ..utils.text import short
from .cells import Cells
from .dataset import Request
from .frames import read_dicts
from .roles import SENTENCE, WORD
from .schema import Schema
from .unpacking import read_text

NOT_SPACE = re.compile(r"\S")
FEWEST_WRAPPED = 20  # rows; a shorter list inside an object may be a cell

Row = dict[str, Any]


def read(path: Path, request: Request) -> Cells:
    try:
        return read_dicts(_rows(read_text(path).rstrip(), request), str(path))
    except InputError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a table in JSON: {error}") from error


def _rows(text: str, request: Request) -> Iterator[Row]:
    """Objects that follow one another, or a list of them, or one that holds the whole table."""
    decode, end = json.JSONDecoder().raw_decode, 0
    while start := NOT_SPACE.search(text, end):
        is_first, (value, end) = end == 0, decode(text, start.start())
        if is_first and end == len(text) and isinstance(value, dict):
            value = list(_unwrapped(value, None if request.labelled else request.schema))
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                raise ValueError(f"a row must be an object, not {short(row, 30)}")
            yield row


def _unwrapped(whole: Row, schema: Schema | None) -> Iterable[Row]:
    """A file's only object is a row, unless it holds the rows or the columns."""
    parts, fewest = list(whole.values()), FEWEST_WRAPPED if len(whole) > 1 else 1
    lists = [part for part in parts if isinstance(part, list) and len(part) >= fewest]
    if tables := [rows for rows in lists if isinstance(rows[0], dict)]:
        if len(tables) > 1:
            raise ValueError("it holds several tables")
        return tables[0]
    if whole.keys() - {"index"} == {"columns", "data"}:  # pandas' "split"
        return (dict(zip(whole["columns"], row, strict=True)) for row in whole["data"])
    if schema and _is_one_input(whole, schema):
        return [whole]
    if all(isinstance(part, list) for part in parts) and len(set(map(len, parts))) == 1:
        return (dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True))
    if parts and all(isinstance(part, dict) and part for part in parts):
        return _from_grid(whole)
    return [whole]


def _is_one_input(whole: Row, schema: Schema) -> bool:
    """Its parts are what the model knows as records or lists, or they are lists of words."""
    starts = tuple(start for pair in whole.items() for start in _starts_of_names(*pair))
    if any(name.startswith(starts) for name in schema.columns or ()):
        return True
    lists = {key: part for key, part in whole.items() if isinstance(part, list)}
    texts = schema.names_of("text")
    if any(
        all(isinstance(cell, str) for cell in lists[key])
        for key in lists.keys() & set(schema.lists)
    ):
        return True
    if not (lists and texts) or lists.keys() & set(schema.feature_names) - set(texts):
        return False
    if not all(_is_one_word(cell) for part in lists.values() for cell in part):
        return False
    lengths = [len(part) for part in lists.values()]
    if len(lists) == len(whole) and 1 < min(lengths) == max(lengths):
        raise ValueError("it may be one row or several; give a list with an object for each row")
    return True


def _starts_of_names(key: str, part: Any) -> list[str]:
    """Of the columns that it would make. pandas' row numbers make none that the model has."""
    marks = [f".{inner}" for inner in part] if isinstance(part, dict) else ".["
    return [key + mark for mark in marks]


def _is_one_word(cell: Any) -> bool:
    return isinstance(cell, str) and " " not in cell and len(WORD.findall(cell)) < SENTENCE


def _from_grid(whole: dict[str, Row]) -> Iterable[Row]:
    """An object of objects. The rows are along the side that is numbered, or else far longer."""
    inner = dict.fromkeys(key for part in whole.values() for key in part)

    def are_rows(keys: Row, others: Row) -> bool:
        if all(map(str.isdecimal, others)):
            return keys is inner and all(map(str.isdecimal, keys))  # as pandas saves an array
        return all(map(str.isdecimal, keys)) or len(keys) >= max(FEWEST_WRAPPED, 2 * len(others))

    if are_rows(inner, whole) and all(len(part) == len(inner) for part in whole.values()):
        return ({name: cells[key] for name, cells in whole.items()} for key in inner)
    return whole.values() if are_rows(whole, inner) else [whole]
