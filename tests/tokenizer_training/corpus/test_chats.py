import json

import datasets
import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet
import pytest

import subwordlab
from tests.support.texts import INPUTS

ALPACA = [
    "Name a tool for cutting paper.\n\nScissors cut paper well, and so does a craft knife.",
    "Put this sentence in the past tense.\n\nThe owl hides a map.\n\nThe owl hid a map.",
    "Say why bread rises.\n\nYeast makes a gas, and the dough traps it in small bubbles.",
]
CHAT = INPUTS / "chat-parts.jsonl"


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_role_keeps_some_turns(cli):
    outcome = cli("read", CHAT, "--role", "assistant")
    assert outcome.documents == ["A red kite.", "Yes, very."]
    assert "--role kept 3 of 6 turns" in outcome.err
    both = cli("read", CHAT, "--role", "System", "--role", "user").documents
    assert both == ["Answer briefly.", "What is in this picture?", "Is it windy?"]


def test_images_and_tool_calls_are_counted_as_skipped(cli):
    outcome = cli("stats", CHAT, "--json")
    (domain,) = outcome.json["domains"]
    assert (domain["skipped_parts"], domain["empty_records"]) == (2, 0)
    assert "Skipped 1 image and 1 tool call." in outcome.err


def test_a_role_that_no_turn_has_names_those_there_are(cli):
    assert "only by 'system', 'user' and 'assistant'" in cli("read", CHAT, "--role", "bot").error


def test_role_on_plain_text_says_that_it_does_nothing(cli, write):
    assert "--role has no effect" in cli("read", write("a.txt", "Hi"), "--role", "user").err


def parts(text):
    return [{"type": "text", "text": text}]


@pytest.mark.parametrize(
    "record",
    [
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes"}]},
        {
            "contents": [
                {"role": "user", "parts": parts("Hi")},
                {"role": "model", "parts": parts("Yes")},
            ]
        },
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}],
        {
            "prompt": "Hi, is there anybody there?",
            "messages": [
                {"role": "user", "content": parts("Hi")},
                {"role": "assistant", "tool_calls": [{"arguments": "some words of prose"}]},
                {"role": "assistant", "content": [*parts("Yes"), {"type": "tool_use", "id": "1"}]},
            ],
        },
    ],
)
def test_each_layout_of_a_chat(cli, write, record):
    path = write("a.jsonl", json_lines([record] * 2))
    assert cli("read", path, "--role", "assistant").documents == ["Yes"] * 2


@pytest.mark.parametrize(
    ("turn", "skipped"),
    [
        ({"type": "function_call", "name": "look", "arguments": "at the sky now"}, "1 tool call"),
        ({"type": "function_call_output", "output": "It is blue today"}, "1 other part"),
        ({"role": "function_call", "content": '{"name": "look"}'}, "1 tool call"),
        ({"role": "user", "content": [{"inline_data": {"mime_type": "image/png"}}]}, "1 image"),
    ],
)
def test_a_turn_without_text_is_skipped(cli, write, turn, skipped):
    turns = [{"role": "user", "content": "Hi"}, turn, {"role": "assistant", "content": "Yes"}]
    outcome = cli("read", write("a.jsonl", json_lines([{"messages": turns}])))
    assert outcome.documents == ["Hi", "Yes"] and f"Skipped {skipped}." in outcome.err


def test_a_chat_as_parquet_or_as_a_table_of_turns(cli, write, tmp_path):
    image = {"type": "image_url", "image_url": {"url": "a.png"}}
    turns = [{"role": "user", "content": [image, *parts("Hi")]}, {"role": "tool", "content": []}]
    pa.parquet.write_table(pa.table({"messages": [turns]}), tmp_path / "a.parquet")
    pa.parquet.write_table(pa.Table.from_pylist(turns), tmp_path / "b.parquet")
    write("c.csv", "role,text\nuser,Hi\nassistant,Yes\n")
    messages = [{"role": "user", "message": "Hi"}, {"role": "assistant", "message": "Yes, I am"}]
    write("d.jsonl", json_lines(messages))
    pa.parquet.write_table(pa.Table.from_pylist(messages), tmp_path / "e.parquet")
    columns = [f"--column={name}" for name in ("messages.content", "content", "text", "message")]
    assert cli("read", tmp_path, "--role", "user", *columns).documents == ["Hi"] * 5
    deeper = cli("read", tmp_path / "a.parquet", "--column", "messages.content.text")
    assert deeper.documents == ["Hi"]


