"""This module serves the playground on loopback, without analytics, uploads or downloads."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from pipelines.gpt.arguments import load_for_generation
from tokenizer_training.errors import UserError, missing_extra_error
from tokenizer_training.loading.arguments import load_tokenizers
from tokenizer_training.progress import Note, Progress


@contextmanager
def serve(
    folder: str | None, extra_tokenizers: Sequence[str], port: int | None, progress: Progress
) -> Iterator[str]:
    """Load a folder's tokenizers and model, and yield the server's address while it runs."""
    if not find_spec("gradio"):
        raise missing_extra_error("The playground", "playground")
    if port is not None and not 0 < port < 65_536:
        raise UserError(f"--port must be from 1 to 65535, not {port}.")
    folder = folder or _default_folder()
    run_tokenizers = Path(folder).expanduser() / "tokenizers"
    arguments = [*([str(run_tokenizers)] if run_tokenizers.is_dir() else []), *extra_tokenizers]
    tokenizers = load_tokenizers(arguments, progress) if arguments else []
    progress(Note("Loading the model."))
    loaded = load_for_generation(folder, progress)
    if not run_tokenizers.is_dir():
        tokenizers.insert(0, loaded.tokenizer)
    # Gradio would serve what other apps have left in its usual cache.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=cache)
        from pipelines.playground.view import STYLE_OPTIONS, build_page

        page = build_page(Path(folder).absolute().name, loaded, tokenizers)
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


def _default_folder() -> str:
    for folder in (Path(), Path("runs/demo")):
        if (folder / "model/config.json").is_file():
            return str(folder)
    raise UserError("Give DIR, the folder of a run. Make one with: subwordlab run --out DIR")
