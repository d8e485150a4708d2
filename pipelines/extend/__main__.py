"""This module defines the flags of `subwordlab extend`."""

from pathlib import Path

from pipelines import cli
from pipelines.extend.api import extend
from pipelines.extend.view import REPORT, print_extension
from pipelines.outputs import REPORT_FILE
from pipelines.reporting.progress import show_progress
from pipelines.reporting.report import check_report_path


def main(
    base: str,
    /,
    *corpus: cli.CorpusArgument,
    out: Path | None = None,
    add: str = "auto",
    general: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    tokenizer_only: bool = False,
    keep_pre_tokenizer: bool = False,
    dry_run: bool = False,
    report: cli.Report = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    model: cli.ModelFlags = None,
    continuing: cli.ContinueFlags = None,
    launch: cli.LaunchFlags = None,
    reading: cli.ReadFlags = None,
    holding: cli.HoldoutFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Add a domain's tokens to an existing tokenizer, or to a model and its tokenizer.

    A causal model is trained to use them, and is measured before and after. Run again after an
    interruption, it resumes from the last checkpoint.

    Args:
        base: A model's folder or Hub id, or any tokenizer that -t takes. It is not changed.
        out: The folder that becomes the extended tokenizer or model, with a report.html.
        add: How many tokens to add. The default, auto, adds those that are frequent enough to be
            learned.
        general: A corpus that the base should stay good at. It is only measured, and never trained
            on. Default: builtin:python-docs.
        minutes: The time to train on this machine. 0 leaves the new tokens untrained. Default: 5.
        steps: A number of steps, in place of --minutes.
        epochs: A number of epochs, in place of --minutes.
        tokenizer_only: Extend only a model's tokenizer, and leave the weights out.
        keep_pre_tokenizer: Keep a pre-tokenizer that cuts letters from their combining marks. That
            saves fewer tokens, but llama.cpp still knows it.
        dry_run: Only chart the tokens saved, and advise whether to keep, extend or replace the
            tokenizer. It loads no weights.
    """
    reports = [*([out.expanduser() / REPORT_FILE] if out and not dry_run else []), report]
    paths = [path for path in reports if path]
    for path in paths:
        check_report_path(path, overwrite=overwrite)
    with show_progress() as progress:
        result = extend(
            base,
            *corpus,
            out=out,
            add=add,
            general=general,
            minutes=minutes,
            steps=steps,
            epochs=epochs,
            tokenizer_only=tokenizer_only,
            keep_pre_tokenizer=keep_pre_tokenizer,
            dry_run=dry_run,
            model=model,
            continuing=continuing,
            launch=launch,
            reading=reading,
            holding=holding,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    for path in paths:
        REPORT.write(result, path)
    output.print(result, print_extension, paths)


if __name__ == "__main__":
    cli.run_as_module(main)
