"""Show the result of `stats` in the terminal and in an HTML report."""

from markupsafe import Markup

from pipelines.reporting.charts import BLUE, new_axes, to_svg
from pipelines.reporting.glossary import Term
from pipelines.reporting.report import Report
from pipelines.reporting.tables import Cell, Table, number_cell
from pipelines.reporting.terminal import print_facts, print_heading, print_line
from pipelines.reporting.text import format_number, format_percent, show_whitespace
from pipelines.stats.result import DomainStats, StatsResult
from tokenizer_training.formatting import pluralize


def print_stats(result: StatsResult) -> None:
    """Print a table of facts for each corpus, and its warnings."""
    for domain in result.domains:
        heaps = domain.heaps
        rows = {
            "Documents": f"{domain.documents:,} ({pluralize(domain.duplicates, 'duplicate')})",
            "Near-duplicates": f"{format_percent(domain.near_duplicate_share)} of the text",
            "Bytes": format_number(domain.bytes),
            "Characters": f"{domain.characters:,} ({domain.bytes_per_character:.2f} bytes each)",
            "Scripts": describe_scripts(domain.scripts),
            "Words": f"{domain.words:,} (pattern {result.pattern})",
            "Types": format_number(domain.types),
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
        print_heading(domain.name)
        print_facts(rows)
        for warning in (*map(str, domain.cuts), *domain.warnings):
            print_line(warning, "yellow")


def sizes_table(result: StatsResult) -> Table:
    """Return a table of the size of each corpus, and of how much of it repeats."""
    near_duplicates = Term(
        "Near-duplicate text",
        "The share of the bytes in passages that nearly or exactly repeat earlier text.",
        "lower",
    )
    words = Term("Words", f"A word is a match of the pattern {result.pattern}.")
    types = Term("Types", "The number of distinct words. Letter case counts.")
    rows = [
        [
            Cell(domain.name),
            *map(number_cell, (domain.documents, domain.duplicates)),
            number_cell(domain.near_duplicate_share, format_percent),
            *map(number_cell, (domain.bytes, domain.characters)),
            number_cell(domain.bytes_per_character, lambda value: format_number(value, 2)),
            *map(number_cell, (domain.words, domain.types)),
        ]
        for domain in result.domains
    ]
    sizes = "Bytes", "Characters", "Bytes per character"
    headers = "Domain", "Documents", "Duplicates", near_duplicates, *sizes, words, types
    return Table("", headers, rows)


def zipf_plot(domain: DomainStats) -> Markup:
    """Return an SVG plot of word count against rank."""
    axes = new_axes("Rank of the word", "Count")
    axes.loglog(*zip(*domain.zipf, strict=True), "o-", color=BLUE, markersize=3)
    return to_svg(axes)


def describe_scripts(shares: dict[str, float]) -> str:
    """Return the shares as text, such as "Latin 99.2%, traces of 2 more"."""
    shown = [f"{name} {share:.1%}" for name, share in shares.items() if share >= 0.001]
    if len(shares) > len(shown):
        shown.append(f"traces of {len(shares) - len(shown)} more")
    return ", ".join(shown) or "none"


REPORT = Report("stats/report.html")
