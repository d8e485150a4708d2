"""This module builds the playground's page and handles its events."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from html import escape
from importlib.resources import files
from threading import Event, Lock
from typing import Any

import gradio as gr

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.explain.api import explain_next
from pipelines.explain.view import describe_cut
from pipelines.generate.api import generate
from pipelines.generate.result import GenerateResult
from pipelines.generate.view import STOP_REASONS, describe_settings
from pipelines.gpt.decoding.presets import SamplingOptions, resolve_presets
from pipelines.gpt.decoding.prompts import LoadedModel
from pipelines.gpt.decoding.samples import Streamed
from pipelines.reporting.report import template_environment
from pipelines.show import tokenize_with_each
from tokenizer_training.errors import UserError
from tokenizer_training.loading.base import BaseTokenizer

# Gradio's own themes fetch their fonts from Google.
_THEME = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
_CSS = (files("pipelines.playground") / "view.css").read_text("utf-8")
STYLE_OPTIONS: dict[str, Any] = {"theme": _THEME, "css": _CSS, "footer_links": []}
_SLIDERS = {
    "temperature": ("Temperature", 0, 2, 0.05, "0 is greedy"),
    "top_k": ("Top-k", 0, 200, 1, "0 keeps all"),
    "top_p": ("Top-p", 0.01, 1, 0.01, "1 keeps all"),
    "min_p": ("Min-p", 0, 1, 0.01, "0 keeps all"),
    "repetition_penalty": ("Repetition penalty", 1, 2, 0.05, "1 is none"),
}
_SELECT_TOKEN_JS = """element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-id]");
  if (button) trigger("select", { token: Number(button.dataset.id) });
});"""
_MAX_TEXT_CHARS, _SECONDS_PER_FRAME = 20_000, 0.05
_EXAMPLE_TEXT = "Type here to see how each tokenizer splits it: 1234567, naïve, 你好."


def build_page(name: str, loaded: LoadedModel, tokenizers: Sequence[BaseTokenizer]) -> gr.Blocks:
    """Return the page, which has one tab for the tokenizers and one for the model."""

    def tokenize(text: str) -> str:
        return _render("tokenizations", tokenize_with_each(text[:_MAX_TEXT_CHARS], tokenizers))

    page = gr.Blocks(title="subwordlab playground", analytics_enabled=False)
    with page:
        gr.HTML(_render("title", name))
        with gr.Tab("Tokenizers"):
            text = gr.Textbox(_EXAMPLE_TEXT, label="Text", lines=3, max_length=_MAX_TEXT_CHARS)
            tokens = gr.HTML(tokenize(_EXAMPLE_TEXT), elem_id="tokens")
            text.change(tokenize, text, tokens, trigger_mode="always_last", show_progress="hidden")
        with gr.Tab("Model"):
            _build_model_tab(page, _ModelHandlers(loaded))
    return page


def _build_model_tab(page: gr.Blocks, handlers: "_ModelHandlers") -> None:
    placeholder = "Leave it empty to start a document."
    prompt = gr.Textbox("", label="Prompt", lines=2, placeholder=placeholder)
    with gr.Row():
        preset = gr.Radio(list(load_presets()), value=DEFAULT_PRESET, label="Preset", scale=2)
        length = gr.Slider(1, 500, 100, step=1, label="New tokens")
    with gr.Row():
        defaults = zip(_SLIDERS.values(), _slider_values(DEFAULT_PRESET), strict=True)
        sliders = [
            gr.Slider(low, high, value, step=step, label=label, info=info, min_width=280)
            for (label, low, high, step, info), value in defaults
        ]
    with gr.Row():
        start = gr.Button("Generate", variant="primary", min_width=90)
        stop, reuse = gr.Button("Stop", min_width=90), gr.Button("Use as the prompt")
    with gr.Row():
        with gr.Column(scale=3):
            continuation = gr.HTML(_render("continuation", "", [], None), elem_id="continuation")
        with gr.Column(scale=2):
            bars = gr.HTML(elem_id="bars", js_on_load=_SELECT_TOKEN_JS)
    # The bars remember their prompt, since the text box may be edited before a token is chosen.
    full_text, bars_prompt = gr.State(""), gr.State("")

    quiet: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}
    overlapping: dict[str, Any] = {**quiet, "trigger_mode": "multiple", "concurrency_limit": None}
    debounced: dict[str, Any] = {**quiet, "trigger_mode": "always_last"}
    outputs = [continuation, full_text]
    start.click(handlers.stream, [prompt, length, *sliders], outputs, **overlapping)
    bars.select(handlers.stream_from, [bars_prompt, length, *sliders], outputs, **overlapping)
    stop.click(handlers.stop, **quiet)
    reuse.click(_extend_prompt, [full_text, prompt], prompt, **quiet)
    preset.change(_slider_values, preset, sliders, **quiet)
    changes = [page.load, prompt.change, *(slider.change for slider in sliders)]
    gr.on(changes, handlers.next_tokens, [prompt, *sliders], [bars, bars_prompt], **debounced)


class _ModelHandlers:
    """These handlers use the model one at a time, since they share its hooks and torch's seed."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded, self._lock, self._latest_request = loaded, Lock(), object()

    def stop(self) -> None:
        """End the current stream. Gradio's `cancels` misses one that another event replaced."""
        self._latest_request = object()

    def next_tokens(self, prompt: str, *sliders: float) -> tuple[str, str]:
        """Return the likeliest next tokens as HTML, and the prompt that they follow."""
        with _errors_as_toasts(), self._lock:
            sampling = _sampling_options(sliders)
            result = explain_next(self._loaded, prompt, preset=DEFAULT_PRESET, sampling=sampling)
        return _render("next_tokens", result), prompt

    def stream(
        self, prompt: str, length: int, *sliders: float, first_id: int | None = None
    ) -> Iterator[tuple[str, str]]:
        """End any earlier stream, and yield the growing text as HTML and as plain text."""
        request = self._latest_request = object()

        def run(on_token: Callable[[Streamed], None]) -> GenerateResult:
            with self._lock:
                return generate(
                    self._loaded,
                    prompt,
                    sampling=_sampling_options(sliders),
                    max_new_tokens=int(length or 0),
                    force=first_id,
                    on_token=on_token,
                )

        with _errors_as_toasts(), closing(_stream_frames(run)) as frames:
            for tokens, result in frames:
                if self._latest_request is not request:
                    return
                full_text = prompt + "".join(token.text for token in tokens)
                yield _render("continuation", prompt, tokens, result), full_text

    def stream_from(self, selection: gr.EventData, *inputs: Any) -> Iterator[tuple[str, str]]:
        """Stream a continuation that begins with the token that was clicked."""
        yield from self.stream(*inputs, first_id=int(selection.token))


