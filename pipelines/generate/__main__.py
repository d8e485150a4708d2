"""This module defines the flags of `subwordlab generate` and prints its result."""

from collections.abc import Sequence
from pathlib import Path

from model_configs import DEFAULT_PRESET
from pipelines import cli
from pipelines.generate.api import generate, read_prompts
from pipelines.generate.view import StreamPrinter, print_samples
from pipelines.models.presets import resolve_presets
from pipelines.reporting.progress import show_progress
from tokenizer_training.errors import UserError


def main(
    model: cli.ModelArgument,
    prompt: str = "",
    /,
    *,
    chat: bool = False,
    allow_special: bool = False,
    preset: Sequence[str] = (DEFAULT_PRESET,),
    num_samples: int = 1,
    max_new_tokens: int = 100,
    stop: Sequence[str] = (),
    prompts: Path | None = None,
    against: str | None = None,
    seed: int | None = None,
    sampling: cli.SamplingFlags = None,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Generate text with the precise, balanced or creative preset.

    Args:
        prompt: The text to continue. Without one, the model starts a document.
        chat: Send the prompt as a user's turn, in the model's chat template, and print the reply.
        allow_special: Turn text in the prompt that spells a special token into that token.
        preset: precise, balanced (the default), creative or a JSON file. Several, separated by
            commas, print side by side.
        num_samples: The number of samples per prompt and preset. Default: 1.
        max_new_tokens: The length at which a sample stops if it has not ended. Default: 100.
        stop: A string that ends a sample and is left out of it. May be repeated.
        prompts: A file with a prompt on each line, or in each record of CSV or JSON. The
            reading options apply to it unless --against is given.
        against: A corpus in which to look for text that the samples copy.
        seed: The random seed, which repeats a result. Without it, each run differs.
    """
    if prompts and prompt:
        raise UserError("Give PROMPT or --prompts, not both.")
    is_single = not prompts and num_samples == len(resolve_presets(preset)) == 1
    stream = StreamPrinter("" if chat else prompt) if is_single and not output.json else None
    with show_progress(with_bar=not stream) as progress:
        result = generate(
            model,
            read_prompts(prompts, None if against else reading, progress) if prompts else prompt,
            chat=chat,
            allow_special=allow_special,
            preset=preset,
            sampling=sampling,
            num_samples=num_samples,
            max_new_tokens=max_new_tokens,
            stop=stop,
            against=against,
            reading=reading,
            seed=seed,
            on_token=stream,
            progress=progress,
        )
    output.print(result, stream.finish if stream else print_samples)


if __name__ == "__main__":
    cli.run_as_module(main)
