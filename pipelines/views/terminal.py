"""Corpora and tokenizers in the terminal."""

from pathlib import Path

from pipelines.results.corpora import StatsResult
from pipelines.results.tokenizers import ShowResult, TokenizersResult
from pipelines.views.printing import facts, heading, next_steps, print_aligned, say, table
from pipelines.writing.text import figure, script_shares, visible
from tokenizer_training.wording import byte_size, counted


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


def print_tokenizers(result: TokenizersResult, folder: Path) -> None:
    heading(
        f"Tokenizers trained on {byte_size(result.tokenizers[0].trained_bytes)} of "
        f"{result.corpus.name}"
    )
    table(
        ["Tokenizer", "Vocabulary", "Profile", "Text"],
        [
            [
                t.tokenizer,
                figure(t.vocab_size),
                t.profile or "–",
                "lossy" if t.lossy else "lossless",
            ]
            for t in result.tokenizers
        ],
    )
    next_steps(
        [["show", "Any text you like", "-t", str(folder)], ["compare", "CORPUS", "-t", str(folder)]]
    )


def print_show(result: ShowResult) -> None:
    for one in result.results:
        trip = "round trip exact" if one.round_trip else "round trip differs"
        heading(
            f"{one.tokenizer}{' (lossy)' * one.lossy}",
            f"{counted(len(one.tokens), 'token')}, {trip}",
        )
        # Each token above its id, so that the edges show without colour too.
        ids = map(str, one.ids) if one.ids else [""] * len(one.tokens)
        print_aligned([*zip(map(visible, one.tokens), ids, strict=True)], is_coloured=True)
