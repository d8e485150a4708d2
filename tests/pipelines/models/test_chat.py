import json

import pytest

from pipelines.models.chat import CHATML, load_chat_format
from pipelines.models.templates import render_chat
from tokenizer_training.errors import UserError

ZEPHYR = """\
{% for message in messages %}
<|{{ message.role }}|>
{{ message.content + eos_token }}
{% endfor %}
{% if add_generation_prompt %}<|assistant|>{% endif %}
"""


def each_turn(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


def test_chatml_is_the_usual_format(write):
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}]
    text = render_chat(CHATML.template, messages, {}, "", add_generation_prompt=True)
    assert text == (
        "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"
    )
    assert load_chat_format(write("a.jinja", CHATML.template)) == load_chat_format("chatml")


@pytest.mark.parametrize(
    ("template", "markers"),
    [
        (ZEPHYR, "<|user|> <|assistant|> <|system|>"),
        (
            "{{ bos_token }}"
            + each_turn(
                "{% if m.role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
                "<start_of_turn>{{ m.role }} {{ m.content | trim }}<end_of_turn>"
            ),
            "<start_of_turn> <end_of_turn>",
        ),
        (
            each_turn(
                "{% if m.role == 'system' %}<<SYS>>{{ m.content }}<</SYS>>"
                "{% elif m.role == 'user' %}<s>[INST] {{ m.content }} [/INST]"
                "{% else %}{% generation %}{{ m.content }}</s>{% endgeneration %}{% endif %}"
            ),
            "<s> [INST] [/INST] </s> <<SYS>> <</SYS>>",
        ),
        (each_turn("<｜turn▁start｜>{{ m.content }}<turn|>"), "<｜turn▁start｜> <turn|>"),
        (
            "{# <|no|> #}" + each_turn("### {{ m.role }} [sic] [1] a < b > c: {{ m['content'] }}"),
            "",
        ),
    ],
)
def test_markers_are_found_in_what_a_template_renders(write, template, markers):
    assert load_chat_format(write("a.jinja", template)).markers == tuple(markers.split())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_template_saved_on_windows_is_the_same(write, tmp_path, encoding):
    (tmp_path / "windows.jinja").write_text(ZEPHYR, encoding, newline="\r\n")
    assert load_chat_format(tmp_path / "windows.jinja") == load_chat_format(write("a", ZEPHYR))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("a\n{% for m in messages %}", "is not valid Jinja: .* Fix line 2"),
        (each_turn("{{ m.content + 1 }}"), "does not render: can only concatenate"),
        ("{{ raise_exception('Never') }}", "does not render: Never"),
        ("", "leaves out the user's messages"),
        (each_turn("{{ m.text }}"), "leaves out the user's messages"),
        (each_turn("{{ m.content if m.role == 'user' }}"), "leaves out the assistant's"),
        (json.dumps({"chat_template": ZEPHYR}), "is JSON"),
    ],
)
def test_a_bad_template_is_refused(write, template, message):
    with pytest.raises(UserError, match=message):
        load_chat_format(write("a.jinja", template))


def test_an_argument_that_is_no_file_is_refused(tmp_path):
    for argument in ("chatlm", "", ZEPHYR * 9, tmp_path, tmp_path / "missing.jinja"):
        with pytest.raises(UserError, match="takes chatml or a Jinja file"):
            load_chat_format(argument)
