"""The command `subwordlab run`."""

from dataclasses import fields
from functools import partial

from pipelines import cli, keywords
from pipelines.app import run_as_module
from pipelines.outputs import REPORT_FILE
from pipelines.push.api import check_push, push
from pipelines.push.options import PushOptions
from pipelines.reporting.progress import show_progress
from pipelines.run.api import run
from pipelines.run.result import PushedRun
from pipelines.run.view import print_run
from tokenizer_training.errors import UserError


@cli.command(run)
def main(
    call: cli.Call, *, push_to: str | None = None, publishing: PushOptions | None = None
) -> None:
    """Search for the best tokenizer, pretrain a model on it, and write a report.

    Without a CORPUS it uses builtin:python-docs. If you run it again, it skips finished stages.

    Args:
        push_to: Publish the model to this OWNER/NAME. The login is checked before training.
    """
    out, publishing = call.kwargs["out"], publishing or PushOptions()
    if push_to is not None:
        with show_progress() as progress:
            check_push(push_to, publishing, progress)
    elif publishing != PushOptions():
        raise UserError("--public, --with-report, --license and --card need --push-to OWNER/NAME.")
    result = call.result([out / REPORT_FILE])
    if push_to is not None:
        try:
            with show_progress() as progress:
                pushed = push(out, push_to, options=publishing, progress=progress)
        except UserError as error:
            remedy = f"The run is finished in {out}, and the same command only pushes it."
            raise UserError(f"{error} {remedy}") from None
        values = {field.name: getattr(result, field.name) for field in fields(result)}
        result = PushedRun(**values, push=pushed).saved_in(result.folder, *result.locations)

    def command_for(size: str) -> list[str]:
        # Only the options that decide the text and the tokenizer carry over.
        omitted = call.typed.keys() - {*keywords.TrainingTokenizers.__annotations__, "mix", "seed"}
        folder = f"{out}-{size}" if out.name not in ("", "..") else str(out / size)
        return ["run", *call.arguments(omitted), "--plan-for", size, "--out", folder]

    call.print(result, partial(print_run, command_for=command_for))


if __name__ == "__main__":
    run_as_module(main)
