"""New ids as text, a little at a time, in whole characters and up to a stop string."""

from collections.abc import Sequence

from tokenizers import Tokenizer

_UNFINISHED = "\ufffd"
# A decoder may treat its first token differently, so new ones are decoded after a few old ones.
# Of these numbers of tokens, one starts at a whole character.
_OLD_TOKENS = range(4, 8)


class StreamingDecoder:
    def __init__(
        self, tokenizer: Tokenizer, prompt_ids: list[int], owed: str, stops: Sequence[str]
    ) -> None:
        self._tokenizer, self._owed, self._stops = tokenizer, owed, stops
        ends = [prompt_ids[-count:] for count in _OLD_TOKENS]
        whole = (ids for ids in ends if not self._decoded(ids).startswith(_UNFINISHED))
        self._old, self._new = next(whole, ends[0]), list[int]()
        self._released = 0
        self.text, self.has_stopped = "", False

    def add(self, token: int | None, *, is_last: bool = False) -> str:
        """What can now be shown, beyond what earlier calls gave."""
        self._new += [] if token is None else [token]
        fresh = self._decoded(self._old + self._new)[len(self._decoded(self._old)) :]
        if is_last or not fresh.endswith(_UNFINISHED):
            self._old, self._new = self._new or self._old, []
            self._append(fresh.rstrip(_UNFINISHED))
        end = len(self.text) - (0 if is_last or self.has_stopped else self._doubtful())
        shown, self._released = self.text[self._released : end], max(self._released, end)
        return shown

    def _decoded(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))

    def _append(self, fresh: str) -> None:
        if fresh:
            fresh, self._owed = fresh.removeprefix(self._owed), ""
        known, self.text = len(self.text), self.text + fresh
        places = [self.text.find(stop, max(0, known - len(stop))) for stop in self._stops]
        if found := [place for place in places if place >= 0]:
            self.text, self.has_stopped = self.text[: min(found)], True

    def _doubtful(self) -> int:
        """The characters at the end that may be the start of a stop string."""
        starts = (stop[:length] for stop in self._stops for length in range(1, len(stop)))
        return max((len(start) for start in starts if self.text.endswith(start)), default=0)
