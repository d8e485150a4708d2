"""Values from inside a model's own forward pass."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from tokenizer_training.errors import UserError

Floats = NDArray[np.float32]


class Embeddings(NamedTuple):
    table: Floats
    tokens: Floats
    positions: Floats | None
    inputs: Floats
    """What the first block is given."""


@torch.inference_mode()
def input_embeddings(model: Any, rows: list[list[int]]) -> Embeddings:
    ids, table = torch.tensor(rows, device=model.device), model.get_input_embeddings()
    outputs = model.base_model(
        ids, attention_mask=torch.ones_like(ids), output_hidden_states=True, use_cache=False
    )
    tokens, inputs = table(ids).cpu().numpy(), outputs.hidden_states[0].cpu().numpy()
    tables = [one for one in model.modules() if isinstance(one, torch.nn.Embedding)]
    # Each family of models looks its positions up in its own way, but all add them.
    adds_positions = len(tables) > 1 and tokens.shape == inputs.shape
    positions = (inputs - tokens)[0] if adds_positions else None
    return Embeddings(table.weight.detach().cpu().numpy(), tokens, positions, inputs)


@torch.inference_mode()
def attention_weights(model: Any, ids: list[int]) -> list[Floats]:
    """For each layer, the weights of each head."""
    usual = model.config._attn_implementation
    inputs = torch.tensor([ids], device=model.device)
    model.set_attn_implementation("eager")  # The fused kernels never hold the weights.
    try:
        outputs = model.base_model(
            inputs, attention_mask=torch.ones_like(inputs), output_attentions=True, use_cache=False
        )
    finally:
        model.set_attn_implementation(usual)
    layers = [one for one in getattr(outputs, "attentions", None) or () if one is not None]
    if not layers:
        raise UserError("This model has no attention weights to show. Try a GPT-2.")
    return [one[0].cpu().numpy() for one in layers]
