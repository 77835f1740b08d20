"""Input past these limits is refused before the work starts. docs/data.md lists them."""

from .errors import InputError

ROWS = 2_000_000_000  # the kernels count rows in 32 bits
CLASSES = 25_000
UNITS = 5_000  # in one-vs-one and one-vs-rest
FEATURES = 1_000_000
SPARSE_FEATURES = 50_000_000
ROW_ENTRIES = 250_000_000  # of a sparse row, with repeats; the kernels count them in 28 bits
ASSOCIATED_FEATURES = 10_000  # of a table under association units
WEIGHTS = 300_000_000  # units × features
LARGEST_WEIGHT = 1e100  # past this, scores and their squares overflow
TRACED_ROWS, TRACED_FEATURES = 200, 16
IMAGE_PIXELS = 64_000_000
TEXT_BYTES = 2**32  # a CSV file, unpacked
WORKBOOK_BYTES = 2**30  # unpacked
DOCUMENT_BYTES = 2**27
SPELLED_BYTES = 2**26  # of texts whose runs of characters are learnt
BYTES_IN_MEMORY = 8 * 2**30  # one array that is read or computed whole; .npy files are streamed


def check(amount: int, limit: int, what: str, advice: str = "") -> None:
    if amount > limit:
        raise InputError(f"{amount:,} {what} is past the limit of {limit:,}. {advice}".strip())


def check_memory(size: int, source: object) -> None:
    advice = "Save the rows as a .npy file, which is streamed."
    check(size, BYTES_IN_MEMORY, f"bytes in memory for {source}", advice)
