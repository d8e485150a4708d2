"""`subwordlab stats`"""

from pipelines import command_line as cli
from pipelines.stages.stats import stats
from pipelines.views.corpora import print_stats
from pipelines.views.progress import shown_progress
from pipelines.views.report import check_report_path, write_report


def main(
    *corpus: cli.Corpus,
    pattern: str = "unicode",
    report: cli.Report = None,
    overwrite: cli.Overwrite = False,
    reading: cli.Reading = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Describe each corpus: sizes, scripts, words and Heaps' law.

    Args:
        pattern: What a word is: unicode (the default), english, punctuation, or a regular
            expression.
    """
    if report:
        check_report_path(report, overwrite=overwrite)
    with shown_progress() as progress:
        result = stats(*corpus, pattern=pattern, reading=reading, progress=progress)
    if report:
        write_report(result, report)
    output.print(result, print_stats, [report] if report else [])


if __name__ == "__main__":
    cli.launch_script(main)
