"""A comparison or a ranking as CSV, or as Markdown. Text from a corpus stays text in both."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import fields

from pipelines.results.comparison import CompareResult, Measurement
from pipelines.results.ranking import Ranked, RankResult
from pipelines.writing import tables
from pipelines.writing.markdown import grid, paragraph, plain
from pipelines.writing.text import harmless, measured_on, ranking_setup, visible
from tokenizer_training.analysis.intervals import Interval

MARKDOWN_MARK = "<!-- Made by subwordlab. -->"
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


def as_csv(result: CompareResult | RankResult) -> str:
    """A row for each of `results`, at full precision. What does not apply is empty."""
    rows = [dict(_columns(one)) for one in result.results]
    if isinstance(result, CompareResult):
        ginis = {one.tokenizer: one.gini for one in result.tokenizers}
        for row, one in zip(rows, result.results, strict=True):
            row["gini"] = ginis[one.tokenizer]
    file = io.StringIO()
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return file.getvalue()


def as_markdown(result: CompareResult | RankResult) -> str:
    blocks = _comparison(result) if isinstance(result, CompareResult) else _ranking(result)
    return "\n\n".join([MARKDOWN_MARK, *blocks, "In brackets are 95% intervals."]) + "\n"


def _columns(one: Measurement | Ranked) -> Iterator[tuple[str, object]]:
    for name, value in ((field.name, getattr(one, field.name)) for field in fields(one)):
        if name == "intervals":
            for key, interval in value.items():
                yield from _ends(key, interval)
        elif name.endswith("interval"):
            yield from _ends(name.removesuffix("interval").rstrip("_") or "bits_per_byte", value)
        elif name == "worst_splits":
            yield name, " ".join(split.text for split in value)
        elif name == "runs":
            yield "seeds", len(value)
        else:
            yield name, value


def _ends(name: str, interval: Interval | None) -> Iterator[tuple[str, object]]:
    yield f"{name}_low", interval.low if interval else None
    yield f"{name}_high", interval.high if interval else None


def _inert(value: object) -> object:
    """A spreadsheet would run `=1+1`, and takes `'=1+1` for text."""
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value)) + harmless(value)


def _comparison(result: CompareResult) -> Iterator[str]:
    yield "# Tokenizers compared"
    if result.parity_verdict:
        yield paragraph(result.parity_verdict)
    for table in tables.heat_maps(result):
        yield from _table(table, "##")
    for domain in result.domains:
        rows = tables.rows_of(result, domain)
        yield f"## {plain(domain.name)}"
        yield paragraph(domain.verdict)
        yield plain(measured_on(domain, rows[0].bytes))
        for table in tables.domain_tables(result, domain):
            yield from _table(table, "###")
        worst = [
            [tables.Cell(one.tokenizer), tables.Cell(", ".join(splits))]
            for one in rows
            if (splits := ["|".join(map(visible, split.tokens)) for split in one.worst_splits])
        ]
        if worst:
            yield from _table(tables.Table("Split worst", ["Tokenizer", "Tokens"], worst), "###")
    if result.overlaps:
        yield from _table(tables.overlap_table(result), "##")


def _ranking(result: RankResult) -> Iterator[str]:
    yield f"# Tokenizers ranked on {plain(result.corpus.name)}"
    yield paragraph(result.verdict)
    yield ranking_setup(result)
    for table in tables.ranking_tables(result):
        yield from _table(table, "##")
    for one in result.excluded:
        yield plain(f"Excluded: {one.tokenizer}. {one.reason}")


def _table(table: tables.Table, level: str) -> list[str]:
    return [f"{level} {table.title}", grid(table)]
