"""The command line. It parses before it imports torch, so `--help` and typos answer at once."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import tyro

from ..settings import Options
from ..utils.errors import InputError, SettingError
from ..utils.text import printable
from . import train
from .options import Evaluate, Export, Predict

COMMANDS: dict[str, Any] = {
    "train": Options,
    "evaluate": Evaluate,
    "predict": Predict,
    "export": Export,
}
USAGE = """usage: torch-perceptron COMMAND [options]

  train                   train a perceptron, and log it for TensorBoard
  evaluate MODEL          score a saved model
  predict MODEL INPUT...  label tables, arrays or images
  export MODEL FILE.onnx  write a model as ONNX

torch-perceptron COMMAND --help lists a command's options."""
STYLE = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)


def main(argv: Sequence[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or [""]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if command not in COMMANDS:
        asked = command in ("-h", "--help")
        print(USAGE, file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    if command == "train" and arguments and not arguments[0].startswith("-"):
        return _fail(f"data goes after its option, as in --dataset {arguments[0]}", 2)
    try:
        program = f"torch-perceptron {command}"
        options = tyro.cli(COMMANDS[command], args=arguments, prog=program, config=STYLE)
        if isinstance(options, Options):
            return train.run(options, arguments)
        return int(import_module(f".{command}", __name__).run(options))
    except KeyboardInterrupt as stop:
        return _fail("interrupted", 128 + getattr(stop, "signal", 2))
    except BrokenPipeError:  # as in `predict | head`; the last flush must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except SettingError as error:
        return _fail(f"--{error.name.replace('_', '-')} {error.problem}", 2)
    except (InputError, OSError) as error:
        return _fail(error, 1)
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        return _fail("out of memory: use --device cpu, or a .npy file, which is streamed", 1)


def _is_out_of_memory(error: Exception) -> bool:
    signs = ("out of memory", "can't allocate memory")  # torch's words on CUDA and on the CPU
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def _fail(message: object, status: int) -> int:
    print(f"error: {printable(message)}", file=sys.stderr)
    return status
