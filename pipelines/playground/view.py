"""Build the playground's page, with a tab for the tokenizers and one for the model."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import closing
from importlib.resources import files
from threading import Event
from typing import Any, NamedTuple, TypeVar

import gradio as gr

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.explain.model import explain_next
from pipelines.explain.result import NextResult
from pipelines.generate.api import generate
from pipelines.generate.result import GenerateResult
from pipelines.generate.view import STOP_REASONS, describe_settings
from pipelines.models.chat import render_messages
from pipelines.models.conversations import can_chat
from pipelines.models.presets import SamplingOptions, resolve_presets
from pipelines.models.prompts import LoadedModel, Streamed
from pipelines.reporting.report import read_asset, template_environment
from pipelines.show import tokenize_with_each
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.progress import Note, Step

# Gradio's own themes fetch their fonts from Google, and their labels are too faint.
_THEME = gr.themes.Base(
    font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
).set(
    body_text_color_subdued="*neutral_600",
    body_text_color_subdued_dark="*neutral_300",
    block_title_text_color="*neutral_700",
    button_primary_background_fill="*primary_700",
    button_primary_text_color="white",
)
_CSS = read_asset("tokens.css") + (files("pipelines.playground") / "view.css").read_text("utf-8")
STYLE_OPTIONS: dict[str, Any] = {"theme": _THEME, "css": _CSS, "footer_links": []}
_EXAMPLE_TEXT = "Type here to see how each tokenizer splits it:\n1234567, naïve, 你好."
_SLIDERS = {
    "temperature": ("Temperature", 0, 2, 0.05, "0 is greedy"),
    "top_k": ("Top-k", 0, 200, 1, "0 keeps all"),
    "top_p": ("Top-p", 0.01, 1, 0.01, "1 keeps all"),
    "min_p": ("Min-p", 0, 1, 0.01, "0 keeps all"),
    "repetition_penalty": ("Repetition penalty", 1, 2, 0.05, "1 is none"),
}
# Notes are written for the command line, and the page has controls in place of its flags.
_PAGE_WORDING = {
    "With --allow-special,": "With “Special tokens” on,",
    "Give --temperature.": "Raise the temperature.",
}
_SELECT_TOKEN_JS = """element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-id]");
  if (button) trigger("select", { token: Number(button.dataset.id) });
});"""
_NEW_TOKENS, _SECONDS_PER_FRAME = (1, 500), 0.05
# Bars that are replaced sooner than this stay meanwhile, so that they follow a slider smoothly.
_SECONDS_TO_CLEAR_BARS = 0.3
_Result = TypeVar("_Result")
_SliderValue = float | None
"""A slider has no value, or one out of its range, while a number is being typed."""


class _Text(NamedTuple):
    """A generated text, with its prompt and the way that the model was given that."""

    prompt: str
    chat: bool
    allow_special: bool
    tokens: Sequence[Streamed]


def build_page(
    name: str, loaded: LoadedModel | None, tokenizers: Sequence[AbstractTokenizer]
) -> gr.Blocks:
    """Return the page, which has a tab for the tokenizers and, if there is one, for the model."""

    def tokenize(text: str) -> str:
        return _render("tokenized", tokenize_with_each(text, tokenizers))

    page = gr.Blocks(title="subwordlab playground", analytics_enabled=False)
    with page:
        gr.HTML(_render("title", name))
        with gr.Tab("Tokenizers"):
            text = gr.Textbox(_EXAMPLE_TEXT, label="Text", lines=3, max_lines=10)
            tokens = gr.HTML(tokenize(_EXAMPLE_TEXT), elem_id="tokens")
            text.change(tokenize, text, tokens, trigger_mode="always_last", show_progress="hidden")
        if loaded:
            with gr.Tab("Model"):
                _build_model_tab(page, loaded)
    return page


def _render(macro: str, *values: object) -> str:
    """Call a macro of `view.html`, and return its HTML."""
    template = template_environment().get_template("playground/view.html")
    return str(getattr(template.make_module({"shade": _shade}), macro)(*values))


def _shade(probability: float) -> float:
    """Return a shade, from 0 for a certain token to 1 for one in a thousand."""
    return round(abs(math.log10(max(probability, 0.001))) / 3, 2)


def _build_model_tab(page: gr.Blocks, loaded: LoadedModel) -> None:
    """Add the controls that generate text, and the bars of the next token."""
    handlers, chats = _ModelHandlers(loaded), can_chat(loaded.tokenizer)
    placeholder = "Type a message." if chats else "Leave it empty to start a document."
    prompt = gr.Textbox("", label="Prompt", lines=2, max_lines=10, placeholder=placeholder)
    with gr.Row():
        info = "Send the prompt as a user's turn, in the model's template"
        chat = gr.Checkbox(chats, label="Chat", info=info, visible=chats)
        info = "Turn text that spells a special token into that token"
        allow_special = gr.Checkbox(False, label="Special tokens", info=info)
    with gr.Row():
        preset = gr.Radio(list(load_presets()), value=DEFAULT_PRESET, label="Preset", scale=2)
        length = gr.Slider(*_NEW_TOKENS, 100, step=1, label="New tokens")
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
            continuation = gr.HTML(_render("continuation", None, "", []), elem_id="continuation")
        with gr.Column(scale=2, min_width=380):
            bars = gr.HTML(elem_id="bars", js_on_load=_SELECT_TOKEN_JS)
    text = gr.State()

    # Gradio's preprocessing raises an error at the 0 on the way to 0.9.
    quiet: dict[str, Any] = {
        "show_progress": "hidden",
        "api_visibility": "private",
        "preprocess": False,
    }
    # A call that waited in Gradio's queue could not say so. The handlers have their own queue.
    overlapping: dict[str, Any] = {**quiet, "trigger_mode": "multiple", "concurrency_limit": None}
    debounced: dict[str, Any] = {**overlapping, "trigger_mode": "always_last"}
    prompting = [prompt, chat, allow_special]
    inputs, outputs = [*prompting, length, *sliders], [continuation, text]
    start.click(handlers.stream, inputs, outputs, **overlapping)
    bars.select(handlers.stream_from, inputs, outputs, **overlapping)
    stop.click(handlers.stop, **quiet)
    page.unload(handlers.stop)
    reuse.click(handlers.as_prompt, text, prompting, **quiet)
    preset.input(_slider_values, preset, sliders, **debounced)
    moves = [slider.change for slider in sliders]
    gr.on(moves, _matching_preset, sliders, preset, **debounced)
    changes = [page.load, prompt.change, chat.change, allow_special.change, *moves]
    gr.on(changes, handlers.next_tokens, [*prompting, *sliders], bars, **debounced)


class _ModelHandlers:
    """Handlers that use the model one at a time, since they share its hooks and torch's seed."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded, self._queue = loaded, ThreadPoolExecutor(1)
        self._stream_by_tab: dict[str | None, object] = {}
        self._running_tab: str | None = None

    def stop(self, tab: gr.Request) -> None:
        """End a browser tab's stream. Gradio's `cancels` misses one that another replaced."""
        self._stream_by_tab.pop(tab.session_hash, None)

    def next_tokens(
        self, tab: gr.Request, prompt: str, chat: bool, allow_special: bool, *sliders: _SliderValue
    ) -> Iterator[str]:
        """Yield the likeliest next tokens as HTML, and until then the reason why there are none."""
        notes = list[Note | Step]()

        def run(_: object) -> NextResult:
            _require_message(prompt, chat)
            return explain_next(
                self._loaded,
                prompt,
                chat=chat,
                allow_special=allow_special,
                preset=DEFAULT_PRESET,
                sampling=_sampling_options(sliders),
                progress=notes.append,
            )

        for _, result, status in self._frames(tab, run, _SECONDS_TO_CLEAR_BARS):
            yield _render("next_tokens", result, status, _reword_notes(notes))

    def stream(
        self,
        tab: gr.Request,
        prompt: str,
        chat: bool,
        allow_special: bool,
        length: _SliderValue,
        *sliders: _SliderValue,
        first_id: int | None = None,
    ) -> Iterator[tuple[str, _Text]]:
        """End the tab's earlier stream, and yield the growing text with its HTML."""
        stream = self._stream_by_tab[tab.session_hash] = object()
        notes = list[Note | Step]()

        def run(on_token: Callable[[Streamed], None]) -> GenerateResult:
            _require_message(prompt, chat)
            return generate(
                self._loaded,
                prompt,
                chat=chat,
                allow_special=allow_special,
                sampling=_sampling_options(sliders),
                max_new_tokens=round(_clamp(length, *_NEW_TOKENS)),
                force=first_id,
                on_token=on_token,
                progress=notes.append,
            )

        with closing(self._frames(tab, run, _SECONDS_PER_FRAME)) as frames:
            for tokens, result, status in frames:
                current = self._stream_by_tab.get(tab.session_hash)
                if current not in (stream, None):
                    return
                if result or current is None:
                    status = _describe_end(len(tokens), result)
                text = _Text(prompt, chat, allow_special, tokens)
                yield _render("continuation", text, status, _reword_notes(notes)), text
                if current is None:
                    return

    def stream_from(
        self, tab: gr.Request, selection: gr.EventData, *inputs: Any
    ) -> Iterator[tuple[str, _Text]]:
        """Stream a continuation that begins with the token that was clicked."""
        yield from self.stream(tab, *inputs, first_id=int(selection.token))

    def as_prompt(self, text: _Text | None) -> tuple[str, bool, bool]:
        """Return the prompt, "Chat" and "Special tokens" with which the model goes on from a text.

        A reply is no user's turn, so a chat is written out in its template.
        """
        if not text or not text.tokens:
            raise gr.Error("Generate a text first.", title="No text yet", print_exception=False)
        turn = {"role": "user", "content": text.prompt}
        prompt = render_messages(self._loaded.tokenizer, [turn]) if text.chat else text.prompt
        new_text = "".join(token.text for token in text.tokens)
        return prompt + new_text, False, text.chat or text.allow_special

    def _frames(
        self, tab: gr.Request, run: Callable[[Callable[[Streamed], None]], _Result], seconds: float
    ) -> Generator[tuple[list[Streamed], _Result | None, str], None, None]:
        """Queue `run`, and yield its tokens so far, its result if it has one, and a status."""
        tokens, is_closed = list[Streamed](), Event()

        def on_token(token: Streamed) -> None:
            if is_closed.is_set():  # Nobody is reading any more, so stop the model.
                raise CancelledError
            tokens.append(token)

        def take_turn() -> _Result:
            self._running_tab = tab.session_hash
            return run(on_token)

        future = self._queue.submit(take_turn)
        try:
            while not wait([future], seconds).done:
                is_own = self._running_tab == tab.session_hash
                cause = "the model" if is_own else "another tab, which is using the model"
                yield tokens.copy(), None, "" if tokens else f"Waiting for {cause}."
            yield tokens, future.result(), ""
        except UserError as error:
            yield tokens, None, str(error)
        finally:
            future.cancel()
            is_closed.set()


