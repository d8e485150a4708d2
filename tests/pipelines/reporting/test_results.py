"""Every result has a short repr, a view for notebooks and a report, and most have a DataFrame."""

import dataclasses
import inspect
import json
import pickle
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

import subwordlab as lab
from pipelines.reporting.charts import series_style
from pipelines.reporting.report import join_split_characters
from tests.support.texts import sentences

TEXT = "<b>Ka $1 and $2"
NOT_TABULAR = {"export", "plan_pretraining"}
TINY = {"model": lab.ModelOptions(size="nano"), "budget": lab.Budget(steps=2)}
CALLS = {
    "cache": lambda run, rows: lab.cache(),
    "check": lambda run, rows: lab.check("bytes"),
    "compare": lambda run, rows: lab.compare(rows, tokenizers=[run, "bytes"]),
    "encode": lambda run, rows: lab.encode(rows, tokenizer=run / "model", out="out"),
    "explain_attention": lambda run, rows: lab.explain_attention(run, TEXT),
    "explain_distance": lambda run, rows: lab.explain_distance(TEXT, "Ka"),
    "explain_embeddings": lambda run, rows: lab.explain_embeddings(run, TEXT),
    "explain_merges": lambda run, rows: lab.explain_merges(rows, text=TEXT),
    "explain_next": lambda run, rows: lab.explain_next(run, TEXT, force="a", max_new_tokens=2),
    "explain_windows": lambda run, rows: lab.explain_windows(rows, tokenizer="bytes"),
    "export": lambda run, rows: lab.export(
        run / "tokenizers/bpe-600", to="tiktoken", out="a.tiktoken"
    ),
    "extend": lambda run, rows: lab.extend("bytes", rows, general=sentences(99), out="out", add=20),
    "generate": lambda run, rows: lab.generate(run, TEXT, num_samples=7, max_new_tokens=3),
    "plan_pretraining": lambda run, rows: lab.plan_pretraining(rows, tokenizer="bytes", **TINY),
    "pretrain": lambda run, rows: lab.pretrain(rows, tokenizer="bytes", out="out", **TINY),
    "push": lambda run, rows: lab.push(run, "owner/name", dry_run=True),
    "rank": lambda run, rows: lab.rank(
        rows,
        tokenizers=[run / "tokenizers/bpe-600", "bytes"],
        out="out",
        options=lab.RankOptions(steps=2, seeds=1, processes=1),
        model=TINY["model"],
    ),
    "run": lambda run, rows: lab.run(
        sentences(300), out="out", options=lab.TokenizerOptions(vocab_size=[430, 470]), **TINY
    ),
    "score": lambda run, rows: lab.score(run, rows),
    "show": lambda run, rows: lab.show(TEXT, tokenizers=run),
    "stats": lambda run, rows: lab.stats(rows),
    "train_tokenizers": lambda run, rows: lab.train_tokenizers(sentences(300), out="out"),
    "trim": lambda run, rows: lab.trim(run, sentences(600), keep=500, out="out"),
}


def test_every_type_of_result_is_tried():
    functions = [getattr(lab, name) for name in lab.__all__]
    returned = {f.__annotations__["return"] for f in functions if inspect.isfunction(f)}
    tried = {getattr(lab, name).__annotations__["return"] for name in CALLS}
    assert tried == {*filter(dataclasses.is_dataclass, returned)}