def test_join_makes_one_document_of_a_conversation(cli):
    documents = cli("read", CHAT, "--join", "messages.content").documents
    assert documents[1] == "Is it windy?\n\nYes, very."


def test_join_in_every_kind_of_table(cli, write, tmp_path):
    records = json.loads((INPUTS / "alpaca.json").read_text())
    rows = [[*records[0]], *([*record.values()] for record in records)]
    write("a.jsonl", json_lines({k: v for k, v in record.items() if v} for record in records))
    write("b.tsv", "\n".join(map("\t".join, rows)))
    pa.parquet.write_table(pa.Table.from_pylist(records), tmp_path / "c.parquet")
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "d.xlsx")
    outcome = cli("read", INPUTS / "alpaca.json", tmp_path, "--join", "instruction,input,output")
    assert outcome.documents == ALPACA * 5
    reading = subwordlab.ReadOptions(join=["instruction", "input", "output"])
    assert list(subwordlab.read(pa.Table.from_pylist(records), reading=reading)["text"]) == ALPACA


def test_errors_about_join(cli):
    path = INPUTS / "alpaca.json"
    assert "--join instruction,input,output" in cli("read", path).error
    assert "no column 'outptu'. --join can be" in cli("read", path, "--join", "input,outptu").error
    assert "not both" in cli("read", path, "--join", "input", "--column", "output").error


def turns_of(name):
    lines = (INPUTS / name).read_text().splitlines()
    return [turn for line in lines for turn in json.loads(line)["messages"]]


def test_typed_parts_are_read_and_tools_are_counted(cli):
    outcome = cli("read", INPUTS / "chat-with-tools.jsonl")
    turns = turns_of("chat-with-tools.jsonl")
    assert outcome.documents == [part["value"] for turn in turns for part in turn["content"]]
    assert "Skipped 8 tool definitions." in outcome.err


def test_reasoning_comes_before_its_answer(cli):
    turns = turns_of("think.jsonl")
    texts = [turn[key] for turn in turns for key in ("reasoning_content", "content") if key in turn]
    assert cli("read", INPUTS / "think.jsonl").documents == texts


def chat(answer, **fields):
    turns = [{"role": "user", "content": "Hi"}, *(answer if isinstance(answer, list) else [answer])]
    return {"messages": turns, **fields}


def answer(*content, **fields):
    return {"role": "assistant", "content": [*content, *parts("Yes")], **fields}


PROMPT = "You are a bot of few words."
WHOLE_CHAT = [PROMPT, "Hi", "Hm", "Yes"]
TOOLS = [{"name": "look", "description": "Look up the price of an item at the market."}]


