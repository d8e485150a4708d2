"""Corpora and tokenizers in the terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from pipelines.results.corpora import StatsResult
from pipelines.results.tokenizers import ShowResult, Tokenized, TokenizersResult
from pipelines.views.printing import facts, heading, next_steps, say, table
from pipelines.views.text import figure, script_shares, visible
from tokenizer_training.wording import byte_size, counted

# Blue and amber, which people who confuse red and green can tell apart.
_TOKEN_STYLES = "black on #a8d0f0", "black on #f5d58c"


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
    console = Console()
    for one in result.results:
        trip = "round trip exact" if one.round_trip else "round trip differs"
        heading(
            f"{one.tokenizer}{' (lossy)' * one.lossy}",
            f"{counted(len(one.tokens), 'token')}, {trip}",
        )
        for line in _token_lines(one, console.width):
            console.print(line, soft_wrap=True)


def _token_lines(one: Tokenized, width: int) -> Iterator[Text]:
    """Each token above its id, so that the edges show without colour too."""
    tokens, ids = Text(), Text(style="dim")
    for number, token in enumerate(map(visible, one.tokens)):
        label = "" if one.ids is None else str(one.ids[number])
        cells = max(cell_len(token), len(label)) + 1
        if tokens and tokens.cell_len + cells > width:
            yield from filter(lambda line: line.plain.strip(), (tokens, ids))
            tokens, ids = Text(), Text(style="dim")
        tokens.append(token, _TOKEN_STYLES[number % 2]).append(" " * (cells - cell_len(token)))
        ids.append(label.ljust(cells))
    yield from filter(lambda line: line.plain.strip(), (tokens, ids))