@pytest.mark.parametrize("name", CALLS)
def test_a_result_shows_itself(small_run, rows, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    result = pickle.loads(pickle.dumps(CALLS[name](small_run, rows)))
    assert re.fullmatch(r"\w+Result\(.{10,600}\)", repr(result))

    html = result._repr_html_()
    assert re.search("<(table|dl|pre)|class=.tokens", html) and "mathjax_ignore" in html
    assert not re.search("<script|<body|<b>Ka|href=.#term", html)
    has_chart = {"compare", "explain_attention", "extend", "pretrain", "rank", "run", "stats"}
    assert ("<svg" in html) == (name in has_chart)

    lab.write_report(result, "report.html")
    assert Path("report.html").read_text("utf-8").startswith("<!doctype html>")
    assert hasattr(result, "to_pandas") != (name in NOT_TABULAR)
    if name not in NOT_TABULAR:
        assert len(result.to_pandas()) == len(result.records()) > 0

    snippets = re.findall(r'class="usage".*?<pre>(.*?)</pre>', html, re.DOTALL)
    assert bool(snippets) == (name in {"compare", "extend", "pretrain", "rank", "run", "trim"})
    for code in snippets:
        exec(code.replace("&#34;", '"'), variables := {})
        assert variables["tokenizer"].decode(variables["tokenizer"].encode("Ka b")) == "Ka b"


@pytest.mark.slow
def test_a_moved_runs_report_still_loads_it_and_one_size_gets_no_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one_size = lab.TokenizerOptions(vocab_size=[450])
    result = lab.run(sentences(300), out="out", options=one_size, **TINY)
    lab.write_report(result, "out/report.html")
    monkeypatch.chdir(Path("out").rename("moved"))
    html = Path("report.html").read_text("utf-8")
    (code,) = re.findall(r'class="usage".*?<pre>(.*?)</pre>', html, re.DOTALL)
    exec(code.replace("&#34;", '"'), variables := {})
    assert variables["model"].config.vocab_size == len(variables["tokenizer"])
    assert "The solid line follows" not in html


def test_a_tokenizer_file_of_any_name_gets_its_loading_lines(small_run, rows, tmp_path):
    (file := tmp_path / "mine.json").write_bytes((small_run / "model/tokenizer.json").read_bytes())
    result = lab.compare(rows, tokenizers=file)
    assert "tokenizer_file=" in result._repr_html_()


def test_a_data_frame_has_numbers_and_flat_intervals(small_run, rows):
    compared, scored = CALLS["compare"](small_run, rows), CALLS["score"](small_run, rows)
    assert [*compared.to_pandas()][:4] == ["tokenizer", "domain", "vocab_size", "bytes_per_token"]
    frame = compared.to_pandas().set_index("tokenizer")
    assert frame.loc["bytes", "bytes_per_token"] == 1
    assert [*frame["fertility_low"]] == [row.intervals["fertility"].low for row in compared.results]
    assert scored.to_pandas()["interval_high"][0] == scored.results[0].interval.high


@pytest.mark.parametrize("other", [None, "text", [1]])
def test_only_a_result_has_a_report(tmp_path, other):
    with pytest.raises(lab.UserError, match="has no report"):
        lab.write_report(other, tmp_path / "report.html")


@pytest.mark.slow
def test_the_example_notebook_runs_with_tables_charts_and_a_bar(tmp_path):
    path = Path(__file__).parents[3] / "docs/tour.ipynb"
    # Less text and fewer steps make it quick.
    source = re.sub(r"minutes=[\d.]+", "steps=3", path.read_text("utf-8")).replace("300kB", "60kB")
    notebook, messages = nbformat.reads(source, 4), []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *arguments):
            messages.append(json.dumps(message["content"], default=str))
            return super().process_message(message, *arguments)

    Client(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = [output.data.get("text/html", "") for output in outputs if "data" in output]
    assert sum("<table" in page for page in pages) >= 3 and sum("<svg" in p for p in pages) >= 2
    assert any("<progress value" in message for message in messages)
    assert not any("<progress" in page for page in pages), "the bar stays after the work"
    errors = [output.text for output in outputs if output.get("name") == "stderr"]
    assert [text for text in errors if "ipywidgets" not in text] == []  # datasets asks for that.


@pytest.mark.parametrize(
    ("tokens", "pieces"),
    [
        (["<e4><bd>", "<a0>", "a"], [("你", 2), ("a", 1)]),
        ([" <e4>", "##<bd><a0><e5>", "##<a5><bd>", "##b"], [(" 你好", 3), ("##b", 1)]),
        (["<0xE4>", "<0xBD>", "<0xA0>", "<0x0A>"], [("你", 3), ("\n", 1)]),
        (["<a0>", "<unk>", "<e4>"], [("<a0>", 1), ("<unk>", 1), ("<e4>", 1)]),
        (["<e4>", "a", "b"], [("<e4>", 1), ("a", 1), ("b", 1)]),
    ],
)
def test_bytes_are_joined_into_characters(tokens, pieces):
    assert [(p.text, len(p.tokens)) for p in join_split_characters(tokens)] == pieces


def test_many_series_have_their_own_colours():
    assert len({series_style(index)["color"] for index in range(40)}) == 40
