"""Show a run's answer: three sentences, a chart, and what each candidate costs."""

from pipelines.choosing.answer import CLOSE_GAP, close_sizes
from pipelines.choosing.result import ChoiceResult, SearchedTokenizer
from pipelines.reporting.charts import AMBER, BLUE, GREY, new_axes, to_svg
from pipelines.reporting.glossary import BITS_PER_BYTE, VOCABULARY, Term
from pipelines.reporting.report import Figure
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_heading, print_line, print_table, print_verdict
from pipelines.reporting.text import format_bar, format_number, three_decimals

# Tokenizers that are far behind would flatten the differences that matter.
_MAX_DRAWN_GAP = 0.15
_BAR_WIDTH = 12
_CANDIDATE_TERMS = (
    Term(
        "Behind",
        "An estimate of how many more bits per byte the model would need with that tokenizer.",
        "lower",
    ),
    Term(
        "Measured by",
        "Where the estimate comes from: ngram is a prediction from n-gram models, rank comes from "
        "smaller models, and bigram favours a large vocabulary.",
    ),
    Term("Tokens per kB", "The tokens that 1,000 bytes of the text take.", "lower"),
    Term(
        "Runtimes",
        "How many of transformers, tokenizers 1.0, tiktoken and llama.cpp can run the tokenizer.",
        "higher",
    ),
)


def print_answer(result: ChoiceResult) -> None:
    """Print each candidate with a bar for its gap, and then the answer and how sure it is."""
    if len(rows := _scored(result)) > 1:
        print_heading("Bits per byte by vocabulary size", "estimated; lower is better")
        lowest, chosen = min(row.behind or 0 for row in rows), _chosen(result)
        cells = [
            [
                row.tokenizer,
                format_number(row.vocab_size),
                format_number(_estimated_bits(result, row), 3),
                "chosen" if row is chosen else f"{row.behind:+.1%}",
                _bar((row.behind or 0) - lowest),
                format_number(_tokens_per_kilobyte(row)),
            ]
            for row in rows
        ]
        print_table(["Tokenizer", "Vocab", "Bits/byte", "Behind", "", "Tokens/kB"], cells)
        print_line(f"●: within {CLOSE_GAP:.0%} of the best.", "dim")
    print_line("")
    print_verdict(result.search.answer)
    print_line(result.chosen_because, "dim")


def candidates_table(result: ChoiceResult) -> Table:
    """Return a table of every tokenizer that was tried, from the smallest to the largest."""
    rows = [
        [
            Cell(row.tokenizer),
            number_cell(row.vocab_size),
            Cell(row.pre_tokenizer),
            number_cell(_estimated_bits(result, row), three_decimals),
            Cell("chosen", 0)
            if row.tokenizer == result.chosen_tokenizer
            else number_cell(row.behind, lambda gap: f"{gap:+.1%}"),
            Cell(row.measured_by or "–"),
            number_cell(_tokens_per_kilobyte(row)),
            number_cell(len(row.runtimes)),
        ]
        for row in result.search.candidates
    ]
    headers = "Tokenizer", VOCABULARY, "Pre-tokenizer", BITS_PER_BYTE, *_CANDIDATE_TERMS
    note = (
        "The model was trained only on the chosen tokenizer, so the other scores are estimates. "
        "A gap of over 10% is rough, and tends to be too large."
    )
    return Table("What the alternatives cost", headers, rows, note, [result.chosen_tokenizer])


def size_chart(result: ChoiceResult) -> Figure | None:
    """Plot bits per byte and tokens against vocabulary size, if several sizes were tried."""
    rows, chosen = _scored(result), _chosen(result)
    if len(rows) < 2 or not (chosen and _estimated_bits(result, chosen)):
        return None
    default = next(r for r in result.search.candidates if r.tokenizer == result.search.default)
    family = default.algorithm, default.pre_tokenizer
    ladder = [row for row in rows if (row.algorithm, row.pre_tokenizer) == family]
    others = [row for row in rows if row not in ladder]
    if len(ladder) < 2:
        return None

    def points(rows: list[SearchedTokenizer]) -> tuple[list[int], list[float]]:
        return [row.vocab_size for row in rows], [_estimated_bits(result, row) or 0 for row in rows]

    axes, (sizes, values) = new_axes("Vocabulary size", "Bits per byte, estimated"), points(rows)
    lowest = min(values)
    axes.axhspan(lowest, (1 + CLOSE_GAP) * lowest, color=BLUE, alpha=0.13, linewidth=0)
    axes.semilogx(*points(ladder), "o-", color=BLUE, markersize=4)
    axes.semilogx(*points(others), "s", color=BLUE, markersize=4, markerfacecolor="none")
    axes.semilogx(*points([chosen]), "*", color=AMBER, markersize=14)
    span = max(2 * CLOSE_GAP * lowest, min(max(values) - lowest, _MAX_DRAWN_GAP * lowest))
    axes.set_ylim(lowest - 0.12 * span, lowest + 1.1 * span)
    powers = range(min(sizes).bit_length() - 1, (max(sizes) - 1).bit_length() + 1)
    ticks = [2**power for power in powers[:: 1 + len(powers) // 7]]
    axes.set_xticks(ticks, [format_number(tick) for tick in ticks])
    axes.set_xticks([], minor=True)

    tokens = axes.twinx()
    counts = [_tokens_per_kilobyte(row) or 0 for row in ladder]
    tokens.plot(points(ladder)[0], counts, ".--", color=GREY, linewidth=1)
    tokens.set_ylabel("Tokens per kB", color=GREY)
    tokens.set_ylim(bottom=0)
    tokens.tick_params(colors=GREY)
    tokens.spines["top"].set_visible(False)
    return Figure(to_svg(axes), _describe_chart(result))


def _describe_chart(result: ChoiceResult) -> str:
    smallest, largest = close_sizes(_scored(result))
    sizes = f"{smallest:,} to {largest:,}" if smallest < largest else f"{smallest:,}"
    return (
        f"The star is {result.chosen_tokenizer}, and the band is within {CLOSE_GAP:.0%} of the "
        f"best ({sizes} tokens). The solid line follows the default algorithm, squares are other "
        "algorithms and pre-tokenizers, and the dashed line counts tokens."
    )


def _scored(result: ChoiceResult) -> list[SearchedTokenizer]:
    return [row for row in result.search.candidates if row.behind is not None]


def _chosen(result: ChoiceResult) -> SearchedTokenizer | None:
    return next((row for row in _scored(result) if row.tokenizer == result.chosen_tokenizer), None)


def _estimated_bits(result: ChoiceResult, row: SearchedTokenizer) -> float | None:
    """Scale the model's own score by the candidate's gap."""
    score = result.score.results[0].bits_per_byte
    return None if score is None or row.behind is None else score * (1 + row.behind)


def _tokens_per_kilobyte(row: SearchedTokenizer) -> float | None:
    return 1000 / row.bytes_per_token if row.bytes_per_token else None


def _bar(gap: float) -> str:
    eighths = round(8 * _BAR_WIDTH * min(1, gap / _MAX_DRAWN_GAP))
    return "●" if gap <= CLOSE_GAP else format_bar(eighths)
