"""What every reader returns, and the data set that is made from it."""

import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..training.loader import Loader
from ..utils import limits
from ..utils.errors import InputError
from .schema import Schema

Label = int | str
NO_CLASSES = {"na", "n/a", "#n/a", "nan", "null", "?", "total"}


@dataclass
class Rows:
    """The contents of one file or folder."""

    x: np.ndarray  # [rows, features]; it may be a mapped file
    y: np.ndarray | None  # whole numbers or text
    schema: Schema
    notes: list[str] = field(default_factory=list)  # what the user should know about the reading
    names: list[str] | None = None  # for image files, where each row came from

    def of_classes(self, classes: Sequence[Label]) -> Loader:
        """The rows that belong to one of the classes."""
        assert self.y is not None
        found, inverse = np.unique(self.y, return_inverse=True)
        labels = np.array(match_classes(found, classes))[inverse]
        everything = Loader(self.x, labels)
        return everything if labels.min() >= 0 else everything.subset(np.flatnonzero(labels >= 0))


@dataclass
class Dataset:
    name: str
    classes: list[Label]
    schema: Schema
    train: Loader
    test: Loader | None
    standardize: bool = False
    truth_table: bool = False  # the rows are every possible input, so they are the test rows too
    notes: list[str] = field(default_factory=list)
    in_memory: bool = False  # it has no name or path to be found by again

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of the classes, the training labels and the first test rows."""
        test = self.test or self.train
        first = np.asarray(test.stored(slice(1 + 100_000 // self.schema.width)))
        parts = (str(self.classes).encode(), self.train.labels.tobytes(), first.tobytes())
        return zlib.crc32(b"".join(parts))


def choose_classes(
    known: Sequence[Label], wanted: Sequence[str], source: str, *, numbered: bool = False
) -> list[Label]:
    """The classes that the user named, in the data's own order. `numbered` ones go by index too."""
    if [name.casefold() for name in wanted] in ([], ["all"]):
        chosen = list(range(len(known)))
    else:
        index = {str(position): position for position in range(len(known) * numbered)}
        index |= {str(label).casefold(): position for position, label in enumerate(known)}
        exact = {str(label): position for position, label in enumerate(known)}
        chosen = []
        for name in wanted:
            position = exact.get(name, index.get(name.casefold()))
            if position is None:
                raise InputError(f"{source} has no class {name!r}; it has {listing(known)}")
            if position in chosen:
                raise InputError(f"class {name!r} is named twice; the classes must differ")
            chosen.append(position)
    if len(chosen) < 2:
        raise InputError(f"learning needs two classes or more, not only {known[chosen[0]]!r}")
    limits.check(len(chosen), limits.CLASSES, "classes")
    return [known[position] for position in sorted(chosen)]


def as_labels(values: np.ndarray, source: str) -> np.ndarray:
    """Labels as whole numbers or text. Measurements are refused."""
    if values.dtype.kind in "US":
        return np.char.decode(values) if values.dtype.kind == "S" else values
    if values.dtype.kind not in "biuf":
        raise InputError(f"{source} must hold text or whole numbers, not {values.dtype}")
    if values.dtype.kind == "f":
        bad = np.flatnonzero(~(np.abs(values) < 2.0**53) | (values != np.rint(values)))
        if len(bad):
            raise InputError(
                f"{source} holds {values[bad[0]]}, so it is no label: "
                "labels are text or whole numbers, not continuous values"
            )
    return values.astype(np.int64)


def check_classes(y: np.ndarray, source: str, named: Sequence[str] = ()) -> list[Label]:
    """The distinct labels, if they repeat as classes do."""
    found = np.unique(y).tolist()
    if len(found) > max(20, len(y) // 2):
        raise InputError(
            f"{source} has {len(found):,} different values in {len(y):,} rows: "
            "that is a continuous measurement or an identifier, not a label"
        )
    for label in found if not named else ():
        if str(label).casefold() in NO_CLASSES:
            raise InputError(
                f"{source} is {label!r} in data row {np.argmax(y == label) + 1}, which looks like "
                "a missing label or a footer: remove such rows, or list the classes with --classes"
            )
    spellings: dict[str, Label] = {}
    for label in found:
        first = spellings.setdefault(_loosely(label), label)
        if first != label and not {str(first), str(label)} <= set(named):
            raise InputError(
                f"{source} has both {first!r} and {label!r}: spell them one way, "
                "or list every class with --classes if they do differ"
            )
    return found


def _loosely(label: object) -> str:
    """The same for two spellings of one word. 'a' and 'A' may well be two letters."""
    text = unicodedata.normalize("NFKC", str(label))
    return text.casefold().rstrip(".") if len(text) > 1 else text


def match_classes(labels: Iterable[object], classes: Sequence[Label]) -> list[int]:
    """Each label's index in the classes, or −1. An exact spelling wins over a similar one."""
    similar = {_loosely(label): position for position, label in enumerate(classes)}
    exact = {str(label): position for position, label in enumerate(classes)}
    return [exact.get(str(label), similar.get(_loosely(label), -1)) for label in labels]


def listing(items: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
