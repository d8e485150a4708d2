"""Derive a model from a trained one of any kind: inspect, load, add embeddings and save."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModel, AutoTokenizer, PreTrainedModel

from pipelines.models import loading
from pipelines.models.base_model import BaseModel, ModelSummary
from pipelines.models.device import explain_out_of_memory, inference_dtype, uses_bf16
from pipelines.models.quiet import explain_loading_errors, quiet_transformers
from tokenizer_training.editing.vocabulary import add_pad_token, needs_pad_token
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.copies import load_object, save_like_base
from tokenizer_training.loading.hugging_face import HFTokenizer, load_bytes
from tokenizer_training.parsing import path_exists
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import temporary_folder

_CAUSAL_ENDINGS = "CausalLM", "LMHeadModel", "ConditionalGeneration"
_TOKENIZER_ERRORS = OSError, ValueError, ImportError, TypeError, KeyError, UserError


def inspect_base(location: str, tokenizer: HFTokenizer, progress: Progress) -> BaseModel:
    """Describe a model from its configuration alone, without loading or downloading its weights."""
    with explain_loading_errors(location, "a model"):
        config = loading.load_config(location)
        dtype = str(config.dtype or torch.float32).removeprefix("torch.")
        (architecture, *_), text_config = config.architectures or [""], config.get_text_config()
        is_causal = (
            type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
            and not config.is_encoder_decoder
            and (architecture.endswith(_CAUSAL_ENDINGS) or not architecture)
        )
        model = _without_weights(config, architecture, is_causal)
    keeps_pre_tokenizer = _keeps_pre_tokenizer(config)
    tokenizer = _as_in_transformers(location, tokenizer, not keeps_pre_tokenizer)
    max_length = None if is_causal else tokenizer.max_length
    summary = ModelSummary(
        name=tokenizer.name,
        hub_id=None if path_exists(location) else location,
        architecture=type(model).__name__,
        is_causal=is_causal,
        parameters=model.num_parameters(),
        layers=getattr(text_config, "num_hidden_layers", 1),
        heads=getattr(text_config, "num_attention_heads", 1),
        width=model.get_input_embeddings().weight.size(1),
        context=max_length or loading.context_length(model),
        embedding_rows=len(model.get_input_embeddings().weight),
        parameters_per_row=sum(table[0].numel() for table in _tables(model)),
        dtype=dtype,
    )
    if is_causal and architecture.endswith("ConditionalGeneration"):
        message = (
            f"{tokenizer.name} takes more than text. It is saved as a {summary.architecture}, "
            "without its processor, and without any weights that this class does not use."
        )
        progress(Note(message))
    return BaseModel(
        location=location,
        summary=summary,
        tokenizer=_with_eos_of_model(tokenizer, text_config) if is_causal else tokenizer,
        keeps_pre_tokenizer=keeps_pre_tokenizer,
    )


def _without_weights(config: Any, architecture: str, is_causal: bool) -> Any:
    with torch.device("meta"):
        if is_causal:
            return transformers.AutoModelForCausalLM.from_config(config)
        return getattr(transformers, architecture, AutoModel.from_config)(config)


def gets_pad_token(base: BaseModel) -> bool:
    """Return whether the model needs a pad token of its own, and gives the same output with one."""
    if not needs_pad_token(base.tokenizer):
        return False
    with explain_loading_errors(base.location, "a model"):
        config = loading.load_config(base.location)
        if not base.summary.is_causal:  # It may pool by the pad id, or start its decoder with it.
            return getattr(config.get_text_config(), "pad_token_id", None) is None
        model = _without_weights(config, base.summary.architecture, is_causal=True)
    # RoBERTa and its kin count positions from the pad id.
    positions = (module for name, module in model.named_modules() if "position" in name)
    return all(getattr(module, "padding_idx", None) is None for module in positions)


def _as_in_transformers(location: str, tokenizer: HFTokenizer, is_imposed: bool) -> HFTokenizer:
    """Take the roles and settings from the tokenizer's class, and its rules if those matter.

    Llama's class puts no space after a special token, whatever an old `tokenizer.json` says, and
    chat models were tuned that way. Other classes drop rules that the model was trained with.
    """
    with suppress(*_TOKENIZER_ERRORS), quiet_transformers():
        original = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        loaded = load_object(tokenizer.name, original)
        chat = "".join(f"{token}Hello, world" for token in tokenizer.special_tokens[:5])
        ours, theirs = (
            (each.vocab_size, each.encode([chat], allow_special=True), each.backend.encode("").ids)
            for each in (tokenizer, loaded)
        )
        return replace(
            loaded,
            backend=loaded.backend if is_imposed or ours != theirs else tokenizer.backend,
            contamination=tokenizer.contamination,
            is_lossy_by_design=tokenizer.is_lossy_by_design,
        )
    return tokenizer


def _keeps_pre_tokenizer(config: Any) -> bool:
    """Tell whether `AutoTokenizer` uses a saved pre-tokenizer. For Qwen2, say, it does not."""
    with temporary_folder() as folder, suppress(*_TOKENIZER_ERRORS), quiet_transformers():
        config.save_pretrained(folder)
        save_like_base(load_bytes("bytes"), folder)
        loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return type(loaded) is transformers.PreTrainedTokenizerFast
    return False


def _with_eos_of_model(tokenizer: HFTokenizer, config: Any) -> HFTokenizer:
    """Give the tokenizer the EOS that joins documents, which some models name only in a config."""
    eos_id = getattr(config, "eos_token_id", None)
    eos_id = eos_id[0] if eos_id and isinstance(eos_id, list) else eos_id
    token = tokenizer.backend.id_to_token(eos_id) if isinstance(eos_id, int) else None
    if "eos" in tokenizer.roles or token is None:
        return tokenizer
    return replace(tokenizer, roles={**tokenizer.roles, "eos": token})


def frozen_dtype(base: BaseModel) -> torch.dtype:
    """Return the dtype of a model's frozen weights. In float16, gradients would underflow."""
    keeps_bf16 = base.summary.dtype == "bfloat16" and inference_dtype() == "auto" and uses_bf16()
    return torch.bfloat16 if keeps_bf16 else torch.float32


