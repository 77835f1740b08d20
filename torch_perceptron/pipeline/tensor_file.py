"""Tensors beside a JSON description, in safetensors, so that opening a file never runs code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..utils.errors import InputError
from ..utils.files import replacing


def write(path: Path, kind: str, version: int, about: Any, tensors: dict[str, Tensor]) -> None:
    metadata = {"format": kind, "format_version": str(version), "about": json.dumps(about)}
    with replacing(path) as partial:
        try:
            plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
            safetensors.torch.save_file(plain, partial, metadata)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error
        with partial.open("r+b") as file:
            # The library orders the metadata at random. Sorted, equal runs give equal bytes.
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size))
            text = json.dumps(header, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            file.seek(8)
            file.write(text.encode().ljust(size))


@contextmanager
def read(path: Path, kind: str, newest: int) -> Iterator[tuple[Any, dict[str, Tensor]]]:
    """The description and the tensors. If the caller finds that they do not fit, it is damage."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != kind:
                raise InputError(f"{path} is a safetensors file, but not a {kind} model")
            if (version := int(metadata["format_version"])) > newest:
                raise InputError(
                    f"{path} has format version {version}, and this release reads up to {newest}; "
                    "upgrade torch-perceptron"
                )
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        yield json.loads(metadata["about"]) | {"version": version}, tensors
    except InputError:
        raise
    except SafetensorError as error:
        raise InputError(f"{path} is cut short, or is not a safetensors file ({error})") from error
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is damaged: its parts do not fit ({reason})") from error
