"""The command `subwordlab playground`, which serves until Ctrl-C."""

from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Annotated

from cyclopts import Parameter

from pipelines.app import run_as_module
from pipelines.playground.api import serve
from pipelines.reporting.progress import show_progress


def main(
    folder: Annotated[str | None, Parameter(name="DIR")] = None,
    /,
    *,
    tokenizer: Annotated[list[str] | None, Parameter(alias="-t")] = None,
    port: int | None = None,
    config: Path | None = None,
) -> None:
    """Try tokenizers, or a run and its model, in the browser. It listens only on 127.0.0.1.

    Args:
        folder: A run's folder, any model, or a folder of tokenizers. Default: this folder or
            runs/demo, if that is a run.
        tokenizer: A tokenizer to show, as compare's -t takes it. May be repeated.
        port: The port to listen on. Default: the first free port from 7860.
        config: A YAML file that supplies any option. Flags take precedence.
    """
    with (
        show_progress(with_bar=False) as progress,
        serve(folder, tokenizer or (), port, progress) as address,
    ):
        print(f"The playground is at {address} until Ctrl-C.", flush=True)
        with suppress(KeyboardInterrupt):
            Event().wait()


if __name__ == "__main__":
    run_as_module(main)
