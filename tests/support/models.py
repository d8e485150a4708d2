"""Models whose behaviour is known without training."""

import numpy as np
import torch

from pipelines.gpt.gpt2 import build_gpt2
from pipelines.gpt.model_files import save_model
from tests.support.plans import plan_for
from tokenizer_training.loading.arguments import load_hf_tokenizer


def always_predicting(chances, folder):
    """A model on `bytes` that gives these probabilities after any prompt, and none to the rest."""
    codec = load_hf_tokenizer("bytes")
    model = build_gpt2(plan_for(size="nano"), codec.vocab_size, codec.role_id("eos"))
    logits = torch.full((codec.vocab_size,), -200.0)
    logits[[ord(letter) for letter in chances]] = torch.tensor(np.log([*chances.values()])).float()
    with torch.no_grad():
        model.transformer.ln_f.weight.zero_()
        model.transformer.ln_f.bias.zero_()[0] = 1
        model.transformer.wte.weight[:, 0] = logits
    save_model(model, codec, folder)
    return folder


def save_untrained(folder):
    """With weights so large that each token and position changes what comes next."""
    codec = load_hf_tokenizer("bytes")
    model = build_gpt2(plan_for(size="nano", context=16), codec.vocab_size, codec.role_id("eos"))
    with torch.no_grad():
        for weight in model.parameters():
            weight.normal_()
        model.transformer.wte.weight[-1] = 0  # So that it does not end.
    save_model(model, codec, folder)
