"""Turns `generate`'s callback into the iterator that Gradio wants."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event

from pipelines.generate.result import GenerateResult
from pipelines.gpt.decoding.samples import Streamed

_SECONDS_BETWEEN_FRAMES = 0.05


class _AbandonedError(Exception):
    """No one is reading any more."""


def frames(
    generate: Callable[[Callable[[Streamed], None]], GenerateResult],
) -> Generator[tuple[list[Streamed], GenerateResult | None], None, None]:
    """The tokens so far, and with the last of them the result. Closing it stops the model."""
    tokens, is_abandoned = list[Streamed](), Event()

    def on_token(token: Streamed) -> None:
        if is_abandoned.is_set():
            raise _AbandonedError
        tokens.append(token)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(generate, on_token)
        try:
            while not wait([future], _SECONDS_BETWEEN_FRAMES).done:
                yield tokens.copy(), None
            yield tokens, future.result()
        finally:
            is_abandoned.set()
