"""Labels, the classes that they name, and matching one spelling of a word to another."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..utils import limits
from ..utils.errors import InputError
from ..utils.text import listing

Label = bool | int | str
NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
NULLS = {"\\n", "#null!"}  # of PostgreSQL and SPSS
NO_LABEL = NO_VALUE | NULLS | {"-999", "-9999"}
FLAGS = dict.fromkeys(("yes", "y", "true", "t", "1"), "yes")
FLAGS |= dict.fromkeys(("no", "n", "false", "f", "0"), "no")


class Labels(NamedTuple):
    """A long label is stored once, however many rows have it."""

    codes: np.ndarray  # [rows], an index into `values`, or −1 for a row with no label
    values: list[Any]  # distinct and sorted

    @classmethod
    def of(cls, y: Any, source: str) -> "Labels":
        """From anything array-like: text, booleans or whole numbers. Measurements are refused."""
        if isinstance(y, list | tuple) and y and isinstance(y[0], str):
            y = np.array(y, object)
        y = np.asarray(y.detach().cpu() if isinstance(y, Tensor) else y)
        if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
            y = y.argmax(1)  # one-hot
        if y.ndim == 0 or y.size != len(y) or y.dtype.kind not in "biufUSO":
            raise InputError(f"{source} must be one column of text or whole numbers")
        if y.dtype == object:
            index: dict[Any, int] = {}
            codes = np.array([index.setdefault(value, len(index)) for value in y.ravel()], np.intp)
            return cls.merged(codes, [_plain(value, source) for value in index])
        found, codes = np.unique(y.ravel(), return_inverse=True)
        return cls.merged(codes, [_plain(value, source) for value in found.tolist()])

    @classmethod
    def merged(cls, codes: np.ndarray, values: Sequence[Any]) -> "Labels":
        """From values in any order, where None is no label. Equal texts keep their first form."""
        keys = [unicodedata.normalize("NFC", v) if isinstance(v, str) else v for v in values]
        first = dict(zip(reversed(keys), reversed(values), strict=True))
        known = sorted(first.keys() - {None}, key=lambda key: (isinstance(key, str), key))
        position = {key: index for index, key in enumerate(known)}
        renumbered = np.array([position.get(key, -1) for key in keys], np.intp)
        return cls(renumbered[codes], [first[key] for key in known])

    def among(self, classes: Sequence[Label]) -> np.ndarray:
        """Each row's index in the classes, or −1."""
        return np.array([*match_labels(self.values, classes), -1])[self.codes]


def _plain(value: Any, source: str) -> Label | None:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, int | str):
        return value
    if value is None or str(value).casefold() in NO_VALUE:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    raise InputError(
        f"{source} holds {value}, so it is no label: "
        "labels are text or whole numbers, not continuous values"
    )


def is_missing(label: Label, named: Sequence[str] = ()) -> bool:
    return str(label).casefold() in NO_LABEL and str(label) not in named


def find_classes(labels: Labels, source: str, named: Sequence[str] = ()) -> list[Label]:
    """The distinct labels, if they repeat as classes do."""
    found = [label for label in labels.values if not is_missing(label, named)]
    if len(found) > max(20, len(labels.codes) // 2):
        raise InputError(
            f"{source} has {len(found):,} different values in {len(labels.codes):,} rows: "
            "that is a continuous measurement or an identifier, not a label"
        )
    spellings: dict[str, Label] = {}
    for label in found:
        # 'a' and 'A' may well be two letters, and 007 and 7 two codes.
        word = isinstance(label, str) and len(label) > 1 and not label.isdecimal()
        first = spellings.setdefault(spelling_key(label) if word else str(label), label)
        if first != label and not {str(first), str(label)} <= set(named):
            raise InputError(
                f"{source} has both {first!r} and {label!r}: spell them one way, "
                "or list every class with --classes if they do differ"
            )
    return found


def choose_classes(
    known: Sequence[Label], wanted: Sequence[str], source: str, *, numbered: bool = False
) -> list[Label]:
    """The classes that the user named, in the data's own order. `numbered` ones go by index too."""
    chosen = list(range(len(known)))
    if [name.casefold() for name in wanted] not in ([], ["all"]):
        chosen = match_spellings(wanted, known)
        for place, name in enumerate(wanted):
            if chosen[place] < 0 and numbered and name.isdecimal() and int(name) < len(known):
                chosen[place] = int(name)
            if chosen[place] < 0:
                raise InputError(f"{source} has no class {name!r}; it has {listing(known)}")
            if chosen[place] in chosen[:place]:
                raise InputError(f"class {name!r} is named twice; the classes must differ")
    if len(chosen) < 2:
        only = f"only {known[chosen[0]]!r}" if chosen else "rows with no label"
        raise InputError(f"learning needs two classes or more, not {only}")
    limits.check(len(chosen), limits.CLASSES, "classes")
    return [known[position] for position in sorted(chosen)]


def spelling_key(value: object) -> str:
    """The same for two spellings of one word or number: Cat and cat., or 07 and 7.0."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if number := re.fullmatch(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0*)?", text):
        return number[1] + number[2] + (f".{number[3]}" if number[3] else "")
    return text.rstrip(".") or text


def match_labels(values: Sequence[Label], classes: Sequence[Label]) -> list[int]:
    """By spelling or, where one file has True and False and the other t and f, by meaning."""
    found = match_spellings(values, classes)
    if len(classes) != 2 or max(found, default=0) >= 0:
        return found
    ours = [FLAGS.get(spelling_key(label)) for label in classes]
    theirs = [None if is_missing(label) else FLAGS.get(spelling_key(label), "") for label in values]
    if set(ours) == {"yes", "no"} and "" not in theirs:
        return [ours.index(meaning) if meaning else -1 for meaning in theirs]
    return found


def match_spellings(values: Iterable[object], known: Sequence[object]) -> list[int]:
    """Each value's index among the known ones, or −1. An exact spelling wins over a similar one."""
    exact = {str(value): position for position, value in enumerate(known)}
    found = [(value, exact.get(str(value))) for value in values]
    if all(position is not None for _, position in found):
        return [position or 0 for _, position in found]
    similar = {spelling_key(value): position for position, value in enumerate(known)}
    return [similar.get(spelling_key(value), -1) if at is None else at for value, at in found]
