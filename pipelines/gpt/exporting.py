"""Give a GPT-2's weights as llama.cpp stores them, and check what that generates."""

from typing import Any

import gguf
import torch
from transformers.pytorch_utils import Conv1D

from pipelines.models.loading import load_model
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer

# llama.cpp approximates GELU and keeps keys and values in float16, which moves a logit this far.
_NEAR_TIE = 0.05
_GELUS = "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"


class ExportedGPT2:
    """A GPT-2 that llama.cpp can run."""

    def __init__(self, location: str, tokenizer: HFTokenizer) -> None:
        self._model: Any = load_model(location, torch.float32).cpu()
        self.config = config = self._model.config
        added = tokenizer.backend.get_added_tokens_decoder()
        is_usual = config.scale_attn_weights and not config.scale_attn_by_inverse_layer_idx
        if config.activation_function not in _GELUS or not is_usual:
            raise UserError(
                f"{tokenizer.name} has an activation or an attention scale that llama.cpp's GPT-2 "
                "lacks. --tokenizer-only exports its tokenizer."
            )
        if config.vocab_size < tokenizer.vocab_size:
            raise UserError(
                f"{tokenizer.name} has more tokens than embeddings. `check` says how to fix that."
            )
        self.special_ids = [token_id for token_id, token in added.items() if token.special]

    def add_to(self, writer: gguf.GGUFWriter) -> None:
        """Add the model's shape, and each weight once, with outputs along its rows."""
        config = self.config
        writer.add_context_length(config.n_positions)
        writer.add_embedding_length(config.n_embd)
        writer.add_feed_forward_length(config.n_inner or 4 * config.n_embd)
        writer.add_block_count(config.n_layer)
        writer.add_head_count(config.n_head)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        writer.add_file_type(gguf.LlamaFileType.ALL_F32)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
        for name, weight in self._model.named_parameters():
            module = self._model.get_submodule(name.rpartition(".")[0])
            oriented = weight.t() if isinstance(module, Conv1D) else weight
            stored_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            writer.add_tensor(str(stored_name), oriented.detach().contiguous().numpy())

    @torch.no_grad()
    def count_greedy_tokens(self, prompt: list[int], generated: list[int]) -> int | None:
        """Return how many of the `generated` ids are this model's top choice of an ordinary token.

        Return None if any of them is not even nearly tied with that.
        """
        logits = self._model(torch.tensor([prompt + generated])).logits[0, len(prompt) - 1 : -1]
        logits[:, self.special_ids] = -torch.inf
        gaps = logits.amax(1) - logits[range(len(generated)), generated]
        return int((gaps == 0).sum()) if gaps.max() < _NEAR_TIE else None
