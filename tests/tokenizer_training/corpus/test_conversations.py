"""These tests read chats and instruction records as whole conversations."""

import json

import pandas as pd
import pytest

from tests.support import bases
from tests.support.texts import INPUTS, sentences
from tokenizer_training.corpus.conversations import ConversationOptions
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent

SYSTEM, QUESTION, ANSWER = "Be brief.", "Add these.\n\n1 and 2", "It is 3."
MESSAGES = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "content": ANSWER},
]
SHAREGPT = [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": ANSWER}]
ALPACA = {"output": ANSWER, "input": "1 and 2", "instruction": "Add these.", "system": SYSTEM}
LAYOUTS = {
    "openai": {"messages": MESSAGES},
    "beside other text": {"text": "Rendered for some other model", "messages": MESSAGES},
    "sharegpt": {"system": SYSTEM, "conversations": SHAREGPT},
    "in a string": {"messages": json.dumps(MESSAGES)},
    "alpaca": ALPACA,
    "completion": {
        "System": SYSTEM,
        "Prompt": QUESTION.replace("\n", "\r\n"),
        "Completion": ANSWER,
    },
}


def read(corpus, **options):
    (corpus,) = read_corpora([corpus], ConversationOptions(**options))
    return [(chunk.text, chunk.turns or None) for chunk in corpus.chunks()]


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_format_gives_the_same_conversation(write, tmp_path, layout):
    records, expected = [LAYOUTS[layout]] * 3, [(f"{QUESTION}\n{ANSWER}", MESSAGES)] * 3
    (table := pd.DataFrame(records)).to_csv(tmp_path / "chats.csv", index=False)
    table.to_parquet(tmp_path / "chats.parquet")
    write("chats.jsonl", as_lines(records))
    for corpus in (table, *tmp_path.glob("chats.*")):
        assert read(corpus) == expected


def test_a_line_may_be_a_bare_list_of_turns(write):
    assert read(write("a.jsonl", as_lines([MESSAGES] * 2)))[1][1] == MESSAGES


@pytest.mark.parametrize("name", ["chat-with-tools.jsonl", "chat-parts.jsonl"])
def test_no_turn_is_lost(name):
    whole = "\n".join(text for text, _ in read(INPUTS / name))
    (turns,) = read_corpora([INPUTS / name], ReadOptions(role=["user", "assistant"]))
    assert all(chunk.text in whole for chunk in turns.chunks())


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": ANSWER, "tool_calls": [{"function": {"name": "add"}}]},
        {"role": "assistant", "content": ANSWER, "reasoning_content": "Let me see."},
        {"role": "assistant", "content": [{"type": "image"}, {"type": "text", "text": ANSWER}]},
        {"role": "narrator", "content": ANSWER},
        {"role": "assistant", "content": ""},
    ],
)
def test_a_chat_that_would_teach_a_wrong_reply_is_only_text(write, reply):
    records = [{"messages": [*MESSAGES[:2], reply]}, {"messages": MESSAGES}]
    (text, messages), (_, others) = read(write("a.jsonl", as_lines(records)))
    assert (QUESTION in text, messages, others) == (True, None, MESSAGES)


def test_no_conversation_is_divided_between_splits(write):
    records = bases.chats(200, system="A long prompt that each of them has. " * 20)
    for seed, record in enumerate(
        records[:40], 1
    ):  # Plain text of this length is cut into passages.
        record["messages"][-1]["content"] = " ".join(sentences(200, seed))
    path = write("chats.jsonl", as_lines(records))
    splits = read_splits([path], ConversationOptions(), None, silent)
    parts = splits.train, splits.validation, splits.test
    found = [json.loads(chunk.messages) for part in parts for chunk in part.chunks()]
    assert min(map(len, parts)) > 3
    assert sorted(map(str, found)) == sorted(str(record["messages"]) for record in records)


def test_another_system_prompt_is_another_corpus_with_the_same_splits():
    one, other = (
        read_corpora([pd.DataFrame(bases.chats(20, system=system))], ConversationOptions())[0]
        for system in ("Be brief.", "Be kind.")
    )
    assert one.sources[0].fingerprint != other.sources[0].fingerprint
    assert (one.index["split_key"] == other.index["split_key"]).all()


def test_max_bytes_leaves_no_half_conversation(write):
    path = write("a.jsonl", as_lines([{"messages": MESSAGES}] * 3))
    assert [messages for _, messages in read(path, max_bytes=70)] == [MESSAGES] * 2
    assert read(path, max_bytes=10) == [(QUESTION[:10], None)]


@pytest.mark.parametrize(
    "other",
    [
        {"choices": ["It is only three.", "It is four."]},
        {"passage": "One and two are numbers that add up."},
    ],
)
def test_a_record_that_needs_another_field_is_a_conversation_only_on_request(write, other):
    path = write("a.jsonl", as_lines([{"question": QUESTION, "answer": ANSWER, **other}] * 3))
    with pytest.raises(UserError, match="--join"):
        read(path)
    assert read(path, join="question,answer")[0][1] == MESSAGES[1:]


def test_a_text_field_is_kept_unless_it_only_repeats_the_record(write):
    article = {"text": "An article about cats and dogs.", "query": "cats", "response": 200}
    assert read(write("a.jsonl", as_lines([article] * 3)))[0] == (article["text"], None)
    repeated = ALPACA | {"text": f"### Instruction: {QUESTION} ### Response: {ANSWER}"}
    assert read(write("b.jsonl", as_lines([repeated] * 3)))[0][1] == MESSAGES


def test_bad_input_is_treated_as_in_plain_text(write):
    with pytest.raises(UserError, match="holds no text"):
        read(write("empty.csv", "\n"))
    records = [{"messages": MESSAGES, "system": system} for system in ("", "\ud800", "")]
    path = write("a.jsonl", as_lines(records))
    with pytest.raises(UserError, match="line 2"):
        read(path)
    assert len(read(path, skip_bad_records=True)) == 2
