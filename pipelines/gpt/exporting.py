"""Give a GPT-2's weights as llama.cpp stores them, and check what that generates."""

from typing import Any

import gguf
import torch
from transformers.pytorch_utils import Conv1D

from pipelines.models.loading import load_model
from tokenizer_training.byte_alphabet import from_byte_level
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer

# llama.cpp approximates GELU and keeps keys and values in float16, which moves a logit this far.
_NEAR_TIE = 0.05
_GELUS = "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"


class ExportedGPT2:
    """A GPT-2 that llama.cpp can run."""

    def __init__(self, location: str, tokenizer: HFTokenizer) -> None:
        self._model: Any = load_model(location, torch.float32).cpu()
        self._backend, self.config = tokenizer.backend, self._model.config
        config, added = self.config, tokenizer.backend.get_added_tokens_decoder()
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
        special = [token_id for token_id, token in added.items() if token.special]
        self.hidden_ids = [*special, *range(tokenizer.vocab_size, config.vocab_size)]
        """The ids that llama.cpp prints nothing for."""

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
    def count_greedy_tokens(self, prompt: list[int], text: bytes, count: int) -> int | None:
        """Return how many of the first `count` tokens of `text` are this model's own top choice.

        Return None if any of them is not even nearly tied with that.
        """
        ids, same = [*prompt], 0
        for _ in range(count):
            logits = self._model(torch.tensor([ids])).logits[0, -1]
            logits[self.hidden_ids] = -torch.inf
            values, choices = logits.sort(descending=True)
            for rank, choice in enumerate(choices[values > values[0] - _NEAR_TIE].tolist()):
                token = from_byte_level(self._backend.id_to_token(choice) or "")
                if text.startswith(token):
                    ids, text, same = [*ids, choice], text.removeprefix(token), same + (rank == 0)
                    break
            else:
                return None
        return same
