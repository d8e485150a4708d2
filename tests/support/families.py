"""Tiny random models of many families, each with a trap for code that derives a model from it."""

import torch
import transformers

from tests.support.bases import byte_level

ROWS = 404
IDS = {"bos_token_id": 400, "eos_token_id": 400, "pad_token_id": 403}
SMALL = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
TEXT = {**SMALL, **IDS, "num_hidden_layers": 1, "vocab_size": ROWS, "max_position_embeddings": 64}
GATED = {**TEXT, "num_key_value_heads": 2, "head_dim": 8}
VISION = {**SMALL, "num_hidden_layers": 1, "image_size": 8, "patch_size": 4}
EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
ROUTED = {**EXPERTS, "first_k_dense_replace": 0, "n_group": 1, "topk_group": 1}
SEQ2SEQ = {
    **{
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
    },
    "d_model": 16,
    "vocab_size": ROWS,
    "decoder_start_token_id": 400,
    **IDS,
}
CAUSAL = {
    "GPT2LMHeadModel": TEXT,
    "LlamaForCausalLM": GATED,
    "Qwen3ForCausalLM": {**GATED, "vocab_size": 448, "tie_word_embeddings": True},
    "PhiForCausalLM": TEXT,  # Its output layer has a bias.
    "GPTNeoXForCausalLM": TEXT,
    "MixtralForCausalLM": {**GATED, "num_local_experts": 2},  # Loading joins its experts.
    "Glm4MoeForCausalLM": {**GATED, **ROUTED},  # Its router's bias stays in float32.
    "Gemma4ForCausalLM": {  # It has a third table.
        **GATED,
        "vocab_size_per_layer_input": ROWS,
        "hidden_size_per_layer_input": 4,
        "global_head_dim": 8,
    },
    "FalconH1ForCausalLM": {  # PEFT refuses some of its layers.
        **GATED,
        "mamba_d_ssm": 16,
        "mamba_n_heads": 2,
        "mamba_d_state": 4,
        "mamba_chunk_size": 8,
    },
    "NemotronHForCausalLM": {
        **{key: value for key, value in GATED.items() if key != "num_hidden_layers"},
        "layers_block_type": ["mamba", "attention"],
        "mamba_num_heads": 4,
        "mamba_head_dim": 8,
        "ssm_state_size": 4,
        "n_groups": 1,
        "chunk_size": 8,
    },
    "Gemma3ForConditionalGeneration": {
        "text_config": GATED,
        "vision_config": VISION,
        "mm_tokens_per_image": 1,
    },
    "Mistral3ForConditionalGeneration": {
        "text_config": {**GATED, "model_type": "mistral"},
        "vision_config": {**VISION, "model_type": "pixtral", "head_dim": 8},
        "image_token_index": 401,
    },
}
OTHERS = {
    "BertForPreTraining": TEXT,
    "XLMRobertaForMaskedLM": {**TEXT, "max_position_embeddings": 500},
    "ModernBertForSequenceClassification": {**TEXT, "cls_token_id": 400, "sep_token_id": 400},
    "BartForConditionalGeneration": SEQ2SEQ,  # Its logits have a bias of their own.
    "WhisperForConditionalGeneration": {**SEQ2SEQ, "begin_suppress_tokens": None},
    "T5GemmaForConditionalGeneration": {"encoder": GATED, "decoder": GATED, "vocab_size": ROWS},
    "CLIPModel": {"text_config": TEXT, "vision_config": VISION, "projection_dim": 8},
}


def save_family(architecture, folder, **changes):
    """Save a model in bfloat16, apart from the tensors that its class keeps in float32."""
    backend = byte_level()
    backend.add_special_tokens(["<pad>"])
    roles = {"eos_token": "<|endoftext|>", "pad_token": "<pad>", "model_max_length": 64}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles).save_pretrained(folder)
    model_class = getattr(transformers, architecture)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**(CAUSAL | OTHERS)[architecture] | changes))
    model.bfloat16()
    for name, buffer in model.named_buffers():
        if "e_score_correction_bias" in name:
            buffer.data = torch.linspace(8.01, 8.04, len(buffer))
    model.save_pretrained(folder)
    return folder
