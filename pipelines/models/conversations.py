"""Read a corpus's conversations for a chat model, and encode them with its template."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipelines.models.chat import render_messages
from pipelines.models.templates import Message, RunawayTemplateError
from tokenizer_training.corpus.conversations import ConversationOptions, find_instruction_fields
from tokenizer_training.corpus.corpus import Chunk, read_source
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, resolve_sources
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import PLAN_FILE, WORK_FOLDER
from tokenizer_training.store.provenance import read_provenance

_GREETING = [{"role": "user", "content": "Hello"}]


class EncodedChat(NamedTuple):
    """The ids of a rendered chat."""

    ids: list[int]
    offsets: NDArray[np.int64]
    """Where each token stands in the text of the turns, or -1 if the template wrote it.

    The marker that ends a turn stands for the line break after it.
    """


def reading_for(
    tokenizer: HFTokenizer,
    corpora: Sequence[CorpusLike],
    reading: ReadOptions | None,
    progress: Progress,
    out: Path | None = None,
) -> ReadOptions:
    """Return the options that keep conversations whole, if the tokenizer has a chat template.

    Chats on which the model, or the work in `out`, was trained as plain text are read that way
    again, since most whole conversations would then have a turn that is training text.
    """
    reading = reading or ReadOptions()
    joins_other_fields = len(find_instruction_fields(reading.join)) < len(reading.join)
    if reading.role or joins_other_fields or not tokenizer.default_chat_template:
        return reading
    whole, index = ConversationOptions(**vars(reading)), tokenizer.contamination
    known = {corpus.fingerprint for corpus in index.corpora} if index else set()
    stored = [read_provenance(out), read_provenance(out / WORK_FOLDER, PLAN_FILE)] if out else []
    known |= {source.fingerprint for each in stored if each for source in each.sources}
    for source in resolve_sources(corpora) if known and corpora else ():
        if source.is_stream:
            continue
        with suppress(UserError):  # Instruction records have no single field of text.
            chats = read_source(source, whole)
            if chats.has_conversations and chats.sources[0].fingerprint not in known:
                turns = read_source(source, reading)
                if turns.sources[0].fingerprint in known or (index and index.has_held_out(turns)):
                    progress(Note(f"{turns.name} was trained on as plain text, and is read so."))
                    return reading
    return whole


def encode_user_turn(tokenizer: HFTokenizer, text: str, *, allow_special: bool) -> list[int]:
    """Return the ids of a chat in which a user has said `text`, up to the start of the reply."""
    return _encode_chat(tokenizer, [{"role": "user", "content": text}], True, allow_special).ids


def start_of_user_turn(tokenizer: HFTokenizer) -> list[int]:
    """Return the ids that stand before a user's first word."""
    chat = _encode_chat(tokenizer, _GREETING, True, False)
    return chat.ids[: np.argmax(chat.offsets >= 0)]


def encode_conversation(tokenizer: HFTokenizer, chunk: Chunk) -> EncodedChat | None:
    """Encode a chunk with the template, unless it is only text or the template cannot take it."""
    return _encode_if_whole(tokenizer, chunk.turns, reply=False) if chunk.messages else None


def can_chat(tokenizer: HFTokenizer) -> bool:
    """Return whether the tokenizer has a template that renders a user's turn."""
    return bool(_encode_if_whole(tokenizer, _GREETING, reply=True))


def _encode_if_whole(
    tokenizer: HFTokenizer, messages: Sequence[Message], *, reply: bool
) -> EncodedChat | None:
    """Return None if the template refuses the chat, or drops a turn's reasoning or all its text."""
    try:
        chat = _encode_chat(tokenizer, messages, reply, False) if messages else None
    except RunawayTemplateError:
        raise
    except UserError:
        return None
    return chat if chat and (chat.offsets >= 0).any() else None


def _encode_chat(
    tokenizer: HFTokenizer, messages: Sequence[Message], reply: bool, allow_special: bool
) -> EncodedChat:
    said = "\n".join(message["content"] for message in messages)
    # Private-use characters mark the edges of each turn's text, and stand in for any special token
    # that it spells, to tell that from the template's markers.
    unused = (chr(code) for code in range(0xF0000, 0xFFFFE) if chr(code) not in said)
    edge, spelled = next(unused), [] if allow_special else tokenizer.find_special_tokens(said)
    hidden = dict(zip(spelled, unused, strict=False))
    restore = str.maketrans({character: token for token, character in hidden.items()})

    def mark(message: Message) -> Message:
        pieces = tokenizer.split_at_special_tokens(message["content"])
        text = "".join(hidden.get(piece, piece) for piece in pieces)
        if message["role"] != "system" and (core := text.strip()):  # A template may trim the rest.
            text = text.replace(core, f"{edge}{core}{edge}", 1)
        return {**message, "content": text}

    parts = render_messages(tokenizer, [*map(mark, messages)], reply).split(edge)
    chat, ids, ends, start = "".join(parts), list[int](), list[int](), 0
    for index, piece in enumerate(tokenizer.split_at_special_tokens(chat) if hidden else [chat]):
        tokenizer.backend.encode_special_tokens = bool(hidden) and index % 2 == 0
        encoding = tokenizer.backend.encode(text := piece.translate(restore), None, False, False)
        ids += encoding.ids
        ends += [start + end for _, end in encoding.offsets]
        start += len(text)
    edges = [*accumulate((len(part.translate(restore)) for part in parts), initial=0)][1:-1]
    chat = chat.translate(restore)
    return EncodedChat(ids, _offsets_in_turns(messages, chat, np.array(ends, np.int64), edges))


def _offsets_in_turns(
    messages: Sequence[Message], chat: str, ends: NDArray[np.int64], edges: Sequence[int]
) -> NDArray[np.int64]:
    """Return `EncodedChat.offsets`. All are -1 if the template has left out a turn's text."""
    turns = [message["content"] for message in messages if message["role"] != "system"]
    offsets, start = np.full(len(ends), -1), 0
    for number, text in enumerate(turns if len(edges) == 2 * len(turns) else ()):
        left, right = edges[2 * number : 2 * number + 2]
        if chat.endswith(indent := text[: len(text) - len(text.lstrip())], 0, left):
            left -= len(indent)
        while chat[right : right + 1].isspace():  # The marker may stand after white space.
            right += 1
        tokens = slice(
            np.searchsorted(ends, left, "right"), np.searchsorted(ends, right, "right") + 1
        )
        offsets[tokens] = start + np.minimum(ends[tokens] - left - 1, len(text))
        start += len(text) + 1
    return offsets
