"""These tests check that corpus text is escaped wherever it is shown."""

import csv
from html import escape
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

import subwordlab
from pipelines.compare.view import METRICS
from tests.support.texts import HOSTILE, sentences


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
        (["compare", "-t", f"{HOSTILE[:8]}\x1b=bytes", "-t", "bytes", "--report"], 2),
        (["run", "--algorithm", "bpe", "--steps", 2, "--out"], 4),
        (["rank", "-t", f"{HOSTILE[:8]}\x1b=bytes", "--steps", 2, "--seeds", 1, "--out"], 2),
    ],
)
def test_report_and_terminal(cli, hostile, tmp_path, command, charts):
    outcome = cli(command[0], hostile, *command[1:], tmp_path / "out")
    assert "<b>[red].csv" in outcome.out
    assert not {"\x1b", "\x9b", "\u202e"} & {*outcome.out, *outcome.err}
    page = Page(tmp_path / "out" / ("report.html" if command[-1] == "--out" else ""))
    assert "<script>" in page.text
    assert "<b>[red].csv" in page.text
    assert page.tags.count("script") == 1
    assert not {"\x1b", "\x9b", "\u202e"} & {*page.text}
    assert page.tags.count("svg") == charts
    assert all(address.startswith("#") for address in page.addresses)


def test_a_report_replaces_only_a_report(cli, rows, tmp_path):
    before = rows.read_bytes()
    assert "is not a report" in cli("stats", rows, "--report", rows).error
    assert rows.read_bytes() == before
    for _ in range(2):
        assert cli("stats", rows, "--report", tmp_path / "r.html").status == 0


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1", "@a", " =1"])
def test_csv_has_every_metric_and_no_formula(rows, tmp_path, label):
    result = subwordlab.compare({label: rows}, tokenizers={label: "bytes"})
    subwordlab.write_report(result, tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (row["tokenizer"], row["domain"], row["parity"]) == (f"'{label}", f"'{label}", "")
    assert float(row["fertility_low"]) == result.results[0].intervals["fertility"].low
    assert {*METRICS} <= {*row}


@pytest.mark.parametrize("label", ["a|b", "<script>", "[a](b) *c* `d` \\|", "1. a", "- a", "# a"])
def test_markdown_renders_names_as_they_are(rows, tmp_path, label):
    result = subwordlab.compare({label: rows}, tokenizers={label: "bytes"})
    subwordlab.write_report(result, tmp_path / "a.md")
    html = MarkdownIt().enable("table").render((tmp_path / "a.md").read_text())
    for element in (f"<td>{escape(label)}</td>", f"<p>{escape(label)} is the only"):
        assert element in html


def test_each_report_format_replaces_its_own(cli, rows, tmp_path):
    reports = [
        part for suffix in ("html", "csv", "md") for part in ("--report", f"{tmp_path}/a.{suffix}")
    ]
    for _ in range(2):
        assert cli("compare", rows, "-t", "bytes", *reports).status == 0
    assert "is not a report" in cli("compare", rows, "-t", "bytes", "--report", rows).error
    assert "--json" in cli("compare", rows, "-t", "bytes", "--report", tmp_path / "a.json").error
    assert ".html" in cli("stats", rows, "--report", tmp_path / "b.csv").error
