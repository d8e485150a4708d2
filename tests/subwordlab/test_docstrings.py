"""Each function of the Python API documents its arguments, and its example runs."""

import doctest
import inspect
import re
from contextlib import chdir

import pytest

import subwordlab
from pipelines.keywords import option_groups
from tests.support.texts import molecules

FUNCTIONS = [name for name in subwordlab.__all__ if inspect.isfunction(getattr(subwordlab, name))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    (folder / "molecules.csv").write_text("\n".join(["smiles", *molecules(1000)]))
    subwordlab.run(folder / "molecules.csv", out=folder / "runs/molecules", steps=3)
    return folder


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_documented(name):
    function = getattr(subwordlab, name)
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
    parameters = inspect.signature(inspect.unwrap(function)).parameters
    assert documented == [name for name in parameters if name not in option_groups(function)]


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_example_runs(folder, name):
    examples = doctest.DocTestParser().get_examples(getattr(subwordlab, name).__doc__)
    code = re.sub(r"minutes=[\d.]+", "steps=3", "".join(example.source for example in examples))
    assert f"subwordlab.{name}(" in code
    assert name != "push" or "dry_run=True" in code, "it would reach the Hub"
    with chdir(folder):
        exec(code, {"subwordlab": subwordlab})
