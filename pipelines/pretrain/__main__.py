"""The command `subwordlab pretrain`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.pretrain.api import (
    continue_pretraining,
    plan_continued_pretraining,
    plan_pretraining,
    pretrain,
)
from pipelines.training.options import ContinueOptions, is_main_process
from tokenizer_training.errors import UserError


@cli.command(pretrain)
def main(
    call: cli.Call,
    *,
    tokenizer: str | None = None,
    from_model: Annotated[str | None, Parameter(name="--from")] = None,
    out: Path | None = None,
    dry_run: bool = False,
    continuing: ContinueOptions | None = None,
) -> None:
    """Pretrain a small GPT-2 on one tokenizer, or continue training a model.

    Run again after an interruption, it resumes from the last checkpoint.

    Args:
        tokenizer: A tokenizer's folder or file, a Hub id, or bytes. Of a model, it takes only the
            tokenizer, and none of the weights.
        from_model: In place of -t, a trained causal model to continue: a model's folder, a run's
            folder, or a Hub id. It is not changed.
        out: The folder that becomes the model's. Needed unless --dry-run is given.
        dry_run: Only print the plan, with its parameters, FLOPs, memory and expected time.
    """
    if (tokenizer is None) == (from_model is None):
        raise UserError(
            "Give either --tokenizer (-t) for a new model, or --from to continue one with its own "
            "tokenizer. To add tokens to a model, use `extend`."
        )
    if from_model is not None:
        call.function = plan_continued_pretraining if dry_run else continue_pretraining
        call.args, call.kwargs["continuing"] = (from_model, *call.args), continuing
    elif continuing in (None, ContinueOptions()):
        call.function = plan_pretraining if dry_run else pretrain
        call.kwargs["tokenizer"] = tokenizer
    else:
        raise UserError("--weights, --lora-learning-rate and --kl-weight need --from MODEL.")
    if dry_run:
        call.kwargs.pop("seed", None)
        call.run()
        return
    if out is None:
        raise UserError("Give --out, the folder for the model, or add --dry-run.")
    call.kwargs["out"] = out
    result = call.result()
    if is_main_process():
        call.print(result)


if __name__ == "__main__":
    run_as_module(main)
