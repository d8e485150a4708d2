"""The before and after of a change of vocabulary. The field names are JSON keys."""

from dataclasses import dataclass
from itertools import chain
from typing import Self

from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.loading.hugging_face import HFTokenizer

MAX_UNKNOWN_SHARE, _MIN_TOKEN_CHANGE = 0.01, 0.01


def encode_all(tokenizer: HFTokenizer, text: Corpus) -> list[int]:
    """Return the ids of a whole text."""
    return list(chain.from_iterable(tokenizer.encode([chunk.text for chunk in text.chunks()])))


@dataclass(frozen=True, kw_only=True)
class BeforeAfter:
    """A comparison of the base with what is derived from it, on one held-out text."""

    domain: str
    split: str
    bytes: int
    tokens_before: int
    tokens_after: int
    unknown_before: int
    """How many of the tokens are the unknown token, which stands for lost text."""
    unknown_after: int
    context_bytes_before: int | None = None
    """How much of such text fits in the model's context."""
    context_bytes_after: int | None = None
    bits_per_byte_before: float | None = None
    """None without a causal model, in a dry run, and if the tokenizer loses text."""
    bits_per_byte_after: float | None = None
    interval_before: Interval | None = None
    interval_after: Interval | None = None
    change_interval: Interval | None = None
    """The confidence interval of after minus before, paired on the same passages."""
    bytes_per_second_before: float | None = None
    """How fast the model generates or embeds a batch of such text, on this machine."""
    bytes_per_second_after: float | None = None
    speed_change_interval: Interval | None = None
    """The confidence interval of the change in speed, as a share. A speed means little without."""
    cut_bits_per_byte_before: float | None = None
    """With phrases, the loss on the rest of a line after a prompt that ends at a random space."""
    cut_bits_per_byte_after: float | None = None
    cosine: float | None = None
    """For an encoder, the mean cosine of each text's vector to the one that the base gives it."""
    cosine_interval: Interval | None = None
    unrelated_cosine: float | None = None
    """The mean cosine between the base's vectors for two different texts."""
    neighbours_kept: float | None = None
    """The share of each text's nearest neighbours, among these texts, that stay so."""

    @classmethod
    def count(
        cls, base: HFTokenizer, tokenizer: HFTokenizer, held_out: EvalText, context: int | None
    ) -> Self:
        """Count the text's tokens, and how much of it fits in a model's `context`."""
        text = held_out.text
        before, after = encode_all(base, text), encode_all(tokenizer, text)
        if not before:
            raise UserError(
                f"{base.name} drops all of {text.name}, so there is nothing to measure."
            )
        unknown_before = sum(i == base.unknown_id for i in before)
        if unknown_before > MAX_UNKNOWN_SHARE * len(before):  # Lost text would seem to fit.
            context = None
        return cls(
            domain=text.name,
            split=held_out.split,
            bytes=text.bytes,
            tokens_before=len(before),
            tokens_after=len(after),
            unknown_before=unknown_before,
            unknown_after=sum(i == tokenizer.unknown_id for i in after),
            context_bytes_before=context and round(context * text.bytes / len(before)),
            context_bytes_after=context and round(context * text.bytes / len(after)),
        )

    @property
    def token_change(self) -> float:
        """The change in tokens as a share, which is negative if tokens are saved."""
        return self.tokens_after / self.tokens_before - 1

    @property
    def has_same_tokens(self) -> bool:
        """Whether the text's tokens changed too little to make a difference to the speed."""
        return abs(self.token_change) < _MIN_TOKEN_CHANGE

    @property
    def speed_change(self) -> float | None:
        """The change in speed as a share, if it is beyond the noise."""
        before, after = self.bytes_per_second_before, self.bytes_per_second_after
        interval = self.speed_change_interval
        if not interval or interval.low <= 0 <= interval.high:
            return None
        return after / before - 1 if before and after else None

    @property
    def loss_change(self) -> float | None:
        """The change in bits per byte as a share, which is positive if the model is worse."""
        before, after = self.bits_per_byte_before, self.bits_per_byte_after
        return after / before - 1 if before and after else None

    @property
    def quality_loss(self) -> float:
        """What the change costs, as a share, by the best measure that there is.

        An encoder's is how far its vectors moved, over the distance between unrelated texts. A
        causal model's is the rise in bits per byte. Otherwise it is the rise in tokens.
        """
        if self.cosine is not None:
            return max(1 - self.cosine, 0) / max(1 - (self.unrelated_cosine or 0), 1e-4)
        if self.loss_change is not None:
            return self.loss_change
        return self.token_change + (self.unknown_after - self.unknown_before) / self.tokens_before
