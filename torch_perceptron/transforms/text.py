"""Texts as TF-IDF features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..data.schema import Schema
from ..data.table import Table, text_bytes
from ..kernels.jit import compiled, parallel_map
from ..training.loader import Loader
from ..utils import limits
from ..utils.errors import InputError
from . import characters
from .chain import Names, Transform
from .words import Counts, count_terms

SHARD_BYTES = 2**24
LONGEST_STORED = 60  # bytes of a term, which are only for show
LOGS = 1 + np.log(np.arange(256).clip(1))  # looked up, since a logarithm would double the time
SALT = 2**21  # is added to a word's first character, so it lies past all of them


@dataclass
class Shard:
    """Neighbouring texts of one column, counted by one thread."""

    column: int  # past the last one, the columns again, by character
    data: np.ndarray
    found: Counts


class Tfidf(Transform):
    """(1 + log count) · idf for each term of the training texts. Each text gets length 1.

    A run of words must occur in two texts. Terms are in order of frequency, which keeps the
    busiest weights together in the cache. A column that is `spelled` adds its runs of characters,
    which take half of its squared length.
    """

    name = "tfidf"
    stored = ("ngrams", "spelled", "salt", "term_keys", "idf", "terms", "term_ends", "term_columns")
    added: ClassVar = {"spelled": torch.arange(0), "salt": torch.tensor(1)}
    ngrams: Tensor
    spelled: Tensor  # int64, some of the text columns
    salt: Tensor  # times a column's number, it keeps that column's hashes apart
    term_keys: Tensor  # int64 [terms], the hashes of words.py
    idf: Tensor
    terms: Tensor  # their UTF-8, end to end
    term_ends: Tensor
    term_columns: Tensor  # which of the text columns each is from

    def __init__(
        self, ngrams: int = 1, spelled: Sequence[int] | None = None, salt: int = SALT
    ) -> None:
        super().__init__()
        self.ngrams, self.salt, self._given = torch.tensor(ngrams), torch.tensor(salt), spelled

    def fit(self, rows: Loader, seed: int) -> Loader:
        table = rows.stored()
        for transform in rows.transforms:
            table = transform(table)
        spelled = self._given
        if spelled is None:
            spelled = [at for at, texts in enumerate(table.texts) if characters.are_needed(texts)]
        size = sum(len(text_bytes(table.texts[at])[0]) for at in spelled)
        advice = "--characters no learns from whole words alone."
        limits.check(size, limits.SPELLED_BYTES, "bytes to learn by their characters", advice)
        self.spelled = torch.tensor(spelled, dtype=torch.int64)
        shards = self._count(table)
        keys, first, merged = _unique(np.concatenate([s.found.terms["key"] for s in shards]))
        in_shards = [np.zeros(len(shard.found.terms), np.int32) for shard in shards]
        parallel_map(
            lambda at: _texts_with(shards[at].found.columns, in_shards[at]), range(len(shards))
        )
        texts_with = np.bincount(merged, np.concatenate(in_shards), len(keys))
        kept = np.flatnonzero((texts_with > 1) | (keys % 2 == 0))
        if len(kept) == 0:
            raise InputError("the training texts have no words")
        rarity = ~texts_with[kept].clip(max=65535).astype(np.uint16)  # 16 bits sort in one pass
        kept = kept[np.argsort(rarity, kind="stable")]
        self.term_keys = torch.from_numpy(keys[kept].view(np.int64))
        self.idf = torch.from_numpy(np.log((1 + len(rows)) / (1 + texts_with[kept])) + 1).float()
        self._store_terms(shards, first[kept])

        feature = np.full(len(keys), -1, np.int32)
        feature[kept] = np.arange(len(kept))
        features = np.split(feature[merged], np.cumsum([len(s.found.terms) for s in shards])[:-1])
        return replace(rows, x=self._weigh(table, shards, features), rows=None, transforms=())

    def forward(self, table: Table) -> Table:
        shards, (keys, order) = self._count(table), self._sorted_keys

        def features_of(shard: Shard) -> np.ndarray:
            wanted = shard.found.terms["key"]
            at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            return np.where(keys[at] == wanted, order[at], -1)

        return self._weigh(table, shards, _map(features_of, shards, table))

    def names(self, before: Names, schema: Schema) -> Names:
        return [*before, _Terms(self, schema.names_of("text"))]

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.term_keys.numpy().view(np.uint64)
        order = np.argsort(keys).astype(np.int32)
        return keys[order], order

    def _count(self, table: Table) -> list[Shard]:
        pieces, plain = [], len(table.texts)
        spelled = {
            plain + at: characters.evenly_spaced(table.texts[at]) for at in self.spelled.tolist()
        }
        for column, texts in [*enumerate(table.texts), *spelled.items()]:
            data, offsets = text_bytes(texts)
            threads = torch.get_num_threads() if len(data) > 2**18 else 1
            count = threads * max(len(data) // SHARD_BYTES, 1)
            cuts = np.searchsorted(offsets, np.arange(1, count) * (len(data) / count)).tolist()
            for first, last in pairwise(sorted({0, *cuts, len(texts)})):
                own = offsets[first : last + 1]
                pieces.append((column, data[own[0] : own[-1]], own - own[0]))

        def counted(piece: tuple[int, np.ndarray, np.ndarray]) -> Shard:
            column, data, offsets = piece
            longest = characters.LONGEST_RUN if column in spelled else int(self.ngrams)
            salt = column * int(self.salt)
            return Shard(column, data, count_terms(data, offsets, longest, salt, column in spelled))

        return _map(counted, pieces, table)

    def _weigh(self, table: Table, shards: list[Shard], features: list[np.ndarray]) -> Table:
        from scipy import sparse

        idf, spelled = self.idf.numpy(), self.spelled.tolist()

        def weighed(at: int) -> Counts:
            shard = shards[at]
            length = 0.5**0.5 if shard.column % len(table.texts) in spelled else 1.0
            _weigh(shard.found, features[at], idf, length)
            return shard.found

        parts = _map(weighed, range(len(shards)), table)
        lengths = np.concatenate([[0], *(np.diff(found.starts) for found in parts)])
        starts = np.cumsum(lengths, dtype=np.int32 if lengths.sum() < 2**31 else np.int64)
        values = np.concatenate([found.counts[: found.starts[-1]] for found in parts])
        columns = np.concatenate([found.columns[: found.starts[-1]] for found in parts])
        matrix = sparse.csr_array((values, columns, starts), (len(starts) - 1, len(idf)))
        if (each := matrix.shape[0] // (rows := table.shape[0])) > 1:  # join each row's texts
            matrix = matrix[np.arange(each * rows).reshape(each, rows).T.ravel()]
            joined = matrix.data, matrix.indices, matrix.indptr[::each].copy()
            matrix = sparse.csr_array(joined, (rows, len(idf)))
        return replace(table, encoded=(*table.encoded, matrix))

    def _store_terms(self, shards: list[Shard], first: np.ndarray) -> None:
        """`first` are the terms' places among those of all the shards."""
        import pyarrow as pa

        wanted = np.zeros(sum(sizes := [len(shard.found.terms) for shard in shards]), bool)
        wanted[first] = True
        parts = list(zip(shards, np.split(wanted, np.cumsum(sizes)[:-1]), strict=True))
        spelled = pa.concat_arrays(parallel_map(lambda part: _spellings(*part), parts))
        spelled = spelled.take(wanted.cumsum()[first] - 1)
        data, offsets = text_bytes(spelled)
        self.terms, self.term_ends = torch.tensor(data), torch.from_numpy(offsets[1:])
        columns = np.repeat([shard.column for shard in shards], sizes)
        self.term_columns = torch.from_numpy(columns[first].astype(np.int16))


