"""Recognise the turns of a chat, apply --role, and find their text."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tokenizer_training.corpus.conversations import ConversationOptions, join_turns
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.formatting import join_all, join_names, pluralize

# The keys of a turn's role and content for OpenAI, ShareGPT, Gemini and OpenAssistant.
_TURN_KEYS = ("role", "content"), ("from", "value"), ("role", "parts"), ("role", "text")
_TOOL_CALL_KEYS = "tool_calls", "function_call", "function_calls"
_REASONING_KEYS = "reasoning_content", "reasoning", "reasoning_details", "thinking", "thought"
_SYSTEM_KEYS = (
    *("system", "system_prompt", "system_message", "instructions"),
    *("system_instruction", "systemInstruction"),
)
_TOOL_KEYS = "tools", "functions"
CHAT_FIELDS = (*_SYSTEM_KEYS, *_TOOL_KEYS)
"""The fields that stand beside a list of turns, and belong to the same chat."""
TURN_FIELDS = ("role", "from", "refusal", *_TOOL_CALL_KEYS, *_REASONING_KEYS)
"""The fields of a turn that are needed besides its content."""
# A part keeps its text under one of these keys, if its type is one of text.
_TEXT_KEYS = (
    *("summary", *_REASONING_KEYS, "reasoningContent", "reasoningText"),
    *("text", "value", "content", "parts", "refusal"),
)
_TEXT_TYPE = re.compile(r"(?:.*_)?text|reasoning.*|think(?:ing)?|thought|refusal|")
_TOOL_CALL_ROLES = "function_call", "tool_call"
_ROLE_SYNONYMS = {"human": "user", "prompter": "user", "gpt": "assistant", "model": "assistant"}
_CHAT_ROLES = "system", "developer", "user", "assistant"
_CHAT_START = re.compile(r"""\s*+[\[{].*?["'](?:role|from)["']\s*:""", re.DOTALL)
_MAX_PART_DEPTH = 4
_MAX_REPR_CHARACTERS = 1_000_000  # Python's parser needs far more memory than JSON's.

Chat = tuple[list[Any], Mapping[str, Any]]
"""A list of turns, and the fields that stand beside it."""


def turn_keys(record: object) -> tuple[str, str] | None:
    """Return the keys of the record's role and content, or None if it is not a turn."""
    if not isinstance(record, dict) or ("role" not in record and "from" not in record):
        return None
    for role, content in _TURN_KEYS:
        if content in record and isinstance(record.get(role), str):
            return role, content
    is_turn = isinstance(record.get("role"), str) and any(map(record.get, _TOOL_CALL_KEYS))
    return _TURN_KEYS[0] if is_turn else None


def parse_chat(cell: object) -> Chat | None:
    """Return the chat that a string holds, as JSON or as pandas writes it, if it holds one."""
    if not (isinstance(cell, str) and _CHAT_START.match(cell)):
        return None
    value = _parse_literal(cell.strip())
    fields = value if isinstance(value, dict) and not turn_keys(value) else {}
    # A lone record with more than a role and its content is data, such as a line of a log.
    turns = [value] if isinstance(value, dict) and len(value) == 2 else value
    lists = [item for item in fields.values() or [turns] if isinstance(item, list)]
    chats = [items for items in lists if is_chat(items) and any(map(has_chat_role, items))]
    return (chats[0], fields) if len(chats) == 1 else None


def has_chat_role(record: Any) -> bool:
    """Return whether the record is a turn by one of the usual parties to a chat."""
    keys = turn_keys(record)
    return keys is not None and _normalize_role(record[keys[0]]) in _CHAT_ROLES


def is_chat(items: list[Any]) -> bool:
    """Return whether all items are turns or tool calls, unlike data that has a field `role`."""
    others = [item for item in items if not turn_keys(item)]
    return len(others) < len(items) and all(
        isinstance(item, dict) and any(map(item.get, ("type", *_REASONING_KEYS))) for item in others
    )


def _parse_literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False, parse_int=str, parse_float=str)
    if len(text) > _MAX_REPR_CHARACTERS:
        return None
    errors = ValueError, SyntaxError, TypeError, RecursionError, MemoryError
    with suppress(*errors), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text.replace("}\n {", "}, {"))  # NumPy writes no commas.
    return None


def split_content(content: object, depth: int = 0) -> tuple[list[object], list[str]]:
    """Return the text parts of a turn's content, and a noun for each of its other parts."""
    texts, others = list[object](), list[str]()
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts += [] if part is None else [part]
            continue
        keys = _TEXT_KEYS if _TEXT_TYPE.fullmatch(str(part.get("type") or "")) else ("text",)
        # Gemini marks its reasoning with `"thought": true`.
        values = [part[key] for key in keys if isinstance(part.get(key), str | list | dict)]
        inner = (split_content(value, depth + 1) for value in values if depth < _MAX_PART_DEPTH)
        if found := [*filter(any, inner)]:
            texts += [text for inner_texts, _ in found for text in inner_texts]
            others += [noun for _, nouns in found for noun in nouns]
        else:
            others.append(_part_noun(part))
    return texts, others


def _part_noun(part: Mapping[str, Any]) -> str:
    # Gemini's parts have no type, but a key or a MIME type says what they are.
    kind = str(part.get("type") or {key: value for key, value in part.items() if value}).lower()
    if "image" in kind:
        return "image"
    is_call = re.search("tool_?use|call", kind) and not kind.endswith("_output")
    return "tool call" if is_call else "other part"


def _texts_under(record: Mapping[str, Any], keys: Sequence[str]) -> list[object]:
    """Return the text of these fields. Servers may give the same text under several names."""
    values = (record[key] for key in keys if isinstance(record.get(key), str | list | dict))
    texts = (text for value in values for text in split_content(value)[0])
    return [*dict.fromkeys(text for text in texts if isinstance(text, str) and text.strip())]


def _count_items(value: object) -> int:
    """Count the tools or the calls in a field, which may hold them as a string of JSON."""
    items = _parse_literal(value) if isinstance(value, str) and value.startswith("[") else value
    return len(items) if isinstance(items, list) else int(bool(value))


class TurnFilter:
    """The filter of --role, with counts of what it has met in one corpus's turns."""

    def __init__(self, options: ReadOptions) -> None:
        self._wanted = [*dict.fromkeys(map(_normalize_role, options.role))]
        self.joins_turns = isinstance(options, ConversationOptions)
        self.turns_by_role = Counter[str]()
        self.skipped_parts = Counter[str]()

    def keeps(self, role: str) -> bool:
        """Count a turn, and return whether its role is wanted."""
        if not self._wanted:
            return True
        self.turns_by_role[role := _normalize_role(role)] += 1
        return role in self._wanted

    def texts(self, turn: Mapping[str, Any]) -> list[object]:
        """Return a wanted turn's reasoning and text, and count its other parts as skipped.

        `turn` may also be an item that stands among turns, such as a tool call.
        """
        if not (keys := turn_keys(turn)):
            texts, others = split_content(turn)
            self.skipped_parts.update(others)
            return texts if texts and self.keeps(str(turn.get("role") or "assistant")) else []
        role, content = turn[keys[0]], turn.get(keys[1])
        if not self.keeps(role):
            return []
        if role in _TOOL_CALL_ROLES:
            self.skipped_parts["tool call"] += 1
            return []
        texts, others = split_content(content)
        texts = _texts_under(turn, _REASONING_KEYS) + texts + _texts_under(turn, ["refusal"])
        self.skipped_parts.update(others)
        self._count_skipped("tool definition", turn, _TOOL_KEYS)
        calls = self._count_skipped("tool call", turn, _TOOL_CALL_KEYS)
        return texts if texts or others or calls else [""]

    def chat_texts(self, chat: Chat, record: Mapping[str, Any]) -> list[object]:
        """Return the text of a whole chat in `record`, with the system prompt first."""
        turns, fields = chat[0], {**record, **chat[1]}
        skipped_before = self.skipped_parts.total()
        self._count_skipped("tool definition", fields, _TOOL_KEYS)
        prompts = _texts_under(fields, _SYSTEM_KEYS)
        if prompts and (keys := turn_keys(turns[0])):  # It may be the first turn as well.
            repeated = split_content(turns[0].get(keys[1]))[0]
            prompts = [prompt for prompt in prompts if prompt not in repeated]
        texts = prompts if prompts and self.keeps("system") else []
        by_turn = [*map(self.texts, turns)]
        if not self.joins_turns:
            return texts + [text for each in by_turn for text in each]
        # Without its tool calls or images, or with reasoning as part of a reply, a chat would
        # teach a model to make things up. It is then only text.
        is_whole = self.skipped_parts.total() == skipped_before and max(map(len, by_turn)) == 1
        said = [("system", str(text)) for text in texts]
        for turn, each in zip(turns, by_turn, strict=True):
            role = _normalize_role(turn[keys[0]]) if (keys := turn_keys(turn)) else ""
            said += [(role.replace("developer", "system"), str(text)) for text in each]
        return [join_turns(said, is_whole)]

    def sentences(self) -> list[str]:
        """Return what was skipped or left out, as sentences."""
        sentences, counts = [], self.turns_by_role
        if skipped := [pluralize(count, noun) for noun, count in self.skipped_parts.items()]:
            sentences.append(f"Skipped {join_all(skipped, 'and')}.")
        if self._wanted and not counts:
            sentences.append("--role has no effect, because there are no turns with a role.")
        elif self._wanted:
            kept = sum(counts[role] for role in self._wanted)
            sentences.append(f"--role kept {kept:,} of {pluralize(counts.total(), 'turn')}.")
            if absent := [repr(role) for role in self._wanted if role not in counts]:
                present = join_names(map(repr, counts), 8)
                sentences.append(f"No turn is by {join_all(absent, 'or')}, only by {present}.")
        return sentences

    def _count_skipped(self, noun: str, record: Mapping[str, Any], keys: Sequence[str]) -> int:
        if count := sum(_count_items(record[key]) for key in keys if key in record):
            self.skipped_parts[noun] += count
        return count


def _normalize_role(role: str) -> str:
    return _ROLE_SYNONYMS.get(name := role.strip().casefold(), name)
