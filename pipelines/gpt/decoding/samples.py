"""This module defines a generated sample, and decodes its text one token at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer

_PARTIAL_CHARACTER = "\ufffd"


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A `Sample` is one continuation of one prompt."""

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
    """This is a token that has just been generated. The tokens' texts add up to the sample's."""

    id: int
    text: str
    """Whole characters only. It is empty within a character or a possible stop string."""
    probability: float


class StreamingDecoder:
    """This decodes new ids as they arrive, in whole characters and up to a stop string.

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
