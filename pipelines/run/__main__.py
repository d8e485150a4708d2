"""This module has the flags of `subwordlab run`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from pipelines import cli
from pipelines.outputs import REPORT_FILE
from pipelines.push.api import check_push, push
from pipelines.push.options import PushOptions
from pipelines.reporting.progress import show_progress
from pipelines.reporting.report import check_report_path
from pipelines.run.api import run
from pipelines.run.result import PushedRun
from pipelines.run.view import REPORT, print_run
from tokenizer_training.errors import UserError


def main(
    *corpus: cli.CorpusArgument,
    out: Path,
    baseline: list[str] | None = None,
    also: list[str] | None = None,
    choose_by: str = "auto",
    plan_for: str | None = None,
    push_to: str | None = None,
    mix: cli.Mix = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    budget: cli.BudgetFlags = None,
    model: cli.ModelFlags = None,
    launch: cli.LaunchFlags = None,
    options: cli.TokenizerFlags = None,
    reading: cli.ReadFlags = None,
    holding: cli.HoldoutFlags = None,
    publishing: Annotated[PushOptions | None, cli.option_group("Publishing", 8)] = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Search for the best tokenizer, pretrain a model on it, and write a report.

    Without a CORPUS it uses builtin:python-docs. If you run it again, it skips finished stages.

    Args:
        out: The folder for tokenizers/, model/, results.json and report.html.
        baseline: Another tokenizer to compare, written as for compare -t. May be repeated.
        also: Another domain to compare on, as LABEL=CORPUS. May be repeated.
        choose_by: auto (the default) searches the vocabulary size, pre-tokenizer and algorithm,
            except for those that you give. rank and bigram choose by that measure, with no search.
        plan_for: Also suggest a vocabulary size for a model of so many parameters, such as 125M,
            not counting its embeddings.
        push_to: Publish the model to this OWNER/NAME. The login is checked before training.
    """
    if publishing and push_to is None and publishing != PushOptions():
        raise UserError("--public, --with-report, --license and --card need --push-to OWNER/NAME.")
    check_report_path(out / REPORT_FILE, overwrite=overwrite)
    with show_progress() as progress:
        if push_to is not None:
            check_push(push_to, publishing or PushOptions(), progress)
        result = run(
            *corpus,
            out=out,
            baselines=baseline or (),
            also=also or (),
            choose_by=choose_by,
            plan_for=plan_for,
            model=model,
            budget=budget,
            launch=launch,
            options=options,
            reading=reading,
            holding=holding,
            mix=mix,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
        REPORT.write(result, out / REPORT_FILE)
        if push_to is not None:
            try:
                pushed = push(out, push_to, options=publishing, progress=progress)
            except UserError as error:
                remedy = f"The run is finished in {out}, and the same command only pushes it."
                raise UserError(f"{error} {remedy}") from None
            values = {field.name: getattr(result, field.name) for field in fields(result)}
            result = PushedRun(**values, push=pushed).saved_in(result.folder, *result.locations)
    output.print(result, print_run)


if __name__ == "__main__":
    cli.run_as_module(main)
