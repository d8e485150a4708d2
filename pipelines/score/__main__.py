"""The command `subwordlab score`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.score.api import score


@cli.command(score)
def main(call: cli.Call) -> None:
    """Score a model on each corpus, in bits per byte and perplexity."""
    call.run()


if __name__ == "__main__":
    run_as_module(main)
