"""A table that lists images and their labels, in place of a subfolder per class."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..utils.errors import InputError
from ..utils.text import listing
from . import folders, images, roles
from .cells import Cells
from .dataset import Request, Rows
from .header import FILE_COLUMN

DEPTH = 3  # of subfolders to look in
SPLIT = re.compile(  # as a word of its own, or in camelCase
    "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:(train|test|val|submission)(?:ing|id|idation)?(?:set|data|labels|images)?)(?![a-z])"
)
SMALLEST_FILE = 50  # bytes; fewer are a key, and no image


def read(cells: Cells, request: Request, columns: list[int]) -> Rows | None:
    """The images of one of these columns, as yet with no labels. None if none lists any."""
    finder, schema = Finder(Path(cells.source)), request.schema
    [known] = cells.header.match([schema.listed_by]) if schema and schema.listed_by else [None]
    column = _choose(cells, columns, finder) if known is None else known
    if column is None:
        return None
    if column in cells.blobs:
        stored = enumerate(cells.blobs[column].to_pylist(), 1)
        held = [images.Embedded(data, f"{cells.source}, row {row}") for row, data in stored]
        x, schema = images.read(held, request, cells.source)
        rows = Rows(x, None, schema)
    else:
        files = _files(cells, column, finder)
        rows = folders.read_files(files, request)
        if not request.schema:
            rows.notes.append(f"Read {files[0]} and the rest of {cells.header.title(column)}.")
    name = cells.header.name(column)
    return rows if request.schema else replace(rows, schema=replace(rows.schema, listed_by=name))


def _choose(cells: Cells, columns: list[int], finder: "Finder") -> int | None:
    """Images themselves, or else their files' names, or else those without the suffix."""

    def holds_files(column: int) -> bool:
        return column in cells.blobs and cells.blobs[column].nbytes > SMALLEST_FILE * cells.rows

    def names_files(column: int) -> bool:
        return not cells.is_typed(column) and any(
            images.is_image(Path(cell)) for cell in cells.sample(column)[:1]
        )

    def names_stems(column: int) -> bool:
        named_so = FILE_COLUMN.fullmatch(cells.header.name(column)) or len(columns) == 1
        if not (named_so and roles.seldom_repeats(cells, column)):
            return False
        some = cells.sample(column)
        return 2 * sum(bool(finder.find(cell)) for cell in some) > len(some)

    for test in (holds_files, names_files, names_stems):
        if len(found := list(filter(test, columns))) > 1:
            names = listing([repr(cells.header.name(column)) for column in found])
            raise InputError(f"{cells.source}: each of {names} has images; --exclude all but one")
        if found:
            return found[0]
    return None


def _files(cells: Cells, column: int, finder: "Finder") -> list[Path]:
    codes, names = cells.distinct(column)
    found = finder.within_split(names, list(map(finder.find, names)))
    for row, files in enumerate(found[code] for code in codes):
        if len(files) > 1:
            problem = f"could be {files[0]} or {files[1]}; put train or test in the table's name"
            raise cells.bad_cell(column, row, problem)
        if not files:
            raise cells.bad_cell(
                column, row, f"names no image of this set in {finder.folder.absolute()}"
            )
    return [found[code][0] for code in codes]


class Finder:
    """The images in and under a table's folder, by any end of their paths."""

    def __init__(self, table: Path) -> None:
        self.folder, self.splits = table.parent, _splits_in(table.name)

    def find(self, name: str) -> list[Path]:
        name = name.replace("\\", "/").removeprefix("./")
        if "/" in name:  # it may begin with the folders of another machine
            roots = (self.folder, self.folder.absolute().parent)
            ends = (root / end for end in _ends(name)[:-1] for root in roots)
            if file := next(
                (p for p in (*ends, Path(name)) if images.is_image(p) and p.is_file()), None
            ):
                return [file]
        return self._by_end.get(name, [])

    def within_split(self, names: list[str], found: list[list[Path]]) -> list[list[Path]]:
        """train/1.png and test/1.png are told apart by the table's name, for all rows alike."""
        own = [[file for file in files if self._splits_of(file) & self.splits] for files in found]
        stems = [name.split(".")[0] for name in names if name]
        are_counters = all(s.isdecimal() and float(s) <= 2 * len(names) for s in stems)
        if any(own) and (are_counters or any(len(files) > 1 for files in found)):
            return own
        if are_counters and self.splits in ({"train"}, {"test"}):  # each split counts from 1
            return [[file for file in files if not self._splits_of(file)] for files in found]
        return found

    def _splits_of(self, file: Path) -> set[str]:
        """A path that was written out may lead anywhere."""
        return _splits_in(os.path.relpath(file, self.folder))

    @cached_property
    def _by_end(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        near = (path for depth in range(DEPTH + 1) for path in self.folder.glob("*/" * depth + "*"))
        for file in sorted(filter(images.is_image, near)):
            name = file.relative_to(self.folder).as_posix()
            if "/." not in f"/{name}":  # not hidden
                for end in _ends(name):
                    index[end].append(file)
                    index[end.removesuffix(file.suffix)].append(file)
        return index


def _splits_in(name: str) -> set[str]:
    return {word.lower().replace("submission", "test") for word in SPLIT.findall(name)}


def _ends(path: str) -> list[str]:
    """a/b/c, b/c and c."""
    parts = path.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]
