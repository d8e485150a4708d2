"""This module defines the flags of `subwordlab pretrain`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from pipelines import cli
from pipelines.pretrain.api import (
    continue_pretraining,
    plan_continued_pretraining,
    plan_pretraining,
    pretrain,
)
from pipelines.pretrain.view import print_plan, print_pretraining
from pipelines.reporting.progress import show_progress
from pipelines.training.options import ContinueOptions, is_main_process
from tokenizer_training.errors import UserError


def main(
    *corpus: cli.CorpusArgument,
    tokenizer: Annotated[str | None, Parameter(alias="-t")] = None,
    from_model: Annotated[str | None, Parameter(name="--from")] = None,
    out: Path | None = None,
    dry_run: bool = False,
    mix: cli.Mix = None,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    budget: cli.BudgetFlags = None,
    model: cli.ModelFlags = None,
    continuing: cli.ContinueFlags = None,
    launch: cli.LaunchFlags = None,
    reading: cli.ReadFlags = None,
    holding: cli.HoldoutFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Pretrain a small GPT-2 on one tokenizer, or continue training a model.

    Run again after an interruption, it resumes from the last checkpoint.

    Args:
        tokenizer: A tokenizer.json, a SentencePiece .model, a .tiktoken file, a vocab.json, a
            vocab.txt, a folder with one of those, a Hub id, or bytes. Of a model, it takes only
            the tokenizer, and none of the weights.
        from_model: In place of -t, a trained causal model to continue: a model's folder, a run's
            folder, or a Hub id. It is not changed.
        out: The folder that becomes the model's. Needed unless --dry-run is given.
        dry_run: Only print the plan, with its parameters, FLOPs, memory and expected time.
    """
    shared: dict[str, Any] = {
        "model": model,
        "budget": budget,
        "launch": launch,
        "reading": reading,
        "holding": holding,
        "mix": mix,
    }
    if tokenizer is not None and from_model is None:
        if continuing not in (None, ContinueOptions()):
            raise UserError("--weights, --lora-learning-rate and --kl-weight need --from MODEL.")
        plan = partial(plan_pretraining, *corpus, tokenizer=tokenizer)
        train = partial(pretrain, *corpus, tokenizer=tokenizer)
    elif from_model is not None and tokenizer is None:
        plan = partial(plan_continued_pretraining, from_model, *corpus, continuing=continuing)
        train = partial(continue_pretraining, from_model, *corpus, continuing=continuing)
    else:
        raise UserError(
            "Give either --tokenizer (-t) for a new model, or --from to continue one with its own "
            "tokenizer. To add tokens to a model, use `extend`."
        )
    if dry_run:
        with show_progress() as progress:
            planned = plan(**shared, progress=progress)
        output.print(planned, print_plan)
        return
    if out is None:
        raise UserError("Give --out, the folder for the model, or add --dry-run.")
    with show_progress() as progress:
        result = train(**shared, out=out, seed=seed, overwrite=overwrite, progress=progress)
    if is_main_process():
        output.print(result, print_pretraining)


if __name__ == "__main__":
    cli.run_as_module(main)
