import doctest
import inspect
import runpy
from pathlib import Path

import pytest

import fiberhil
from fiberhil.core import arguments, units

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", fiberhil.FUNCTIONS)
def test_a_public_function_documents_each_argument_and_its_example_runs(name):
    function = getattr(fiberhil, name)
    text = inspect.getdoc(function)
    described = text[text.index("Parameters\n") :]
    assert [
        one for one in inspect.signature(function).parameters if one.removeprefix("more_") not in described
    ] == []
    example = doctest.DocTestParser().get_doctest(text, {"fiberhil": fiberhil}, name, None, 0)
    assert doctest.DocTestRunner().run(example) == (0, len(example.examples) or "some examples")


@pytest.mark.parametrize("module", [units, arguments])
def test_other_examples_run(module):
    failed, tried = doctest.testmod(module)
    assert (failed, tried > 0) == (0, True)


def test_the_reference_page_is_that_of_the_docstrings():
    assert (DOCS / "reference/api.md").read_text("utf-8") == runpy.run_path(DOCS / "api.py")["page"](), (
        "run python docs/api.py"
    )
