"""The Python examples in the docs run, and print what they say."""

import doctest
import re
from pathlib import Path

import pytest
import torch

import torch_perceptron

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@pytest.mark.parametrize("name", ["Perceptron", "PerceptronClassifier", "fit", "train"])
def test_the_docstring_example(name):
    public = {name: getattr(torch_perceptron, name) for name in torch_perceptron.__all__}
    scope = public | {"torch": torch}
    example = doctest.DocTestParser().get_doctest(public[name].__doc__, scope, name, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed


def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PLATFORM_DIRS", "1")
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    client = NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    messages, process = [], client.process_message
    client.process_message = lambda message, *rest: (
        messages.append(message) or process(message, *rest)
    )
    client.execute()
    assert any("<progress" in str(message["content"]) for message in messages)
    outputs = [str(cell.outputs) for cell in notebook.cells if cell.cell_type == "code"]
    pair, filmstrip, _, xor, cured, convolution = outputs
    assert not any("<progress" in output or "stderr" in output for output in outputs)
    assert "Test accuracy" in pair and "<img" in pair and "image/png" in filmstrip
    assert "No line" in xor and "100.00%" in cured
    assert float(re.search(r"accuracy ([\d.]+)%", convolution)[1]) > 96
    assert not list(tmp_path.iterdir())
