"""Decide which tokens start and end a model's documents and windows. This imports no torch."""

import re
from dataclasses import dataclass
from typing import Any

from pipelines.models.chat import text_after_reply
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer

_END_OF_TEXT = re.compile(r"end.?of.?text|</s>|\beos\b", re.IGNORECASE)
IGNORE_INDEX = -100


@dataclass(frozen=True)
class Boundaries:
    """The tokens that a model expects around plain text."""

    start_id: int
    """The token that a document starts after."""
    end_id: int | None
    starts_windows: bool = False
    """Whether the start token comes first in every input. Such a model does badly without it."""

    def window(self, ids: list[int]) -> list[int]:
        """Return the input for ids from within a document. Any BOS takes the oldest one's place."""
        return [self.start_id, *ids[1:]] if self.starts_windows else ids


def find_boundaries(model: Any, tokenizer: HFTokenizer) -> Boundaries:
    """Return the boundaries that every command gives this model's text.

    A chat model may name the markers of its turns as BOS and EOS. A document does not start after
    those. It ends with one only if the model has no other EOS, as generation must stop there.
    """
    config = model.config.get_text_config()
    tokens = *tokenizer.special_tokens, *tokenizer.roles.values()
    special = {tokenizer.backend.token_to_id(token): token for token in tokens}

    def known(*values: int | list[int] | None) -> list[int]:
        ids = (i for value in values for i in (value if isinstance(value, list) else [value]))
        return [i for i in ids if i is not None and 0 <= i < config.vocab_size]

    bos_ids = known(getattr(config, "bos_token_id", None), model.generation_config.bos_token_id)
    eos_ids, prefix = known(getattr(config, "eos_token_id", None)), tokenizer.added_around_text[0]
    if bos_ids and set(bos_ids) <= set(eos_ids) & set(special):  # One token joins its documents.
        return Boundaries(bos_ids[0], bos_ids[0], prefix == bos_ids[:1])

    markers = tokenizer.find_special_tokens(text_after_reply(tokenizer))

    def choose(*values: int | list[int] | None) -> int | None:
        # A config often keeps its class's default id, which is an ordinary token here.
        ids = known(*values)
        return min(ids, key=lambda i: (i not in special, special.get(i) in markers), default=None)

    end_id = choose(tokenizer.role_id("eos"), eos_ids)
    if len(prefix) == 1 and known(prefix):
        return Boundaries(prefix[0], end_id, starts_windows=True)
    by_name = known(*(i for i, token in special.items() if _END_OF_TEXT.search(token)))
    if (start_id := choose(bos_ids, tokenizer.role_id("bos"), end_id, by_name)) is None:
        raise UserError(f"{tokenizer.name} has neither a BOS nor an EOS token to start text after.")
    return Boundaries(start_id, end_id)
