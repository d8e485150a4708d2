"""Tokenizers in the terminal."""

from pathlib import Path

from pipelines.reporting.terminal import print_heading, print_next_steps, print_table
from pipelines.reporting.text import format_number
from pipelines.train_tokenizers.result import TokenizersResult
from tokenizer_training.formatting import format_bytes


def print_tokenizers(result: TokenizersResult, folder: Path) -> None:
    print_heading(
        f"Tokenizers trained on {format_bytes(result.tokenizers[0].trained_bytes)} of "
        f"{result.corpus.name}"
    )
    print_table(
        ["Tokenizer", "Vocabulary", "Profile", "Text"],
        [
            [
                t.tokenizer,
                format_number(t.vocab_size),
                t.profile or "–",
                "lossy" if t.lossy else "lossless",
            ]
            for t in result.tokenizers
        ],
    )
    print_next_steps(
        [["show", "Any text you like", "-t", str(folder)], ["compare", "CORPUS", "-t", str(folder)]]
    )
