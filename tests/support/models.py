"""This module saves models whose behaviour is known without training."""

from dataclasses import replace

import numpy as np
import torch

from pipelines.gpt.gpt2 import build_gpt2
from pipelines.models.loading import save_model
from tests.support.plans import plan_for
from tokenizer_training.loading.arguments import load_hf_tokenizer


def always_predicting(probabilities, folder, tokenizer=None):
    """Save a model that always predicts just these tokens, with these probabilities."""
    tokenizer = tokenizer or load_hf_tokenizer("bytes")
    model = build_gpt2(plan_for(size="nano"), tokenizer.vocab_size, tokenizer.role_id("eos"))
    logits = torch.full((tokenizer.vocab_size,), -200.0)
    logits[[tokenizer.encode([text], allow_special=True)[0][0] for text in probabilities]] = (
        torch.tensor(np.log([*probabilities.values()])).float()
    )
    with torch.no_grad():
        model.transformer.ln_f.weight.zero_()
        model.transformer.ln_f.bias.zero_()[0] = 1
        model.lm_head.weight[:, 0] = logits
    save_model(model, tokenizer, folder)
    return folder


def save_untrained(folder):
    """Save a model with random weights so large that each token and position changes its output."""
    tokenizer = load_hf_tokenizer("bytes")
    plan = replace(plan_for(size="nano", context=16), untied_head=False)
    model = build_gpt2(plan, tokenizer.vocab_size, tokenizer.role_id("eos"))
    with torch.no_grad():
        for weight in model.parameters():
            weight.normal_()
        model.transformer.wte.weight[-1] = 0  # So that it does not end.
    save_model(model, tokenizer, folder)
