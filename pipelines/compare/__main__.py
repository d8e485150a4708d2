"""This module has the flags of `subwordlab compare`."""

from typing import Annotated

from pipelines import cli
from pipelines.compare.api import compare
from pipelines.compare.options import MetricOptions
from pipelines.compare.view import REPORT, print_comparison
from pipelines.reporting.progress import show_progress
from pipelines.reporting.report import check_report_path


def main(
    *corpus: cli.CorpusArgument,
    tokenizer: cli.Tokenizers,
    split: str | None = None,
    report: cli.Reports = None,
    overwrite: cli.Overwrite = False,
    seed: cli.Seed = 0,
    options: Annotated[MetricOptions | None, cli.option_group("Metrics", 2)] = None,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Measure each tokenizer on each corpus.

    Args:
        split: The split to measure: validation, test, train or all. Default: validation for a
            corpus that one of the tokenizers was trained on, and all for any other.
    """
    for path in report or ():
        check_report_path(path, overwrite=overwrite)
    with show_progress() as progress:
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
        REPORT.write(result, path)
    output.print(result, print_comparison, report or ())


if __name__ == "__main__":
    cli.run_as_module(main)
