"""What every reader is asked and returns, and the data set that is made from that."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..settings import DataOptions
from ..training.loader import Loader
from ..utils.arrays import Mapped, is_sparse, slices
from .labels import Label, Labels
from .schema import Schema
from .table import Table, text_bytes


@dataclass(frozen=True)
class Request:
    """How to read a file."""

    options: DataOptions = field(default_factory=DataOptions)
    schema: Schema | None = None  # the form that a model is waiting for; None to decide it now
    labelled: bool = True
    keep: tuple[str, ...] = ()  # columns to hand back as they are written
    again: bool = False  # this is the data that the schema was made from


@dataclass
class Rows:
    """The contents of one file or folder."""

    x: Any  # [rows, width]: an array, a mapped file, a sparse array or a `Table`
    labels: Labels | None
    schema: Schema
    notes: list[str] = field(default_factory=list)  # what the user should know about the reading
    names: list[str] | None = None  # for a folder, the file that each row came from
    kept: dict[str, Any] = field(default_factory=dict)  # Arrow strings, by column name
    groups: np.ndarray | None = None  # [rows]; those that are held out together share one

    def __len__(self) -> int:
        return self.x.shape[0]

    def of_classes(self, classes: Sequence[Label]) -> Loader:
        """The rows that belong to one of the classes."""
        assert self.labels is not None
        labels = self.labels.among(classes)
        everything = Loader(self.x, labels, groups=self.groups, of_subjects=self.groups is not None)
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
    def checksum(self) -> int:
        """Of the classes, and of every training and test row with its label."""
        parts = [str(self.classes).encode(), self._sums[0].to_bytes(4), self._sums[1].to_bytes(4)]
        for rows in filter(None, (self.train, self.test)):
            parts += [rows.labels.tobytes(), b"" if rows.rows is None else rows.rows.tobytes()]
        return zlib.crc32(b"".join(parts))

    @property
    def rows_checksum(self) -> int:
        """Of the matrix that the training rows are from."""
        return self._sums[0]

    @property
    def tests_on_training_rows(self) -> bool:
        if self.test is None or self.test.x.shape != self.train.x.shape:
            return False
        same_matrix = self._sums[0] == self._sums[1]
        return same_matrix and np.array_equal(
            np.asarray(self.test.rows), np.asarray(self.train.rows)
        )

    @cached_property
    def _sums(self) -> tuple[int, int]:
        train = checksum(self.train.x)
        own_file = self.test is not None and self.test.x is not self.train.x
        return train, checksum(self.test.x) if self.test and own_file else train


def checksum(x: Any, start: int = 0) -> int:
    parts: list[Any]
    if isinstance(x, Table):
        words = np.frombuffer(repr(x.spellings).encode(), np.uint8)
        parts = [x.numbers, x.codes, words, *(part for t in x.texts for part in text_bytes(t))]
    elif is_sparse(x):
        parts = [x.data, x.indices, x.indptr]
    else:
        x = x.file if isinstance(x, Mapped) else x
        x = x.T if x.flags.f_contiguous else x
        for part in slices(len(x), 2**24 * len(x) // max(1, x.nbytes)):
            start = zlib.crc32(np.ascontiguousarray(x[part]).ravel().view(np.uint8).data, start)
        return start
    for array in parts:
        start = checksum(array, start)
    return start
