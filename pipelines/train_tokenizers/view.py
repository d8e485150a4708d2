"""This module prints the result of `train-tokenizers`."""

from pathlib import Path

from pipelines.reporting.mix import mix_table, print_tables, scores_table
from pipelines.reporting.terminal import print_heading, print_next_steps, print_table
from pipelines.train_tokenizers.result import TokenizersResult
from tokenizer_training.formatting import format_bytes


def print_tokenizers(result: TokenizersResult, folder: Path) -> None:
    """Print a table of the tokenizers, and the commands to try next."""
    size = format_bytes(result.tokenizers[0].trained_bytes)
    print_heading(f"Tokenizers trained on {size} of {result.corpus.name}")
    rows = [
        [
            row.tokenizer,
            f"{row.vocab_size:,}",
            row.profile or "–",
            "lossy" if row.lossy else "lossless",
        ]
        for row in result.tokenizers
    ]
    print_table(["Tokenizer", "Vocabulary", "Profile", "Text"], rows)
    if mix := result.tokenizers[0].mix:
        mixes = {row.tokenizer: row.mix for row in result.tokenizers if row.mix}
        print_tables(mix_table(mix), scores_table(mixes, "bytes_per_token"))
    print_next_steps(
        [["show", "Any text you like", "-t", str(folder)], ["compare", "CORPUS", "-t", str(folder)]]
    )
