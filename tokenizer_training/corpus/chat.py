"""This module recognises the turns of a chat, applies --role, and finds their text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tokenizer_training.formatting import join_all, join_names, pluralize

# The keys of a turn's role and content for OpenAI, ShareGPT, Gemini and OpenAssistant.
_TURN_KEYS = ("role", "content"), ("from", "value"), ("role", "parts"), ("role", "text")
_TOOL_CALL_KEYS = "tool_calls", "function_call"
TURN_FIELDS = ("role", "from", *_TOOL_CALL_KEYS)
"""These fields of a turn are needed besides its content."""
_TOOL_CALL_ROLES = "function_call", "tool_call"
_ROLE_SYNONYMS = {"human": "user", "prompter": "user", "gpt": "assistant", "model": "assistant"}


def turn_keys(record: Mapping[str, Any]) -> tuple[str, str] | None:
    """Return the keys of the record's role and content, or None if it is not a turn."""
    if "role" not in record and "from" not in record:
        return None
    for role, content in _TURN_KEYS:
        has_content = content in record or any(record.get(key) for key in _TOOL_CALL_KEYS)
        if has_content and isinstance(record.get(role), str):
            return role, content
    return None


def split_content(content: object) -> tuple[list[object], list[str]]:
    """Return the text parts of a turn's content, and a noun for each of its other parts."""
    texts, others = list[object](), []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts += [] if part is None else [part]
        elif part.get("text") is not None:
            texts.append(part["text"])
        else:
            others.append(_part_noun(part))
    return texts, others


def _part_noun(part: Mapping[str, Any]) -> str:
    # Gemini's parts have no type, but a key or a MIME type says what they are.
    kind = str(part.get("type") or {key: value for key, value in part.items() if value}).lower()
    if "image" in kind:
        return "image"
    is_call = ("tool_use" in kind or "call" in kind) and not kind.endswith("_output")
    return "tool call" if is_call else "other part"


class TurnFilter:
    """A `TurnFilter` applies --role, and counts what it meets in one corpus's turns."""

    def __init__(self, roles: Sequence[str]) -> None:
        self._wanted = [*dict.fromkeys(map(_normalize_role, roles))]
        self.turns_by_role = Counter[str]()
        self.skipped_parts = Counter[str]()

    def keeps(self, role: str) -> bool:
        """Count a turn, and return whether its role is wanted."""
        if not self._wanted:
            return True
        self.turns_by_role[role := _normalize_role(role)] += 1
        return role in self._wanted

    def skips_item(self, item: Mapping[str, Any]) -> bool:
        """Return whether this is a tool call or the like that stands among turns, and count it."""
        kind = str(item.get("type"))
        is_skipped = kind == "reasoning" or kind.endswith(("_call", "_call_output"))
        if is_skipped:
            self.skipped_parts[_part_noun(item)] += 1
        return is_skipped

    def texts(self, turn: Mapping[str, Any], role_key: str, content_key: str) -> list[object]:
        """Return the text parts of a turn, and count its images and tool calls as skipped."""
        if turn[role_key] in _TOOL_CALL_ROLES:
            self.skipped_parts["tool call"] += 1
            return []
        texts, others = split_content(turn.get(content_key))
        for calls in filter(None, map(turn.get, _TOOL_CALL_KEYS)):
            others += ["tool call"] * (len(calls) if isinstance(calls, list) else 1)
        self.skipped_parts.update(others)
        return texts if texts or others else [""]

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


def _normalize_role(role: str) -> str:
    return _ROLE_SYNONYMS.get(name := role.strip().casefold(), name)
