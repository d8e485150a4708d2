"""Encode prompts for a loaded model, and decode the samples that continue them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any

from tokenizers import Tokenizer

from pipelines.models.boundaries import Boundaries
from pipelines.models.conversations import encode_user_turn
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.hugging_face import HFTokenizer

# The views print white space as these marks, and a user may copy a token from there.
_WHITESPACE_MARKS = str.maketrans("·↵→", " \n\t")
_PARTIAL_CHARACTER = "\ufffd"
_MAX_PROMPT_CHARACTERS = 1000
_PROMPT_SAMPLE_BYTES, _START_OF_LINE = 200_000, re.compile(r"^(?:.{1,120}(?=\s|$)|.{120})")


@dataclass(frozen=True, kw_only=True)
class EncodedPrompt:
    """A prompt's text and the ids that the model was given for it."""

    text: str
    ids: list[int]


@dataclass(frozen=True)
class Prompt:
    """An encoded prompt with any constraints on the first new token."""

    text: str
    ids: list[int]
    healing_ids: list[int] | None = None
    """If the prompt's trailing space was left out of `ids`, the tokens that can restore it."""
    forced_id: int | None = None
    is_chat: bool = False
    """Whether `ids` has `text` as a user's turn, so that the new tokens start a reply."""

    @property
    def healed_text(self) -> str:
        """The end of the prompt that the first new token will repeat."""
        return " " if self.healing_ids else ""

    @property
    def allowed_first_ids(self) -> list[int] | None:
        """The ids that may come first, or None if any may."""
        return self.healing_ids if self.forced_id is None else [self.forced_id]


@dataclass(eq=False)
class LoadedModel:
    """A causal model with its tokenizer and its special ids."""

    model: Any
    tokenizer: HFTokenizer
    context_length: int
    boundaries: Boundaries
    eos_ids: list[int]
    embedding_rows: int
    """The number of ids that the model knows. A published tokenizer may have a few more."""

    @property
    def bos_id(self) -> int:
        """The token that a document starts after."""
        return self.boundaries.start_id

    def encode(self, text: str, *, allow_special: bool = False) -> list[int]:
        """Return the ids of `text`, after BOS if there are none or the tokenizer adds BOS."""
        ids = self._require_known(self.tokenizer.encode([text], allow_special=allow_special)[0])
        needs_bos = not ids or (self.boundaries.starts_windows and ids[0] != self.bos_id)
        return [self.bos_id, *ids] if needs_bos else ids

    def prepare_chat(
        self, text: str, first_token: str | int | None = None, *, allow_special: bool = False
    ) -> Prompt:
        """Encode a prompt as a user's turn. The template alone decides on BOS and white space."""
        ids = encode_user_turn(self.tokenizer, text, allow_special=allow_special)
        forced = None if first_token is None else self._find_token_id(first_token, "")
        ids = self._require_known(ids or [self.bos_id])
        return Prompt(text, ids, forced_id=forced, is_chat=True)

    def prepare_prompt(
        self, text: str, first_token: str | int | None = None, *, allow_special: bool = False
    ) -> Prompt:
        """Encode a prompt, and force `first_token` (its text or its id) to follow it.

        Tokens carry their space in front, so a lone space is rare in training and derails the
        model. A trailing space is therefore removed, and the first new token must begin with one.
        """
        literal = prompt = Prompt(text, self.encode(text, allow_special=allow_special))
        if text.endswith(" ") and len(self._word_start_ids) > 1:
            trimmed = self.encode(text[:-1], allow_special=allow_special)
            # Keep a space that a following word would not take, as in the code profile's indents.
            if trimmed == literal.ids or len(self.tokenizer.pre_tokenize(f"{text}a")[-1]) > 1:
                prompt = Prompt(text, trimmed, self._word_start_ids)
        if first_token is None:
            return prompt
        forced = self._find_token_id(first_token, prompt.healed_text)
        restores_space = forced in (prompt.healing_ids or ())
        return replace(prompt if restores_space else literal, forced_id=forced)

    def window_start(self, length: int, start: int = 0) -> int:
        """Return where the context window starts in `length` tokens, given where it last did."""
        # Positions are absolute, so a full window cannot slide. It restarts from its last half.
        return start if length - start < self.context_length else length - self.context_length // 2

    def _require_known(self, ids: list[int]) -> list[int]:
        if max(ids, default=0) >= self.embedding_rows:
            raise unknown_id_error(self.tokenizer, max(ids), self.embedding_rows)
        return ids

    def _find_token_id(self, token: str | int, healed_text: str) -> int:
        if isinstance(token, int):
            if not 0 <= token <= (max_id := len(self._token_texts) - 1):
                raise UserError(f"Ids go from 0 to {max_id}, so {token} cannot be forced.")
            return token
        unmarked = token.translate(_WHITESPACE_MARKS)
        for text in (healed_text + token, token, unmarked):
            if token and text in self._token_texts:
                return self._token_texts.index(text)
        parts = join_names([repr(part.text) for part in self.tokenizer.tokenize(unmarked)], 6)
        raise UserError(
            f"Forcing needs one token, and {token!r} is {parts or 'none'}. A word's token often "
            "begins with a space."
        )

    @cached_property
    def _token_texts(self) -> list[str]:
        tokenizer = self.tokenizer
        size = min(tokenizer.vocab_size, self.embedding_rows)
        texts = [tokenizer.token_text(i) for i in range(size)]
        if any("▁" in token.text for token in tokenizer.tokenize("a b")):
            texts = [text.replace("▁", " ") for text in texts]
        # A byte token is never used for a character that has a token of its own.
        ordinary = {text for i, text in enumerate(texts) if i not in tokenizer.fallback_bytes}
        unused = {i for i in tokenizer.fallback_bytes if tokenizer.token_text(i) in ordinary}
        return ["" if i in unused else text for i, text in enumerate(texts)]

    @cached_property
    def _word_start_ids(self) -> list[int]:
        texts = self._token_texts
        spaced = [i for i, text in enumerate(texts) if text.startswith(" ")]
        # A tokenizer that drops spaces has none in its tokens, and marks continuations instead.
        return spaced or [i for i, text in enumerate(texts) if not text.startswith("##")]


