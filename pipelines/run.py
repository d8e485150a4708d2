"""`subwordlab run`"""

from pathlib import Path

from pipelines import command_line as cli
from pipelines.results.runs import PushedRun
from pipelines.stages.outputs import REPORT_FILE
from pipelines.stages.publishing.options import PushOptions
from pipelines.stages.push import check_push, push
from pipelines.stages.run import run
from pipelines.views.progress import shown_progress
from pipelines.views.report import write_report
from pipelines.views.runs import print_run
from tokenizer_training.errors import UserError


def main(
    *corpus: cli.Corpus,
    out: Path,
    baseline: list[str] | None = None,
    also: list[str] | None = None,
    choose_by: str = "auto",
    push_to: str | None = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    budget: cli.BudgetChoices = None,
    model: cli.ModelChoices = None,
    launch: cli.Launching = None,
    options: cli.TokenizerChoices = None,
    reading: cli.Reading = None,
    holding: cli.Holding = None,
    publishing: cli.Publishing = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Train and compare tokenizers, pretrain a model on the best, and write a report.

    With no CORPUS it runs on builtin:python-docs. Run again, it skips what is finished.

    Args:
        out: The folder for tokenizers/, model/, results.json and report.html.
        baseline: Another tokenizer to compare, as compare's -t takes it. May be repeated.
        also: Another domain to compare on, as LABEL=CORPUS. May be repeated.
        choose_by: rank, bigram, or auto (the default): rank if 40% of the budget buys three seeds.
        push_to: Then publish the model as this OWNER/NAME. The login is checked before training.
    """
    if publishing and push_to is None and publishing != PushOptions():
        raise UserError("--public, --with-report, --license and --card need --push-to OWNER/NAME.")
    with shown_progress() as progress:
        if push_to is not None:
            check_push(push_to, publishing or PushOptions(), progress)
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
        write_report(result, out / REPORT_FILE)
        if push_to is not None:
            try:
                pushed = push(out, push_to, options=publishing, progress=progress)
            except UserError as error:
                raise UserError(
                    f"{error} The run is finished in {out}, and the same command only pushes it."
                ) from None
            result = PushedRun(**vars(result), push=pushed)
    output.print(result, lambda result: print_run(result, out))


if __name__ == "__main__":
    cli.launch_script(main)
