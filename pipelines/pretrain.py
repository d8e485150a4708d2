"""`subwordlab pretrain`"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pipelines import command_line as cli
from pipelines.stages.pretrain import pretrain
from pipelines.views.progress import shown_progress
from pipelines.views.terminal import print_pretraining


def main(
    *corpus: cli.Corpus,
    tokenizer: Annotated[str, Parameter(alias="-t")],
    out: Path,
    seed: cli.Seed = 0,
    overwrite: cli.Overwrite = False,
    budget: cli.BudgetChoices = None,
    reading: cli.Reading = None,
    holding: cli.Holding = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Pretrain a small GPT-2 on one tokenizer.

    Args:
        tokenizer: A tokenizer's folder, a tokenizer.json, a Hub id, or bytes.
        out: The folder that becomes the model's.
    """
    with shown_progress() as progress:
        result = pretrain(
            *corpus,
            tokenizer=tokenizer,
            out=out,
            budget=budget,
            reading=reading,
            holding=holding,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    output.print(result, lambda result: print_pretraining(result, out))


if __name__ == "__main__":
    cli.launch_script(main)
