"""No name, label or token can send a control character to the terminal."""

import sys

import pytest
from rich.table import Table
from rich.text import Text

import subwordlab
from pipelines.reporting.terminal import Console
from tests.support.texts import sentences
from tokenizer_training.progress import Note, Step

SET_TITLE = "\x1b]0;owned\x07"
CONTROLS = f"{SET_TITLE}\x9b\u202e"


def test_the_console_escapes_nested_text_and_keeps_its_styles(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    table = Table.grid()
    table.add_row(Text.assemble("\x9b", ("\x1bc", "bold"), " " * 9), "[red]\x9b    ")
    Console().print(table)
    assert capsys.readouterr().out.split() == ["\\x9b\x1b[1m\\x1bc\x1b[0m", "[red]\\x9b"]
    with subwordlab.show_progress() as progress:
        progress(Step(CONTROLS, 1, 2, detail=CONTROLS))
        progress(Note(CONTROLS))
    drawn = capsys.readouterr().err
    assert drawn.count("\\x1b]0;") >= 3 and "\x1b]" not in drawn and "\x9b" not in drawn


@pytest.mark.skipif(sys.platform == "win32", reason="no file there can have such a name")
@pytest.mark.slow
def test_no_command_prints_the_controls_of_a_name_a_label_or_a_token(cli, write, tmp_path):
    token, out = "<|\x1bc|>", tmp_path / f"out{CONTROLS}"
    rows = (f"{row} {SET_TITLE}" for row in sentences(200))
    corpus, label = write(f"a{CONTROLS}.txt", "\n".join(rows)), f"label{CONTROLS}"
    corpus = corpus, "--format", "lines", "--encoding", "utf-8"
    bpe, model = out / "run/tokenizers/bpe-300", out / "run"
    trained = "--algorithm", "bpe", "--vocab-size", 300, "--special-token", token
    tiny = "--layers", 1, "--width", 8, "--context", 16, "--steps", 2
    report = "--report", tmp_path / f"report{CONTROLS}.html"
    labelled = "-t", f"{label}={bpe}"
    for command in [
        ("run", *corpus, "--out", model, "--choose-by", "bigram", *trained, *tiny),
        ("train-tokenizers", *corpus, "--out", out / "t", *trained),
        ("pretrain", *corpus, *labelled, "--out", out / label, *tiny),
        ("check", f"{label}={bpe}", *corpus, *report),
        ("stats", *corpus, *report),
        ("compare", *corpus, *labelled, "-t", "bytes"),
        ("show", token, *labelled, "--allow-special"),
        ("score", out / label, *corpus),
        ("generate", out / label, token, "--max-new-tokens", 3),
        ("explain", "windows", *corpus, *labelled),
        ("explain", "attention", out / label, SET_TITLE),
        ("extend", bpe, *corpus, "--add", 3, "--out", out / "extended"),
        ("export", bpe, "--to", "tiktoken", "--out", out / f"{label}.tiktoken"),
        ("push", out / label, "owner/name", "--dry-run"),
    ]:
        outcome = cli(*command)
        printed = outcome.out + outcome.err
        assert (outcome.status, "\\x1b" in printed) == (0, True), printed
        assert not {*"\x1b\x07\x9b\u202e"} & {*printed}, command[0]
