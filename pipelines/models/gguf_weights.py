"""Give a model's settings and weights as llama.cpp stores them, and check what that generates."""

from collections.abc import Iterator
from typing import Any

import gguf
import numpy as np
import torch
from numpy.typing import NDArray
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS
from transformers.pytorch_utils import Conv1D

from pipelines.models.gguf_families import FAMILIES, find_model_obstacle
from pipelines.models.on_disk import ModelOnDisk
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer

_TYPES = {
    torch.float32: (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
    torch.float16: (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    torch.bfloat16: (gguf.GGMLQuantizationType.BF16, gguf.LlamaFileType.MOSTLY_BF16),
}
# llama.cpp approximates GELU and rounds activations, which moves a logit by these shares of their
# standard deviation.
_NEAR_TIE, _HALF_PRECISION_NEAR_TIE = 0.025, 0.1
_ROPE_FACTORS = "rope_freqs.weight"


class ExportedModel:
    """A model that llama.cpp can run. Its weights are read one at a time."""

    def __init__(self, location: str, tokenizer: HFTokenizer) -> None:
        if obstacle := find_model_obstacle(location):
            raise UserError(
                f"{tokenizer.name} cannot be exported to llama.cpp, because {obstacle}. "
                "--tokenizer-only exports its tokenizer."
            )
        self._stored = ModelOnDisk(location)
        self.config = config = self._stored.config
        self._family = FAMILIES[config.model_type]
        self.architecture = self._family.architecture
        self._head_size = getattr(config, "head_dim", None) or (
            config.hidden_size // config.num_attention_heads
        )
        dtype = self._stored.read(self._stored.model.get_input_embeddings().weight).dtype
        self._dtype = dtype if dtype in _TYPES else torch.float32
        if config.vocab_size < tokenizer.vocab_size:
            raise UserError(
                f"{tokenizer.name} has more tokens than embeddings. `check` says how to fix that."
            )
        # These architectures have no sliding window there, so they agree only within it.
        window = getattr(config, "sliding_window", None)
        self.context: int = min(filter(None, [config.max_position_embeddings, window]))
        added = tokenizer.backend.get_added_tokens_decoder()
        self.special_ids = [token_id for token_id, token in added.items() if token.special]

    def add_to(self, writer: gguf.GGUFWriter) -> None:
        """Add the model's settings, and the name, shape and type of each tensor."""
        config = self.config
        inner = getattr(config, "intermediate_size", None) or config.n_inner
        writer.add_context_length(self.context)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(inner or 4 * config.hidden_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_head_count(config.num_attention_heads)
        writer.add_file_type(_TYPES[self._dtype][1])
        if rope := getattr(config, "rope_parameters", None):
            writer.add_head_count_kv(config.num_key_value_heads)
            writer.add_key_length(self._head_size)
            writer.add_value_length(self._head_size)
            writer.add_layer_norm_rms_eps(config.rms_norm_eps)
            self._add_rope(writer, rope)
        else:
            writer.add_layer_norm_eps(config.layer_norm_epsilon)
        for name, tensor in self._tensors():
            kind = _TYPES[tensor.dtype][0]
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), tensor.nbytes, kind)

    def _add_rope(self, writer: gguf.GGUFWriter, rope: dict[str, Any]) -> None:
        writer.add_rope_dimension_count(self._head_size)
        writer.add_rope_freq_base(rope["rope_theta"])
        if (kind := rope["rope_type"]) in ("linear", "yarn"):  # A tensor has Llama 3's factors.
            writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
            writer.add_rope_scaling_factor(rope["factor"])
        if kind == "yarn":
            writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])

    def arrays(self) -> Iterator[NDArray[Any]]:
        """Yield the data of each tensor that `add_to` has announced."""
        return (tensor.contiguous().view(torch.uint8).numpy() for _, tensor in self._tensors())

    def _tensors(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Yield each weight once, with outputs along its rows."""
        model, family, config = self._stored.model, self._family, self.config
        names = gguf.get_tensor_name_map(
            gguf.MODEL_ARCH[self.architecture.upper()], config.num_hidden_layers
        )
        for own_name, weight in model.named_parameters():
            name = str(names.get_name(own_name, try_suffixes=(".weight", ".bias")))
            tensor = self._stored.read(weight)
            if isinstance(model.get_submodule(own_name.rpartition(".")[0]), Conv1D):
                tensor = tensor.t()
            if family.rotates_neighbours and (".attn_q." in name or ".attn_k." in name):
                halves = tensor.unflatten(0, (-1, 2, self._head_size // 2))
                tensor = halves.transpose(1, 2).reshape(tensor.shape)
            # llama.cpp has other types only for the matrices that it multiplies by.
            if tensor.ndim == 1 or name.startswith("position") or tensor.dtype not in _TYPES:
                tensor = tensor.float()
            yield name, tensor + family.norm_offset if name.endswith("norm.weight") else tensor
        if (rope := getattr(config, "rope_parameters", {})).get("rope_type") == "llama3":
            plain = rope["rope_theta"] ** -(torch.arange(0, self._head_size, 2) / self._head_size)
            yield _ROPE_FACTORS, plain / ROPE_INIT_FUNCTIONS["llama3"](config)[0]

    def count_greedy_tokens(self, prompt: list[int], generated: list[int]) -> int | None:
        """Return how many of the `generated` ids are this model's top choice of an ordinary token.

        Return None if any of them is not even nearly tied with that.
        """
        logits = self._stored.logits(prompt + generated)[len(prompt) - 1 : -1]
        share = _NEAR_TIE if self._dtype == torch.float32 else _HALF_PRECISION_NEAR_TIE
        tolerances = share * logits.std(1)
        logits[:, self.special_ids] = -torch.inf
        gaps = logits.amax(1) - logits[range(len(generated)), generated]
        return int((gaps == 0).sum()) if (gaps <= tolerances).all() else None
