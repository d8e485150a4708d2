"""The playground's event handlers, called without a server or a browser."""

import re
import threading
from types import SimpleNamespace

import pytest

from pipelines.models.arguments import load_for_generation
from pipelines.models.prompts import Streamed
from tests.support.models import always_predicting
from tokenizer_training.errors import UserError
from tokenizer_training.progress import silent

TAB, OTHER_TAB = SimpleNamespace(session_hash="1"), SimpleNamespace(session_hash="2")
PLAIN, GREEDY = (False, False), (0, 0, 1, 0, 1)


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    from pipelines.playground.view import _ModelHandlers  # Gradio takes seconds to import.

    folder = always_predicting({"a": 0.9, "b": 0.1}, tmp_path_factory.mktemp("model"))
    return _ModelHandlers(load_for_generation(folder, silent))


def test_a_new_text_ends_the_tabs_running_stream(handlers):
    first = handlers.stream(TAB, "x", *PLAIN, 500, *GREEDY)
    next(first)
    second = handlers.stream(TAB, "x", *PLAIN, 500, *GREEDY, first_id=ord("b"))
    next(second)
    assert next(first, None) is None
    text = next(text for _, text in second if len(text.tokens) > 1)
    assert handlers.as_prompt(text)[0].startswith("xba")
    second.close()


def test_notes_name_the_pages_controls_in_place_of_flags(handlers):
    def panels(allow_special, sliders):
        *_, bars = handlers.next_tokens(TAB, "<|endoftext|>", False, allow_special, *sliders)
        *_, (text, _) = handlers.stream(TAB, "<|endoftext|>", False, allow_special, 1, *sliders)
        return [" ".join(re.findall('"caveat">(.*?)</p>', html)) for html in (bars, text)]

    for notes in panels(False, (0, 50, 1, 0, 1)):
        assert "spells &lt;|endoftext|&gt;" in notes and "With “Special tokens” on" in notes
        assert "Raise the temperature" in notes and "--" not in notes
    assert panels(True, GREEDY) == ["", ""]


def test_an_error_takes_the_place_of_the_bars_and_stays_text(handlers):
    def fail(_):
        raise UserError("<b>No</b>")

    from pipelines.playground.view import _render

    *_, (_, result, status) = handlers._frames(TAB, fail, 1)
    html = _render("next_tokens", result, status, [])
    assert "&lt;b&gt;No" in html and "<button" not in html


def test_frames_come_before_the_end_and_closing_stops_the_model_or_leaves_the_queue(handlers):
    has_stopped = threading.Event()

    def endless(on_token):
        try:
            while not has_stopped.wait(0.001):
                on_token(Streamed(id=0, text="a", probability=1))
        finally:
            has_stopped.set()

    stream, calls = handlers._frames(TAB, endless, 0.001), []
    assert next(result for tokens, result, _ in stream if tokens) is None
    waiting = handlers._frames(OTHER_TAB, calls.append, 0.001)
    assert "another tab" in next(waiting)[2]
    waiting.close()
    stream.close()
    *_, (_, has_stopped_first, _) = handlers._frames(TAB, lambda _: has_stopped.is_set(), 1)
    assert (has_stopped_first, calls) == (True, [])
