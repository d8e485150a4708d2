"""Serve the playground on loopback, without analytics, uploads or downloads."""

import logging
import os
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

from pipelines.models.arguments import is_model, load_for_generation, load_tokenizers
from pipelines.models.prompts import LoadedModel
from pipelines.outputs import TOKENIZERS_FOLDER
from tokenizer_training.errors import UserError, missing_extra_error
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.progress import Note, Progress


@contextmanager
def serve(
    folder: str | None, extra_tokenizers: Sequence[str], port: int | None, progress: Progress
) -> Iterator[str]:
    """Load the tokenizers and any model, and yield the server's address while it runs."""
    if not find_spec("gradio"):
        raise missing_extra_error("The playground", "playground")
    if port is not None and not 0 < port < 65_536:
        raise UserError(f"--port must be from 1 to 65535, not {port}.")
    if not (folder := folder or _default_folder()) and not extra_tokenizers:
        raise UserError(
            "Give DIR, the folder of a run, or tokenizers with -t, as in: playground -t gpt2"
        )
    loaded, tokenizers = _load(folder, extra_tokenizers, progress)
    name = Path(folder).absolute().name if folder else join_names(t.name for t in tokenizers)
    # Gradio would serve what other apps have left in its usual cache.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=cache)
        from pipelines.playground.view import STYLE_OPTIONS, build_page

        logging.getLogger("uvicorn.error").addFilter(_is_worth_showing)
        page = build_page(name, loaded, tokenizers)
        try:
            _, address, _ = page.launch(
                server_name="127.0.0.1",
                server_port=port,
                share=False,
                blocked_paths=[Path(cache).anchor, Path.cwd().anchor],
                max_file_size=0,
                ssr_mode=False,
                mcp_server=False,
                enable_monitoring=False,
                prevent_thread_lock=True,
                quiet=True,
                **STYLE_OPTIONS,
            )
        except OSError:
            raise UserError(f"Port {port or 7860} is in use. Give another --port.") from None
        try:
            yield address
        finally:
            page.close(verbose=False)


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Hide the errors of Gradio's event stream, which raises when a tab is reloaded or closed."""
    error = record.exc_info and record.exc_info[1]
    return not error or "in sse_stream" not in "".join(traceback.format_exception(error))


def _load(
    folder: str | None, extra_tokenizers: Sequence[str], progress: Progress
) -> tuple[LoadedModel | None, list[AbstractTokenizer]]:
    if folder is None:
        return None, load_tokenizers(extra_tokenizers, progress)
    path = Path(folder).expanduser()
    if path.exists() and not is_model(folder):
        return None, load_tokenizers([path, *extra_tokenizers], progress)
    own = [path / TOKENIZERS_FOLDER] if (path / TOKENIZERS_FOLDER).is_dir() else []
    arguments: list[str | Path] = [*own, *extra_tokenizers]
    tokenizers = load_tokenizers(arguments, progress) if arguments else []
    progress(Note("Loading the model."))
    loaded = load_for_generation(folder, progress)
    # Encoding sets whether special tokens count, so the two tabs cannot share a tokenizer.
    return loaded, tokenizers if own else [deepcopy(loaded.tokenizer), *tokenizers]


def _default_folder() -> str | None:
    return next(
        (name for name in (".", "runs/demo") if Path(name, "model/config.json").is_file()), None
    )
