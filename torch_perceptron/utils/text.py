"""Keeping users' text as text, wherever it goes, and putting words together."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# What a terminal would obey: control codes but for white space, and overrides of the direction.
COMMANDS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Nothing in the result is a command to a terminal."""
    return _without_commands(str(text)).replace("\r", "\\r")


def for_spreadsheet(value: object) -> str:
    """An apostrophe in front keeps a spreadsheet from taking the cell for a formula."""
    text = _without_commands(str(value))
    harmless = re.fullmatch(r"[-+]|\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not harmless else text


def for_path(text: object, most: int = 24) -> str:
    """Letters, digits and the marks that go with them, in at most `most` characters."""
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" or c == "_" else "-" for c in str(text))
    return re.sub("-+", "-", kept).strip("-")[:most].encode()[: 2 * most].decode(errors="ignore")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(items: Sequence[object], most: int = 12, longest: int = 60) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(short(items[index], longest) for index in range(min(most, len(items)))) + rest


def short(value: object, most: int = 60) -> str:
    """On one line, and cut to length."""
    text = re.sub(r"[\t\r\n]+", " ", str(value))
    return text if len(text) <= most else text[: most - 1] + "…"


@dataclass
class Numbered(Sequence[str]):
    """x1, x2, ..., made when they are asked for, as there may be millions."""

    prefix: str
    first: int
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return f"{self.prefix}{self.first + range(self.length)[index]}"


def _without_commands(text: str) -> str:
    return COMMANDS.sub(lambda found: repr(found[0])[1:-1], text)
