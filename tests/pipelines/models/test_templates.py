"""A chat template that runs away is stopped, whichever command renders it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pipelines.models.chat import CHATML, load_chat_format
from pipelines.models.templates import RunawayTemplateError
from tests.support.models import save_untrained

LOOP = "{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}"
DOUBLING = (
    "{% set n = namespace(s='a') %}{% for _ in range(28) %}{% set n.s = n.s + n.s %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("runaway", "cause"),
    [
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recurses"),
        (DOUBLING + LOOP, "MB of memory"),
        ("{{ 'a' * 10**19 }}", "MB of memory"),
        ("{% if messages[0].role == 'system' %}{{ 'a' * 10**6 }}{% endif %}", "writes 1,000,"),
    ],
    ids=["recursion", "doubling", "multiplication", "output"],
)
def test_memory_and_output_are_limited(write, runaway, cause):
    with pytest.raises(RunawayTemplateError, match=cause):
        load_chat_format(write("a.jinja", runaway + CHATML.template))


@pytest.mark.slow
def test_one_endless_operation_is_stopped_from_a_thread_and_others_still_render(write):
    endless = write("endless.jinja", "{{ 9 ** (9 ** 9) }}")
    with ThreadPoolExecutor(2) as threads:
        stopped = threads.submit(load_chat_format, endless)
        sound = threads.submit(load_chat_format, write("sound.jinja", CHATML.template))
    assert ("does not end" in str(stopped.exception()), sound.result()) == (True, CHATML)


def test_every_command_refuses_or_reports_a_loop(cli, rows, tmp_path):
    save_untrained(model := tmp_path / "model")
    (template := model / "chat_template.jinja").write_text(LOOP + CHATML.template)
    checked = cli("check", model, "--json").json["findings"]
    (failure,) = [finding for finding in checked if finding["status"] == "fail"]
    assert (failure["check"], "does not end" in failure["example"]) == ("chat_template", True)
    cli(
        "train-tokenizers", rows, "--algorithm", "bpe", "--vocab-size", 300, "--out", tmp_path / "t"
    )
    ((bpe := tmp_path / "t/bpe-300") / "chat_template.jinja").write_text(LOOP + CHATML.template)
    for command in [
        ("train-tokenizers", rows, "--chat-template", template, "--out", tmp_path / "out"),
        ("generate", model, "Hello", "--chat"),
        ("export", bpe, "--to", "gguf", "--out", tmp_path / "out"),
        ("push", bpe, "owner/name", "--dry-run"),
    ]:
        assert "does not end" in cli(*command).error
    assert not (tmp_path / "out").exists()
