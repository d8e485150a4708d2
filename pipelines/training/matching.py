"""What a model whose vocabulary has changed should match of its base: vectors, or predictions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from rapidfuzz.distance import Indel
from torch.nn.utils.rnn import pad_sequence

from pipelines.models.boundaries import find_boundaries
from pipelines.models.conversations import encode_conversation
from pipelines.models.vectors import Embedder, text_encoder, texts_to_embed
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer

# A head may read any one state, so those count beside the pooled vector.
_STATE_WEIGHT = 0.25
_MAX_WINDOW, _CHARACTERS_PER_TOKEN = 512, 2
Rows = tuple[list[int], list[int]]
"""A text's ids for the base and for the student."""


@dataclass(frozen=True, kw_only=True)
class Objective(ABC):
    """A base, a student that has other tokens, and the text on which the two should agree."""

    base: Any
    base_tokenizer: HFTokenizer
    student: Any
    tokenizer: HFTokenizer
    old_ids: Sequence[int]
    """The base's id for each of the student's."""
    text: Corpus

    @property
    def trained(self) -> Any:
        """The part of the student that learns."""
        return self.student

    @cached_property
    def examples(self) -> list[Rows]:
        """The texts whose tokens differ. The base's output says nothing of what it cannot read."""
        unknown = self.base_tokenizer.unknown_id
        mapped = ((old, new, [self.old_ids[i] for i in new]) for old, new in self._encode())
        return [
            (old, new)
            for old, new, same in mapped
            if old != same and (unknown is None or old.count(unknown) <= same.count(unknown))
        ]

    @abstractmethod
    def loss(self, batch: Sequence[Rows]) -> torch.Tensor:
        """Return the mean loss on some examples."""

    @abstractmethod
    def _encode(self) -> Iterable[Rows]:
        """Cut the text into examples, and encode each for both models."""

    def _shared_runs(self, rows: Rows) -> list[tuple[int, int, int]]:
        """Return where each run of the same tokens starts in the two rows, and its length."""
        blocks = Indel.opcodes(rows[0], [self.old_ids[i] for i in rows[1]]).as_matching_blocks()
        return [(block.a, block.b, block.size) for block in blocks[:-1]]


@dataclass(frozen=True, kw_only=True)
class MatchVectors(Objective):
    """An encoder matches the base's vector for each text, and its states where tokens agree."""

    embedder: Embedder

    @property
    def trained(self) -> Any:
        return text_encoder(self.student)

    def loss(self, batch: Sequence[Rows]) -> torch.Tensor:
        with torch.no_grad():
            old_states, old = self.embedder.run(self.base, [rows[0] for rows in batch])
        states, new = self.embedder.run(self.student, [rows[1] for rows in batch])
        places = [
            (row, old_start + offset, start + offset)
            for row, rows in enumerate(batch)
            for old_start, start, length in self._shared_runs(rows)
            for offset in range(length)
        ]
        row, old_place, place = torch.tensor(places, dtype=torch.long).view(-1, 3).T
        distances = 1 - torch.cosine_similarity(old_states[row, old_place], states[row, place])
        return 1 - (old * new).sum(1).mean() + _STATE_WEIGHT * distances.sum() / max(1, len(row))

    def _encode(self) -> Iterable[Rows]:
        texts, tokenizers = texts_to_embed(self.text), (self.base_tokenizer, self.tokenizer)
        old, new = (self.embedder.encode(tokenizer, texts) for tokenizer in tokenizers)
        return zip(old, new, strict=True)


@dataclass(frozen=True, kw_only=True)
class MatchPredictions(Objective):
    """A trimmed causal model matches the base's predictions.

    A removed token's probability goes to its first piece. The text itself teaches the other pieces.
    """

    context: int

    def loss(self, batch: Sequence[Rows]) -> torch.Tensor:
        device = self.student.device
        old_ids, ids = (
            pad_sequence([torch.tensor(rows[side]) for rows in batch], True, -1).to(device)
            for side in (0, 1)
        )
        aligned = torch.full(ids.shape, -1)
        for places, rows in zip(aligned, batch, strict=True):
            for old_start, start, length in self._shared_runs(rows):
                back = min(1, old_start, start)  # What comes before a run also ends there in both.
                places[start - back : start + length] = torch.arange(-back, length) + old_start
        row, place = (ids[:, 1:] >= 0).nonzero(as_tuple=True)
        old_place = aligned.to(device)[row, place]
        scores = _logits(self.student, ids)[row, place].float().log_softmax(-1)
        with torch.no_grad():
            pieces = self._first_pieces
            old = _logits(self.base, old_ids)[row, old_place, : len(pieces)].float()
            targets = torch.zeros_like(scores).index_add_(1, pieces, old.softmax(-1))
            (inside,) = (old_place < 0).nonzero(as_tuple=True)
            targets[inside] = 0
            targets[inside, ids[row, place + 1][inside]] = 1
        loss: torch.Tensor = -(targets * scores).sum() / max(1, len(row))
        return loss

    def _encode(self) -> Iterator[Rows]:
        window = min(self.context, _MAX_WINDOW)
        size = _CHARACTERS_PER_TOKEN * window
        piece = re.compile(rf".{{1,{size}}}(?=\s|\Z)|.{{{size}}}", re.DOTALL)
        start = find_boundaries(self.base, self.base_tokenizer).start_id
        sides = (self.base_tokenizer, start), (self.tokenizer, self.old_ids.index(start))
        for chunk in self.text.chunks():
            old, new = (
                [chat.ids]
                if (chat := encode_conversation(tokenizer, chunk))
                else [[first, *ids] for ids in tokenizer.encode(piece.findall(chunk.text))]
                for tokenizer, first in sides
            )
            yield from ((a[:window], b[:window]) for a, b in zip(old, new, strict=True))

    @cached_property
    def _first_pieces(self) -> torch.Tensor:
        """For each of the base's ids, the one with which the student begins its text."""
        new_ids = {old: new for new, old in enumerate(self.old_ids)}

        def first_piece(old_id: int) -> int:
            token = self.base_tokenizer.backend.id_to_token(old_id) or ""
            return next((each.id for each in self.tokenizer.backend.model.tokenize(token)), 0)

        size = min(self.base_tokenizer.vocab_size, self.base.config.get_text_config().vocab_size)
        pieces = [new_ids[i] if i in new_ids else first_piece(i) for i in range(size)]
        return torch.tensor(pieces, device=self.student.device)


def _logits(model: Any, ids: torch.Tensor) -> Any:
    return model(ids.clamp(min=0), attention_mask=torch.ones_like(ids), use_cache=False).logits
