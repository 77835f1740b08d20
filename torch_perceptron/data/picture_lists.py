"""A table that lists image files and their labels, in place of a subfolder per class."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from . import folders, images, roles
from .cells import Cells
from .dataset import Request, Rows
from .header import FILE_COLUMN

DEPTH = 3  # of subfolders to look in
MOST_COLUMNS = 60  # a wider table may hold the pixels themselves
SPLIT = re.compile("train|test|val")


def read(cells: Cells, request: Request, label: int | None) -> Rows | None:
    """The images, as yet with no labels. None if no column lists any."""
    header, finder = cells.header, Finder(Path(cells.source))
    columns = [c for c in range(header.count) if c != label and header.count <= MOST_COLUMNS]
    sure = [c for c in columns if any(images.is_image(Path(cell)) for cell in cells.sample(c)[:1])]
    stems = [c for c in columns if FILE_COLUMN.fullmatch(header.name(c))]
    for column in (c for c in [*sure, *stems] if roles.seldom_repeats(cells, c)):
        codes, names = cells.distinct(column)
        found = list(map(finder.find, names))
        if column not in sure and 2 * sum(map(bool, found)) <= len(found):
            continue
        for row, files in enumerate(found[code] for code in codes):
            if len(files) > 1:
                raise cells.bad_cell(column, row, f"could be {files[0]} or {files[1]}")
            if not files:
                raise cells.bad_cell(column, row, f"names no image in {finder.folder.absolute()}")
        rows = folders.read_files([found[code][0] for code in codes], request)
        if not request.schema:
            rows.notes.append(f"Read {found[0][0]} and the other images in {header.title(column)}.")
            rows.schema = replace(rows.schema, label=None if label is None else header.name(label))
        return rows
    return None


class Finder:
    """The images in and under a table's folder, by any end of their paths."""

    def __init__(self, table: Path) -> None:
        self.folder, self.splits = table.parent, set(SPLIT.findall(table.name.lower()))

    def find(self, name: str) -> list[Path]:
        name = name.replace("\\", "/").removeprefix("./")
        for path in (self.folder / end for end in _ends(name)):  # it may be another machine's path
            if images.is_image(path) and path.is_file():
                return [path]
        found = self._by_end.get(name, [])
        # train/1.png and test/1.png are told apart by the table's own name.
        return (len(found) > 1 and list(filter(self._is_in_split, found))) or found

    def _is_in_split(self, file: Path) -> bool:
        return any(split in str(file.relative_to(self.folder)).lower() for split in self.splits)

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


def _ends(path: str) -> list[str]:
    """a/b/c, b/c and c."""
    parts = path.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]
