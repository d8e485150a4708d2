"""Builds and saves models. They are stock `transformers` models, which need none of this."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError
from transformers import (
    GenerationConfig,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedModel,
)
from transformers.utils import logging

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.gpt.checkpoints import unwritable
from pipelines.gpt.first_weights import initialize
from pipelines.gpt.presets import generation_fields, resolve_presets
from pipelines.results.generation import Settings
from pipelines.results.models import Plan
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.training.saving import save_tokenizer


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
        with quietly():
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
def quietly() -> Iterator[None]:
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
