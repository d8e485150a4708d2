"""Build the GPT-2 that we pretrain. It is the stock model, with our initialization."""

import math
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import GPT2Config, GPT2LMHeadModel

# These are standard deviations, each times the square root of the weight's fan-in.
_EMBEDDING_STD, _BLOCK_INPUT_STD, _BLOCK_OUTPUT_STD = 0.9, 0.25, 0.1
_POSITION_TO_TOKEN_SCALE = 1.5
# This is about the attention logit of a perfect match. With much more, heads cannot move elsewhere.
_MATCH_LOGIT = 3.0
# Untied input embeddings can be long enough to outlast the first updates, and the head near zero.
_UNTIED_EMBEDDING_LENGTH, _UNTIED_HEAD_LENGTH = 3.6, 0.1
# These set how sharply heads attend 1, 2 and 3 tokens back, and to what followed the same token.
_OFFSET_GAINS, _INDUCTION_GAIN = (8.4, 4.6, 3.3), 6.7


def build_gpt2(plan: Any, vocab_size: int, eos_id: int | None, seed: int = 0) -> GPT2LMHeadModel:
    """Return an untrained GPT-2 with the shape of a plan."""
    config = GPT2Config(
        n_layer=plan.layers,
        n_head=plan.heads,
        n_embd=plan.width,
        n_positions=plan.context,
        vocab_size=vocab_size,
        bos_token_id=eos_id,
        eos_token_id=eos_id,
        tie_word_embeddings=not plan.untied_head,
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
    width, scale, is_tied = config.n_embd, config.n_embd**-0.5, config.tie_word_embeddings
    span = width if is_tied else min(width // 4, width // config.n_head)
    # Positions start as sines and then cosines, with periods from 4 tokens to 4 contexts.
    # After any `from_pretrained`, linspace no longer follows the default device.
    exponents = torch.linspace(0, 1, span // 2, device=body.wpe.weight.device)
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
    if span and not is_tied:
        _initialize_untied(model, span, waves, frequencies)


def _initialize_untied(
    model: Any, span: int, waves: torch.Tensor, frequencies: torch.Tensor
) -> None:
    """Give positions the first `span` dimensions, and start with heads that form slowly otherwise.

    Those are previous-token heads and, in a second block, an induction head, which predicts what
    followed the present token before.
    """
    body, width, length = model.transformer, model.config.n_embd, _UNTIED_EMBEDDING_LENGTH
    size, scale, tokens = width // model.config.n_head, width**-0.5, body.wte.weight
    tokens.normal_(0, length * scale)[:, :span] = 0
    body.wpe.weight.zero_()[:, : waves.size(1)] = waves * length * span**-0.5
    model.lm_head.weight.normal_(0, _UNTIED_HEAD_LENGTH * scale)
    # Each of these connects `span` dimensions of the hidden state with a head.
    position, token, previous = (
        pad(torch.eye(span, size), (0, 0, start, width - span - start))
        for start in (0, span, width - span)
    )
    first, unit = _heads(body.h[0], size), scale * size**0.25
    for offset, gain in enumerate(_OFFSET_GAINS[: len(first)]):
        queries, keys, values, outputs = first[offset]
        keys[:] = queries[:] = gain * unit * position
        for _ in range(offset + 1):
            keys[:] = _previous_token_keys(keys, frequencies)
        values.normal_(0, scale)[:span] = 0
        outputs.normal_(0, 0.6 * length * scale * size**-0.5)
    if len(body.h) > 1:
        # The first head writes the previous token where nothing else does, for the induction head.
        tokens.mul_(1.2)[:, -span:] = body.h[0].attn.c_proj.weight[:, -span:] = 0
        _, _, values, outputs = first[0]
        values[:], outputs[:] = token, 0.5 * previous
        queries, keys, values, outputs = _heads(body.h[1], size)[0]
        queries[:], keys[:] = _INDUCTION_GAIN * unit * token, _INDUCTION_GAIN * unit * previous
        values[:], outputs[:] = token, 0.7 * position
        model.lm_head.weight[:, :span] = 0.4 * tokens[:, span : 2 * span]


def _heads(block: Any, size: int) -> list[tuple[torch.Tensor, ...]]:
    """Return views of each head's query, key, value and output weights, with `size` columns."""
    matrices = *block.attn.c_attn.weight.chunk(3, dim=1), block.attn.c_proj.weight.T
    return list(zip(*(matrix.split(size, dim=1) for matrix in matrices), strict=True))


def _previous_token_keys(weights: torch.Tensor, frequencies: torch.Tensor) -> torch.Tensor:
    """Return key weights with which the query `weights` match the previous position best."""
    pairs, sin, cos = len(frequencies), frequencies.sin()[:, None], frequencies.cos()[:, None]
    sines, cosines, rest = weights[:pairs], weights[pairs : 2 * pairs], weights[2 * pairs :]
    return torch.cat([sines * cos - cosines * sin, sines * sin + cosines * cos, rest])
