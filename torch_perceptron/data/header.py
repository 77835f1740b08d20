"""A table's column names, and finding a column by one."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..utils.errors import InputError
from ..utils.text import listing

LABEL_NAMES = {"label", "labels", "class", "target"}
LIKELY_LABEL_NAMES = {"y", "species", "variety", "diagnosis", "outcome", "result"}
FILE_COLUMN = re.compile(
    r"(?i)(.*[ ._-])?(id|image|img|file|photo|picture)([ ._-]?(id|name|code|path))?"
)
FILE_NAME = re.compile(
    r"(?i)\S+( \S+){0,3}"
    r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgp]m|dcm|npy|wav|mp[34]|flac|ogg|avi|txt)"
)


@dataclass
class Header:
    source: str
    names: list[str] | None  # None if the file has no header
    count: int

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def title(self, column: int) -> str:
        return (
            f"column {self.names[column]!r}"
            if self.names and self.names[column]
            else self.name(column)
        )

    def find(self, name: str) -> int:
        """A column by its name, however it is spelled, or by its number from 1 (−1 is the last)."""
        if (column := self.match([name])[0]) is not None:
            return column
        if re.fullmatch(r"-?[1-9]\d*", name) and abs(int(name)) <= self.count:
            return int(name) - 1 if int(name) > 0 else self.count + int(name)
        known = listing([self.name(column) for column in range(self.count)])
        raise InputError(f"{self.source} has no column {name!r}; it has {known}")

    def find_all(self, names: Sequence[str]) -> list[int]:
        """The name of a record or a list stands for all of its parts."""
        found = []
        for name in names:
            starts = (f"{name}.", f"{name}[") if self.match([name]) == [None] else ()
            parts = [
                c for c in range(self.count if starts else 0) if self.name(c).startswith(starts)
            ]
            found += parts or [self.find(name)]
        return found

    def match(self, wanted: Sequence[str]) -> list[int | None]:
        """Each name's column, or None. An exact spelling wins over a similar one."""
        found: list[int | None] = []
        for name in wanted:
            columns = self._index.get((True, name)) or self._index.get((False, name_key(name)), [])
            if len(columns) > 1:
                raise InputError(f"{self.source} has more than one column named {name!r}")
            found.append(columns[0] if columns else None)
        return found

    @cached_property
    def _index(self) -> dict[tuple[bool, str], list[int]]:
        index: dict[tuple[bool, str], list[int]] = {}
        for column in range(self.count):
            index.setdefault((True, self.name(column)), []).append(column)
            index.setdefault((False, name_key(self.name(column))), []).append(column)
        return index


def name_key(name: str) -> str:
    return re.sub(r"[\s_.-]|\(cm\)", "", unicodedata.normalize("NFKC", name).casefold())