def _stream_frames(
    run: Callable[[Callable[[Streamed], None]], GenerateResult],
) -> Generator[tuple[list[Streamed], GenerateResult | None], None, None]:
    """Call `run` in a thread, and yield its tokens so far and finally its result, for Gradio."""
    tokens, is_closed = list[Streamed](), Event()

    def on_token(token: Streamed) -> None:
        if is_closed.is_set():  # Nobody is reading any more, so stop the model.
            raise CancelledError
        tokens.append(token)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run, on_token)
        try:
            while not wait([future], _SECONDS_PER_FRAME).done:
                yield tokens.copy(), None
            yield tokens, future.result()
        finally:
            is_closed.set()


def _extend_prompt(full_text: str, prompt: str) -> str:
    return full_text if full_text.startswith(prompt) else prompt


def _slider_values(preset: str) -> list[float]:
    (settings,) = resolve_presets(preset)
    return [getattr(settings, name) for name in _SLIDERS]


def _sampling_options(sliders: Sequence[float]) -> SamplingOptions:
    values: dict[str, Any] = dict(zip(_SLIDERS, sliders, strict=True))
    return SamplingOptions(**values | {"top_k": round(values["top_k"] or 0)})


@contextmanager
def _errors_as_toasts() -> Iterator[None]:
    try:
        yield
    except UserError as error:  # Gradio renders the message as HTML.
        raise gr.Error(escape(str(error)), print_exception=False) from None


def _render(macro: str, *values: object) -> str:
    helpers = {
        "describe_cut": describe_cut,
        "describe_settings": describe_settings,
        "stop_reasons": STOP_REASONS,
        # The shade runs from 0 for a certain token to 1 for one in a thousand.
        "shade": lambda probability: round(abs(math.log10(max(probability, 0.001))) / 3, 2),
    }
    macros = template_environment().get_template("playground/view.html").make_module(helpers)
    return str(getattr(macros, macro)(*values))
