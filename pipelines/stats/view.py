"""Show the result of `stats` in the terminal and in an HTML report."""

from collections.abc import Iterator

from pipelines.reporting.blocks import Block, Heading, Line, PageOnly
from pipelines.reporting.charts import BLUE, heaps_plot, new_axes, to_svg
from pipelines.reporting.glossary import Term
from pipelines.reporting.report import Figure, Report
from pipelines.reporting.tables import Cell, Table, number_cell, tokens_cell
from pipelines.reporting.text import format_number, format_percent, show_whitespace
from pipelines.stats.result import DomainStats, StatsResult
from tokenizer_training.formatting import pluralize

_NEAR_DUPLICATES = Term(
    "Near-duplicates",
    "The share of the bytes in passages that nearly or exactly repeat earlier text.",
    "lower",
)
_TYPES = Term("Types", "The number of distinct words. Letter case counts.")


def _describe(result: StatsResult) -> Iterator[Block]:
    """Yield the facts of each corpus, and its warnings."""
    if result.domains[1:]:
        yield PageOnly(_sizes_table, result)
    for domain in result.domains:
        heaps = domain.heaps
        rows = {
            "Documents": f"{domain.documents:,} ({pluralize(domain.duplicates, 'duplicate')})",
            _NEAR_DUPLICATES: f"{format_percent(domain.near_duplicate_share)} of the text",
            "Bytes": format_number(domain.bytes),
            "Characters": f"{domain.characters:,} ({domain.bytes_per_character:.2f} bytes each)",
            "Scripts": describe_scripts(domain.scripts),
            "Words": f"{domain.words:,} (pattern {result.pattern})",
            _TYPES: format_number(domain.types),
            "Most common": ", ".join(
                f"{show_whitespace(w.word)[:20]} {w.count:,}" for w in domain.commonest_words[:6]
            ),
        }
        if heaps.k is not None:
            r2 = format_number(heaps.r2, 4)
            rows["Heaps' law"] = f"V = {heaps.k:.2f} T^{heaps.beta:.3f} (r² {r2})"
        if heaps.types_at_ten_times_range:
            low, high = heaps.types_at_ten_times_range
            expected = f"about {heaps.types_at_ten_times:,} types"
            rows["At 10× the size"] = f"{expected} (likely {low:,} to {high:,})"
        yield Heading(domain.name)
        yield rows
        yield from (Line(str(warning), "yellow") for warning in (*domain.cuts, *domain.warnings))
        yield PageOnly(_charts_and_words, domain)


def _sizes_table(result: StatsResult) -> Iterator[Table]:
    rows = [
        [
            Cell(domain.name),
            *map(number_cell, (domain.documents, domain.duplicates, domain.bytes)),
            *map(number_cell, (domain.characters, domain.words, domain.types)),
            number_cell(domain.near_duplicate_share, format_percent),
        ]
        for domain in result.domains
    ]
    counts = "Documents", "Duplicates", "Bytes", "Characters", "Words"
    yield Table("Sizes", ["Corpus", *counts, _TYPES, _NEAR_DUPLICATES], rows)


def _charts_and_words(domain: DomainStats) -> Iterator[Block | Figure]:
    if domain.heaps.points:
        yield Figure(heaps_plot(domain.heaps), "Heaps' law: the types among the words read so far.")
    if domain.zipf:
        axes = new_axes("Rank of the word", "Count")
        axes.loglog(*zip(*domain.zipf, strict=True), "o-", color=BLUE, markersize=3)
        yield Figure(to_svg(axes), "Zipf's curve: each word's count against its rank.")
    if rows := [[tokens_cell([w.word]), number_cell(w.count)] for w in domain.commonest_words]:
        yield Table("Most common words", ["Word", "Count"], rows)


def describe_scripts(shares: dict[str, float]) -> str:
    """Return the shares as text, such as "Latin 99.2%, traces of 2 more"."""
    shown = [f"{name} {share:.1%}" for name, share in shares.items() if share >= 0.001]
    if len(shares) > len(shown):
        shown.append(f"traces of {len(shares) - len(shown)} more")
    return ", ".join(shown) or "none"


REPORT = Report(describe=_describe, title="Corpus statistics")
