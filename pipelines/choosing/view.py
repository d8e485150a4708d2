"""Show what each candidate and each vocabulary size would cost, as tables and a chart."""

from collections.abc import Sequence

from pipelines.choosing.answer import CLOSE_GAP, close_sizes, format_parameters, format_roughly
from pipelines.choosing.result import ChoiceResult, SearchedTokenizer, SizeEstimate, SizePlan
from pipelines.reporting.charts import AMBER, BLUE, new_axes, to_svg
from pipelines.reporting.glossary import VOCABULARY, Term
from pipelines.reporting.report import Figure
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.text import format_number, two_decimals
from tokenizer_training.training.algorithms import ALGORITHMS

# Tokenizers that are far behind would flatten the differences that matter.
_MAX_DRAWN_PERCENT = 15
_BEHIND = Term(
    "Behind",
    "An estimate of how many more bits per byte the model would need with that tokenizer, with "
    "the range in which trained models have fallen.",
    "lower",
)
_MEASURED_BY = Term(
    "Measured by",
    "Where the estimate comes from: ngram is a prediction from n-gram models, rank comes from "
    "smaller models, and bigram favours a large vocabulary.",
)
_RUNTIMES = Term(
    "Runtimes",
    "How many of transformers, tokenizers 1.0, tiktoken and llama.cpp can run the tokenizer.",
    "higher",
)
Row = SearchedTokenizer | SizeEstimate


def candidates_table(result: ChoiceResult) -> Table:
    """Return a table of every tokenizer that was tried, from the smallest to the largest."""
    rows = [
        [
            Cell(row.tokenizer),
            number_cell(row.vocab_size),
            Cell(row.pre_tokenizer),
            Cell("chosen", 0) if row.tokenizer == result.chosen_tokenizer else _gap_cell(row),
            Cell(row.measured_by or "–"),
            number_cell(row.bytes_per_token, two_decimals),
            number_cell(len(row.runtimes)),
        ]
        for row in result.search.candidates
    ]
    headers = "Tokenizer", VOCABULARY, "Pre-tokenizer", _BEHIND, _MEASURED_BY, "Bytes per token"
    note = "A model was trained only on the chosen tokenizer, so each gap is an estimate."
    if saved := result.search.saved_by_superbpe:
        note += (
            f" SuperBPE's tokens may span words, and it needs {saved:.0%} fewer than the chosen "
            "one. Only that was measured: train it with --algorithm superbpe, and rank gives its "
            "bits per byte."
        )
    title, bold = "What the alternatives cost", [result.chosen_tokenizer]
    return Table(title, [*headers, _RUNTIMES], rows, note, bold)


def sizes_table(plan: SizePlan) -> Table:
    """Return a table of the planned model's gap with each vocabulary size."""
    chosen = _planned_row(plan)
    rows = [
        [
            Cell(describe_planned_size(row), row.vocab_size),
            Cell("best", 0) if row is chosen else _gap_cell(row),
            number_cell(chosen.bytes_per_token / row.bytes_per_token - 1, "{:+.0%}".format),
            Cell("extrapolated" if row.is_extrapolated else "measured"),
        ]
        for row in plan.sizes
        if row.vocab_size >= plan.vocab_size / 32
    ]
    tying = "tied" if plan.is_tied else "untied"
    note = (
        f"The model has width {plan.width:,}, so at the best size its {tying} embeddings add "
        f"{format_parameters(plan.embedding_parameters)} parameters. Each size gets the same "
        "FLOPs. The curves are those of BPE, unless a row names its algorithm. Published results "
        "carry them over to such a model, which was not trained here."
    )
    headers = "Size", _BEHIND, "Tokens", "The corpus's curves"
    return Table("What other sizes cost", headers, rows, note, [describe_planned_size(plan)])


