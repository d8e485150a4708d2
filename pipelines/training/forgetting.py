"""Keep a trained model from forgetting, by holding it to its base's predictions.

The base writes the general text itself, and a chat model both sides of its chats. So nobody needs
its training data, and no text or prompt that the result is measured on was rehearsed.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel

from pipelines.models.base_model import BaseModel
from pipelines.models.conversations import can_chat, encode_user_turn, start_of_user_turn
from pipelines.models.cuts import CUT_SHARE
from pipelines.models.prompts import sample_prompts
from pipelines.models.quiet import quiet_transformers
from pipelines.training.hardware import trains_in_cpu_bf16
from pipelines.training.plan import ContinuedPlan, Plan
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step

# A chat model has both chats and plain text to keep, so it is held more often.
_STEPS_BETWEEN_PENALTIES, _STEPS_BETWEEN_CHAT_PENALTIES = 8, 4
# Writing a token costs about as much as training on one, so the samples are few, and are reused.
_USES_PER_SAMPLE, _MIN_SAMPLES, _MAX_SAMPLES, _SAMPLES_PER_BATCH = 2.5, 8, 2048, 64
_PENALTY_COST = 1.4  # It has one more forward pass than a step.
# A chat is served at a low temperature. Rehearsing greedy replies made a model loop more.
_CHAT_TEMPERATURE = 0.7
# Of each eight samples of a chat model, these are plain text, and these answer the domain's text.
_CYCLE, _PLAIN_PLACES, _DOMAIN_PLACES = 8, (3, 7), (5,)
_DOMAIN_PROMPTS, _MIN_WINDOW = 256, 256


class AlignedSample(NamedTuple):
    """A text that the base wrote, in the new tokenizer's tokens and in the base's."""

    ids: torch.Tensor
    base_ids: torch.Tensor
    positions: torch.Tensor
    """For each of `ids`, the place in `base_ids` of its last piece."""
    is_written: torch.Tensor
    """For each of `ids`, whether the base wrote it, or was given it as a prompt."""


class AlignedSamples(NamedTuple):
    """The samples, with how the new tokens relate to the base's."""

    rows: list[AlignedSample]
    rows_per_penalty: int
    length: int
    base_vocab_size: int
    first_pieces: torch.Tensor
    """For each id, the one with which the base would begin its text."""
    merges: dict[int, list[int]]
    """For each id, the base's ids that would have merged with it into a new token."""


