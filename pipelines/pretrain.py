"""`subwordlab pretrain`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pipelines import command_line as cli
from pipelines.gpt.launched import is_follower
from pipelines.stages.plan_pretraining import plan_pretraining
from pipelines.stages.pretrain import pretrain
from pipelines.views.models import print_plan, print_pretraining
from pipelines.views.progress import shown_progress
from tokenizer_training.errors import UserError


def main(
    *corpus: cli.Corpus,
    tokenizer: Annotated[str, Parameter(alias="-t")],
    out: Path | None = None,
    dry_run: bool = False,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    budget: cli.BudgetChoices = None,
    model: cli.ModelChoices = None,
    launch: cli.Launching = None,
    reading: cli.Reading = None,
    holding: cli.Holding = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Pretrain a small GPT-2 on one tokenizer.

    Run again after an interruption, it goes on from the last checkpoint.

    Args:
        tokenizer: A tokenizer's folder, a tokenizer.json, a Hub id, or bytes.
        out: The folder that becomes the model's. Needed unless --dry-run is given.
        dry_run: Only print the plan, with its parameters, FLOPs, memory and expected time.
    """
    if dry_run:
        with shown_progress() as progress:
            planned = plan_pretraining(
                *corpus,
                tokenizer=tokenizer,
                model=model,
                budget=budget,
                launch=launch,
                reading=reading,
                holding=holding,
                progress=progress,
            )
        output.print(planned, print_plan)
        return
    if out is None:
        raise UserError("Give --out, the folder for the model, or add --dry-run.")
    with shown_progress() as progress:
        result = pretrain(
            *corpus,
            tokenizer=tokenizer,
            out=out,
            model=model,
            budget=budget,
            launch=launch,
            reading=reading,
            holding=holding,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    if not is_follower():
        output.print(result, lambda result: print_pretraining(result, out))


if __name__ == "__main__":
    cli.launch_script(main)
