"""The playground as a person starts it, driven in Chromium."""

import re
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

import subwordlab
from pipelines.playground import api
from tests.support.commands import MAIN, restore_sigint
from tests.support.models import always_predicting
from tests.support.pages import contrast

HOSTILE = "<script>document.title='ran'</script><img src=x onerror=alert(1)> ${6*7} {{value}} 你好"
expect.set_options(timeout=60_000)


@contextmanager
def serving(folder, *arguments, setup=""):
    code = f"{setup}{MAIN}sys.exit(len(BLOCKED))"
    command = [sys.executable, "-c", code, "playground", *arguments]
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            cwd=folder,
            preexec_fn=restore_sigint,
        ) as process,
    ):
        try:
            process.address = re.search(r"http://\S+", process.stdout.readline())[0]
            yield process
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0, "it failed, or reached for the network"
            errors.seek(0)
            assert "Traceback" not in errors.read()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(small_run):
    with serving(small_run, "-t", "bytes") as process:
        yield process


@pytest.fixture(scope="module")
def chat_model(small_run, tmp_path_factory):
    folder = shutil.copytree(small_run / "model", tmp_path_factory.mktemp("chat") / "model")
    turns = "{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}"
    (folder / "chat_template.jinja").write_text(turns + "{{ 'Ka' if add_generation_prompt }}")
    return folder


@pytest.fixture(scope="module")
def chat_server(chat_model):
    with serving(chat_model, chat_model) as process:
        yield process


@pytest.fixture
def chat_page(browser, chat_server):
    with browser.new_page() as page:
        page.goto(chat_server.address)
        page.get_by_role("tab", name="Model").click()
        expect(page.locator("#bars")).to_contain_text("Type a message")
        yield page


def expect_bars(page, table):
    for number, token in enumerate(table.tokens):
        expect(page.locator("#bars button").nth(number)).to_have_attribute("data-id", str(token.id))


@pytest.fixture(scope="module")
def page(browser, server):
    page, violations = browser.new_page(), []

    def refuse(route):
        violations.append(route.request.url)
        route.abort()

    page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", refuse)
    page.on("dialog", lambda dialog: (violations.append(dialog.message), dialog.dismiss()))
    page.goto(server.address)
    yield page
    assert (violations, page.title()) == ([], "subwordlab playground")
    page.close()


def test_typed_text_is_split_by_each_tokenizer_and_stays_text(page, small_run):
    page.get_by_role("tab", name="Tokenizers").click()
    page.get_by_label("Text", exact=True).fill(HOSTILE)
    shown = subwordlab.show(HOSTILE, tokenizers=[small_run, "bytes"]).results
    expect(page.locator("#tokens h4")).to_have_text(
        [f"{entry.tokenizer} {len(entry.tokens)} tokens" for entry in shown]
    )
    counts = page.locator("#tokens .counts li")
    expect(counts).to_have_text(page.locator("#tokens h4").all_text_contents())
    assert counts.last.bounding_box()["y"] < page.locator("#tokens h4").first.bounding_box()["y"]
    assert "<script>" in "".join(page.locator("#tokens .tokens").last.all_text_contents())
    assert page.locator("#tokens img, #tokens script").count() == 0


def test_an_untouched_prompt_starts_a_document(page):
    page.reload()
    page.get_by_role("tab", name="Model").click()
    expect(page.locator("#bars button")).to_have_count(10)
    expect(page.get_by_label("Chat")).to_be_hidden()
    page.get_by_role("button", name="Use as the prompt").click()
    expect(page.locator(".toast-body")).to_contain_text("Generate a text first")
    page.get_by_role("button", name="Generate").click()
    expect(page.locator("#continuation [role=status]")).to_contain_text("top-k 50")


def test_a_preset_moves_the_sliders_and_gives_the_commands_text(page, small_run):
    page.get_by_role("tab", name="Model").click()
    page.get_by_label("Prompt", exact=True).fill(HOSTILE)
    page.get_by_label("precise").check()
    expect(page.get_by_label("number input for Temperature")).to_have_value("0")
    expect(page.locator("#bars")).to_contain_text("keeps 1 of 600 tokens")
    page.get_by_role("button", name="Generate").click()
    expect(page.locator("#continuation [role=status]")).to_contain_text("greedy")
    (sample,) = subwordlab.generate(small_run, HOSTILE, preset="precise").samples
    assert page.locator("#continuation pre").text_content() == HOSTILE + sample.text
    assert page.locator("#continuation img, #continuation script").count() == 0
    assert page.locator("#continuation pre span").first.get_attribute("title").endswith("%")