class Rehearsal:
    """What a base writes to be held to, and how often it is."""

    def __init__(self, base: BaseModel, tokenizer: HFTokenizer, train: Corpus) -> None:
        self._base, self._tokenizer, self._train = base, tokenizer, train
        self._chats = can_chat(base.tokenizer)
        self._pieces = dict(enumerate(map(list, base.new_pieces), base.tokenizer.vocab_size))
        self.interval = _STEPS_BETWEEN_CHAT_PENALTIES if self._chats else _STEPS_BETWEEN_PENALTIES

    def time_overhead(self, plan: Plan) -> float:
        """Return the factor by which writing the samples and the penalty lengthen training."""
        rows, length = self._shape(plan)
        share = rows * length / plan.tokens_per_step / self.interval
        return 1 + share * (_PENALTY_COST + 1 / _USES_PER_SAMPLE)

    def write(
        self, base_model: Any, start_id: int, plan: Plan, seed: int, progress: Progress
    ) -> AlignedSamples:
        """Let the base write the samples for a plan."""
        rows, length = self._shape(plan)
        used = math.ceil(plan.steps / self.interval) * rows
        count = min(max(math.ceil(used / _USES_PER_SAMPLE), _MIN_SAMPLES), used, _MAX_SAMPLES)
        size = min(self._base.tokenizer.vocab_size, self._base.summary.embedding_rows)
        prompts = [prompt[: length - 1] for prompt in self._prompts(start_id, count, seed)]
        torch.manual_seed(seed)
        samples = list[AlignedSample]()
        for start in range(0, count, _SAMPLES_PER_BATCH):
            progress(Step("Sampling general text", start, count))
            batch = prompts[start : start + _SAMPLES_PER_BATCH]
            written = _continue(base_model, batch, length, size)
            samples += map(self._in_new_tokens, written, map(len, batch))

        first_pieces, merges = torch.arange(self._tokenizer.vocab_size), defaultdict(list)
        ids_by_pieces = {(*pieces,): i for i, pieces in self._pieces.items()}
        for token_id, pieces in self._pieces.items():
            first_pieces[token_id] = pieces[0] if pieces else start_id
            *head, last = pieces or [0]
            if (left := head[0] if len(head) == 1 else ids_by_pieces.get((*head,))) is not None:
                merges[left].append(last)
        return AlignedSamples(
            samples, rows, length, size, first_pieces.clamp(max=size - 1), dict(merges)
        )

    def _shape(self, plan: Plan) -> tuple[int, int]:
        """Return the rows of a penalty and their length, for about half a step's tokens."""
        window = max(
            plan.context, min(_MIN_WINDOW, plan.tokens_per_step, self._base.summary.context)
        )
        length = window if self._chats else max(2, window // 2)  # A reply needs room to end.
        return math.ceil(plan.tokens_per_step / 2 / length), length

    def _prompts(self, start_id: int, count: int, seed: int) -> list[list[int]]:
        """Return how each sample begins: as a document, a user's turn, or a reply."""
        if not self._chats:
            return [[start_id]] * count
        base = self._base.tokenizer
        cycle = [start_of_user_turn(base) or [start_id]] * count
        # A corpus of conversations is there to change the replies in its domain.
        has_domain = not self._train.has_conversations
        texts = sample_prompts(self._train, _DOMAIN_PROMPTS, seed) if has_domain else []
        texts = [text for text in texts if not base.find_special_tokens(text)]
        for index in range(count):
            if index % _CYCLE in _PLAIN_PLACES:
                cycle[index] = [start_id]
            elif index % _CYCLE in _DOMAIN_PLACES and texts:
                text = texts[index // _CYCLE % len(texts)]
                cycle[index] = encode_user_turn(base, text, allow_special=False)
        return cycle

    def _in_new_tokens(self, written: list[int], prompt_length: int) -> AlignedSample:
        """Encode a sample again. The base then reads each new token's pieces, so the two align."""
        ids = written
        if self._pieces:
            # Llama's would put a space after the first token, and after each marker.
            backend = self._tokenizer.backend_without_prefix_space or self._tokenizer.backend
            backend.encode_special_tokens = False
            text = backend.decode(written[1:], skip_special_tokens=False)
            ids = [written[0], *backend.encode(text, add_special_tokens=False).ids]
        pieces = [self._pieces.get(i, [i]) or written[:1] for i in ids]
        positions = torch.tensor([*accumulate(map(len, pieces))]) - 1
        kept = int((positions < len(written)).sum())  # Invalid bytes come back longer.
        ids, base_ids, positions = ids[:kept], [*chain(*pieces[:kept])], positions[:kept]
        is_written = positions >= prompt_length
        return AlignedSample(torch.tensor(ids), torch.tensor(base_ids), positions, is_written)


@dataclass(frozen=True)
class KLPenalty:
    """On some steps, this adds the gradient of the KL divergence from the base to the model."""

    model: PreTrainedModel
    base_model: Any
    samples: AlignedSamples
    plan: ContinuedPlan
    interval: int
    micro_batch_size: int

    def __call__(self, step: int) -> None:
        penalties, waiting = divmod(step + 1, self.interval)
        if waiting:
            return
        rows, count, length, *_ = self.samples
        batch = [rows[(penalties * count + row) % len(rows)] for row in range(count)]
        for start in range(0, count, self.micro_batch_size):
            columns = zip(*batch[start : start + self.micro_batch_size], strict=True)
            padded = (pad_sequence([*column], True).to(self.model.device) for column in columns)
            (self.plan.kl_weight * self._loss(AlignedSample(*padded)) / (count * length)).backward()

    def _loss(self, batch: AlignedSample) -> Any:
        """Sum the KL divergence, plus the base's entropy, which has no gradient."""
        size, first_pieces = self.samples.base_vocab_size, self.samples.first_pieces
        first_pieces, is_written = first_pieces.to(batch.ids.device), batch.is_written[:, 1:]
        with torch.no_grad():
            logits = self._logits(self.base_model.to(batch.ids.device), batch.base_ids)
            rows, places = is_written.nonzero(as_tuple=True)
            logits = logits[rows, batch.positions[rows, places], :size].float()
            # The new tokenizer would have joined these to this token, unless a prompt ends here.
            for row, token_id in enumerate(batch.ids[rows, places].tolist()):
                if merged := self.samples.merges.get(token_id):
                    logits[row, merged] += math.log(CUT_SHARE)
        probabilities = self._logits(self.model, batch.ids)[rows, places].float().softmax(-1)
        # A new token counts for its first piece.
        new = probabilities[:, size : len(first_pieces)]
        folded = probabilities[:, :size].index_add(1, first_pieces[size:][: new.size(1)], new)
        loss = -(logits.softmax(-1) * (folded + 1e-30).log()).sum()
        # Among the tokens that begin with one piece, only the sample itself says which comes.
        targets = batch.ids[rows, places + 1, None]
        shares = probabilities.gather(1, targets) / (
            folded.gather(1, first_pieces[targets]) + 1e-30
        )
        return loss - (shares + 1e-30).log().sum()

    def _logits(self, model: Any, ids: torch.Tensor) -> Any:
        with torch.autocast("cpu", torch.bfloat16, trains_in_cpu_bf16(self.plan, ids.device)):
            return model(ids, attention_mask=torch.ones_like(ids), use_cache=False).logits


def _continue(
    model: Any, prompts: list[list[int]], length: int, vocab_size: int
) -> list[list[int]]:
    """Sample rows of one length. Their prompts are forced token by token, so none is padded."""
    forced = pad_sequence([*map(torch.tensor, prompts)], True, -1).to(model.device)
    temperatures = [[_CHAT_TEMPERATURE if len(prompt) > 1 else 1.0] for prompt in prompts]

    def follow_prompts(ids: Any, scores: Any) -> Any:
        scores = scores / scores.new_tensor(temperatures)
        scores[:, vocab_size:] = -math.inf
        if ids.size(1) < forced.size(1):
            (rows,) = (forced[:, ids.size(1)] >= 0).nonzero(as_tuple=True)
            scores[rows] = -math.inf
            scores[rows, forced[rows, ids.size(1)]] = 0
        return scores

    # It has no EOS, so a sample goes on past the end of a document or a turn.
    model.generation_config = GenerationConfig(do_sample=True, top_k=0, max_new_tokens=length - 1)
    starts, processors = forced[:, :1], LogitsProcessorList([follow_prompts])
    with quiet_transformers():
        rows = model.generate(
            starts, attention_mask=torch.ones_like(starts), logits_processor=processors
        )
    return [*rows.tolist()]
