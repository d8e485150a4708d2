"""Turn texts into vectors with an encoder, an embedding model or a model's encoding half."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from pipelines.models import files
from pipelines.models.base_model import BaseModel
from pipelines.models.device import best_device, explain_out_of_memory
from pipelines.models.quiet import quiet_transformers
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress

_MAX_TOKENS, _TOKENS_PER_BATCH = 512, 1024


def text_encoder(model: Any) -> Any:
    """Return the part of a model that turns ids into hidden states."""
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    return getattr(model.base_model, "text_model", model.base_model)


def can_embed(model: Any) -> bool:
    """Return whether a model gives hidden states for text alone, which Whisper's encoder cannot."""
    try:
        return Embedder(1).embed(model, [[0, 1]]).ndim == 2
    except (ValueError, TypeError, AttributeError, IndexError, RuntimeError):
        return False


def texts_to_embed(corpus: Corpus) -> list[str]:
    """Return each distinct short document, and each line of the long ones."""
    texts = list[str]()
    for chunk in corpus.chunks():
        is_whole = chunk.starts_document and chunk.ends_document and len(chunk.text) < 2000
        texts += [chunk.text] if is_whole else chunk.text.splitlines()
    return [*dict.fromkeys(filter(None, map(str.strip, texts)))]


@dataclass(frozen=True)
class Embedder:
    """How a base and the models derived from it make a text's vector."""

    max_tokens: int
    pooling: Sequence[Any] = ()
    """The modules of sentence-transformers after the first. Without them, states are averaged."""
    prompt: str = ""

    @classmethod
    def of(cls, base: BaseModel, progress: Progress) -> Self:
        """Follow the base's sentence-transformers modules, if it has any that can be loaded."""
        # RoBERTa's first two positions are not for tokens.
        max_tokens = min(base.summary.context - 2, _MAX_TOKENS)
        if not files.is_sentence_transformer(base.location):
            return cls(max_tokens)
        try:
            with quiet_transformers(), warnings.catch_warnings(action="ignore"):
                from sentence_transformers import SentenceTransformer

                model: Any = SentenceTransformer(base.location, device="cpu")
        except (ImportError, OSError, ValueError):
            message = (
                f"The modules of {base.summary.name} need the embeddings extra, or are code of "
                "their own, which is never run. Its vectors are measured as mean hidden states."
            )
            progress(Note(message))
            return cls(max_tokens)
        pooling = [each.float().to(best_device()).requires_grad_(False) for each in [*model][1:]]
        prompt = model.prompts.get(model.default_prompt_name, "")
        return cls(min(model.max_seq_length or max_tokens, _MAX_TOKENS), pooling, prompt)

    def encode(self, tokenizer: HFTokenizer, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids that the model is given for each text."""
        before, after = tokenizer.added_around_text
        room = self.max_tokens - len(before) - len(after)
        rows = tokenizer.encode([self.prompt + text for text in texts])
        return [[*before, *ids[:room], *after] or [0] for ids in rows]

    def run(self, model: Any, rows: Sequence[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the last hidden states of a batch, padded on the right, and its unit vectors."""
        ids = pad_sequence([torch.tensor(row) for row in rows], True, -1).to(model.device)
        mask = (ids >= 0).long()
        with quiet_transformers():
            states = text_encoder(model)(input_ids=ids.clamp(min=0), attention_mask=mask)[0].float()
        features = {"token_embeddings": states, "attention_mask": mask}
        for module in self.pooling:
            features = module(features)
        vectors = features.get("sentence_embedding", (states * mask[..., None]).sum(1))
        return states, torch.nn.functional.normalize(vectors.float(), dim=-1)

    @torch.no_grad()
    @explain_out_of_memory()
    def embed(self, model: Any, rows: Sequence[list[int]]) -> NDArray[np.float32]:
        """Return the unit vector of each row."""
        waiting = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        vectors: dict[int, NDArray[np.float32]] = {}
        while waiting:
            size = max(1, _TOKENS_PER_BATCH // len(rows[waiting[-1]]))
            waiting, batch = waiting[:-size], waiting[-size:]
            _, found = self.run(model, [rows[index] for index in batch])
            vectors.update(zip(batch, found.cpu().numpy(), strict=True))
        return np.array([vectors[index] for index in range(len(rows))])