@dataclass
class _Terms(Sequence[str]):
    layer: Tfidf
    columns: Sequence[str]

    def __len__(self) -> int:
        return len(self.layer.idf)

    def __getitem__(self, index: Any) -> Any:
        layer = self.layer
        start, stop = int(layer.term_ends[index - 1]) if index else 0, int(layer.term_ends[index])
        written = layer.terms[start:stop].numpy().tobytes().decode(errors="ignore")
        is_run, column = divmod(int(layer.term_columns[index]), len(self.columns))
        term = (characters.shown(written) if is_run else " ".join(written.split())).lower()
        return f"{self.columns[column]}: {term}" if len(self.columns) > 1 else term


def _map(function: Callable[[Any], Any], items: Sequence[Any], table: Table) -> list[Any]:
    """A few rows are done before a thread would wake."""
    return parallel_map(function, items) if table.nbytes > 2**14 else list(map(function, items))


def _unique(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`np.unique` with index and inverse, by torch's radix sort, which is four times as fast."""
    top_bit = np.uint64(2**63)  # flipped, the keys sort as signed numbers in their own order
    signed = torch.from_numpy((keys ^ top_bit).view(np.int64))
    distinct, inverse = (part.numpy() for part in signed.unique(return_inverse=True))
    first = np.full(len(distinct), len(keys))
    np.minimum.at(first, inverse, np.arange(len(keys)))
    return distinct.view(np.uint64) ^ top_bit, first, inverse


def _spellings(shard: Shard, wanted: np.ndarray) -> Any:
    import pyarrow as pa

    terms = shard.found.terms[wanted]
    lengths = (terms["stop"] - terms["start"]).clip(max=LONGEST_STORED)
    offsets = np.r_[0, np.cumsum(lengths, dtype=np.int64)]
    data = shard.data[np.repeat(terms["start"] - offsets[:-1], lengths) + np.arange(offsets[-1])]
    return pa.Array.from_buffers(
        pa.large_binary(), len(terms), [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    )


@compiled
def _texts_with(columns: np.ndarray, out: np.ndarray) -> None:
    for column in columns:
        out[np.uint32(column)] += 1


@compiled
def _weigh(found: Counts, features: np.ndarray, idf: np.ndarray, length: float) -> None:
    """Counts of terms become values of features, in place. Unknown terms are dropped."""
    kept = begin = 0
    for text in range(len(found.starts) - 1):
        first, squares = kept, 0.0
        for entry in range(np.uint64(begin), np.uint64(found.starts[text + 1])):
            feature, count = features[np.uint32(found.columns[entry])], found.counts[entry]
            if feature >= 0:
                damped = LOGS[np.uint32(count)] if count < len(LOGS) else 1 + np.log(count)
                value = damped * idf[np.uint32(feature)]
                found.columns[np.uint64(kept)], found.counts[np.uint64(kept)] = feature, value
                kept, squares = kept + 1, squares + value * value
        scale = np.float32(length / np.sqrt(squares))
        for entry in range(np.uint64(first), np.uint64(kept)):
            found.counts[entry] *= scale
        begin, found.starts[text + 1] = found.starts[text + 1], kept
