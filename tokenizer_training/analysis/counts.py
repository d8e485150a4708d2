"""Tokens and round trips over all of a text."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenizer_training.loading.protocols import Codec, Segmenter


@dataclass
class TokenCounts:
    texts: int = 0
    characters: int = 0
    tokens: int = 0
    round_trips: int = 0

    def add(self, tokenizer: Segmenter, texts: Sequence[str]) -> None:
        self.texts += len(texts)
        self.characters += sum(map(len, texts))
        if isinstance(tokenizer, Codec):
            ids = tokenizer.encode(texts)
            self.tokens += sum(map(len, ids))
            self.round_trips += sum(map(str.__eq__, tokenizer.decode(ids), texts))
        else:
            self.tokens += sum(len(tokenizer.pieces(text)) for text in texts)
            self.round_trips += sum(map(tokenizer.round_trips, texts))
