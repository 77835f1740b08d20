"""Opening a file that may be compressed, and decoding text."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bs4.dammit import UnicodeDammit

from ..utils import limits
from ..utils.errors import InputError

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # the last takes any byte, so none is lost


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}
    _check_size(path.stat().st_size, path)
    try:
        with openers.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def read_text(path: Path) -> str:
    with opened(path) as file:
        blocks, size = [], 0
        while block := file.read(max(2**20, path.stat().st_size)):
            blocks.append(block)
            _check_size(size := size + len(block), path)
    data = b"".join(blocks)
    del blocks
    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise InputError(
            f"{path} is not a text table or document; save it as CSV or text, in UTF-8"
        )
    return text


def _check_size(size: int, path: Path) -> None:
    limits.check(size, limits.TEXT_BYTES, f"bytes of text in {path}", "Save it as Parquet or .npy.")


def _unzip(path: Path, _mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(
                f"{path} holds {len(names)} files; unpack it, and name its folder or one file"
            )
        return archive.open(names[0])
