"""Starting weights with which each head already attends to the last few tokens.

From GPT-2's own start, attention is even over the whole window, and a short run spends much of its
time learning that near tokens matter most. Only values change: the model stays a stock one.
"""

import math
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from pipelines.gpt.training.plan import Plan

# Deviations, each times the square root of the inputs that a weight sums over.
_TOKENS, _INTO_BLOCK, _OUT_OF_BLOCK = 0.9, 0.25, 0.1
_POSITIONS_TO_TOKENS = 1.5
# About the attention logit of a perfect match. Much sharper, and heads cannot move elsewhere.
_MATCH = 3.0


def build_gpt2(plan: Plan, vocab_size: int, eos_id: int | None, seed: int = 0) -> GPT2LMHeadModel:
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
        # Training brings its own dropout.
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
    )
    torch.manual_seed(seed)
    model = GPT2LMHeadModel(config)
    initialize_weights(model)
    # Unset, Trainer miscounts the targets, and the loss comes out too low.
    model.loss_type = "ForCausalLM"
    return model


@torch.no_grad()
def initialize_weights(model: Any) -> None:
    config, body = model.config, model.transformer
    width, unit = config.n_embd, config.n_embd**-0.5
    # Waves from 4 tokens long to 4 contexts: sines in the first half, cosines in the second.
    # After any `from_pretrained`, linspace no longer heeds the default device.
    shares = torch.linspace(0, 1, width // 2, device=body.wpe.weight.device)
    speeds = math.pi / 2 * config.n_positions**-shares
    angles = torch.arange(config.n_positions)[:, None] * speeds
    waves = torch.cat([angles.sin(), angles.cos()], dim=1) * math.sqrt(2)
    body.wte.weight.normal_(0, _TOKENS * unit)
    body.wpe.weight[:, : waves.size(1)] += _POSITIONS_TO_TOKENS * _TOKENS * unit * waves
    for block in body.h:
        queries, keys, values = block.attn.c_attn.weight.split(width, dim=1)
        queries.normal_(0, unit * math.sqrt(_MATCH / math.sqrt(width / config.n_head)))
        keys.copy_(_one_position_on(queries, speeds))
        values.normal_(0, _INTO_BLOCK * unit)
        block.mlp.c_fc.weight.normal_(0, _INTO_BLOCK * unit)
        block.attn.c_proj.weight.normal_(0, _OUT_OF_BLOCK * unit)
        block.mlp.c_proj.weight.normal_(0, _OUT_OF_BLOCK * unit / 2)


def _one_position_on(weights: torch.Tensor, speeds: torch.Tensor) -> torch.Tensor:
    """Weights that give for the waves of a position what `weights` give for those of the next."""
    pairs, sin, cos = len(speeds), speeds.sin()[:, None], speeds.cos()[:, None]
    of_sines, of_cosines, odd = weights[:pairs], weights[pairs : 2 * pairs], weights[2 * pairs :]
    return torch.cat([of_sines * cos - of_cosines * sin, of_sines * sin + of_cosines * cos, odd])
