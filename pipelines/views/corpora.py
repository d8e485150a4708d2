"""`stats` in the terminal."""

from pipelines.results.corpora import StatsResult
from pipelines.views.printing import facts, heading, say
from pipelines.writing.text import figure, script_shares, visible
from tokenizer_training.wording import counted


def print_stats(result: StatsResult) -> None:
    for domain in result.domains:
        heaps = domain.heaps
        rows = {
            "Documents": f"{domain.documents:,} ({counted(domain.duplicates, 'duplicate')})",
            "Bytes": figure(domain.bytes),
            "Characters": f"{domain.characters:,} ({domain.bytes_per_character:.2f} bytes each)",
            "Scripts": script_shares(domain.scripts),
            "Words": f"{domain.words:,} (pattern {result.pattern})",
            "Types": figure(domain.types),
            "Commonest": ", ".join(
                f"{visible(w.word)[:20]} {w.count:,}" for w in domain.commonest_words[:6]
            ),
        }
        if heaps.k is not None:
            rows["Heaps' law"] = f"V = {heaps.k:.2f} T^{heaps.beta:.3f} (r² {figure(heaps.r2, 4)})"
            rows["At 10× the size"] = f"about {figure(heaps.types_at_ten_times)} types"
        heading(domain.name)
        facts(rows)
        for warning in domain.warnings:
            say(warning, "yellow")