def _require_message(prompt: str, chat: bool) -> None:
    if chat and not prompt:
        raise UserError("Type a message, or turn “Chat” off to start a document.")


def _describe_end(token_count: int, result: GenerateResult | None) -> str:
    tokens = pluralize(token_count, "token")
    if result is None:
        return f"You stopped it after {tokens}."
    return (
        f"Stopped at {STOP_REASONS[result.samples[0].stop_reason]}, after {tokens}: "
        f"{describe_settings(result.presets[0].settings)}, seed {result.seed}. The text is "
        "plausible at best, and nothing has checked it."
    )


def _reword_notes(events: Sequence[Note | Step]) -> list[str]:
    notes = [event.text for event in events if isinstance(event, Note)]
    for flag, control in _PAGE_WORDING.items():
        notes = [note.replace(flag, control) for note in notes]
    return notes


def _slider_values(preset: str) -> list[float]:
    (settings,) = resolve_presets(preset)
    return [getattr(settings, name) for name in _SLIDERS]


def _matching_preset(*sliders: _SliderValue) -> str | None:
    return next((name for name in load_presets() if _slider_values(name) == [*sliders]), None)


def _sampling_options(sliders: Sequence[_SliderValue]) -> SamplingOptions:
    values: dict[str, Any] = {
        name: _clamp(value, low, high)
        for (name, (_, low, high, _, _)), value in zip(_SLIDERS.items(), sliders, strict=True)
    }
    return SamplingOptions(**values | {"top_k": round(values["top_k"])})


def _clamp(value: _SliderValue, low: float, high: float) -> float:
    return min(max(value or 0, low), high)
