"""The examples of each page run in order, as written, but on less text and for a few steps."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.texts import molecules
from tokenizer_training.corpus.sources import BUILTIN_CORPORA

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def smaller_builtins():
    return {corpus: list(read())[::6] for corpus, read in BUILTIN_CORPORA.items()}


def name(page):
    return page.stem


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name)
def test_examples(cli, write, capsys, tmp_path, monkeypatch, smaller_builtins, page):
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "cache"))
    for corpus, documents in smaller_builtins.items():
        monkeypatch.setitem(BUILTIN_CORPORA, corpus, documents.__iter__)
    write("molecules.csv", "\n".join(["smiles", *molecules(1000)]))
    monkeypatch.chdir(tmp_path)
    for language, code in EXAMPLE.findall(page.read_text()):
        code = re.sub(r"(?:minutes|steps)([ =])[\d.]+", r"steps\g<1>3", code).replace("\\\n", "")
        for line in code.splitlines():
            assert "push" not in line or re.search("dry.run", line), "it would reach the Hub"
        if language == "python":
            exec(code, {})
            assert capsys.readouterr().out
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            outcome = cli(*arguments)
            assert (program, outcome.status, bool(outcome.out)) == ("subwordlab", 0, True), (
                outcome.err
            )


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []
