"""A prompt as the model should see it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pipelines.gpt.decoding.samples import EncodedPrompt
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.hugging_face import HFTokenizer

_SHOWN_WHITE_SPACE = str.maketrans("·↵→", " \n\t")


@dataclass(frozen=True)
class Prompt:
    text: str
    ids: list[int]
    spaced_ids: list[int] | None = None
    """Where the prompt's last space is not in its ids: the tokens that bring it back."""
    forced_id: int | None = None

    @property
    def owed(self) -> str:
        """What the first new token repeats of the prompt."""
        return " " if self.spaced_ids else ""

    @property
    def first_ids(self) -> list[int] | None:
        return self.spaced_ids if self.forced_id is None else [self.forced_id]

    @property
    def encoded(self) -> EncodedPrompt:
        return EncodedPrompt(text=self.text, ids=self.ids)


@dataclass(eq=False)
class LoadedModel:
    """A loaded model, with what its prompts need."""

    model: Any
    tokenizer: HFTokenizer
    context: int
    start: int
    ends: list[int]
    known_ids: int
    """A published tokenizer may have a few more tokens than its model."""

    def encode(self, text: str) -> list[int]:
        """With BOS only where the text is empty, or where the model's own tokenizer adds it."""
        (ids,) = self.tokenizer.encode([text])
        if max(ids, default=0) >= self.known_ids:
            raise unknown_id_error(self.tokenizer, max(ids), self.known_ids)
        return [self.start] * (self._adds_start or not ids) + ids

    def prompt(self, text: str, first_token: str | int | None = None) -> Prompt:
        """Tokens carry their space in front, so a lone one is rare in training, and derails.

        Such a space is taken back, and the first new token must begin with one.
        """
        whole = prompt = Prompt(text, self.encode(text))
        if text.endswith(" ") and len(self._spaced_ids) > 1:
            bare = self.encode(text[:-1])
            # Not where a word would leave the space behind, as in the code profile's indents.
            if bare == whole.ids or len(self.tokenizer.pre_tokenize(f"{text}a")[-1]) > 1:
                prompt = Prompt(text, bare, self._spaced_ids)
        if first_token is None:
            return prompt
        forced = self._token_id(first_token, prompt.owed)
        return replace(prompt if forced in (prompt.spaced_ids or ()) else whole, forced_id=forced)

    def window_start(self, length: int, start: int = 0) -> int:
        """Positions are absolute, so a full window cannot slide: it restarts from its last half."""
        return start if length - start < self.context else length - self.context // 2

    def token_text(self, token_id: int) -> str:
        return self.tokenizer.token_text(token_id)

    def _token_id(self, token: str | int, owed: str) -> int:
        if isinstance(token, int):
            if not 0 <= token < len(self._spelled):
                raise UserError(
                    f"Ids go from 0 to {len(self._spelled) - 1}, so {token} cannot be forced."
                )
            return token
        plain = token.translate(_SHOWN_WHITE_SPACE)
        for text in (owed + token, token, plain):
            if token and text in self._spelled:
                return self._spelled.index(text)
        pieces = [repr(piece.text) for piece in self.tokenizer.tokenize(plain)]
        raise UserError(
            f"Forcing needs one token, and {token!r} is {join_names(pieces, 6) or 'none'}. A word's "
            "token often begins with a space."
        )

    @cached_property
    def _spelled(self) -> list[str]:
        ids = range(min(self.tokenizer.vocab_size, self.known_ids))
        return [self.token_text(n).replace("▁", " ") for n in ids]

    @cached_property
    def _spaced_ids(self) -> list[int]:
        """A tokenizer that drops spaces has none in its tokens, and marks continuations instead."""
        spaced = [n for n, token in enumerate(self._spelled) if token.startswith(" ")]
        return spaced or [n for n, token in enumerate(self._spelled) if not token.startswith("##")]

    @cached_property
    def _adds_start(self) -> bool:
        return bool(self.tokenizer.backend.encode("").ids[:1] == [self.start])


def unknown_id_error(tokenizer: HFTokenizer, token_id: int, known: int) -> UserError:
    return UserError(
        f"The tokenizer of {tokenizer.name} gives id {token_id:,}, and the model has only "
        f"{known:,} tokens. Put the tokenizer that it was trained with beside it."
    )
