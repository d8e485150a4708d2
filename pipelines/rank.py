"""`subwordlab rank`"""

from pathlib import Path

from pipelines import command_line as cli
from pipelines.stages.outputs import REPORT_FILE
from pipelines.stages.rank import rank
from pipelines.views.comparisons import print_ranking
from pipelines.views.progress import shown_progress
from pipelines.views.report import check_report_path, write_report


def main(
    *corpus: cli.Corpus,
    tokenizer: cli.Tokenizers,
    out: Path,
    split: str = "validation",
    report: cli.Reports = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    options: cli.RankChoices = None,
    model: cli.ModelChoices = None,
    reading: cli.Reading = None,
    holding: cli.Holding = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Pretrain the same small GPT on each tokenizer, and rank them.

    Run again, it goes on from the models that are finished.

    Args:
        out: The folder for results.json and report.html.
        split: The held-out text to score: validation (the default) or test.
    """
    for path in report or ():
        check_report_path(path, overwrite=overwrite)
    with shown_progress() as progress:
        result = rank(
            *corpus,
            tokenizers=tokenizer,
            out=out,
            options=options,
            model=model,
            split=split,
            reading=reading,
            holding=holding,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    written = out / REPORT_FILE, *(report or ())
    for path in written:
        write_report(result, path)
    output.print(result, print_ranking, written)


if __name__ == "__main__":
    cli.launch_script(main)
