"""This module defines the flags of `subwordlab train-tokenizers`."""

from pathlib import Path

from pipelines import cli
from pipelines.reporting.progress import show_progress
from pipelines.train_tokenizers.api import train_tokenizers
from pipelines.train_tokenizers.view import print_tokenizers


def main(
    *corpus: cli.CorpusArgument,
    out: Path,
    mix: cli.Mix = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    options: cli.TokenizerFlags = None,
    reading: cli.ReadFlags = None,
    holding: cli.HoldoutFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Train BPE, WordPiece and Unigram tokenizers.

    Args:
        out: Each tokenizer gets a folder in this one, such as bpe-2048.
    """
    with show_progress() as progress:
        result = train_tokenizers(
            *corpus,
            out=out,
            options=options,
            reading=reading,
            holding=holding,
            mix=mix,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    output.print(result, print_tokenizers)


if __name__ == "__main__":
    cli.run_as_module(main)
