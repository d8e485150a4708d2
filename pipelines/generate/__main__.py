"""The command `subwordlab generate`."""

from pathlib import Path

from model_configs import DEFAULT_PRESET
from pipelines import cli
from pipelines.app import run_as_module
from pipelines.generate.api import generate, read_prompts
from pipelines.generate.view import StreamPrinter, print_samples
from pipelines.models.presets import resolve_presets
from pipelines.reporting.progress import show_progress
from tokenizer_training.errors import UserError


@cli.command(generate, omit=["force", "on_token"])
def main(call: cli.Call, *, prompts: Path | None = None) -> None:
    """Generate text with the precise, balanced or creative preset.

    Args:
        prompts: A file with a prompt on each line, or in each record of CSV or JSON. The
            reading options apply to it unless --against is given.
    """
    model, prompt, *_ = *call.args, ""
    flags = call.kwargs
    if prompts and prompt:
        raise UserError("Give PROMPT or --prompts, not both.")
    if prompts:
        reading = None if flags.get("against") else flags.get("reading")
        with show_progress() as progress:
            call.args = model, read_prompts(prompts, reading, progress)
    presets = resolve_presets(flags.get("preset", DEFAULT_PRESET))
    is_kept_back = prompts or call.json or flags.get("valid_only")
    if is_kept_back or not flags.get("num_samples", 1) == len(presets) == 1:
        call.run(print_samples)
    else:
        flags["on_token"] = stream = StreamPrinter("" if flags.get("chat") else prompt)
        stream.finish(call.result(with_bar=False))


if __name__ == "__main__":
    run_as_module(main)