def test_a_chosen_token_starts_the_text_which_can_become_the_prompt(page, small_run):
    page.get_by_role("tab", name="Model").click()
    prompt, table = (
        page.get_by_label("Prompt", exact=True),
        subwordlab.explain_next(small_run, "Ka"),
    )
    prompt.fill("Ka")
    page.get_by_label("number input for Temperature").fill("0")
    expect(page.locator("#bars")).to_contain_text("keeps 1 of 600 tokens")
    expect_bars(page, table)
    page.locator("#bars button").last.click()
    forced = subwordlab.generate(small_run, "Ka", preset="precise", force=table.tokens[-1].id)
    expect(page.locator("#continuation pre")).to_have_text("Ka" + forced.samples[0].text)
    expect(page.locator("#continuation [role=status]")).to_contain_text("Stopped at")
    prompt.fill("An edit in between")
    page.get_by_role("button", name="Use as the prompt").click()
    expect(prompt).to_have_value("Ka" + forced.samples[0].text)


def test_a_template_turns_chat_on_for_the_text_the_bars_and_a_chosen_token(chat_page, chat_model):
    page, question = chat_page, "<b>Kalo</b>?"
    expect(page.get_by_label("Chat")).to_be_checked()
    page.get_by_role("button", name="Generate").click()
    expect(page.locator("#continuation")).to_contain_text("Type a message")
    page.get_by_label("precise").check()
    expect(page.get_by_label("number input for Temperature")).to_have_value("0")
    page.get_by_label("Prompt", exact=True).fill(question)
    table, plain = (subwordlab.explain_next(chat_model, question, chat=c) for c in (True, False))
    assert [token.id for token in table.tokens] != [token.id for token in plain.tokens]
    expect_bars(page, table)
    start, bar = page.get_by_role("button", name="Generate"), page.locator("#bars button").last
    for button, force in ((start, None), (bar, table.tokens[-1].id)):
        button.click()
        reply = subwordlab.generate(chat_model, question, chat=True, preset="precise", force=force)
        expect(page.locator("#continuation pre")).to_have_text(question + reply.samples[0].text)
    page.get_by_label("Chat").uncheck()
    expect_bars(page, plain)


def test_a_reply_becomes_the_prompt_inside_its_template(chat_page, chat_model):
    page, prompt = chat_page, chat_page.get_by_label("Prompt", exact=True)
    prompt.fill("Kalo?")
    page.locator("#bars button").first.click()
    expect(page.locator("#continuation [role=status]")).to_contain_text("Stopped at")
    reply = "".join(page.locator("#continuation pre span").all_text_contents())
    page.get_by_role("button", name="Use as the prompt").click()
    expect(prompt).to_have_value(written := f"user: Kalo?<|endoftext|>Ka{reply}")
    expect(page.get_by_label("Chat")).not_to_be_checked()
    expect(page.get_by_label("Special tokens")).to_be_checked()
    expect_bars(page, subwordlab.explain_next(chat_model, written, allow_special=True))
    expect(page.locator("#bars")).not_to_contain_text("plain text")


def test_the_bars_and_their_numbers_fit_a_small_phone(browser, server):
    with browser.new_page(viewport={"width": 320, "height": 640}) as page:
        page.goto(server.address)
        page.get_by_role("tab", name="Model").click()
        expect(page.locator("#bars button")).to_have_count(10)
        assert page.locator("#bars i.sampled").first.bounding_box()["width"] >= 60
        assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.slow
def test_tokenizers_alone_need_no_model_and_keep_lines_and_characters(browser, small_run, tmp_path):
    own = small_run / "tokenizers/bpe-600"
    with serving(tmp_path, "-t", "bytes", "-t", own) as server, browser.new_page() as page:
        page.goto(server.address)
        page.get_by_label("Text", exact=True).fill("你好\nab")
        expect(page.locator("#tokens h4")).to_have_text(["bytes 9 tokens", re.compile("bpe-600")])
        assert page.locator("#tokens .tokens").all_inner_texts()[:2] == ["你好↵", "ab"]
        assert page.get_by_role("tab").all_inner_texts() == ["Tokenizers"]
        loaded = [file.path for file in psutil.Process(server.pid).memory_maps()]
        assert not any("libtorch" in path for path in loaded)


@pytest.mark.slow
def test_a_long_text_is_counted_whole_and_a_long_prompt_gets_a_notice(page):
    page.get_by_role("tab", name="Tokenizers").click()
    page.get_by_label("Text", exact=True).fill("Ka b" * 2600 + " " * 10_000)
    expect(page.locator("#tokens h4").last).to_have_text("bytes 20,400 tokens")
    expect(page.locator("#tokens .caveat").last).to_contain_text("Only the first 10,000 tokens")
    page.reload()
    page.get_by_role("tab", name="Model").click()
    page.get_by_label("Prompt", exact=True).fill("Kab " * 500)
    expect(page.locator("#bars .caveat")).to_contain_text("the model sees only the last")
    page.get_by_role("button", name="Generate").click()
    expect(page.locator("#continuation .caveat")).to_contain_text("the model sees only the last")


