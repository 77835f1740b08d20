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
        head = head.rpartition(b" ")[0]  # the last entry may be cut short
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
    if _is_shifted(x, first, schema.width):
        raise InputError(
            f"{path} seems to number its features from {1 - first}, and the training file did "
            f"from {first}; write both the same way"
        )
    x.resize(x.shape[0], first + schema.width)  # features that training never saw count for nothing
    x = schema.conform(x[:, first:], path)
    if (request.again or request.schema is None) and not is_thin(x):
        x = x.toarray()
    return Rows(x, Labels.of(y, f"the label of {path}") if request.labelled else None, schema)


def _is_shifted(x: Any, first: int, width: int) -> bool:
    """Do its indices span the other numbering, with one in common use that training never had?"""
    stray, vacant = (0, width) if first else (width, 0)
    common = np.count_nonzero(x.indices == stray) >= max(5, x.shape[0] / 50)
    return bool(common and x.shape[1] <= width + 1 and vacant not in x.indices)
