"""Build the GPT-2 that we pretrain. It is the stock model, with our initialization."""

import math
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

# These are standard deviations, each times the square root of the weight's fan-in.
_EMBEDDING_STD, _BLOCK_INPUT_STD, _BLOCK_OUTPUT_STD = 0.9, 0.25, 0.1
_POSITION_TO_TOKEN_SCALE = 1.5
# This is about the attention logit of a perfect match. With much more, heads cannot move elsewhere.
_MATCH_LOGIT = 3.0


def build_gpt2(plan: Any, vocab_size: int, eos_id: int | None, seed: int = 0) -> GPT2LMHeadModel:
    """Return an untrained GPT-2 with the `layers`, `heads`, `width` and `context` of a plan."""
    config = GPT2Config(
        n_layer=plan.layers,
        n_head=plan.heads,
        n_embd=plan.width,
        n_positions=plan.context,
        vocab_size=vocab_size,
        bos_token_id=eos_id,
        eos_token_id=eos_id,
        # The default, gelu_new, approximates this in eight kernels instead of one.
        activation_function="gelu",
        # The trainer applies its own dropout.
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
    )
    torch.manual_seed(seed)
    model = GPT2LMHeadModel(config)
    _initialize_weights(model)
    return model


@torch.no_grad()
def _initialize_weights(model: Any) -> None:
    """Make each head start out attending to the last few tokens.

    With GPT-2's own initialization, attention is even over the whole window, and a short run spends
    much of its time learning that near tokens matter most.
    """
    config, body = model.config, model.transformer
    width, scale = config.n_embd, config.n_embd**-0.5
    # Positions start as sines and then cosines, with periods from 4 tokens to 4 contexts.
    # After any `from_pretrained`, linspace no longer follows the default device.
    exponents = torch.linspace(0, 1, width // 2, device=body.wpe.weight.device)
    frequencies = math.pi / 2 * config.n_positions**-exponents
    angles = torch.arange(config.n_positions)[:, None] * frequencies
    waves = torch.cat([angles.sin(), angles.cos()], dim=1) * math.sqrt(2)
    body.wte.weight.normal_(0, _EMBEDDING_STD * scale)
    body.wpe.weight[:, : waves.size(1)] += _POSITION_TO_TOKEN_SCALE * _EMBEDDING_STD * scale * waves
    for block in body.h:
        queries, keys, values = block.attn.c_attn.weight.split(width, dim=1)
        queries.normal_(0, scale * math.sqrt(_MATCH_LOGIT / math.sqrt(width / config.n_head)))
        keys.copy_(_previous_token_keys(queries, frequencies))
        values.normal_(0, _BLOCK_INPUT_STD * scale)
        block.mlp.c_fc.weight.normal_(0, _BLOCK_INPUT_STD * scale)
        block.attn.c_proj.weight.normal_(0, _BLOCK_OUTPUT_STD * scale)
        block.mlp.c_proj.weight.normal_(0, _BLOCK_OUTPUT_STD * scale / 2)


def _previous_token_keys(weights: torch.Tensor, frequencies: torch.Tensor) -> torch.Tensor:
    """Return key weights with which the query `weights` match the previous position best."""
    pairs, sin, cos = len(frequencies), frequencies.sin()[:, None], frequencies.cos()[:, None]
    sines, cosines, rest = weights[:pairs], weights[pairs : 2 * pairs], weights[2 * pairs :]
    return torch.cat([sines * cos - cosines * sin, sines * sin + cosines * cos, rest])
