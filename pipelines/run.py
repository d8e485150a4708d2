"""`subwordlab run`"""

from pathlib import Path

from pipelines import command_line as cli
from pipelines.stages.run import run
from pipelines.views.progress import shown_progress
from pipelines.views.report import write_report
from pipelines.views.runs import print_run


def main(
    *corpus: cli.Corpus,
    out: Path,
    baseline: list[str] | None = None,
    also: list[str] | None = None,
    choose_by: str = "auto",
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    budget: cli.BudgetChoices = None,
    model: cli.ModelChoices = None,
    launch: cli.Launching = None,
    options: cli.TokenizerChoices = None,
    reading: cli.Reading = None,
    holding: cli.Holding = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Train and compare tokenizers, pretrain a model on the best, and write a report.

    With no CORPUS it runs on builtin:python-docs. Run again, it skips what is finished.

    Args:
        out: The folder for tokenizers/, model/, results.json and report.html.
        baseline: Another tokenizer to compare, as compare's -t takes it. May be repeated.
        also: Another domain to compare on, as LABEL=CORPUS. May be repeated.
        choose_by: rank, bigram, or auto (the default): rank if 40% of the budget buys three seeds.
    """
    with shown_progress() as progress:
        result = run(
            *corpus,
            out=out,
            baselines=baseline or (),
            also=also or (),
            choose_by=choose_by,
            model=model,
            budget=budget,
            launch=launch,
            options=options,
            reading=reading,
            holding=holding,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    write_report(result, out / "report.html")
    output.print(result, lambda result: print_run(result, out))


if __name__ == "__main__":
    cli.launch_script(main)
