"""This module defines the flags of `subwordlab score`."""

from pipelines import cli
from pipelines.reporting.progress import show_progress
from pipelines.score.api import score
from pipelines.score.view import print_score


def main(
    model: cli.ModelArgument,
    /,
    *corpus: cli.CorpusArgument,
    context: int | None = None,
    stride: int | None = None,
    count_eos: bool = False,
    split: str | None = None,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Score a model on each corpus, in bits per byte and perplexity.

    Args:
        context: The tokens in a window. Default: the model's own, up to 2,048.
        stride: The tokens by which the window moves on. Default: half the context.
        count_eos: Also score the end token of each document.
        split: test, validation, train or all. Default: the test split of a corpus that the model
            was trained on, and all of any other.
    """
    with show_progress() as progress:
        result = score(
            model,
            *corpus,
            context=context,
            stride=stride,
            count_eos=count_eos,
            split=split,
            reading=reading,
            progress=progress,
        )
    output.print(result, print_score)


if __name__ == "__main__":
    cli.run_as_module(main)
