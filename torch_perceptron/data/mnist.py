"""MNIST and its look-alikes, kept where `torchvision.datasets` keeps them.

torchvision supplies the addresses and checksums. It is slow to import, so a cached set is read
without it.
"""

import gzip
import hashlib
import io
import lzma
import math
import os
import zlib
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path

from ..settings import Source
from ..utils.errors import InputError
from ..utils.files import write_atomically
from .dataset import Rows
from .download import LARGEST, Progress, Unreachable, fetch
from .labels import Label, Labels
from .schema import Schema


class NamedSet(NamedTuple):
    folder: str  # also its class in torchvision.datasets
    classes: tuple[Label, ...] = ()  # names, where the labels are not simply the digits
    unpacked_md5: tuple[str, ...] = ()  # these let a mirror compress the files its own way


SAMPLE = "mnist-sample"
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_CLOTHES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
SETS = {
    "mnist": NamedSet(
        "MNIST",
        unpacked_md5=(
            "6bbc9ace898e44ae57da46a324031adb",
            "a25bea736e30d166cdddb491f175f624",
            "2646ac647ad5339dbf082846283269ea",
            "27ae3e4e09519cfbb04c329615203637",
        ),
    ),
    "fashion-mnist": NamedSet(
        "FashionMNIST",
        tuple(_CLOTHES.split(",")),
        (
            "f4a8712d7a061bf5bd6d2ca38dc4d50a",
            "9018921c3c673c538a1fc5bad174d6f9",
            "8181f5470baa50b63fa0f6fddb340f0a",
            "15d484375f8d13e6eb1aabb0c3f46965",
        ),
    ),
    "kmnist": NamedSet("KMNIST", ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo")),
}


def folder_of(name: str, data_dir: Path | None = None) -> Path:
    root = (
        data_dir or os.environ.get("TORCH_PERCEPTRON_DATA") or user_cache_path("torch-perceptron")
    )
    return Path(root).expanduser() / SETS[name].folder / "raw"


def read(name: str, source: Source, progress: Progress | None = None) -> tuple[Rows, Rows]:
    folder = folder_of(name, source.data_dir)
    arrays = []
    for file in FILES:
        if (array := _map_idx(folder / file)) is None:
            _restore(name, folder / file, source.mirror, progress)
            array = _map_idx(folder / file)
        if array is None:
            raise InputError(f"{folder / file} is damaged; delete it and its .gz, and run again")
        arrays.append(array)
    if len(arrays[0]) != len(arrays[1]) or len(arrays[2]) != len(arrays[3]):
        raise InputError(f"the images and labels in {folder} differ in number; delete the folder")
    return _rows(name, *arrays[:2]), _rows(name, *arrays[2:])


def read_sample() -> tuple[Rows, Rows]:
    packed = (files(__package__) / "mnist-sample.npz.xz").read_bytes()
    with np.load(io.BytesIO(lzma.decompress(packed))) as sample:
        train, test = ((sample[f"x_{part}"], sample[f"y_{part}"]) for part in ("train", "test"))
    return _rows("mnist", *train), _rows("mnist", *test)


def _rows(name: str, images: np.ndarray, labels: np.ndarray) -> Rows:
    y = Labels.merged(np.asarray(labels), SETS[name].classes or range(10))
    return Rows(images.reshape(-1, 784), y, Schema(784, (28, 28), centred=name == "mnist"))


def _map_idx(path: Path) -> np.ndarray | None:
    """The array in an IDX file; None if the file is missing, or not what its header promises."""
    if not path.is_file():
        return None
    sides = (28, 28) if "images" in path.name else ()
    header = np.fromfile(path, ">u4", count=2 + len(sides)).tolist()
    if len(header) < 2 or header != [0x801 + len(sides), header[1], *sides]:
        return None
    if header[1] == 0 or path.stat().st_size != 4 * len(header) + math.prod(header[1:]):
        return None
    array = np.memmap(path, np.uint8, "r", 4 * len(header), tuple(header[1:]))
    return array if sides or array.max() < 10 else None


def _restore(name: str, path: Path, mirror: str | None, progress: Progress | None) -> None:
    """Unpack the archive beside `path`, or else download one. Only a verified file is written."""
    import torchvision.datasets

    official = getattr(torchvision.datasets, SETS[name].folder)
    archive = path.with_suffix(".gz")
    mirrors = [mirror] if mirror else official.mirrors
    places = [archive.resolve().as_uri()] if archive.is_file() else []
    places += [f"{address.rstrip('/')}/{archive.name}" for address in mirrors]
    expected = {dict(official.resources)[archive.name]}
    expected |= set(SETS[name].unpacked_md5[FILES.index(path.name) :][:1])

    failures = []
    for url in places:
        try:
            packed = fetch(url, progress)
            unpacked = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(LARGEST)
            if expected.isdisjoint(map(_md5, (packed, unpacked))):
                raise OSError("the checksum is wrong")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, unpacked)
            return
        except (OSError, EOFError, zlib.error) as error:
            failures.append(f"{url}: {getattr(error, 'reason', error)}")

    why = "; ".join(failures)
    advice = f"Put {', '.join(f'{file}.gz' for file in FILES)} into {path.parent}, or try --mirror."
    if damaged := next((file for file in (path, archive) if file.exists()), None):
        raise InputError(f"{damaged} is damaged and could not be fetched again ({why}). {advice}")
    raise Unreachable(f"{name} could not be downloaded ({why}). {advice}")


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()
