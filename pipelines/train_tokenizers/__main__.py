"""The command `subwordlab train-tokenizers`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.train_tokenizers.api import train_tokenizers


@cli.command(train_tokenizers)
def main(call: cli.Call) -> None:
    """Train BPE, WordPiece and Unigram tokenizers."""
    call.run()


if __name__ == "__main__":
    run_as_module(main)
