import json
import runpy
import subprocess
import sys

import pytest

import subwordlab
from subwordlab.__main__ import COMMANDS, command_module
from tests.support.commands import MAIN, python

REPORT = "import json\nprint(json.dumps([sorted(sys.modules), BLOCKED]), file=sys.stderr)"


def imports_and_stderr(*arguments):
    outcome = python(MAIN + REPORT, *arguments)
    assert outcome.status == 0, outcome.err
    *messages, last = outcome.err.splitlines()
    modules, blocked = json.loads(last)
    assert blocked == [], "a command on local files reached for the network"
    return {*modules}, messages


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_no_heavy_library(arguments):
    assert not {"torch", "transformers", "datasets"} & imports_and_stderr(*arguments)[0]


def test_tokenizer_commands_import_no_torch(rows, tmp_path):
    trained, _ = imports_and_stderr(
        "train-tokenizers", rows, "--out", tmp_path, "--vocab-size", 500
    )
    compared, _ = imports_and_stderr("compare", rows, "-t", tmp_path)
    assert "tokenizers" in trained & compared
    assert not {"torch", "transformers"} & (trained | compared)


@pytest.mark.slow
def test_a_run_is_offline_and_shows_no_library_warning(rows, tmp_path):
    modules, messages = imports_and_stderr(
        "run", rows, "--out", tmp_path, "--algorithm", "bpe", "--steps", 2
    )
    assert "torch" in modules
    progress_prefixes = (
        "Read ",
        "rows.csv",
        "Profile",
        "Model",
        "Pretraining",
        "Scoring",
        "Generating",
        "Training",
        "Counting",
        "Measuring",
        "Screen",
    )
    assert [line for line in messages if not line.startswith(progress_prefixes)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(cli, command):
    assert "--config" in cli(command, "--help").out
    assert command == "playground" or "--json" in cli(command, "--help").out


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_as_a_module(command, monkeypatch, capsys):
    """`runpy` is what `python -m` calls. Using it directly saves starting an interpreter."""
    module = f"pipelines.{command.replace('-', '_')}"
    monkeypatch.setattr(sys, "argv", [module, "--help"])
    monkeypatch.delitem(sys.modules, command_module(command), raising=False)  # Or runpy warns.
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as exit:
        assert exit.code in (0, None)
    # `explain` has subcommands, so it is an app with a name of its own.
    program = command if command == "explain" else f"python -m {module}"
    assert f"Usage: {program} " in capsys.readouterr().out


def test_a_script_runs_as_a_module():
    process = subprocess.run(
        [sys.executable, "-m", "pipelines.show", "a", "-t", "bytes", "--json"], capture_output=True
    )
    assert json.loads(process.stdout)["results"][0]["ids"] == [97]


def test_config_supplies_options_and_flags_win(cli, write):
    table = write("a.csv", "one,two\nx,y\n")
    config = write("c.yaml", "column: two\nskip-bad-records: true\nmax_bytes: 100\n")
    assert cli("read", table, "--config", config).documents == ["y"]
    assert cli("read", table, "--config", config, "--column", "one").documents == ["x"]


def test_config_takes_lists_and_numbers(cli, write, rows, tmp_path):
    config = write(
        "c.yaml", f"out: {tmp_path / 'out'}\nalgorithm: [bpe]\nvocab-size: [300, 400]\njson: true\n"
    )
    result = cli("train-tokenizers", rows, "--config", config).json
    assert [row["vocab_size"] for row in result["tokenizers"]] == [300, 400]


@pytest.mark.parametrize(
    ("content", "named"), [("colum: x", "colum"), ("[1", "c.yaml"), ("- 1", "mapping")]
)
def test_faulty_config(cli, write, rows, content, named):
    outcome = cli("read", rows, "--config", write("c.yaml", content))
    assert named in outcome.error + outcome.err


@pytest.mark.parametrize(
    "arguments",
    [["nonsense"], ["run"], ["stats"], ["read", "a", "--bogus"], ["show", "\udcff", "-t", "bytes"]],
)
def test_faulty_usage_exits_with_2(cli, arguments):
    assert cli(*arguments).error


def test_a_closed_pipe_ends_read_quietly(rows):
    command = [sys.executable, "-c", MAIN, "read", rows, rows]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        stderr = process.stderr.read()
    assert (process.returncode, b"Error" in stderr) == (0, False)


def test_the_public_api_is_lazy_and_whole():
    outcome = python("import subwordlab, sys; assert 'pipelines' not in sys.modules")
    assert outcome.status == 0
    assert all(getattr(subwordlab, name).__name__ == name for name in subwordlab.__all__)
    steps = "merges", "windows", "embeddings", "attention", "next", "distance"
    commands = {*COMMANDS, *(f"explain-{step}" for step in steps)} - {"explain", "playground"}
    assert {command.replace("-", "_") for command in commands} <= {*subwordlab.__all__}