def larger_models_table(plans: Sequence[SizePlan]) -> Table:
    """Return a table of the vocabulary size that suits each of several models."""
    rows = [
        [
            Cell(f"--plan-for {format_parameters(plan.parameters)}", plan.parameters),
            number_cell(plan.train_bytes, format_roughly),
            Cell(describe_planned_size(plan), plan.vocab_size),
            Cell(close_sizes(plan.sizes)),
            number_cell(plan.needed_bytes, format_roughly),
        ]
        for plan in plans
    ]
    note = (
        "These sizes are extrapolated. To train one, repeat the command with its option and "
        "another --out. A smaller corpus than the last column gives rare tokens, or fewer of them. "
        "Parameters are counted without the embeddings."
    )
    headers = "Model", "Its text", VOCABULARY, "Nearly as good", "Corpus needed"
    return Table("For a larger model", headers, rows, note)


def describe_planned_size(row: SizePlan | SizeEstimate) -> str:
    """Give a size, with its algorithm if that is a domain's baseline."""
    return f"{row.vocab_size:,}" + (f" ({row.algorithm})" if _is_baseline(row) else "")


def _is_baseline(row: SizePlan | Row) -> bool:
    return bool(ALGORITHMS[row.algorithm].domains)


def size_chart(result: ChoiceResult, plan: SizePlan | None) -> Figure | None:
    """Plot each size's gap for the planned model or else the run's own, if there are several."""
    candidates = [row for row in result.search.candidates if row.behind is not None]
    if plan:
        rows: Sequence[Row] = plan.sizes
        chosen: Row | None = _planned_row(plan)
        line = [row for row in rows if not _is_baseline(row)] or rows
    else:
        by_name = {row.tokenizer: row for row in result.search.candidates}
        rows, chosen = candidates, by_name.get(result.chosen_tokenizer)
        default = by_name[result.search.default]
        family = default.algorithm, default.pre_tokenizer
        line = [row for row in candidates if (row.algorithm, row.pre_tokenizer) == family]
    if len(line) < 2 or chosen is None:
        return None

    def points(rows: Sequence[Row]) -> tuple[list[int], list[float]]:
        return [row.vocab_size for row in rows], [100 * (row.behind or 0) for row in rows]

    axes, (sizes, gaps) = new_axes("Vocabulary size", "More bits per byte, %"), points(rows)
    lowest, band = min(gaps), 100 * CLOSE_GAP
    axes.axhspan(0, band, color=BLUE, alpha=0.13, linewidth=0)
    measured = [row for row in line if not (isinstance(row, SizeEstimate) and row.is_extrapolated)]
    axes.semilogx(*points(line), ":", color=BLUE)
    axes.semilogx(*points(measured), "o-", color=BLUE, markersize=4)
    others = points([row for row in rows if row not in line])
    axes.semilogx(*others, "s", color=BLUE, markersize=4, markerfacecolor="none")
    axes.semilogx(*points([chosen]), "*", color=AMBER, markersize=14)
    span = max(2 * band - lowest, min(max(gaps) - lowest, _MAX_DRAWN_PERCENT))
    axes.set_ylim(lowest - 0.12 * span, lowest + 1.1 * span)
    powers = range(min(sizes).bit_length() - 1, (max(sizes) - 1).bit_length() + 1)
    ticks = [2**power for power in powers[:: 1 + len(powers) // 6]]
    axes.set_xticks(ticks, [format_number(tick) for tick in ticks])
    axes.set_xticks([], minor=True)
    star = "the best size for the model" if plan else "the chosen tokenizer"
    caption = f"The star is {star}, and the band is within {CLOSE_GAP:.0%} of it."
    if len(measured) < len(line):
        caption += " Where the line is dotted, the corpus's curves are extrapolated."
    if len(line) < len(rows):
        caption += " Squares are other algorithms or pre-tokenizers."
    return Figure(to_svg(axes), caption)


def _planned_row(plan: SizePlan) -> SizeEstimate:
    return min(plan.sizes, key=lambda row: row.behind)


def _gap_cell(row: Row) -> Cell:
    if isinstance(row, SizeEstimate) and not row.behind_range:
        return Cell("far behind", row.behind)
    return number_cell(row.behind, lambda gap: f"{gap:+.1%}", row.behind_range)