def sample_prompts(text: Corpus, count: int, seed: int = 0) -> list[str]:
    """Return up to `count` prompts from a corpus: users' first turns, or the starts of lines."""
    prompts = list[str]()
    for chunk in text.sample(_PROMPT_SAMPLE_BYTES, seed).chunks():
        asked = [
            each["content"][:_MAX_PROMPT_CHARACTERS]
            for each in chunk.turns
            if each["role"] == "user"
        ]
        lines = (line.strip() for line in chunk.text.splitlines() if line.strip())
        prompts += asked[:1] or [_START_OF_LINE.findall(line)[0] for line in lines]
    distinct = list(dict.fromkeys(prompts))
    return Random(seed).sample(distinct, min(count, len(distinct)))


def unknown_id_error(tokenizer: HFTokenizer, token_id: int, embedding_rows: int) -> UserError:
    """Return the error for a token that has no row in the model's embedding table."""
    return UserError(
        f"The tokenizer of {tokenizer.name} gives id {token_id:,}, and the model has only "
        f"{embedding_rows:,} tokens. Put the tokenizer that it was trained with beside it."
    )


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One continuation of one prompt."""

    preset: str
    prompt: str
    text: str
    """The continuation, without the prompt or a stop string."""
    ids: list[int]
    """The new ids, including those of EOS or the stop string."""
    stop_reason: str
    """`eos`, `stop` or `length`."""
    mean_log_probability: float
    """The mean over `ids`, in nats, under the model's distribution before the preset."""


@dataclass(frozen=True, kw_only=True)
class Streamed:
    """A token that has just been generated. The tokens' texts add up to the sample's."""

    id: int
    text: str
    """Whole characters only. It is empty within a character or a possible stop string."""
    probability: float


class StreamingDecoder:
    """A decoder of new ids as they arrive, in whole characters and up to a stop string.

    `tokenizers.decoders.DecodeStream` does not fit: it cannot flush its last text, it repeats a
    prompt that ends in U+FFFD, and it raises when byte-fallback tokens are invalid UTF-8.
    """

    def __init__(
        self, tokenizer: Tokenizer, prompt_ids: list[int], healed_text: str, stops: Sequence[str]
    ) -> None:
        self._tokenizer, self._healed_text, self._stops = tokenizer, healed_text, stops
        # A decoder may treat its first token differently, so new ids are decoded after a few
        # earlier ones. A character has up to four bytes, so one of four tails starts at a boundary.
        tails = [prompt_ids[-count:] for count in range(4, 8)]
        aligned = (ids for ids in tails if not self._decode(ids).startswith(_PARTIAL_CHARACTER))
        self._prefix_ids, self._pending_ids = next(aligned, tails[0]), list[int]()
        self.text, self.has_stopped, self._emitted_length = "", False, 0

    def step(self, token_id: int | None, *, is_last: bool = False) -> str:
        """Add a token (None stands for EOS), and return the text that has become safe to show."""
        self._pending_ids += [] if token_id is None else [token_id]
        prefix = self._decode(self._prefix_ids)
        both = self._decode(self._prefix_ids + self._pending_ids)
        new_text = both[len(prefix) :]
        if not both.startswith(prefix) and _PARTIAL_CHARACTER in both[: len(prefix)]:
            # One invalid byte makes ByteFallback replace its whole run, with the prefix's bytes.
            new_text = self._decode(self._pending_ids)
        if is_last or not new_text.endswith(_PARTIAL_CHARACTER):
            self._prefix_ids, self._pending_ids = self._pending_ids or self._prefix_ids, []
            self._append(new_text.rstrip(_PARTIAL_CHARACTER))
        start = self._emitted_length
        end = len(self.text) - (0 if is_last or self.has_stopped else self._partial_stop_length())
        self._emitted_length = max(start, end)
        return self.text[start:end]

    def _decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))

    def _append(self, new_text: str) -> None:
        if new_text:
            new_text, self._healed_text = new_text.removeprefix(self._healed_text), ""
        old_length, self.text = len(self.text), self.text + new_text
        offsets = [self.text.find(stop, max(0, old_length - len(stop))) for stop in self._stops]
        if matches := [offset for offset in offsets if offset >= 0]:
            self.text, self.has_stopped = self.text[: min(matches)], True

    def _partial_stop_length(self) -> int:
        """Return how many characters at the end of the text may be the start of a stop string."""
        prefixes = (stop[:length] for stop in self._stops for length in range(1, len(stop)))
        return max((len(prefix) for prefix in prefixes if self.text.endswith(prefix)), default=0)
