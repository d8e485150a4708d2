"""A plan holds every hyperparameter of a training run, and knows what the run will cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Self, cast

import numpy as np

from pipelines.models.conversations import encode_conversation
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.loading.base import VocabTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer

NEWTON_SCHULZ_STEPS = 3
# A CPU gains nothing from larger micro-batches, and a laptop has other uses for its memory.
_MAX_CPU_ACTIVATION_BYTES = 1 << 29
_ESTIMATE_BYTES = 300_000
MAX_AUTO_CONTEXT = 512


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The device and the memory that training has."""

    device: str
    total_bytes: int
    free_bytes: int
    """The memory that is free for each process."""
    processes: int = 1
    bytes_per_frozen_weight: int = 4
    min_micro_batch_tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a run needs, apart from a seed. Its costs are those of a GPT-2 of its shape."""

    size: str
    """`custom` if the layers, heads or width are not those of a named size."""
    layers: int
    heads: int
    width: int
    context: int
    train_stride: int
    batch_size: int
    muon_learning_rate: float
    adamw_learning_rate: float
    weight_decay: float
    dropout: float
    input_noise: float
    steps: int
    untied_head: bool = False
    """Whether a new model gets an output layer of its own, and the initialization that needs it."""

    @property
    def tokens_per_step(self) -> int:
        """The tokens in one batch, over all processes."""
        return self.batch_size * self.context

    @property
    def shape(self) -> str:
        """The model's shape in words, as in "2 layers, width 128, context 64"."""
        return f"{pluralize(self.layers, 'layer')}, width {self.width}, context {self.context}"

    def without_extras(self) -> "Plan":
        """Return only the fields that every plan has, which are those that a result stores."""
        return Plan(**{field.name: getattr(self, field.name) for field in fields(Plan)})

    def embedding_parameters(self, vocab_size: int) -> int:
        """Count the parameters of the token embeddings, with those of an untied head."""
        return (1 + self.untied_head) * vocab_size * self.width

    def parameters(self, vocab_size: int) -> int:
        """Count the parameters."""
        embeddings = self.embedding_parameters(vocab_size) + self.context * self.width
        return embeddings + self.layers * (12 * self.width**2 + 13 * self.width) + 2 * self.width

    def flops_per_step(self, vocab_size: int) -> int:
        """Count the matrix products, forward and backward, with the causal half of attention."""
        matrices = self.layers * 12 * self.width**2 + vocab_size * self.width
        return 6 * (matrices + self.layers * self.width * self.context) * self.tokens_per_step

    def optimizer_flops_per_step(self) -> int:
        """Count Muon's FLOPs. A block's matrices are 1, 3, 4 and 4 times as long as wide."""
        per_block = sum(4 * length + 2 for length in (1, 3, 4, 4)) * self.width**3
        return NEWTON_SCHULZ_STEPS * self.layers * per_block

    def total_flops_per_step(self, vocab_size: int) -> int:
        """Count the model's and the optimizer's FLOPs. A step's time on a CPU follows this sum."""
        return self.flops_per_step(vocab_size) + self.optimizer_flops_per_step()

    def gradient_accumulation(self, vocab_size: int, machine: Machine) -> tuple[int, int]:
        """Return the micro-batches that each process takes in a step, and the windows in each.

        They do not depend on the free memory, which would change the rounding from run to run.
        """
        max_bytes = (
            _MAX_CPU_ACTIVATION_BYTES if machine.device == "cpu" else machine.total_bytes // 4
        )
        windows = math.ceil(self.batch_size / machine.processes)
        fitting = max(1, max_bytes // self._bytes_per_window(vocab_size))
        micro_batches = math.ceil(
            windows / max(fitting, machine.min_micro_batch_tokens // self.context)
        )
        return micro_batches, math.ceil(windows / micro_batches)

    def peak_memory_bytes(self, vocab_size: int, machine: Machine) -> int:
        """Estimate the peak memory of one process, beyond what the libraries take."""
        # There are weights, gradients, the optimizer's state and copies, and the best weights.
        weights = 7 * 4 * self.parameters(vocab_size)
        batch = 8 * 8 * self.tokens_per_step  # Its ids are copied as they are gathered and noised.
        _, windows = self.gradient_accumulation(vocab_size, machine)
        return weights + batch + windows * self._bytes_per_window(vocab_size)

    def _bytes_per_window(self, vocab_size: int) -> int:
        """The backward pass keeps each block's activations, and the logits with their gradients."""
        return 4 * self.context * (24 * self.layers * self.width + 4 * vocab_size)


@dataclass(frozen=True, kw_only=True)
class ContinuedPlan(Plan):
    """A plan that starts from trained weights of any architecture, whose costs it estimates."""

    model_parameters: int
    weights: str
    """`all`, `lora` or `new-tokens`."""
    lora_learning_rate: float
    kl_weight: float
    aligns_windows: bool = False
    """Whether a document that one window cuts short begins the next."""

    def parameters(self, vocab_size: int) -> int:
        """Return the parameters of the model, which were counted when it was loaded."""
        return self.model_parameters

    def flops_per_step(self, vocab_size: int) -> int:
        """Estimate the matrix products. Frozen weights need no gradients, which saves a third."""
        return (6 if self.weights == "all" else 4) * self.model_parameters * self.tokens_per_step

    def peak_memory_bytes(self, vocab_size: int, machine: Machine) -> int:
        """Estimate the peak memory of one process, beyond what the libraries take."""
        _, windows = self.gradient_accumulation(vocab_size, machine)
        activations = 2 * windows * self._bytes_per_window(vocab_size)  # A gated MLP keeps more.
        return weight_bytes(self.model_parameters, self.weights == "all", machine) + activations


def weight_bytes(parameters: int, trains_all: bool, machine: Machine) -> int:
    """Estimate the memory of a trained model's weights, with their copies."""
    # Training needs gradients, the optimizer's state, the best weights and the base's. Even frozen
    # weights are partly copied as they are resized and saved.
    return parameters * (32 if trains_all else 3 * machine.bytes_per_frozen_weight // 2)


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    """One point of a learning curve."""

    step: int
    loss: float
    """The mean nats per token on the training batches since the previous point."""
    validation_bits_per_byte: float | None


class TooLargeError(UserError):
    """The model is too large for the free memory, or for a ranking's budget."""


@dataclass(frozen=True, kw_only=True)
class TokenEstimate:
    """The length of the train split in one tokenizer's tokens, estimated from a sample."""

    vocab_size: int
    tokens: int
    tokens_per_byte: float
    p99_document_tokens: int = 0
    """The 99th percentile of the length of the documents that are not cut into passages."""
    repetition: float = 1
    """How often an epoch repeats the average byte. Only a mix makes this more than 1."""

    @classmethod
    def of(cls, text: Corpus, tokenizer: VocabTokenizer) -> Self:
        """Encode a sample of the text, and scale the counts up."""
        if text.shares:
            return cls._of_mix(text, text.shares, tokenizer)
        sample = text.sample(_ESTIMATE_BYTES, 0)
        chunks = list(sample.chunks())
        lengths = np.array([len(ids) for ids in tokenizer.encode([chunk.text for chunk in chunks])])
        for index, chunk in enumerate(chunks):
            if chat := encode_conversation(cast(HFTokenizer, tokenizer), chunk):
                lengths[index] = len(chat.ids)
        if not lengths.any():
            raise UserError(f"{tokenizer.name} drops all of {text.name}. Choose another tokenizer.")
        whole = lengths[[chunk.starts_document and chunk.ends_document for chunk in chunks]]
        tokens_per_byte = (int(lengths.sum()) + sample.documents) / sample.bytes
        return cls(
            vocab_size=tokenizer.vocab_size,
            tokens=round(tokens_per_byte * text.bytes),
            tokens_per_byte=tokens_per_byte,
            p99_document_tokens=math.ceil(np.quantile(whole, 0.99)) + 1 if len(whole) else 0,
        )

    @classmethod
    def _of_mix(cls, text: Corpus, shares: Sequence[float], tokenizer: VocabTokenizer) -> Self:
        sources = text.by_source()
        estimates = [cls.of(source, tokenizer) for source in sources]
        tokens_per_byte = fmean([estimate.tokens_per_byte for estimate in estimates], shares)
        repeats = [share * text.bytes / s.bytes for s, share in zip(sources, shares, strict=True)]
        return cls(
            vocab_size=tokenizer.vocab_size,
            tokens=round(tokens_per_byte * text.bytes),
            tokens_per_byte=tokens_per_byte,
            p99_document_tokens=max(estimate.fitting_document_tokens for estimate in estimates),
            repetition=fmean(repeats, shares),
        )

    @property
    def fitting_document_tokens(self) -> int:
        """The length of the documents, or 0 if they are too long for an automatic context."""
        return self.p99_document_tokens if self.p99_document_tokens <= MAX_AUTO_CONTEXT else 0

    @property
    def distinct_tokens(self) -> float:
        """The tokens that can be trained on before the average byte is repeated."""
        return self.tokens / self.repetition

    def mean_epochs(self, plan: Plan) -> float:
        """Return how often a plan sees the average byte, which is what makes a model overfit."""
        return self.epochs(plan) * self.repetition

    def epochs(self, plan: Plan) -> float:
        """Return the tokens that a plan trains on, as a multiple of the train split's."""
        return plan.steps * plan.tokens_per_step / self.tokens


def sample_for_epochs(epochs: float, train: Corpus, seed: int) -> Corpus:
    """Return the train split or, for less than an epoch, a sample with some text to spare."""
    size = 1.2 * epochs * train.bytes
    if not train.shares:
        return train.sample(max(_ESTIMATE_BYTES, round(size)), seed)
    return train.sample_each([max(_ESTIMATE_BYTES, round(s * size)) for s in train.shares], seed)


def require_memory(plan: Plan, vocab_size: int, machine: Machine) -> None:
    """Raise `TooLargeError` if the plan does not fit in the memory that is free."""
    if (needed := plan.peak_memory_bytes(vocab_size, machine)) > machine.free_bytes:
        each = " for each process" if machine.processes > 1 else ""
        remedy = "Choose a smaller --size, --context or vocabulary."
        if isinstance(plan, ContinuedPlan):
            smaller = "--weights lora" if plan.weights == "all" else "a smaller model"
            remedy = f"Choose {smaller}, or a shorter --context."
        raise TooLargeError(
            f"A model of {plan.parameters(vocab_size):,} parameters with a context of "
            f"{plan.context:,} needs about {format_bytes(needed)} of memory to train, and "
            f"{format_bytes(machine.free_bytes)} is free{each}. {remedy}"
        )


def require_stride(plan: Plan) -> None:
    """Raise if the plan's windows would leave out the tokens between them."""
    if (stride := plan.train_stride) > plan.context:
        raise UserError(
            f"--train-stride {stride} would skip tokens: the context is {plan.context}."
        )
