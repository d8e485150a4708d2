"""Keep a trained model from forgetting, by holding it to its base's predictions.

The base writes the general text itself. So nobody needs its training data, and no text that the
result is measured on was rehearsed.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel

from pipelines.models.quiet import quiet_transformers
from pipelines.training.hardware import trains_in_cpu_bf16
from pipelines.training.plan import ContinuedPlan, Plan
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
    base_model: Any
    base_vocab_size: int
    first_pieces: dict[int, int]
    """For each new token's id, the id with which the base would begin its text."""
    samples: torch.Tensor
    plan: ContinuedPlan
    micro_batch_size: int

    def __call__(self, step: int) -> None:
        penalties, waiting = divmod(step + 1, STEPS_BETWEEN_PENALTIES)
        if waiting:
            return
        rows = penalties * self.plan.batch_size + torch.arange(self.plan.batch_size)
        batch = self.samples[rows % len(self.samples)].to(self.model.device)
        for ids in batch.split(self.micro_batch_size):
            with torch.no_grad():
                logits = self._logits(self.base_model.to(ids.device), ids)
                expected = logits[..., : self.base_vocab_size].softmax(-1)
            # This is the KL divergence plus the base's entropy, which has no gradient.
            cross_entropy = -(expected * (self._as_base_tokens(ids) + 1e-30).log()).sum()
            (self.plan.kl_weight * cross_entropy / batch.numel()).backward()

    def _logits(self, model: Any, ids: torch.Tensor) -> Any:
        with torch.autocast("cpu", torch.bfloat16, trains_in_cpu_bf16(self.plan, ids.device)):
            return model(ids, attention_mask=torch.ones_like(ids), use_cache=False).logits.float()

    def _as_base_tokens(self, ids: torch.Tensor) -> Any:
        """Return the model's probabilities, with each new token's counted for its first piece."""
        probabilities = self._logits(self.model, ids).softmax(-1)
        first_pieces = ids.new_tensor([*self.first_pieces.values()])
        return probabilities[..., : self.base_vocab_size].index_add(
            -1, first_pieces, probabilities[..., [*self.first_pieces]]
        )


def write_samples(
    base_model: Any, vocab_size: int, bos_id: int, plan: Plan, seed: int, progress: Progress
) -> torch.Tensor:
    """Let the base write the samples for a plan, each half as long as a training window."""
    length = max(2, plan.context // 2)
    wanted = math.ceil(_SAMPLED_SHARE * plan.steps * plan.tokens_per_step / length)
    used = math.ceil(plan.steps / STEPS_BETWEEN_PENALTIES) * plan.batch_size
    count = min(max(wanted, _MIN_SAMPLES), used, _MAX_SAMPLES)
    base_model.generation_config = GenerationConfig(
        do_sample=True,
        top_k=0,
        max_new_tokens=length - 1,
        suppress_tokens=[*range(vocab_size, len(base_model.get_input_embeddings().weight))] or None,
    )
    torch.manual_seed(seed)
    batches: list[torch.Tensor] = []
    all_starts = torch.full((count, 1), bos_id, device=base_model.device)
    for starts in all_starts.split(_SAMPLES_PER_BATCH):
        progress(Step("Sampling general text", sum(map(len, batches)), count))
        with quiet_transformers():
            batches.append(base_model.generate(starts, attention_mask=torch.ones_like(starts)))
    return torch.cat(batches).cpu()
