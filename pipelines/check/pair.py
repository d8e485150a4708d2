"""Two tokenizers or models to compare, loaded as their users load them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pipelines.check.subject import Subject
from pipelines.models.auto_tokenizer import load_auto_tokenizer
from pipelines.models.chat import render_example
from tokenizer_training.analysis.varied_text import EXAMPLES
from tokenizer_training.errors import UserError
from tokenizer_training.loading.copies import save_like_base
from tokenizer_training.store.folders import temporary_folder

if TYPE_CHECKING:
    from pipelines.models.snapshot import Snapshot

# A short text seldom has a new token, which could hide any other difference in it.
_MAX_TEXT_CHARACTERS, _MAX_TEXTS = 200, 5000
_SPELLED_TOKENS, _MODEL_TEXTS, _MAX_MODEL_TOKENS = 50, 8, 32


class Change(NamedTuple):
    """One difference between the two. Its phrase is part of a sentence."""

    status: str
    phrase: str
    example: str = ""
    token_ids: Sequence[int] = ()
    is_consequence: bool = False
    """Whether it only follows from another change, and so stays out of the verdict."""


@dataclass(frozen=True)
class Side:
    """One of the two, with what `AutoTokenizer` makes of it."""

    subject: Subject
    auto: Any

    @classmethod
    def load(cls, subject: Subject) -> "Side":
        """Load a subject. A single file or an object is first saved as a folder."""
        with temporary_folder() as folder:
            if not subject.folder:
                save_like_base(subject.tokenizer, folder)
            auto = load_auto_tokenizer(subject.folder or str(folder))
        if getattr(model := auto.backend_tokenizer.model, "dropout", None):
            model.dropout = None  # No two encodings would agree.
        return cls(subject, auto)

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each token."""
        return dict(self.auto.get_vocab())

    @cached_property
    def tokens(self) -> dict[int, str]:
        """The token of each id."""
        return {token_id: token for token, token_id in self.ids.items()}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids that a model would be given."""
        return list(self.auto(list(texts), verbose=False)["input_ids"])

    def to_tokens(self, ids: Sequence[int]) -> list[str]:
        """Return the tokens of these ids, which can be compared even if the ids have moved."""
        return [self.tokens.get(token_id, f"id {token_id}") for token_id in ids]


class Encodings(NamedTuple):
    """A text with its ids on both sides."""

    text: str
    old: list[int]
    new: list[int]


@dataclass(frozen=True)
class Pair:
    """The old and the new one, with the work that several checks share."""

    old: Side
    new: Side
    is_trained: bool
    """Whether the new model is known to have been trained further."""
    old_ids: Sequence[int] | None = None
    """The old id that each new one should have, if it is known to have been trimmed."""
    errors: dict[str, str] = field(default_factory=dict)
    """Why the `old` or the `new` model cannot be loaded."""

    @cached_property
    def added(self) -> set[str]:
        """The tokens that only the new one has."""
        return self.new.ids.keys() - self.old.ids.keys()

    @cached_property
    def removed(self) -> set[str]:
        """The tokens that only the old one has."""
        return self.old.ids.keys() - self.new.ids.keys()

    @cached_property
    def kept(self) -> list[tuple[int, int]]:
        """The old and the new id of each token that both have."""
        new_ids = self.new.ids
        return sorted((i, new_ids[token]) for token, i in self.old.ids.items() if token in new_ids)

    @property
    def backends(self) -> tuple[Any, Any]:
        """The old and the new tokenizer, as `transformers` has set them up."""
        return self.old.auto.backend_tokenizer, self.new.auto.backend_tokenizer

    @cached_property
    def corpus(self) -> list[Encodings]:
        """The lines of the corpus."""
        lines = (line for text in self.old.subject.texts for line in text.splitlines())
        texts = [line[:_MAX_TEXT_CHARACTERS] for line in lines if line.strip()]
        return self._encode(texts[:: 1 + len(texts) // _MAX_TEXTS])

    @cached_property
    def encodings(self) -> list[Encodings]:
        """Those lines, texts of many kinds, a chat, and texts that spell the added tokens."""
        return [*self.corpus, *self._encode([*self._examples()])]

    def _examples(self) -> Iterator[str]:
        yield from EXAMPLES.values()
        added = [token.content for token in self.old.auto.added_tokens_decoder.values()]
        for token in dict.fromkeys([*added[:_SPELLED_TOKENS], *added[-_SPELLED_TOKENS:]]):
            yield from (f"a{token}a", f"a {token} a")
        with suppress(UserError):  # It has no template, or one that the other checks report.
            yield render_example(self.old.subject.tokenizer, self.old.subject.tokenizer.roles)

    def _encode(self, texts: list[str]) -> list[Encodings]:
        if not texts:
            return []
        return [*map(Encodings, texts, self.old.encode(texts), self.new.encode(texts))]

    def has_same_tokens(self, row: Encodings) -> bool:
        """Return whether both cut the text into the same tokens, whatever their ids."""
        return self.old.to_tokens(row.old) == self.new.to_tokens(row.new)

    @cached_property
    def model_texts(self) -> list[Encodings]:
        """A few short texts whose tokens are the same, spread over all of them."""
        lengths = map(self.old.subject.model_config.get, ("n_positions", "max_position_embeddings"))
        limit = min([_MAX_MODEL_TOKENS, *filter(None, lengths)])
        same = [
            row for row in self.encodings if 1 < len(row.old) <= limit and self.has_same_tokens(row)
        ]
        return same[:: 1 + len(same) // _MODEL_TEXTS]

    @cached_property
    def in_float32(self) -> bool:
        """Whether the models are run at full precision, and not at their own."""
        from pipelines.models.snapshot import fits_in_float32

        return fits_in_float32(str(self.old.subject.folder))

    @cached_property
    def models(self) -> "tuple[Snapshot, Snapshot] | None":
        """What the two models do, if both are models and can be loaded."""
        if not (self.old.subject.is_model and self.new.subject.is_model):
            return None
        from pipelines.models.snapshot import take_snapshot

        snapshots, texts = [], [row.text for row in self.model_texts]
        for name in ("old", "new"):
            rows = [getattr(row, name) for row in self.model_texts]
            try:
                folder = getattr(self, name).subject.folder
                snapshots.append(take_snapshot(folder, texts, rows, self.in_float32))
            except UserError as error:
                self.errors[name] = str(error)
                return None
        return snapshots[0], snapshots[1]
