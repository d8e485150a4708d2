"""Builds, saves and loads models. They are stock `transformers` models, which need none of this."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedModel,
)
from transformers.utils import logging

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.gpt.checkpoints import unwritable
from pipelines.gpt.first_weights import initialize
from pipelines.gpt.machine import best_device
from pipelines.gpt.presets import generation_fields, resolve_presets
from pipelines.gpt.prompts import OpenModel
from pipelines.results.generation import Settings
from pipelines.results.models import Plan
from tokenizer_training.errors import UserError
from tokenizer_training.hub_errors import hub_errors_explained
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.training.saving import save_tokenizer
from tokenizer_training.wording import listed


def build_model(plan: Plan, vocab_size: int, end_id: int | None, seed: int = 0) -> GPT2LMHeadModel:
    config = GPT2Config(
        n_layer=plan.layers,
        n_head=plan.heads,
        n_embd=plan.width,
        n_positions=plan.context,
        vocab_size=vocab_size,
        bos_token_id=end_id,
        eos_token_id=end_id,
        # The default, gelu_new, approximates this in eight kernels instead of one.
        activation_function="gelu",
        # Training brings its own dropout.
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
    )
    torch.manual_seed(seed)
    model = GPT2LMHeadModel(config)
    initialize(model)
    # Unset, Trainer miscounts the targets, and the loss comes out too low.
    model.loss_type = "ForCausalLM"
    return model


def preset_config(
    settings: Settings, start: int | None, ends: list[int], new_tokens: int
) -> GenerationConfig:
    return GenerationConfig(
        **generation_fields(settings),
        bos_token_id=start,
        eos_token_id=ends[0] if len(ends) == 1 else ends or None,
        pad_token_id=next(iter(ends), start),
        max_new_tokens=new_tokens,
    )


def save_model(model: GPT2LMHeadModel, tokenizer: HuggingFaceCodec, folder: Path) -> None:
    """With its tokenizer and every preset."""
    context, (start, ends) = context_of(model), special_ids(model, tokenizer)
    # `pipeline` asks for 256 new tokens unless the model names a length, and crashes past its
    # context.
    presets = {
        one.preset: preset_config(one, start, ends, context // 2)
        for one in resolve_presets(list(load_presets()))
    }
    model.generation_config = presets[DEFAULT_PRESET]
    model.config.use_cache = True  # Trainer turns it off.
    try:
        with _quietly():
            model.eval().save_pretrained(folder)
    except SafetensorError as error:
        raise unwritable(folder.parent.parent, error) from None
    for name, preset in presets.items():
        preset.save_pretrained(folder, config_file_name=f"{name}.json")
    roles = tokenizer.roles | {"bos": tokenizer.roles["eos"]}
    save_tokenizer(
        folder,
        tokenizer.tokenizer.to_str(pretty=True),
        roles,
        tokenizer.other_special_tokens,
        context,
    )


def load_model(location: str) -> PreTrainedModel:
    try:
        with _quietly(), hub_errors_explained(location, "model"):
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
        with _quietly():
            loaded: Any = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
        backend = loaded.backend_tokenizer
    except (OSError, ValueError, AttributeError, ImportError, TypeError):
        return None
    # With no files at all, some classes make up a tokenizer of special tokens alone.
    if backend.get_vocab_size() <= len(backend.get_added_tokens_decoder()):
        return None
    roles = {role: getattr(loaded, f"{role}_token") for role in ("bos", "eos")}
    return HuggingFaceCodec.of(name, backend, roles)


def context_of(model: PreTrainedModel) -> int:
    # Recurrent models have no limit of their own.
    return int(getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1024)


def special_ids(model: PreTrainedModel, tokenizer: HuggingFaceCodec) -> tuple[int, list[int]]:
    """The token that a document starts after, and those that end one."""
    config = model.config.get_text_config()

    def known(named: int | list[int] | None) -> list[int]:
        # A config often keeps GPT-2's 50256 beside a smaller vocabulary.
        ids = [named] if isinstance(named, int) else named or []
        return [one for one in ids if 0 <= one < config.vocab_size]

    starts, ends = (
        known(getattr(config, f"{role}_token_id", None)) or known(tokenizer.role_id(role))
        for role in ("bos", "eos")
    )
    if not starts and not ends:
        raise UserError(f"{tokenizer.name} has neither a BOS nor an EOS token to start text after.")
    return (starts or ends)[0], ends


@contextmanager
def _quietly() -> Iterator[None]:
    """Stages print nothing."""
    were_on = logging.is_progress_bar_enabled()
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # The report on unfit weights becomes our own message.
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if were_on:
            logging.enable_progress_bar()
