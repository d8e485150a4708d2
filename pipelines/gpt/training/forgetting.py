"""This module keeps a trained model from forgetting, by holding it to its base's predictions.

The base writes the general text itself. So nobody needs its training data, and no text that the
result is measured on was rehearsed.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from transformers import GenerationConfig, PreTrainedModel

from pipelines.gpt.model_files import quiet_transformers
from pipelines.gpt.training.plan import ContinuedPlan, Machine
from tokenizer_training.progress import Progress, Step

STEPS_BETWEEN_PENALTIES = 8
# Writing a token costs about as much as training on one, so the samples are few, and are reused.
_SAMPLED_SHARE, _MIN_SAMPLES, _MAX_SAMPLES, _SAMPLES_PER_BATCH = 0.025, 8, 2048, 64
# A penalty has half a step's tokens and one more forward pass.
TIME_OVERHEAD = 1 + _SAMPLED_SHARE + 0.5 * 1.4 / STEPS_BETWEEN_PENALTIES


@dataclass(frozen=True)
class KLPenalty:
    """On some steps, this adds the gradient of the KL divergence from the base to the model."""

    model: PreTrainedModel
    base: Any
    samples: torch.Tensor
    base_vocab_size: int
    plan: ContinuedPlan
    micro_batch_size: int

    @classmethod
    def prepare(
        cls,
        model: PreTrainedModel,
        base: Any,
        base_vocab_size: int,
        bos_id: int,
        plan: ContinuedPlan,
        machine: Machine,
        seed: int,
        progress: Progress,
    ) -> Self:
        """Let the base write the samples, each half as long as a training window."""
        length = max(2, plan.context // 2)
        wanted = math.ceil(_SAMPLED_SHARE * plan.steps * plan.tokens_per_step / length)
        count = min(max(wanted, _MIN_SAMPLES), _MAX_SAMPLES)
        base.generation_config = GenerationConfig(
            do_sample=True,
            top_k=0,
            max_new_tokens=length - 1,
            suppress_tokens=[*range(base_vocab_size, len(base.get_input_embeddings().weight))],
        )
        torch.manual_seed(seed)
        batches = []
        for done in range(0, count, _SAMPLES_PER_BATCH):
            progress(Step("Sampling general text", done, count))
            starts = torch.full((min(_SAMPLES_PER_BATCH, count - done), 1), bos_id).to(base.device)
            with quiet_transformers():
                batches.append(base.generate(starts, attention_mask=torch.ones_like(starts)).cpu())
        _, micro_batch_size = plan.gradient_accumulation(base_vocab_size, machine)
        return cls(model, base, torch.cat(batches), base_vocab_size, plan, micro_batch_size)

    def __call__(self, step: int) -> None:
        penalties, waiting = divmod(step + 1, STEPS_BETWEEN_PENALTIES)
        if waiting:
            return
        rows = penalties * self.plan.batch_size + torch.arange(self.plan.batch_size)
        batch = self.samples[rows % len(self.samples)].to(self.model.device)
        for ids in batch.split(self.micro_batch_size):
            with torch.no_grad():
                expected = self._log_probabilities(self.base.to(ids.device), ids)
            divergence = torch.nn.functional.kl_div(
                self._log_probabilities(self.model, ids), expected, reduction="sum", log_target=True
            )
            (self.plan.kl_weight * divergence / batch.numel()).backward()

    def _log_probabilities(self, model: Any, ids: torch.Tensor) -> Any:
        """The base knows nothing of the new tokens, so they are left out."""
        logits = model(ids, use_cache=False).logits[..., : self.base_vocab_size]
        return logits.float().log_softmax(-1)
