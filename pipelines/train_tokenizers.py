"""`subwordlab train-tokenizers`"""

from pathlib import Path

from pipelines import command_line as cli
from pipelines.stages.train_tokenizers import train_tokenizers
from pipelines.views.progress import shown_progress
from pipelines.views.tokenizers import print_tokenizers


def main(
    *corpus: cli.Corpus,
    out: Path,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    options: cli.TokenizerChoices = None,
    reading: cli.Reading = None,
    holding: cli.Holding = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Train BPE, WordPiece and Unigram tokenizers.

    Args:
        out: Each tokenizer gets a folder in this one, such as bpe-2048.
    """
    with shown_progress() as progress:
        result = train_tokenizers(
            *corpus,
            out=out,
            options=options,
            reading=reading,
            holding=holding,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    output.print(result, lambda result: print_tokenizers(result, out))


if __name__ == "__main__":
    cli.launch_script(main)
