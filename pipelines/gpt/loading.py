"""Loads any causal model, ours or not, and refuses one whose figures would be wrong."""

from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedModel,
)

from pipelines.gpt.machine import best_device
from pipelines.gpt.model import context_of, quietly, special_ids
from pipelines.gpt.prompts import OpenModel
from tokenizer_training.errors import UserError
from tokenizer_training.hub_errors import hub_errors_explained
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.wording import listed


def load_model(location: str) -> PreTrainedModel:
    try:
        with quietly(), hub_errors_explained(location, "model"):
            found: Any = AutoModelForCausalLM.from_pretrained(
                location,
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
            )
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise UserError(
            f"{location} cannot be loaded as a causal language model: {cause}."
        ) from None
    model, report = found
    if unfit := sorted([*report["missing_keys"], *(key[0] for key in report["mismatched_keys"])]):
        raise UserError(
            f"The weights of {location} do not fit a causal model of its config.json: "
            f"{listed(unfit, 2)} would be random."
        )
    if not getattr(model.config, "is_decoder", True) and not model.config.architectures[0].endswith(
        ("CausalLM", "LMHeadModel")
    ):
        raise UserError(
            f"{location} is not a causal language model: it sees the tokens that it should predict."
        )
    loaded: PreTrainedModel = model.to(best_device()).eval()
    return loaded


def open_for_prompts(location: str, tokenizer: HuggingFaceCodec) -> OpenModel:
    model: Any = load_model(location)
    known = model.get_input_embeddings().num_embeddings
    # What a preset leaves unset would otherwise come from the model's own defaults.
    own_ends, model.generation_config = model.generation_config.eos_token_id, GenerationConfig()
    start, ends = special_ids(model, tokenizer)
    # A chat model may name the token that ends its turn only there.
    ends += [one for one in np.ravel(own_ends or []).tolist() if one < known and one not in ends]
    return OpenModel(model, tokenizer, context_of(model), start, ends, known)


def converted_tokenizer(location: str, name: str) -> HuggingFaceCodec | None:
    """For a model that keeps its tokenizer in an older form than `tokenizer.json`."""
    try:
        with quietly():
            loaded: Any = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        backend = loaded.backend_tokenizer
    except (OSError, ValueError, AttributeError, ImportError, TypeError):
        return None
    # With no files at all, some classes make up a tokenizer of special tokens alone.
    if backend.get_vocab_size() <= len(backend.get_added_tokens_decoder()):
        return None
    roles = {role: getattr(loaded, f"{role}_token") for role in ("bos", "eos")}
    return HuggingFaceCodec.of(name, backend, roles)
