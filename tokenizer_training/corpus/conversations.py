"""Keep a chat or an instruction record whole, for a model that is trained with its template."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Self

from tokenizer_training.corpus.options import ReadOptions

_ROLES = "system", "user", "assistant"
# The fields of an instruction record, in the order in which they are said.
_INSTRUCTION_FIELDS = {
    **dict.fromkeys(("system", "system_prompt"), "system"),
    **dict.fromkeys(("instruction", "prompt", "question", "query", "input", "context"), "user"),
    **dict.fromkeys(("output", "response", "completion", "answer"), "assistant"),
}


@dataclass(frozen=True, kw_only=True)
class ConversationOptions(ReadOptions):
    """Options that read each conversation as one passage, which no split can divide."""

    whole_conversations: bool = True
    """This only sets the copy in the cache apart."""


class Conversation(str):
    """What the user and the assistant say, with a line break between their turns.

    A system prompt is only among its `messages`. Every conversation may have the same one, which
    would make them all near-duplicates.
    """

    messages: str
    """The JSON of its messages, as a chat template takes them. It has none if it is only text."""

    def __str__(self) -> Self:
        return self  # The readers call `str` on whatever a field holds.


def join_turns(turns: Iterable[tuple[str, str]], is_whole: bool = True) -> str:
    """Return each role's text as a `Conversation`. It is only text unless both sides speak."""
    said = [(role, text.replace("\r\n", "\n").replace("\r", "\n")) for role, text in turns]
    messages = [
        {"role": role, "content": "\n\n".join(text for _, text in group)}
        for role, group in groupby((turn for turn in said if turn[1].strip()), itemgetter(0))
    ]
    text = "\n".join(message["content"] for message in messages if message["role"] != "system")
    is_whole &= {*_ROLES[1:]} <= {message["role"] for message in messages} <= {*_ROLES}
    conversation = Conversation(text)
    conversation.messages = json.dumps(messages if is_whole else [], ensure_ascii=False)
    return conversation


def find_instruction_fields(names: Sequence[str]) -> list[int]:
    """Return the positions of an instruction record's fields in order, or none if it is not one."""
    folded = [name.strip().casefold() for name in names]
    found = [name for name in _INSTRUCTION_FIELDS if name in folded]
    roles = [*map(_INSTRUCTION_FIELDS.get, found)]
    return [*map(folded.index, found)] if "user" in roles and roles.count("assistant") == 1 else []


def join_instruction(fields: Iterable[tuple[str, str]]) -> str:
    """Return the conversation of an instruction record, from the name and text of each field."""
    return join_turns((_INSTRUCTION_FIELDS[name.strip().casefold()], text) for name, text in fields)
