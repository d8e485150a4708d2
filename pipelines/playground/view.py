"""This module builds the playground's page, and its tab for the tokenizers."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import gradio as gr

from pipelines.gpt.decoding.prompts import LoadedModel
from pipelines.playground.model_tab import build_model_tab
from pipelines.playground.rendering import render
from pipelines.reporting.report import read_asset
from pipelines.show import tokenize_with_each
from tokenizer_training.loading.base import BaseTokenizer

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


def build_page(
    name: str, loaded: LoadedModel | None, tokenizers: Sequence[BaseTokenizer]
) -> gr.Blocks:
    """Return the page, which has a tab for the tokenizers and, if there is one, for the model."""

    def tokenize(text: str) -> str:
        return render("tokenized", tokenize_with_each(text, tokenizers))

    page = gr.Blocks(title="subwordlab playground", analytics_enabled=False)
    with page:
        gr.HTML(render("title", name))
        with gr.Tab("Tokenizers"):
            text = gr.Textbox(_EXAMPLE_TEXT, label="Text", lines=3, max_lines=10)
            tokens = gr.HTML(tokenize(_EXAMPLE_TEXT), elem_id="tokens")
            text.change(tokenize, text, tokens, trigger_mode="always_last", show_progress="hidden")
        if loaded:
            with gr.Tab("Model"):
                build_model_tab(page, loaded)
    return page
