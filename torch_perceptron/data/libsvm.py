"""LIBSVM files: on each line a label, then index:value for each feature that is not 0."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..utils import limits
from ..utils.arrays import as_rows, is_thin
from ..utils.errors import InputError
from .dataset import Request, Rows
from .labels import Labels
from .schema import Schema
from .unpacking import opened

HEAD = 2**16  # bytes that tell the format
LINE = re.compile(rb"\s*[-+\d.eE,]+(\s+qid:\d+)?(?P<entries>(\s+\d+:[-+\w.]*)*)\s*(#.*)?\s*")


def is_libsvm(path: Path) -> bool:
    with opened(path) as file:
        return begins_so(file.read(HEAD))


def begins_so(head: bytes) -> bool:
    if len(head) >= HEAD:
        head = head.rsplit(None, 1)[0] if head.strip() else b""  # the last entry may be cut short
    lines = [LINE.fullmatch(s) for s in head.splitlines()[:20] if s.strip() and s[:1] != b"#"]
    return all(lines) and any(line and line["entries"] for line in lines)


def read(path: Path, request: Request) -> Rows:
    from sklearn.datasets import load_svmlight_file

    try:
        with opened(path) as file:
            x, y = load_svmlight_file(file, zero_based=True)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        problem = "a row has several labels" if re.search(r"b'[\d,]+,\d+'", str(error)) else error
        raise InputError(f"{path} is not a sound LIBSVM file: {problem}") from error
    limits.check(x.shape[1], limits.SPARSE_FEATURES, f"features in {path}")
    x, schema, from_zero = as_rows(x), request.schema, bool((x.indices == 0).any())
    if schema is None:
        schema = Schema(x.shape[1] - (not from_zero), first_index=0 if from_zero else 1)
    if schema.kinds or (
        schema.first_index is None and (from_zero or x.shape[1] > schema.width + 1)
    ):
        raise InputError(f"{path} is a LIBSVM file, but the model takes {schema}, numbered from 1")
    first = 1 if schema.first_index is None else schema.first_index
    strays = _strays(x, first, schema.width)
    doubt = f"its features from {1 - first}, and the training file did from {first}"
    if strays >= max(5, x.shape[0] / 50):
        raise InputError(f"{path} seems to number {doubt}; write both the same way")
    x.resize(x.shape[0], first + schema.width)  # features that training never saw count for nothing
    x = schema.conform(x[:, first:], path)
    if (request.again or request.schema is None) and not is_thin(x):
        x = x.toarray()
    labels = Labels.of(y, f"the label of {path}") if request.labelled else None
    return Rows(x, labels, schema, [f"{path} may number {doubt}."] if strays else [])


def _strays(x: Any, first: int, width: int) -> int:
    """If its indices fit only the other numbering, the uses of the one that training never had."""
    stray, vacant = (0, width) if first else (width, 0)
    fits = x.shape[1] <= width + 1 and vacant not in x.indices
    return int(np.count_nonzero(x.indices == stray)) if fits else 0
