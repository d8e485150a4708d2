"""Tokenizers in the terminal."""

from pathlib import Path

from pipelines.results.tokenizers import ShowResult, TokenizersResult
from pipelines.views.printing import heading, next_steps, print_aligned, table
from pipelines.writing.text import figure, visible
from tokenizer_training.wording import byte_size, counted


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
