"""The public functions take plain keywords, return results that load, and name arguments."""

import inspect
from dataclasses import fields
from importlib.metadata import version
from typing import get_args

import pytest

import subwordlab as lab
from pipelines.keywords import option_groups
from tests.support.texts import sentences
from tokenizer_training.options import errors_name_arguments

DOCUMENTS = sentences(300)
TINY = {"layers": 1, "width": 8, "context": 16, "steps": 2}
FUNCTIONS = [f for name in lab.__all__ if inspect.isfunction(f := getattr(lab, name))]
WITH_OPTIONS = [function for function in FUNCTIONS if option_groups(function)]


@pytest.mark.parametrize("function", WITH_OPTIONS, ids=lambda function: function.__name__)
def test_type_checkers_see_every_field_that_applies(function):
    (typed,) = get_args(inspect.unwrap(function).__annotations__["settings"])
    groups = option_groups(function).values()
    expected = {field.name for options_class in groups for field in fields(options_class)}
    if lab.ContinueOptions in groups:
        expected -= {"size", "layers", "heads", "width", "untied_head"}
    assert typed.__annotations__.keys() == expected
    assert expected <= inspect.signature(function).parameters.keys()


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_result_types_are_public(function):
    returned = function.__annotations__["return"]
    if hasattr(returned, "_report"):
        assert getattr(lab, returned.__name__) is returned


def test_a_keyword_overrides_its_option_object(tmp_path):
    options = lab.TokenizerOptions(algorithm="unigram", vocab_size=300)
    result = lab.train_tokenizers(DOCUMENTS, out=tmp_path, options=options, algorithm="bpe")
    assert [row.tokenizer for row in result.tokenizers] == ["bpe-300"]
    assert len(result.load_tokenizer()) == len(result.load_tokenizer("bpe-300")) == 300
    with pytest.raises(lab.UserError, match="must be one of bpe-300"):
        result.load_tokenizer("bpe-400")


def test_a_result_loads_its_model_from_any_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = lab.pretrain(DOCUMENTS, tokenizer="bytes", out="model", **TINY)
    monkeypatch.chdir("model")
    assert result.load_model().num_parameters() == result.parameters
    assert result.load_tokenizer()("hi")["input_ids"] == [104, 105]


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match=r"'colum'\. Did you mean 'column'"):
        lab.read(DOCUMENTS, colum="text")


def test_errors_name_arguments_in_python_and_flags_in_a_command(cli, write, tmp_path):
    corpus = write("corpus.txt", "\n".join(DOCUMENTS))
    with pytest.raises(lab.UserError, match="Choose another `out`, or add `overwrite=True` to"):
        lab.train_tokenizers(corpus, out=tmp_path)
    assert "--out, or add --overwrite" in cli("train-tokenizers", corpus, "--out", tmp_path).error
    with pytest.raises(lab.UserError, match=r"^`steps` must be 1 or more"):
        lab.Budget(steps=0)
    with pytest.raises(lab.UserError, match="keeps its size, so leave out `layers`"):
        lab.extend("bytes", corpus, dry_run=True, layers=2)


def test_commands_and_other_programs_keep_their_flags():
    message = "Give -t, or --holdout 0. Run `compare --holdout 0`, or give --num_processes."
    with (
        pytest.raises(lab.UserError) as raised,
        errors_name_arguments({"tokenizers": (), "holdout": None}, []),
    ):
        raise lab.UserError(message)
    assert str(raised.value) == (
        "Give `tokenizers`, or `holdout=0`. Run `compare --holdout 0`, or give --num_processes."
    )


def test_help_shows_only_the_flags_that_apply(cli):
    shown = cli("extend", "--help").out
    assert "--weights" in shown and "--layers" not in shown
    assert "Choose a tokenizer for a new model" in cli("--help").out


def test_the_version():
    assert lab.__version__ == version("subwordlab")


def test_the_callers_own_text_stays_in_an_error():
    with pytest.raises(lab.UserError, match=r"^my --format 2\.txt: no such file"):
        lab.read("my --format 2.txt")
    with pytest.raises(lab.UserError, match='as in `max_bytes="20MB"`'):
        lab.read(DOCUMENTS, spread=True)
    with pytest.raises(lab.UserError, match=r'^`runtime="tiktoken"` needs lossless BPE'):
        lab.TokenizerOptions(runtime="tiktoken", style="classic")


def test_wrong_arguments_are_refused_and_a_keyword_replaces_a_budget(tmp_path):
    with pytest.raises(lab.UserError, match="Give `out`"):
        lab.pretrain(DOCUMENTS, tokenizer="bytes", out=None)
    with pytest.raises(TypeError, match="Give a ModelOptions"):
        lab.pretrain(DOCUMENTS, tokenizer="bytes", out=tmp_path, model="mini")
    planned = lab.plan_pretraining(DOCUMENTS, tokenizer="bytes", budget=lab.Budget(), **TINY)
    assert planned.plan.steps == 2


@pytest.mark.parametrize("command", ["train-tokenizers out", "stats pattern"])
def test_a_null_in_a_config_file_gets_a_message(cli, rows, write, command):
    name, key = command.split()
    outcome = cli(name, rows, "--config", write("c.yaml", f"{key}: null"))
    assert (outcome.status, "Traceback" in outcome.err) == (2, False)


def test_the_page_of_several_corpora_opens_with_their_sizes():
    page = lab.stats({"a": DOCUMENTS[:20], "b": DOCUMENTS[20:50]})._repr_html_()
    assert page.index("Sizes") < page.index("Most common")
