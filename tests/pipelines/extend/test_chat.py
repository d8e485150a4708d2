"""These tests cover what `extend` measures and says of a chat model's replies."""

import json
from dataclasses import replace

import pytest
import torch

import subwordlab
from pipelines.extend.replies import answer, compare_chat, is_looping
from pipelines.extend.verdict import verdict
from pipelines.models.arguments import locate_model
from pipelines.models.loading import load_with_tokenizer
from pipelines.models.prompts import Sample
from tests.support import bases
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.editing.extension import Extender
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return bases.save_chat_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def extended(base, greek, general, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return subwordlab.extend(base, greek, out=out, add=40, general=general, steps=4)


def reply(text, ends=True, ids=None):
    ids = [*(ids or text.encode()), *[256] * ends]
    reason = "eos" if ends else "length"
    return Sample(
        preset="", prompt="", text=text, ids=ids, stop_reason=reason, mean_log_probability=0
    )


def compare(before, after):
    """Compare replies to general prompts, and add the same one to the domain's."""
    same = [reply("Yes.")]
    return compare_chat(before + same, after + same, len(after), load_hf_tokenizer("bytes"), 200)


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("I am not sure what you mean by that. " * 5, True),
        ("的" * 50, True),
        ("The first rule of the club is to be kind. " * 2, False),
        (" ".join(bases.sentences(20)), False),
        ("", False),
    ],
)
def test_a_loop_is_a_long_span_three_times(text, loops):
    assert is_looping(text) == loops


def test_replies_are_counted_in_pairs():
    good, loop = reply("Fine."), reply("la " * 30, ends=False)
    chat = compare([good] * 19 + [loop], [good, loop] * 8 + [reply(" "), good] * 2)
    assert (chat.prompts, chat.ended_before, chat.ended_after) == (20, 0.95, 0.5)
    assert (chat.looping_before, chat.looping_after) == (0.05, 0.4)
    assert chat.ended_change_interval.high < 0 < chat.looping_change_interval.low
    assert (chat.domain.prompts, chat.domain.ended_after) == (1, 1)


def test_new_tokens_that_are_spelled_out_do_not_count_as_written():
    (corpus,) = read_corpora([["ab"] * 3])
    tokenizer = Extender.learn(load_hf_tokenizer("bytes"), corpus, 1).extend(1).tokenizer
    replies = [reply("ababc", ids=[257, 97, 98, 99])] * 2
    chat = compare_chat(replies, replies, 1, tokenizer, 257)
    assert (chat.new_tokens_written, chat.new_tokens_expected) == (1 / 4, 2 / 3)


def test_a_base_that_seldom_ends_is_no_measure(extended):
    chat = compare(*[[reply("la", ends=False)] * 5] * 2)
    assert "too few to judge chat by" in " ".join(verdict(replace(extended, chat=chat)))


def test_both_models_get_room_for_the_same_text(extended):
    loaded = load_with_tokenizer(*locate_model(extended.folder))
    word = next(i for i in range(400) if len(loaded.tokenizer.token_text(i).strip(" <>")) > 3)
    loaded.model.lm_head.register_forward_hook(lambda *a: a[2] + 99 * (torch.arange(444) == word))
    (own,), (cut,) = (
        answer(loaded, ["ka"], base, silent)
        for base in (loaded.tokenizer, load_hf_tokenizer("bytes"))
    )
    assert (len(own.text) > 100, cut.text) == (True, own.text[:32])


def test_the_first_line_says_if_chat_got_worse(extended):
    good, loop = reply("Fine."), reply("la " * 30, ends=False)

    def lines(loops):
        after = [good] * (40 - loops) + [loop] * loops
        return verdict(replace(extended, chat=compare([good] * 39 + [loop], after)))

    assert lines(20)[0] == (
        "Chat got worse. Of the replies to general prompts, 50% end (the base: 98%) and 50% loop "
        "(the base: 2%)."
    )
    assert lines(4)[0].startswith("Chat may have got worse, within noise.")
    assert lines(3)[0].startswith("In bits per byte")
    assert any(line.startswith("Its replies end and loop about") for line in lines(3))


def test_the_json_the_card_and_the_report_have_the_replies(extended):
    chat = json.loads((extended.folder / "provenance.json").read_text())["result"]["chat"]
    assert {"ended_before", "ended_after", "looping_before", "looping_after"} <= chat.keys()
    assert (chat["prompts"], chat["domain"]["prompts"]) == (100, 25)
    assert "Replies that loop" in (extended.folder / "README.md").read_text()
    assert "Replies that loop" in extended._repr_html_()


def test_plain_text_changes_no_old_weight_of_a_chat_model(base, extended):
    before, after = (
        load_with_tokenizer(*locate_model(folder)).model.state_dict()
        for folder in (base, extended.folder)
    )
    assert all(torch.equal(old[:403], after[name][:403]) for name, old in before.items())
