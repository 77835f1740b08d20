"""`torch-perceptron export`."""

from ..pipeline.export import export
from ..pipeline.storage import load
from ..report import terminal
from ..utils.errors import InputError
from .options import Export


def run(options: Export) -> int:
    if options.file.suffix.lower() != ".onnx":  # so that a slip cannot overwrite a model or data
        raise InputError(f"the file to write must end in .onnx, and {options.file} does not")
    model = load(options.model)
    export(model, options.file)
    lacking = " It has no probabilities, as the model was never calibrated."
    terminal.say(f"Saved {options.file}." + (lacking if model.temperature is None else ""))
    return 0
