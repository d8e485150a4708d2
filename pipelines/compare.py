"""`subwordlab compare`"""

from pipelines import command_line as cli
from pipelines.stages.compare import compare
from pipelines.views.comparisons import print_comparison
from pipelines.views.progress import shown_progress
from pipelines.views.report import check_report_path, write_report


def main(
    *corpus: cli.Corpus,
    tokenizer: cli.Tokenizers,
    split: str | None = None,
    report: cli.Reports = None,
    overwrite: cli.Overwrite = False,
    seed: cli.Seed = 0,
    options: cli.MetricChoices = None,
    reading: cli.Reading = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Measure each tokenizer on each corpus.

    Args:
        split: validation, test, train or all. Default: the validation text of a training corpus,
            and all of any other.
    """
    for path in report or ():
        check_report_path(path, overwrite=overwrite)
    with shown_progress() as progress:
        result = compare(
            *corpus,
            tokenizers=tokenizer,
            split=split,
            options=options,
            reading=reading,
            seed=seed,
            progress=progress,
        )
    for path in report or ():
        write_report(result, path)
    output.print(result, print_comparison, report or ())


if __name__ == "__main__":
    cli.launch_script(main)
