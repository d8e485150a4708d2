"""Read embeddings and attention weights from a model's own forward pass."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pipelines.models.device import explain_out_of_memory
from tokenizer_training.errors import UserError

Floats = NDArray[np.float32]


@torch.inference_mode()
@explain_out_of_memory()
def embed(model: Any, rows: list[list[int]]) -> tuple[Floats, Floats, Floats | None, Floats]:
    """Return the embedding table, then the token, position and summed embeddings of `rows`."""
    ids, table = torch.tensor(rows, device=model.device), model.get_input_embeddings()
    outputs = model.base_model(
        ids, attention_mask=torch.ones_like(ids), output_hidden_states=True, use_cache=False
    )
    tokens, inputs = _as_array(table(ids)), _as_array(outputs.hidden_states[0])
    table_count = sum(isinstance(module, torch.nn.Embedding) for module in model.modules())
    # Each family of models looks its positions up in its own way, but all of them add them.
    positions = (inputs - tokens)[0] if table_count > 1 and tokens.shape == inputs.shape else None
    return _as_array(table.weight), tokens, positions, inputs


@torch.inference_mode()
@explain_out_of_memory()
def attention_weights(model: Any, ids: list[int]) -> list[Floats]:
    """Return each layer's attention weights, shaped (heads, queries, keys)."""
    implementation = model.config._attn_implementation
    inputs = torch.tensor([ids], device=model.device)
    model.set_attn_implementation("eager")  # The fused kernels never hold the weights.
    try:
        outputs = model.base_model(
            inputs, attention_mask=torch.ones_like(inputs), output_attentions=True, use_cache=False
        )
    finally:
        model.set_attn_implementation(implementation)
    layers = [layer for layer in getattr(outputs, "attentions", None) or () if layer is not None]
    if not layers:
        raise UserError("This model has no attention weights to show. Try a GPT-2.")
    return [_as_array(layer[0]) for layer in layers]


def _as_array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().cpu().float().numpy()  # NumPy has no bf16.
