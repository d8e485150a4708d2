"""This module defines the flags of `subwordlab rank`."""

from pathlib import Path
from typing import Annotated

from pipelines import cli
from pipelines.outputs import REPORT_FILE
from pipelines.rank.api import rank
from pipelines.rank.options import RankOptions
from pipelines.rank.view import REPORT, print_ranking
from pipelines.reporting.progress import show_progress
from pipelines.reporting.report import check_report_path


def main(
    *corpus: cli.CorpusArgument,
    tokenizer: cli.Tokenizers,
    out: Path,
    split: str = "validation",
    report: cli.Reports = None,
    mix: cli.Mix = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    options: Annotated[RankOptions | None, cli.option_group("Budget", 2)] = None,
    model: cli.ModelFlags = None,
    reading: cli.ReadFlags = None,
    holding: cli.HoldoutFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Pretrain the same small GPT on each tokenizer, and rank them.

    Run again, it keeps the models that are finished.

    Args:
        out: The folder for results.json and report.html.
        split: The split to score on: validation (the default) or test.
    """
    report_paths = out / REPORT_FILE, *(report or ())
    for path in report_paths:
        check_report_path(path, overwrite=overwrite)
    with show_progress() as progress:
        result = rank(
            *corpus,
            tokenizers=tokenizer,
            out=out,
            options=options,
            model=model,
            split=split,
            reading=reading,
            holding=holding,
            mix=mix,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    for path in report_paths:
        REPORT.write(result, path)
    output.print(result, print_ranking, report_paths)


if __name__ == "__main__":
    cli.run_as_module(main)
