"""`torch-perceptron train`."""

import shlex
from collections.abc import Sequence
from typing import Any

from ..settings import Options


def run(options: Options, arguments: Sequence[str]) -> int:
    given = _given(options, arguments)
    if "resume" not in given:
        Options.of(given).check_given(given)  # before the wait for torch

    from ..pipeline.runner import execute
    from ..report.recorder import Recorder
    from ..report.terminal import Terminal

    execute(given, shlex.join(["torch-perceptron", "train", *arguments]), [Recorder(), Terminal()])
    return 0


def _given(options: Options, arguments: Sequence[str]) -> dict[str, Any]:
    """The options that were typed, even those that only repeat a default."""
    flags = (word.partition("=")[0][2:] for word in arguments if word.startswith("--"))
    typed = {flag.replace("-", "_").removeprefix("no_") for flag in flags}
    typed |= {"digits"} if "classes" in typed else set()
    return {name: value for name, value in options.flat().items() if name in typed}
