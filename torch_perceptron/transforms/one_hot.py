"""Categories as columns of 0 and 1, and joining a table's parts into one matrix."""

import json
import re
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..data.labels import FLAGS, NULLS, match_spellings, spelling_key
from ..data.schema import Schema
from ..data.table import Table
from ..training.loader import Loader
from ..utils.text import listing, plural, short
from .chain import Names, Transform

SPARSE_FROM = 5  # times as many features as a row has entries
PRICE = r"^[$€£¥]? ?([\d.,]+) ?€?$"
MOST_DENSE = 5_000  # features
BESIDE_TEXT = 0.25  # chosen on validation rows


class OneHot(Transform):
    """A feature for each category of the training rows. A gap is one too; a new one is none."""

    name, stored = "one-hot", ("categories",)
    categories: Tensor  # UTF-8 of a JSON list for each column

    @cached_property
    def known(self) -> list[list[str]]:
        return json.loads(self.categories.cpu().numpy().tobytes())

    def fit(self, rows: Loader, seed: int) -> None:
        table, known = rows.stored(), []
        for codes, spellings in zip(table.codes.T, table.spellings, strict=True):
            first: dict[str, str] = {}
            for word in sorted(spellings[at] for at in np.flatnonzero(np.bincount(codes))):
                # Male and male are one category; A and a, or 3.1 and 3.10, may well be two.
                is_code = (len(word) <= 2 and word.isalpha()) or word[-1:].isdecimal()
                first.setdefault(word if is_code else spelling_key(word), word)
            known.append(list(first.values()))
        self.categories = torch.tensor(list(json.dumps(known).encode()), dtype=torch.uint8)

    def forward(self, table: Table) -> Table:
        from scipy import sparse

        columns, width = np.empty(table.codes.shape, np.int32), 0
        for at, positions in enumerate(self._positions(table)):
            columns[:, at] = np.where(positions < 0, -1, positions + width)[table.codes[:, at]]
            width += len(self.known[at])
        if columns.min() >= 0:
            entries, starts = columns.ravel(), np.arange(0, columns.size + 1, columns.shape[1])
        else:
            entries, starts = columns[columns >= 0], np.r_[0, np.cumsum((columns >= 0).sum(1))]
        parts = np.ones(len(entries), np.float32), entries, starts.astype(np.int32)
        return replace(
            table, encoded=(*table.encoded, sparse.csr_array(parts, (len(columns), width)))
        )

    def notes_on(self, table: Table, schema: Schema, fewest: int) -> list[str]:
        """The categories that training never saw."""
        notes = []
        for at, positions in enumerate(self._positions(table)):
            codes = table.codes[:, at][positions[table.codes[:, at]] < 0]
            if len(codes) >= fewest:
                new = [table.spellings[at][code] or "(missing)" for code in np.unique(codes)]
                name, rows = short(schema.names_of("category")[at]), plural(len(codes), "row")
                notes.append(
                    f"{name} is new to the model, and ignored, in {rows}: {listing(new, 5)}."
                )
        return notes

    def names(self, before: Names, schema: Schema) -> Names:
        columns = zip(schema.names_of("category"), self.known, strict=True)
        return before + [
            [f"{name} = {word}" if word else f"{name} is missing" for word in words]
            for name, words in columns
        ]

    def _positions(self, table: Table) -> list[np.ndarray]:
        """For each column, where this file's spellings are among the known ones, or −1."""
        spellings, positions = vars(self).get("_last", (None, None))  # blocks share their spellings
        if spellings is not table.spellings:
            pairs = zip(table.spellings, self.known, strict=True)
            positions = [_find(found, known) for found, known in pairs]
            vars(self)["_last"] = table.spellings, positions
        return positions


def _find(found: list[str], known: list[str]) -> np.ndarray:
    """As they are spelled or, failing that, as another program would write the same cell."""
    own = np.array(match_spellings(found, known), np.int32)
    if (own >= 0).all():
        return own
    swaps = dict.fromkeys(("none", *NULLS), "")  # pandas reads None as a gap
    if all(not word or spelling_key(word) in FLAGS for word in known):  # else 1 and N are codes
        swaps |= FLAGS

    def plain(word: str) -> str:
        key = spelling_key(re.sub(PRICE, r"\1", word))
        return swaps.get(key, key)

    counts = Counter(keys := list(map(plain, known)))
    places = {key: at for at, key in enumerate(keys) if counts[key] == 1}
    return np.array(
        [places.get(plain(w), -1) if at < 0 else at for w, at in zip(found, own, strict=True)],
        np.int32,
    )


class Join(Transform):
    """A table's numbers and encoded parts, side by side: sparse if most features are 0.

    A whole text has length 1, as one number has. So beside text, the rest may be made smaller.
    """

    name, stored = "join", ("sparse", "factor")
    added: ClassVar = {"factor": torch.tensor(1.0)}
    sparse: Tensor
    factor: Tensor  # of numbers and categories

    def __init__(self, *, prefer_dense: bool = False, favour_text: bool = False) -> None:
        super().__init__()
        self.prefer_dense, self.favour_text = prefer_dense, favour_text

    def fit(self, rows: Loader, seed: int) -> None:
        table = rows.take(slice(1))
        features = table.numbers.shape[1] + sum(part.shape[1] for part in table.encoded)
        mostly_zero = features >= SPARSE_FROM * table.shape[1] and not self.prefer_dense
        self.sparse = torch.tensor(bool(table.texts) or mostly_zero or features > MOST_DENSE)
        others = table.shape[1] - len(table.texts)
        shrink = self.favour_text and table.texts and others
        self.factor = torch.tensor(min(BESIDE_TEXT, others**-0.5) if shrink else 1.0).float()

    def forward(self, table: Table) -> Any:
        from scipy import sparse

        numbers = np.asarray(table.numbers, np.float32)
        if not self.sparse:
            parts = [numbers, *(part.toarray() for part in table.encoded)]
            return torch.from_numpy(np.concatenate(parts, 1))
        (rows, count), parts = numbers.shape, list(table.encoded)
        if count:
            columns = np.tile(np.arange(count, dtype=np.int32), rows)
            starts = np.arange(rows + 1, dtype=np.int32) * count
            parts.insert(0, sparse.csr_array((numbers.ravel(), columns, starts), (rows, count)))
        if (factor := float(self.factor)) != 1:
            others = bool(count) + bool(table.codes.shape[1])
            parts[:others] = [part * factor for part in parts[:others]]
        return parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr")