@pytest.mark.parametrize(
    "record",
    [
        chat(
            answer({"type": "thinking", "thinking": "Hm", "signature": "x"}), system=parts(PROMPT)
        ),
        chat(answer({"type": "thinking", "thinking": parts("Hm")}), system_prompt=PROMPT),
        chat(answer({"reasoningContent": {"reasoningText": {"text": "Hm"}}}), system=PROMPT),
        chat(answer(reasoning="Hm", reasoning_content="Hm"), system=PROMPT, tools=TOOLS),
        chat(answer({"type": "image", "value": "a.png"}, thinking="Hm"), system=PROMPT),
        chat([{"type": "reasoning", "summary": parts("Hm")}, answer()], instructions=PROMPT),
        {
            "systemInstruction": {"parts": [{"text": PROMPT}]},
            "contents": [
                {"role": "user", "parts": [{"text": "Hi"}]},
                {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Yes"}]},
            ],
        },
        {
            "system": PROMPT,
            "conversations": [
                {"from": "system", "value": PROMPT},
                {"from": "human", "value": "Hi"},
                {"from": "gpt", "value": "Yes", "reasoning": "Hm"},
            ],
        },
    ],
)
def test_system_prompt_and_reasoning_in_each_layout(cli, write, record):
    path = write("a.jsonl", json_lines([record] * 2))
    assert cli("read", path).documents == WHOLE_CHAT * 2
    assert cli("read", path, "--role", "assistant").documents == ["Hm", "Yes"] * 2


def test_join_has_the_system_prompt_once(cli):
    for fields in ("messages.content", "system,messages.content"):
        documents = cli("read", INPUTS / "system-field.jsonl", "--join", fields).documents
        assert documents == ["You are a helpful bot\n\nhi there\n\nhello you"]


def test_short_turns_do_not_lose_to_other_prose(cli, write):
    path = write("a.jsonl", json_lines([chat(answer(), source="Made up for a test")] * 2))
    assert "'messages.content' or 'source'" in cli("read", path).error


def test_a_chat_as_a_string_in_parquet(cli):
    cells = pa.parquet.read_table(INPUTS / "chat-as-string.parquet")["messages"].to_pylist()
    texts = [turn["content"] for cell in cells for turn in json.loads(cell)]
    assert cli("read", INPUTS / "chat-as-string.parquet").documents == texts


@pytest.mark.parametrize("dump", [json.dumps, repr, lambda value: f" {json.dumps(value)}\n"])
def test_a_chat_as_a_string_in_every_kind_of_table(cli, tmp_path, dump):
    row = {"system": PROMPT, "chat": dump(chat(answer(reasoning="Hm"))["messages"])}
    frame = pandas.DataFrame(
        [row | {"tools": dump(TOOLS).strip(), "id": number} for number in range(2)]
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.tsv", index=False, sep="\t")
    frame.to_excel(tmp_path / "c.xlsx", index=False)
    frame.to_json(tmp_path / "d.jsonl", orient="records", lines=True)
    frame.to_feather(tmp_path / "e.arrow")
    outcome = cli("read", tmp_path)
    assert outcome.documents == WHOLE_CHAT * 10 and "Skipped 10 tool definitions." in outcome.err
    joined = cli("read", tmp_path, "--join", "chat", "--role", "assistant")
    assert joined.documents == ["Hm\n\nYes"] * 10


@pytest.mark.parametrize("turn", [answer(), answer(tool_calls=TOOLS)])
def test_a_data_set_whose_turns_have_the_json_type(tmp_path, turn):
    dataset = datasets.Dataset.from_list([chat(turn)], on_mixed_types="use_json")
    dataset.to_parquet(tmp_path / "a.parquet")
    assert list(subwordlab.read(dataset, tmp_path / "a.parquet")["text"]) == ["Hi", "Yes"] * 2


def test_data_that_is_shaped_like_turns_is_no_rival_to_the_text(cli, write):
    record = {"body": PROMPT, "history": [{"from": "open", "value": "closed"}]}
    record["meta"] = '{"from": "web", "value": 3}'
    assert cli("read", write("a.jsonl", json_lines([record] * 2))).documents == [PROMPT] * 2


def test_reasoning_details_and_refusals_are_read(cli, write):
    details = [{"type": "reasoning.text", "text": "Hm"}]
    turn = {"role": "assistant", "content": None, "refusal": "No", "reasoning_details": details}
    assert cli("read", write("a.jsonl", json_lines([chat(turn)]))).documents == ["Hi", "Hm", "No"]


def test_other_json_in_a_cell_stays_text(cli, write):
    texts = ['[{"role": "admin", "user": "ann"}]', '{"from": "Rome", "to": "Oslo"}']
    texts += ['{"from": "user", "value": 9, "memo": "Rent"}', '[{"role": "cook", "text": "Ann"}]']
    assert cli("read", write("a.jsonl", json_lines({"text": t} for t in texts))).documents == texts
