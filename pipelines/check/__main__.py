"""This module defines the flags of `subwordlab check`, and prints its result."""

import atexit
import gc
import sys

from pipelines import cli
from pipelines.check.api import check
from pipelines.check.view import REPORT, print_check
from pipelines.reporting.progress import show_progress
from pipelines.reporting.report import check_report_path


def main(
    source: cli.TokenizerOrModel,
    /,
    *corpus: cli.CorpusArgument,
    strict: bool = False,
    skip: list[str] | None = None,
    tokenizer_only: bool = False,
    report: cli.Report = None,
    overwrite: cli.Overwrite = False,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Find what will go wrong with a tokenizer or a model, with or without a corpus.

    Args:
        strict: Exit with status 1 if a check fails. A warning does not count.
        skip: Checks to leave out, such as round_trip,numbers.
        tokenizer_only: Leave out a model's checks, which download its embeddings.
    """
    if report:
        check_report_path(report, overwrite=overwrite)
    # A fifth of the time would go to collecting among torch's and the vocabulary's objects.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with show_progress() as progress:
        result = check(
            source,
            *corpus,
            tokenizer_only=tokenizer_only,
            skip=skip or (),
            reading=reading,
            progress=progress,
        )
    if report:
        REPORT.write(result, report)
    output.print(result, print_check, [report] if report else [])
    if strict and result.failures:
        sys.exit(1)


if __name__ == "__main__":
    cli.run_as_module(main)
