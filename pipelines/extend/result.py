"""What `extend` returns. The field names are its JSON keys."""

from dataclasses import dataclass, field

from pipelines.check.result import Finding
from pipelines.deriving.result import BeforeAfter
from pipelines.models.base_model import ModelSummary
from pipelines.reporting.results import SavedResult
from pipelines.training.result import Distillation, PretrainResult
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.editing.terms import SkippedTerm
from tokenizer_training.held_out.split import SplitSizes

EXTENDED_KINDS = MODEL_KIND, TOKENIZER_KIND = "extended model", "extended tokenizer"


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
    """None unless a causal model was trained."""
    repair: Distillation | None = None
    """How an encoder's new embeddings were trained, if they were."""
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
