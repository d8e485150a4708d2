"""What `extend` returns. The field names are its JSON keys."""

from dataclasses import dataclass, field

from pipelines.check.result import Finding
from pipelines.models.base_model import ModelSummary
from pipelines.reporting.results import SavedResult
from pipelines.training.result import PretrainResult
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.editing.terms import SkippedTerm
from tokenizer_training.held_out.split import SplitSizes

EXTENDED_KINDS = MODEL_KIND, TOKENIZER_KIND = "extended model", "extended tokenizer"
_MIN_TOKEN_CHANGE = 0.01


@dataclass(frozen=True, kw_only=True)
class BeforeAfter:
    """A comparison of the base with its extension on one held-out text."""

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
    """How fast the model continues a batch of prompts from this text, on this machine."""
    bytes_per_second_after: float | None = None
    speed_change_interval: Interval | None = None
    """The confidence interval of the change in speed, as a share. A speed means little without."""
    cut_bits_per_byte_before: float | None = None
    """With phrases, the loss on the rest of a line after a prompt that ends at a random space."""
    cut_bits_per_byte_after: float | None = None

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
        """The change in speed as a share, if the tokens changed and it is beyond the noise."""
        before, after = self.bytes_per_second_before, self.bytes_per_second_after
        interval = self.speed_change_interval
        if self.has_same_tokens or not interval or interval.low <= 0 <= interval.high:
            return None
        return after / before - 1 if before and after else None

    @property
    def loss_change(self) -> float | None:
        """The change in bits per byte as a share, which is positive if the model is worse."""
        before, after = self.bits_per_byte_before, self.bits_per_byte_after
        return after / before - 1 if before and after else None


@dataclass(frozen=True)
class SavingsPoint:
    """What one number of new tokens would do to the held-out texts."""

    added: int
    tokens: int
    general_tokens: int
    parameters: int | None
    """The parameters that they add to the model, if there is one."""
    word_tokens: int | None = None
    """The domain's tokens if none of so many spanned words. None if phrases were not tried."""
    phrase_tokens: int | None = None


@dataclass(frozen=True, kw_only=True)
class RepliesChange:
    """The greedy replies of the base and of the extended model to the same prompts, as shares."""

    prompts: int
    ended_before: float
    """The replies that have some text, and then end their turn."""
    ended_after: float
    ended_change_interval: Interval | None
    looping_before: float
    looping_after: float
    looping_change_interval: Interval | None
    new_tokens_written: float
    """The new tokens among all those that the extended model wrote."""
    new_tokens_expected: float
    """The same, if its replies are encoded again. It is higher if the model spells them out."""


@dataclass(frozen=True, kw_only=True)
class ChatChange(RepliesChange):
    """The replies to general prompts, with those to prompts from the domain's held-out text."""

    domain: RepliesChange


@dataclass(frozen=True, kw_only=True)
class FreshTokenizer:
    """A new BPE for the corpus. It has the base's size, if the text is enough for that."""

    vocab_size: int
    tokens: int
    general_tokens: int


@dataclass(frozen=True, kw_only=True)
class UsefulToken:
    """A new token, with how many tokens it saves on the held-out text."""

    token: str
    id: int
    saved: int


@dataclass(frozen=True, kw_only=True)
class ListedTerms:
    """What became of the terms of `--tokens`."""

    listed: int
    whole: int
    """How many are now one token, at the start of a text and after a space."""
    skipped_terms: list[SkippedTerm]
    changes_other_words: bool
    """Whether a word that is not a term can get a new token."""
    changed_words: list[str]
    """Such words in the texts that were measured, the most frequent first."""
    changes_rules: bool
    """Whether `tokenizer.json` has other rules than the base's, besides more tokens."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ExtendResult(SavedResult):
    """What extending a tokenizer gains, whether to do it, and how it went."""

    _report = "pipelines.extend.view:REPORT"
    _main_columns = "domain tokens_before tokens_after bits_per_byte_before bits_per_byte_after"

    base: str
    base_hub_id: str | None
    corpus: SplitSizes
    dry_run: bool
    base_vocab_size: int
    added: int
    learnable: int
    """How many new tokens occur often enough to be learned, in the text that is trained on."""
    added_parameters: int | None = None
    keeps_marks: bool = False
    """Whether the pre-tokenizer was widened to keep combining marks with their letters."""
    advice: str = "extend"
    """`keep`, `extend` or `replace`."""
    reason: str = "The terms were listed."
    curve: list[SavingsPoint] = field(default_factory=list)
    fresh: FreshTokenizer | None = None
    """None with `--tokens`, which also has no curve."""
    useful_tokens: list[UsefulToken]
    results: list[BeforeAfter]
    """The domain's held-out text comes first, and then the general text."""
    model: ModelSummary | None
    """The base model. It is None if only a tokenizer was extended."""
    license: dict[str, str] = field(default_factory=dict)
    """The licence fields of the base's card, which the new card repeats."""
    training: PretrainResult | None = None
    """None if the new embeddings were only initialized."""
    findings: list[Finding] = field(default_factory=list)
    """What `check` says of the result, against its base and alone. A dry run has none."""
    terms: ListedTerms | None = None
    phrases: bool = False
    """Whether the new tokens may span words."""
    repair_seconds: float | None = None
    """In a dry run, about how long this machine would train to get back to the base's quality."""
    chat: ChatChange | None = None
    """None unless the model has a chat template, and was measured."""
    awaits_measuring: bool = False
    """Whether the model is saved, but `results` has no scores yet."""

    @property
    def has_corpus(self) -> bool:
        """Whether it was given text of the domain, and not only a list of terms."""
        return self.results[0].split != "all"
