"""The playground's controls, and what each of them does."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from html import escape
from importlib.resources import files
from threading import Lock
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
from pipelines.playground.streaming import frames
from pipelines.reporting.report import templates
from pipelines.show import tokenize_with_each
from tokenizer_training.errors import UserError
from tokenizer_training.loading.base import BaseTokenizer

# Gradio's own themes fetch their fonts from Google.
LOOK: dict[str, Any] = {
    "theme": gr.themes.Base(
        font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
    ),
    "css": (files("pipelines.playground") / "view.css").read_text("utf-8"),
    "footer_links": [],
}
_SLIDERS = {
    "temperature": ("Temperature", 0, 2, 0.05, "0 is greedy"),
    "top_k": ("Top-k", 0, 200, 1, "0 keeps all"),
    "top_p": ("Top-p", 0.01, 1, 0.01, "1 keeps all"),
    "min_p": ("Min-p", 0, 1, 0.01, "0 keeps all"),
    "repetition_penalty": ("Repetition penalty", 1, 2, 0.05, "1 is none"),
}
_CHOOSING = """
element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-id]");
  if (button) trigger("select", { token: Number(button.dataset.id) });
});
"""
_LONGEST_TEXT = 20_000
_FIRST_TEXT = "Type here to see how each tokenizer splits it: 1234567, naïve, 你好."


def build_page(name: str, loaded: LoadedModel, tokenizers: Sequence[BaseTokenizer]) -> gr.Blocks:
    with gr.Blocks(title="subwordlab playground", analytics_enabled=False) as page:
        gr.HTML(_fragment("title", name))
        with gr.Tab("Tokenizers"):
            _tokenizers_tab(tokenizers)
        with gr.Tab("Model"):
            _model_tab(page, _Model(loaded))
    built: gr.Blocks = page
    return built


def _tokenizers_tab(tokenizers: Sequence[BaseTokenizer]) -> None:
    def split(text: str) -> str:
        return _fragment("tokens", tokenize_with_each(text[:_LONGEST_TEXT], tokenizers))

    text = gr.Textbox(_FIRST_TEXT, label="Text", lines=3, max_length=_LONGEST_TEXT)
    shown = gr.HTML(split(_FIRST_TEXT), elem_id="tokens")
    text.change(split, text, shown, trigger_mode="always_last", show_progress="hidden")


class _Model:
    """One call at a time, since they share the model's hooks and torch's seed."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded, self._turn = loaded, Lock()
        self._wanted = object()

    def stop(self) -> None:
        """Gradio's own `cancels` leaves a stream running when another event takes its place."""
        self._wanted = object()

    def bars(self, prompt: str, *values: float) -> tuple[str, str]:
        """With the prompt that they follow, which may have been edited by the time of a choice."""
        with _errors_shown(), self._turn:
            result = explain_next(
                self._loaded, prompt, preset=DEFAULT_PRESET, sampling=_given(values)
            )
        return _fragment("bars", result), prompt

    def write(
        self, prompt: str, length: int, *values: float, first: int | None = None
    ) -> Iterator[tuple[str, str]]:
        """The text as HTML, and as it would be typed. It ends any that is still being made."""
        own = self._wanted = object()

        def run(on_token: Callable[[Streamed], None]) -> GenerateResult:
            with self._turn:
                return generate(
                    self._loaded,
                    prompt,
                    sampling=_given(values),
                    max_new_tokens=int(length or 0),
                    force=first,
                    on_token=on_token,
                )

        with _errors_shown(), closing(frames(run)) as made:
            for tokens, result in made:
                if self._wanted is not own:
                    return
                whole = prompt + "".join(token.text for token in tokens)
                yield _fragment("written", prompt, tokens, result), whole

    def write_from(self, chosen: gr.EventData, *inputs: Any) -> Iterator[tuple[str, str]]:
        yield from self.write(*inputs, first=int(chosen.token))


def _model_tab(page: gr.Blocks, model: _Model) -> None:
    prompt = gr.Textbox(
        "", label="Prompt", lines=2, placeholder="Leave it empty to start a document."
    )
    with gr.Row():
        preset = gr.Radio(list(load_presets()), value=DEFAULT_PRESET, label="Preset", scale=2)
        length = gr.Slider(1, 500, 100, step=1, label="New tokens")
    with gr.Row():
        sliders = [
            gr.Slider(low, high, value, step=step, label=label, info=info, min_width=280)
            for (label, low, high, step, info), value in zip(
                _SLIDERS.values(), _values_of(DEFAULT_PRESET), strict=True
            )
        ]
    with gr.Row():
        go, stop = (
            gr.Button("Generate", variant="primary", min_width=90),
            gr.Button("Stop", min_width=90),
        )
        keep = gr.Button("Use as the prompt")
    with gr.Row():
        with gr.Column(scale=3):
            written = gr.HTML(_fragment("written", "", [], None), elem_id="written")
        with gr.Column(scale=2):
            bars = gr.HTML(elem_id="bars", js_on_load=_CHOOSING)
    whole, barred = gr.State(""), gr.State("")

    wiring: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}
    at_once: dict[str, Any] = {**wiring, "trigger_mode": "multiple", "concurrency_limit": None}
    go.click(model.write, [prompt, length, *sliders], [written, whole], **at_once)
    bars.select(model.write_from, [barred, length, *sliders], [written, whole], **at_once)
    stop.click(model.stop, **wiring)
    keep.click(
        lambda made, typed: made if made.startswith(typed) else typed,
        [whole, prompt],
        prompt,
        **wiring,
    )
    preset.change(_values_of, preset, sliders, **wiring)
    changes = [page.load, prompt.change, *(slider.change for slider in sliders)]
    gr.on(
        changes,
        model.bars,
        [prompt, *sliders],
        [bars, barred],
        trigger_mode="always_last",
        **wiring,
    )


def _values_of(preset: str) -> list[float]:
    (settings,) = resolve_presets(preset)
    return [asdict(settings)[name] for name in _SLIDERS]


def _given(values: Sequence[float]) -> SamplingOptions:
    given: dict[str, Any] = dict(zip(_SLIDERS, values, strict=True))
    return SamplingOptions(**given | {"top_k": round(given["top_k"] or 0)})


@contextmanager
def _errors_shown() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        # Gradio takes the message for HTML.
        raise gr.Error(escape(str(error)), print_exception=False) from None


def _fragment(name: str, *values: object) -> str:
    """A part of the playground."""
    helpers = {
        "describe_cut": describe_cut,
        "describe_settings": describe_settings,
        "stop_reasons": STOP_REASONS,
        "surprise": _surprise,
    }
    macros = templates().get_template("playground/view.html").make_module(helpers)
    return str(getattr(macros, name)(*values))


def _surprise(probability: float) -> float:
    """From 0 for a certain token to 1 for one in a thousand."""
    return round(abs(math.log10(max(probability, 0.001))) / 3, 2)
