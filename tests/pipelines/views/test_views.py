"""Corpus text stays text, wherever it is shown."""

from html.parser import HTMLParser

import pytest

from tests.support.texts import sentences

HOSTILE = "<script>alert(1)</script> [bold]x[/bold] \x1b[2J \x9b \u202e"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def hostile(write):
    return write("<b>[red].csv", "text\n" + "\n".join(f"{HOSTILE} {row}" for row in sentences(300)))


@pytest.mark.parametrize(
    ("command", "charts"),
    [
        (["stats", "--pattern", r"\S+", "--report"], 2),
        (["compare", "-t", "bytes", "--report"], 0),
        (["run", "--algorithm", "bpe", "--steps", 2, "--out"], 1),
    ],
)
def test_report_and_terminal(cli, hostile, tmp_path, command, charts):
    outcome = cli(command[0], hostile, *command[1:], tmp_path / "out")
    assert "<b>[red].csv" in outcome.out
    assert not {"\x1b", "\x9b", "\u202e"} & {*outcome.out, *outcome.err}
    page = Page(tmp_path / "out" / ("report.html" if command[0] == "run" else ""))
    assert "<script>" in page.text
    assert "<b>[red].csv" in page.text
    assert "script" not in page.tags
    assert page.tags.count("svg") == charts
    assert all(address.startswith("#") for address in page.addresses)


def test_read_escapes_what_could_drive_a_terminal(cli, write):
    outcome = cli("read", write("a.txt", HOSTILE + " " * 99 + "你"))
    assert outcome.documents == [HOSTILE + " " * 99 + "你"]
    assert "你" in outcome.out
    assert not {"\x1b", "\x9b", "\u202e"} & {*outcome.out}


def test_read_as_one_json_document(cli, write):
    long = "\n".join(sentences(4000))
    documents = cli("read", write("a.txt", long), write("b.txt", "short"), "--json").json[
        "documents"
    ]
    assert documents == [{"text": long}, {"text": "short"}]


def test_show_makes_spaces_and_partial_characters_visible(cli):
    lines = cli("show", "a é\n\x1b", "-t", "bytes").out.splitlines()
    assert lines[1] == "bytes (6 tokens, round trip exact)"
    assert lines[2].split() == ["a", "·", "<c3>", "<a9>", "↵", "\\x1b"]
    assert lines[3].split() == ["97", "32", "195", "169", "10", "27"]


def test_a_report_replaces_only_a_report(cli, rows, tmp_path):
    before = rows.read_bytes()
    assert "is not a report" in cli("stats", rows, "--report", rows).error
    assert rows.read_bytes() == before
    for _ in range(2):
        assert cli("stats", rows, "--report", tmp_path / "r.html").status == 0
