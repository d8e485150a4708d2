"""This module defines the flags of `subwordlab stats`, and prints its result."""

from pipelines import cli
from pipelines.reporting.progress import show_progress
from pipelines.reporting.report import check_report_path
from pipelines.stats.api import stats
from pipelines.stats.view import REPORT, print_stats


def main(
    *corpus: cli.CorpusArgument,
    pattern: str = "unicode",
    report: cli.Report = None,
    overwrite: cli.Overwrite = False,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Describe each corpus: sizes, scripts, words and Heaps' law.

    Args:
        pattern: What counts as a word: unicode (the default), english, punctuation, or a regular
            expression.
    """
    if report:
        check_report_path(report, overwrite=overwrite)
    with show_progress() as progress:
        result = stats(*corpus, pattern=pattern, reading=reading, progress=progress)
    if report:
        REPORT.write(result, report)
    output.print(result, print_stats, [report] if report else [])


if __name__ == "__main__":
    cli.run_as_module(main)
