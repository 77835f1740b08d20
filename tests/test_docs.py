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
