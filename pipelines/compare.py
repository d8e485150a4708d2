"""`subwordlab compare`"""

from pipelines import command_line as cli
from pipelines.stages.compare import compare
from pipelines.views.progress import shown_progress
from pipelines.views.report import check_report_path, write_report
from pipelines.views.terminal import print_comparison


def main(
    *corpus: cli.Corpus,
    tokenizer: cli.Tokenizers,
    split: str | None = None,
    report: cli.Report = None,
    overwrite: cli.Overwrite = False,
    seed: cli.Seed = 0,
    reading: cli.Reading = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Measure each tokenizer on each corpus.

    Args:
        split: validation, test, train or all. Default: the validation text of a training corpus,
            and all of any other.
    """
    if report:
        check_report_path(report, overwrite=overwrite)
    with shown_progress() as progress:
        result = compare(
            *corpus,
            tokenizers=tokenizer,
            split=split,
            reading=reading,
            seed=seed,
            progress=progress,
        )
    if report:
        write_report(result, report)
    output.print(result, print_comparison)


if __name__ == "__main__":
    cli.launch_script(main)
