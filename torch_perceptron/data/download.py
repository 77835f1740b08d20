"""Fetching one file within a bounded time. torchvision's own download can wait for ever."""

import time
from collections.abc import Callable
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import urlopen

from ..utils.errors import InputError

PATIENCE = 4.0  # seconds of silence
SLOWEST = 20_000  # bytes per second; below this a mirror counts as stalled
LARGEST = 64 * 2**20

Progress = Callable[[str, float, float | None], None]  # what, how much is done, out of how much


class Unreachable(InputError):
    """A data set is neither on disk nor to be had from any mirror."""


def fetch(url: str, progress: Progress | None = None) -> bytes:
    """Raises OSError, with the reason, on any failure."""
    started, received = time.monotonic(), bytearray()
    try:
        with urlopen(url, timeout=PATIENCE) as response:
            size = float(response.headers.get("Content-Length", 0)) or None
            while chunk := response.read1(2**16):
                received += chunk
                if time.monotonic() - started > 2 * PATIENCE + len(received) / SLOWEST:
                    raise TimeoutError("the download is too slow")
                if len(received) > LARGEST:
                    raise OSError("the file is far too large")
                if progress:
                    progress(f"Downloading {url.rpartition('/')[2]}", len(received), size)
    except HTTPError as refusal:
        refusal.close()  # it holds the connection
        raise
    except (HTTPException, ValueError) as error:
        raise OSError(str(error)) from error
    return bytes(received)
