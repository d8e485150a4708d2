"""`subwordlab generate`"""

from collections.abc import Sequence

from model_configs import DEFAULT_PRESET
from pipelines import command_line as cli
from pipelines.stages.generate import generate
from pipelines.views.models import print_samples
from pipelines.views.progress import shown_progress


def main(
    model: cli.Model,
    prompt: str = "",
    /,
    *,
    preset: Sequence[str] = (DEFAULT_PRESET,),
    num_samples: int = 1,
    max_new_tokens: int = 100,
    seed: int | None = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Generate text with the precise, balanced or creative preset.

    Args:
        prompt: The text to continue. Without one, the model starts a document.
        preset: Any of precise, balanced (the default) and creative, separated by commas.
        num_samples: How many to make with each preset. Default: 1.
        max_new_tokens: Where a sample stops if it has not ended. Default: 100.
        seed: Repeats a result. Without it, each run differs.
    """
    with shown_progress() as progress:
        result = generate(
            model,
            prompt,
            preset=preset,
            num_samples=num_samples,
            max_new_tokens=max_new_tokens,
            seed=seed,
            progress=progress,
        )
    output.print(result, print_samples)


if __name__ == "__main__":
    cli.launch_script(main)
