"""What is being checked, with the work that several checks share."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.models.chat import render_example
from pipelines.models.files import (
    GENERATION_CONFIG_FILE,
    MODEL_CONFIG_FILE,
    read_model_config,
    weight_files,
)
from tokenizer_training.analysis.varied_text import EXAMPLES
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.base import Encoded
from tokenizer_training.loading.copies import roles_to_save
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import path_exists
from tokenizer_training.store.provenance import read_provenance

if TYPE_CHECKING:
    from pipelines.models.inspecting import AutoLoaded, Embeddings

_MAX_QUOTED_CHARACTERS = 40


@dataclass(frozen=True)
class Subject:
    """A tokenizer, with its model and a corpus if it has them."""

    tokenizer: HFTokenizer
    folder: str | None
    """The folder or Hub id that `AutoTokenizer` would be given."""
    is_model: bool
    corpus: Corpus | None
    uses_transformers: bool = True
    """If not, the checks go by the JSON files alone, which saves seconds of importing."""

    @cached_property
    def encoded_examples(self) -> dict[str, Encoded]:
        """The encoding of each of `EXAMPLES`, by its name."""
        chunks = [Chunk(text, True, True, False) for text in EXAMPLES.values()]
        return dict(zip(EXAMPLES, self.tokenizer.encode_chunks(chunks), strict=True))

    @cached_property
    def texts(self) -> list[str]:
        """The corpus's passages."""
        return self.corpus.passage_texts() if self.corpus else []

    @cached_property
    def encoded_texts(self) -> list[tuple[str, Encoded]]:
        """Each of the corpus's passages, with its encoding."""
        chunks = [Chunk(text, True, True, False) for text in self.texts]
        return list(zip(self.texts, self.tokenizer.encode_chunks(chunks), strict=True))

    @cached_property
    def auto_loaded(self) -> "AutoLoaded | None":
        """What `AutoTokenizer` makes of the folder, if there is one."""
        if self.folder is None or not self.uses_transformers:
            return None
        from pipelines.models.inspecting import load_with_auto_tokenizer

        return load_with_auto_tokenizer(self.folder, [*EXAMPLES.values(), *self.texts[:100]])

    @cached_property
    def roles(self) -> dict[str, str]:
        """The special tokens by their roles, which a class of `transformers` may add to."""
        if self.auto_loaded and not self.auto_loaded.error:
            return self.auto_loaded.roles
        return roles_to_save(self.tokenizer, {})

    @cached_property
    def chat(self) -> str:
        """A short rendered conversation, or nothing if there is no template that renders."""
        with suppress(UserError):
            return render_example(self.tokenizer, self.roles)
        return ""

    @cached_property
    def is_ours(self) -> bool:
        """Whether it was trained from scratch here, so that its owner can train it otherwise."""
        provenance = read_provenance(self.tokenizer.folder) if self.tokenizer.folder else None
        return provenance is not None and provenance.kind in ("tokenizer", "model")

    @cached_property
    def model_config(self) -> dict[str, Any]:
        """The model's `config.json`. The settings of a multimodal model's text part come first."""
        folder = self.folder
        # A folder without weights is loaded as a tokenizer, but may still describe a model.
        lacks_weights = folder and path_exists(folder) and not weight_files(Path(folder))
        config = read_model_config(folder) if self.is_model or lacks_weights else {}
        return config | (config.get("text_config") or {})

    @cached_property
    def model_configs(self) -> dict[str, dict[str, Any]]:
        """The files in which a model names its special ids, by their names."""
        if not self.model_config:
            return {}
        generation = read_model_config(self.folder, GENERATION_CONFIG_FILE)
        return {MODEL_CONFIG_FILE: self.model_config, GENERATION_CONFIG_FILE: generation}

    @cached_property
    def embeddings(self) -> "Embeddings | None":
        """The model's token embeddings, if its weights are safetensors with the usual names."""
        if not (self.folder and self.is_model and self.uses_transformers):
            return None
        from pipelines.models.inspecting import load_embeddings

        return load_embeddings(self.folder)

    def quote_tokens(self, ids: Iterable[int]) -> str:
        """List the first of these tokens for a message."""
        return join_names((quote(self.tokenizer.token_text(token_id)) for token_id in ids), 4)


def as_ids(value: Any) -> list[Any]:
    """Return the ids in a setting such as `eos_token_id`, which may hold one, several or none."""
    return [i for i in (value if isinstance(value, list) else [value]) if i is not None]


def is_encoding_error(error: Exception) -> bool:
    """Return whether `tokenizers` could not encode a text. It has no class of its own for that."""
    return type(error) is Exception


def quote(text: str) -> str:
    """Quote a short text for a message, with its invisible characters spelled out."""
    is_long = len(text) > _MAX_QUOTED_CHARACTERS
    return repr(text[:_MAX_QUOTED_CHARACTERS]) + ("…" if is_long else "")
