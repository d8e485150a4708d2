"""A prompt as the model should see it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pipelines.results.generation import EncodedPrompt
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.wording import listed

_SHOWN_WHITE_SPACE = str.maketrans("·↵→", " \n\t")


@dataclass(frozen=True)
class Prompt:
    text: str
    ids: list[int]
    owed: str = ""
    """White space at the prompt's end that is not in the ids, and that the first token repeats."""
    first_ids: list[int] | None = None
    """If given, the first new token is one of these."""

    @property
    def encoded(self) -> EncodedPrompt:
        return EncodedPrompt(text=self.text, ids=self.ids)


@dataclass(eq=False)
class OpenModel:
    """A loaded model, with what its prompts need."""

    model: Any
    tokenizer: HuggingFaceCodec
    context: int
    start: int
    ends: list[int]

    def encode(self, text: str) -> list[int]:
        """With BOS only where the text is empty, or where the model's own tokenizer adds it."""
        (ids,) = self.tokenizer.encode([text])
        return [self.start] * (self._adds_start or not ids) + ids

    def prompt(self, text: str, first_token: str | int | None = None) -> Prompt:
        prompt = self._healed(text) if text.endswith(" ") else Prompt(text, self.encode(text))
        if first_token is None:
            return prompt
        return replace(prompt, first_ids=[self._token_id(first_token, prompt.owed)])

    def window_start(self, length: int, start: int = 0) -> int:
        """Positions are absolute, so a full window cannot slide: it restarts from its last half."""
        return start if length - start < self.context else length - self.context // 2

    def token_text(self, token_id: int) -> str:
        return self.tokenizer.token_text(token_id)

    def _healed(self, text: str) -> Prompt:
        """Tokens carry their space in front, so a lone one is rare in training, and derails.

        It is taken back, and the first new token must begin with it.
        """
        ids = self.encode(text)
        last = self._spelled[ids[-1]]
        if not last.isspace():  # Either it ends a longer token, or the tokenizer has dropped it.
            return Prompt(text, ids, owed="" if last.endswith(" ") else " ")
        fitting = [n for n, token in enumerate(self._spelled) if token.startswith(last)]
        if len(fitting) == 1:
            return Prompt(text, ids)
        return Prompt(text, ids[:-1] or [self.start], last, fitting)

    def _token_id(self, token: str | int, owed: str) -> int:
        if isinstance(token, int):
            if not 0 <= token < len(self._spelled):
                raise UserError(f"--force: ids go from 0 to {len(self._spelled) - 1}, not {token}.")
            return token
        plain = token.translate(_SHOWN_WHITE_SPACE)
        for text in (owed + token, token, plain):
            if token and text in self._spelled:
                return self._spelled.index(text)
        pieces = [repr(piece.text) for piece in self.tokenizer.pieces(plain)]
        raise UserError(
            f"--force needs one token, and {token!r} is {listed(pieces, 6) or 'none'}. A word's "
            "token often begins with a space."
        )

    @cached_property
    def _spelled(self) -> list[str]:
        return [self.token_text(n).replace("▁", " ") for n in range(self.tokenizer.vocab_size)]

    @cached_property
    def _adds_start(self) -> bool:
        return bool(self.tokenizer.tokenizer.encode("").ids[:1] == [self.start])
