"""This module defines the tokenizers that a run chooses among, and the outcome of that choice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipelines.gpt.training.options import Budget
from pipelines.outputs import OutputFolder
from pipelines.pretrain.options import PretrainRequest
from pipelines.rank.result import Ranked, RankResult
from pipelines.run.result import Confirmation
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.corpus.split import Splits
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.options import TokenizerOptions

CHOOSING_SHARE = 0.4
"""The share of the budget that choosing a tokenizer may take."""


@dataclass(frozen=True)
class RunSetup:
    """This is what each stage of a run works with."""

    splits: Splits
    options: TokenizerOptions
    request: PretrainRequest
    output: OutputFolder
    progress: Progress


@dataclass(frozen=True, eq=False)
class Candidate:
    """A candidate is a trained tokenizer, with the options that train it alone."""

    tokenizer: HFTokenizer
    options: TokenizerOptions
    profile: str | None

    @classmethod
    def of(
        cls, tokenizer: HFTokenizer, trained: TrainedTokenizer, options: TokenizerOptions
    ) -> "Candidate":
        """Describe one of the tokenizers that `options` asked for."""
        algorithm = ALGORITHMS[trained.algorithm]
        alone = replace(
            options,
            algorithm=[algorithm.name],
            vocab_size=[trained.requested_vocab_size or "auto"],
            style=options.style if options.style in algorithm.styles else None,
            standardize=options.standardize and algorithm.can_standardize,
        )
        return cls(tokenizer, alone, trained.profile)

    @property
    def name(self) -> str:
        return self.tokenizer.name

    @property
    def algorithm(self) -> str:
        return self.options.algorithm[0]

    @property
    def title(self) -> str:
        """Its algorithm's name as a sentence has it."""
        return ALGORITHMS[self.algorithm].title

    @property
    def requested_size(self) -> int | str:
        """The size that was asked for, which a small corpus may not fill."""
        return self.options.vocab_size[0]

    @property
    def is_domain_baseline(self) -> bool:
        """Whether its tokens follow from the domain, as k-mers do, and are not learned."""
        return bool(ALGORITHMS[self.algorithm].domains)

    @property
    def pre_tokenizer(self) -> str:
        """The profile or `pattern`, and any digit rule, as in `code, digits single`."""
        base = "pattern" if self.options.split_pattern else self.profile or "classic"
        return f"{base}, digits {self.options.digits}" if self.options.digits else base

    def differs_only_in_size(self, other: "Candidate") -> bool:
        """Return whether the two have the same algorithm and pre-tokenizer."""
        return (self.algorithm, self.pre_tokenizer) == (other.algorithm, other.pre_tokenizer)


def default_candidate(candidates: Sequence[Candidate]) -> Candidate:
    """Return the usual choice among the tokenizers that were asked for: the largest BPE."""
    return max(
        candidates,
        key=lambda c: (
            not c.tokenizer.is_lossy_by_design,
            c.algorithm == "bpe",
            not c.is_domain_baseline,
            c.tokenizer.vocab_size,
        ),
    )


@dataclass(frozen=True)
class Measured:
    """This is what a choice found out about one candidate."""

    candidate: Candidate
    bytes_per_token: float | None
    measured_by: str | None = None
    bits_per_byte: float | None = None
    relative_score: float | None = None
    """Its bits per byte on a scale that all the candidates share, however each was measured."""

    def with_rank(self, row: Ranked, relative_score: float) -> "Measured":
        """Replace the score with that of a ranking."""
        return Measured(
            self.candidate, self.bytes_per_token, "rank", row.bits_per_byte, relative_score
        )


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A choice names the chosen tokenizer, and says how and why it was chosen."""

    tokenizer: str
    method: str
    reason: str
    measured: dict[str, Measured]
    ranking: RankResult | None = None
    confirmations: Sequence[Confirmation] = ()
    budget: Budget | None = None
    """The budget of the model, if that is not the run's own."""
    seconds: float = 0
    """The time that choosing took out of that budget."""
