"""`subwordlab score`"""

from pipelines import command_line as cli
from pipelines.stages.score import score
from pipelines.views.models import print_score
from pipelines.views.progress import shown_progress


def main(
    model: cli.Model,
    /,
    *corpus: cli.Corpus,
    context: int | None = None,
    stride: int | None = None,
    count_eos: bool = False,
    split: str | None = None,
    reading: cli.Reading = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Score a model on each corpus, in bits per byte and perplexity.

    Args:
        context: The tokens in a window. Default: the model's own, up to 2,048.
        stride: The tokens by which the window moves on. Default: half the context.
        count_eos: Also score the end token of each document.
        split: test, validation, train or all. Default: the test text of a training corpus, and all
            of any other.
    """
    with shown_progress() as progress:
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
    cli.launch_script(main)
