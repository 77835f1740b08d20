"""Keeping users' text as text, wherever it goes."""

import re


def printable(text: object) -> str:
    """Nothing in the result is a command to a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def for_spreadsheet(value: object) -> str:
    """An apostrophe in front keeps a spreadsheet from taking the cell for a formula."""
    text = printable(value)
    is_number = re.fullmatch(r"-\d+(\.\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text


def for_path(text: object) -> str:
    return re.sub(r"[^\w-]+", "-", str(text)).strip("-")[:24]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