@explain_out_of_memory()
def load_base(base: BaseModel, progress: Progress) -> PreTrainedModel:
    """Load the model, and give it embeddings for the new tokens, if there are any."""
    if base.summary.is_causal:
        model = loading.load_model(base.location, frozen_dtype(base))
    else:
        architecture = base.summary.architecture
        model_class = getattr(transformers, architecture)
        model, unused = loading.load_weights(base.location, model_class, "a model", torch.float32)
        if unused:
            progress(Note(f"{architecture} has no use for {join_names(unused, 2)}, so they go."))
    if base.new_pieces:
        rows = base.embedding_rows(len(base.new_pieces))
        _add_embeddings(model, rows, base.tokenizer.vocab_size, base.new_pieces)
    return model


def save_derived(model: Any, tokenizer: HFTokenizer, base: BaseModel, folder: Path) -> None:
    """Save a model with its base's precision and generation settings."""
    if base.new_pieces and gets_pad_token(base):  # No text has it, so training had no use for it.
        tokenizer = _pad_with_own_token(model, tokenizer, base)
    if base.summary.is_causal:
        loading.save_presets(model, tokenizer, folder, tokenizer.role_id("pad"))
    loading.save_weights(model.to(getattr(torch, base.summary.dtype)), folder)
    save_like_base(tokenizer, folder)


def _pad_with_own_token(model: Any, tokenizer: HFTokenizer, base: BaseModel) -> HFTokenizer:
    padded = add_pad_token(tokenizer)
    if padded.vocab_size > tokenizer.vocab_size:
        rows = base.embedding_rows(padded.vocab_size - base.tokenizer.vocab_size)
        _add_embeddings(model, rows, tokenizer.vocab_size, [[]])
    generation = getattr(model, "generation_config", None)
    for config in filter(None, (model.config, model.config.get_text_config(), generation)):
        config.pad_token_id = padded.role_id("pad")
    return padded


@torch.no_grad()
def _add_embeddings(model: Any, rows: int, first_id: int, pieces: Sequence[Sequence[int]]) -> None:
    """Start each new token's rows as the mean of its pieces' rows, or of all if it has none."""
    old_rows = len(model.get_input_embeddings().weight)
    config = model.config
    says_tied = getattr(config, "tie_word_embeddings", False)
    outputs = model.get_output_embeddings()
    if says_tied and outputs and outputs.weight is not model.get_input_embeddings().weight:
        config.tie_word_embeddings = False  # Flan-T5's is wrong, and resizing would tie the two.
    model.resize_token_embeddings(rows, mean_resizing=False)
    if says_tied:
        config.tie_word_embeddings = True
    for table in _tables(model):
        # New padding would be random, and could then outscore real tokens.
        table[old_rows:] = mean = table[: min(old_rows, first_id)].mean(0)
        for token_id, ids in enumerate(pieces, first_id):
            table[token_id] = table[list(ids)].mean(0) if ids else mean


def _tables(model: Any) -> list[torch.Tensor]:
    """Return each distinct tensor with a row for every token. Tied ones count once."""
    layers = [model.get_input_embeddings(), model.get_output_embeddings()]
    return list(dict.fromkeys(p for layer in layers if layer for p in layer.parameters()))
