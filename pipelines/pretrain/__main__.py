"""This module defines the flags of `subwordlab pretrain`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pipelines import cli
from pipelines.gpt.training.options import is_main_process
from pipelines.pretrain.api import plan_pretraining, pretrain
from pipelines.pretrain.view import print_plan, print_pretraining
from pipelines.reporting.progress import show_progress
from tokenizer_training.errors import UserError


def main(
    *corpus: cli.CorpusArgument,
    tokenizer: Annotated[str, Parameter(alias="-t")],
    out: Path | None = None,
    dry_run: bool = False,
    mix: cli.Mix = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    budget: cli.BudgetFlags = None,
    model: cli.ModelFlags = None,
    launch: cli.LaunchFlags = None,
    reading: cli.ReadFlags = None,
    holding: cli.HoldoutFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Pretrain a small GPT-2 on one tokenizer.

    Run again after an interruption, it resumes from the last checkpoint.

    Args:
        tokenizer: A tokenizer.json, a SentencePiece .model, a .tiktoken file, a vocab.json, a
            vocab.txt, a folder with one of those, a Hub id, or bytes.
        out: The folder that becomes the model's. Needed unless --dry-run is given.
        dry_run: Only print the plan, with its parameters, FLOPs, memory and expected time.
    """
    if dry_run:
        with show_progress() as progress:
            planned = plan_pretraining(
                *corpus,
                tokenizer=tokenizer,
                model=model,
                budget=budget,
                launch=launch,
                reading=reading,
                holding=holding,
                mix=mix,
                progress=progress,
            )
        output.print(planned, print_plan)
        return
    if out is None:
        raise UserError("Give --out, the folder for the model, or add --dry-run.")
    with show_progress() as progress:
        result = pretrain(
            *corpus,
            tokenizer=tokenizer,
            out=out,
            model=model,
            budget=budget,
            launch=launch,
            reading=reading,
            holding=holding,
            mix=mix,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    if is_main_process():
        output.print(result, lambda result: print_pretraining(result, out))


if __name__ == "__main__":
    cli.run_as_module(main)