def test_a_slider_leaves_the_preset_moves_the_bars_and_can_be_typed_in(page):
    page.reload()
    page.get_by_role("tab", name="Model").click()
    expect(page.get_by_label("balanced")).to_be_checked()
    bar, top_p = page.locator("#bars i.sampled").nth(9), page.get_by_label("number input for Top-p")
    expect(bar).not_to_have_attribute("style", "width:0.0%")
    top_p.fill("0")
    expect(bar).to_have_attribute("style", "width:0.0%")
    expect(page.get_by_label("balanced")).not_to_be_checked()
    top_p.press_sequentially(".9", delay=100)
    expect(page.get_by_label("balanced")).to_be_checked()
    expect(bar).not_to_have_attribute("style", "width:0.0%")
    assert page.locator(".toast-body").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_labels_have_enough_contrast(browser, server, scheme):
    with browser.new_page(color_scheme=scheme) as page:
        page.goto(server.address)
        expect(page.locator("#tokens .tokens").first).to_be_visible()
        assert contrast(page.locator("#tokens .tokens span, #tokens .aside")) >= 4.5
        page.get_by_role("tab", name="Model").click()
        expect(page.locator("#bars button")).to_have_count(10)
        assert contrast(page.locator("#bars bdi, #bars small, #bars button > span")) >= 4.5


@pytest.mark.slow
def test_a_tab_waits_without_bars_and_is_spared_when_another_stops(browser, tmp_path):
    model = always_predicting({"a": 0.9, "b": 0.1}, tmp_path / "model")
    model_may_go_on = tmp_path / "go"
    # The model waits after its third token, so that one tab holds it while the other asks.
    waiting = f"""
import itertools, os, time
from pipelines.models.prompts import StreamingDecoder
step, calls = StreamingDecoder.step, itertools.count()
def waiting_step(*arguments, **options):
    while next(calls) >= 3 and not os.path.exists({str(model_may_go_on)!r}):
        time.sleep(0.02)
    return step(*arguments, **options)
StreamingDecoder.step = waiting_step
"""
    with serving(tmp_path, model, setup=waiting) as server, browser.new_context() as context:
        stopped, spared = context.new_page(), context.new_page()
        for tab in (stopped, spared):
            tab.goto(server.address)
            tab.get_by_role("tab", name="Model").click()
            expect(tab.locator("#bars button").first).to_be_visible()
        stopped.get_by_role("button", name="Generate").click()
        expect(stopped.locator("#continuation pre span")).to_have_count(3)
        for tab, cause in ((stopped, "the model"), (spared, "another tab")):
            tab.get_by_label("Prompt", exact=True).fill("typed")
            expect(tab.locator("#bars")).to_contain_text(f"Waiting for {cause}")
            expect(tab.locator("#bars button")).to_have_count(0)
        spared.get_by_role("button", name="Generate").click()
        expect(spared.locator("#continuation")).to_contain_text("Waiting for another tab")
        stopped.get_by_role("button", name="Stop").click()
        expect(stopped.locator("#continuation [role=status]")).to_contain_text("You stopped it")
        model_may_go_on.touch()
        expect(spared.locator("#continuation [role=status]")).to_contain_text("after 100 tokens")
        expect(spared.locator("#continuation [role=status]")).to_contain_text("length limit")
        expect(spared.locator("#continuation pre b")).to_have_text("typed")
        expect(spared.locator("#bars button")).to_have_count(2)


@pytest.mark.slow
def test_a_tab_that_the_server_has_forgotten_leaves_no_traceback(tmp_path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(tmp_path, "-t", "bytes") as server:
        stream = direct.open(f"{server.address}gradio_api/queue/data?session_hash=reloaded")
        assert b'"session_not_found":true' in stream.readline()


def test_it_listens_on_loopback_and_serves_no_file(server, small_run):
    sockets = psutil.Process(server.pid).net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in (small_run / "results.json", "results.json"):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            direct.open(f"{server.address}gradio_api/file={path}")


def test_errors_get_one_message(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Give DIR" in cli("playground").error
    assert "--port" in cli("playground", "--port", 0).error
    monkeypatch.setattr(api, "find_spec", lambda name: None)
    assert re.search(r"\[playground\] .* -m pip install 'gradio[^ ]*'$", cli("playground").error)
