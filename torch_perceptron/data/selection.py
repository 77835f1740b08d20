"""Which of a training table's columns is the label, which are learnt from, and as what."""

from typing import cast

import numpy as np

from ..settings import DataOptions
from ..utils.errors import InputError, SettingError
from ..utils.text import listing
from . import leaks, quantities, roles, stamps
from .cells import Cells
from .header import FILE_COLUMN
from .identifiers import IDENTIFIER, UNREPEATED, are_in_blocks, is_clock, is_sort_key
from .label_column import guess_label
from .labels import Labels
from .schema import Kind, Schema

FEW_FEATURES = 5
# What a column that would be left out becomes if the user asks for it. Others become categories.
KINDS: dict[str, Kind] = {
    **dict.fromkeys(("number", IDENTIFIER, roles.EMPTY, roles.DATE_NUMBER), "number"),
    **dict.fromkeys(("text", roles.UNIQUE, roles.FILES, roles.SERIAL), "text"),
}


class Selection:
    """`labels` are those of a table that has none of its own."""

    def __init__(self, cells: Cells, options: DataOptions, labels: Labels | None) -> None:
        self.cells, self.notes, header = cells, list[str](), cells.header
        asked, excluded = map(header.find_all, (options.features, options.exclude))
        told = dict.fromkeys(map(header.find, options.categorical), "category")
        told |= dict.fromkeys(map(header.find, options.text), "text")
        self.role = role = {c: told.get(c) or roles.role_of(cells, c) for c in range(header.count)}
        label = None if options.label is None else header.find(options.label)
        self.group = None if options.group is None else header.find(options.group)
        if label is None and labels is None:
            taken = {*asked, *excluded, *told, *cells.inner, self.group}
            label = guess_label(cells, {c: r for c, r in role.items() if c not in taken})
            self.notes.append(
                f"Took {header.name(label)!r} for the label. --label chooses another."
            )
        if label in asked or len(set(asked)) < len(asked):
            raise InputError(f"{cells.source}: a feature is named twice, or is also the label")

        self.label, self.excluded = label, set(excluded)
        self.sorted_by: list[int] = []  # columns that are in order, as the classes are
        if self.group is not None and self.group in (label, *asked, *told):
            raise SettingError("group", "must not be the label, or a column to learn from")
        self.free = [c for c in role if c not in (label, self.group) and c not in self.excluded]
        codes = labels.codes if labels else cells.distinct(cast(int, label))[0]
        self.erased: dict[int, list[str]] = {}  # the patterns of the stamps in each text
        self._refine([c for c in self.free if c not in told], codes)
        known = labels.codes if labels else leaks.codes_of(cells, cast(int, label))
        self._find_group([c for c in role if c not in (label, *asked, *told)], known)
        if asked:
            self.chosen = [c for c in dict.fromkeys([*asked, *told]) if c in self.free]
            return
        self.chosen = [c for c in self.free if role[c] in roles.FEATURES]
        self._leave_out_the_label([c for c in self.chosen if c not in told], known)
        if len(self.chosen) <= FEW_FEATURES:
            self._add_short_texts(codes)
        is_alone = len(self.chosen) == 1 and role[only := self.chosen[0]] == "category" and not told
        if is_alone and roles.has_rare_words(cells, only) and not self._is_serial(only, codes):
            role[only] = "text"

    def _find_group(self, columns: list[int], labels: np.ndarray) -> None:
        """A model would tell its subjects apart and not their classes, and a test would agree."""
        found = [c for c in columns if leaks.names_subjects(self.cells, c, labels)]
        if self.group is None and found and set(self.free) - set(found):
            self.group = min(found, key=lambda column: self.cells.counts(column)[0])
        if self.group is not None:
            self.role |= dict.fromkeys(found, IDENTIFIER) | {self.group: leaks.GROUP}

    @property
    def grouped_by(self) -> str | None:
        return None if self.group is None else self.cells.header.name(self.group)

    def _add_short_texts(self, labels: np.ndarray) -> None:
        """With little else to learn from, titles count. With nothing else, any such column does."""
        cells, role = self.cells, self.role
        short = [c for c in self.free if role[c] == roles.UNIQUE]
        dated = {c: roles.words_beside_dates(cells, c) for c in self.free if role[c] == roles.DATE}
        short += [c for c in dated if dated[c] > 2]  # two may be a zone's summer and winter
        short = [c for c in short if not FILE_COLUMN.fullmatch(cells.header.name(c))]
        if not short:
            return
        classes, added = len(np.unique(labels)), list[int]()
        titles = [
            c
            for c in short
            if dated.get(c, 0) > roles.FEW_STEMS or roles.is_title(cells, c, classes)
        ]
        for column in dict.fromkeys(titles + short):
            if column in titles or not (self.chosen or added):
                role[column] = roles.SERIAL if self._is_serial(column, labels) else "text"
                added += [column] if role[column] == "text" else []
        self.chosen = sorted(self.chosen + added)

    def _is_serial(self, column: int, labels: np.ndarray) -> bool:
        self.erased[column] = patterns = stamps.find(self.cells, column)
        return roles.is_serial(self.cells, column, patterns, len(np.unique(labels)))

    def _refine(self, columns: list[int], labels: np.ndarray) -> None:
        cells, role = self.cells, self.role
        forms = {c: quantities.as_feature(cells, c, role[c]) for c in columns}
        self.forms = {column: form for column, form in forms.items() if form}
        for column in columns:
            if column in self.forms:
                role[column] = "number"
            elif role[column] == roles.UNITS and roles.has_codes(cells, column):
                role[column] = "category"
            elif role[column] == IDENTIFIER and is_sort_key(cells, column, labels):
                role[column] = "number"
                self.sorted_by += [column] if are_in_blocks(labels) else []
            elif role[column] == "text":
                self.erased[column] = patterns = stamps.find(cells, column)
                if patterns and len(set(stamps.remains(cells, column, patterns))) == 1:
                    role[column] = roles.SERIAL
            elif role[column] == "number" and is_clock(cells, column):
                role[column] = roles.DATE_NUMBER
            elif role[column] == UNREPEATED:
                leaked = leaks.numbers_sorted_rows(cells, column, labels)
                role[column] = IDENTIFIER if leaked else "number"
        timed = (column for column in columns if column in cells.durations)
        self.forms |= {c: f"{quantities.DURATION} {cells.durations[c]}" for c in timed}

    def _leave_out_the_label(self, columns: list[int], labels: np.ndarray) -> None:
        names = self.cells.header.names or [""] * self.cells.header.count
        label = "" if self.label is None else names[self.label]
        twins = leaks.twins(self.cells, columns, labels)
        again = [] if self.label is None else leaks.one_hot_fellows(self.cells, columns, self.label)
        again += [c for c in twins if leaks.is_named_like(names[c], label)]
        if len(again) < len(self.free):  # or else they are all that the user gave
            self.role |= dict.fromkeys(again, leaks.LABEL_AGAIN)
            self.chosen = [c for c in self.chosen if c not in again]
        numbers = [c for c in columns if self.role[c] == "number" and c not in self.forms]
        telling = twins + self.sorted_by + leaks.follow_the_classes(self.cells, numbers, labels)
        if kept := [self.cells.header.name(c) for c in self.chosen if c in telling]:
            self.notes.append(
                f"The label can be read off {listing(kept)}. If that is a leak, --exclude it."
            )

    @property
    def unused(self) -> list[int]:
        return sorted(self.role.keys() - {self.label, *self.chosen})

    def left_out(self) -> str:
        def reason(column: int) -> str:
            role = "not chosen" if self.role[column] in roles.FEATURES else self.role[column]
            return "excluded" if column in self.excluded else role

        return listing([f"{self.cells.header.name(c)} ({reason(c)})" for c in self.unused])

    def schema(self) -> Schema:
        name, role = self.cells.header.name, self.role
        names = tuple(map(name, self.chosen))
        self.cells.header.match(names)  # refuses a name that stands twice
        for column in (c for c in self.chosen if c in self.cells.unread):
            raise InputError(
                f"{self.cells.source}: cannot learn from {name(column)!r}: {role[column]}"
            )
        kinds = tuple(KINDS.get(role[c], "category") for c in self.chosen)
        texts = [c for c in self.chosen if role[c] == "text"]
        return Schema(
            len(names),
            columns=names,
            kinds=None if set(kinds) == {"number"} else kinds,
            forms={name(c): self.forms[c] for c in self.chosen if c in self.forms} or None,
            erased={name(c): self.erased[c] for c in texts if self.erased.get(c)} or None,
            lists=tuple(name(c) for c in texts if c in self.cells.lists),
            grouped_by=self.grouped_by,
            gaps=True,
            label=None if self.label is None else name(self.label),
            header=tuple(map(name, role)),
            skipped=tuple(name(c) for c in self.unused if role[c] != "number"),
        )
