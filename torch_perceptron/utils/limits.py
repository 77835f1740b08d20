"""Input past these limits is refused before the work starts. docs/data.md lists them."""

from .errors import InputError

ROWS = 2_000_000_000  # the kernels count rows in 32 bits
CLASSES = 1_000
UNITS = 5_000
FEATURES = 1_000_000
WEIGHTS = 100_000_000  # units × features
LARGEST_WEIGHT = 1e100  # past this, scores and their squares overflow
TRACED_ROWS, TRACED_FEATURES = 200, 16
IMAGE_PIXELS = 64_000_000
TEXT_BYTES = 2**30  # a CSV file, unpacked
BYTES_IN_MEMORY = 8 * 2**30  # one array that is read or computed whole; .npy files are streamed


def check(amount: int, limit: int, what: str, advice: str = "") -> None:
    if amount > limit:
        raise InputError(f"{amount:,} {what} is past the limit of {limit:,}. {advice}".strip())


def check_memory(size: int, source: object) -> None:
    advice = "Save the rows as a .npy file, which is streamed."
    check(size, BYTES_IN_MEMORY, f"bytes in memory for {source}", advice)
