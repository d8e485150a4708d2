"""The tokenizers that a run chooses among, and the others that a search may try."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.outputs import TOKENIZERS_FOLDER, OutputFolder
from pipelines.train_tokenizers.result import TrainedTokenizer
from pipelines.training.options import Budget, TrainingConfig
from pipelines.training.plan import Plan
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.held_out.split import Splits
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress
from tokenizer_training.runtimes.portability import RUNTIMES
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.profiles import (
    DETECTION_BYTES,
    DIGIT_RULES,
    has_many_digits,
    has_marks,
    suitable_profiles,
)

CHOOSING_SHARE = 0.4
"""The share of the budget that choosing a tokenizer may take."""
# The first merges change the most, so the steps above the bytes are smaller than doublings.
_SMALL_SIZES = 320, 384
_MAX_MULTIPLE_OF_AUTO, _MAX_VOCAB_SIZE = 4, 65_536
# Unigram is slow to train, and a change of size seldom reverses a wider gap than this.
_MAX_ALGORITHM_GAP = 0.01


@dataclass(frozen=True)
class RunSetup:
    """This is what each stage of a run works with."""

    splits: Splits
    options: TokenizerOptions
    config: TrainingConfig
    output: OutputFolder
    progress: Progress

    @property
    def tokenizers_output(self) -> OutputFolder:
        """The folder of the run's tokenizers."""
        return self.output.child(TOKENIZERS_FOLDER, "tokenizers")

    @property
    def search_folder(self) -> Path:
        """The folder in which a search keeps its tokenizers, scores and plans."""
        return self.output.work / "search"

    @property
    def final_budget(self) -> Budget:
        """What choosing leaves for the model. Only a budget in minutes is shared."""
        if minutes := self.config.budget.minutes:
            return Budget(minutes=round((1 - CHOOSING_SHARE) * minutes, 6))
        return self.config.budget

    def stored_plan(self, candidates: Sequence["Candidate"], make: Callable[[], Plan]) -> Plan:
        """Make a plan once. One in minutes depends on the clock, and a resumed run must agree."""
        text = self.splits.train.sources, self.splits.settings
        key = fingerprint(text, self.config.settings, [c.tokenizer.fingerprint for c in candidates])
        return cached_result(self.search_folder / f"plan-{key}.json", key, Plan, make)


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


def other_sizes(
    requested: Sequence[Candidate], default: Candidate, options: TokenizerOptions
) -> list[TokenizerOptions]:
    """Return the default algorithm and the domain's baselines at each size from bytes upward."""
    sizes = options.vocab_size
    if sizes == ("auto",):
        auto = max(
            (c.requested_size for c in requested if isinstance(c.requested_size, int)), default=0
        )
        smallest = len(BYTE_ALPHABET) + len(default.tokenizer.special_tokens)
        largest = min(_MAX_MULTIPLE_OF_AUTO * auto, _MAX_VOCAB_SIZE)
        ladder = [*_SMALL_SIZES, *(2**power for power in range(9, largest.bit_length()))]
        sizes = (smallest, *(size for size in ladder if size > smallest))
    baselines = [
        name
        for name, algorithm in ALGORITHMS.items()
        if default.profile in algorithm.domains
        and (options.has_default_algorithms or name in options.algorithm)
    ]
    return [
        replace(
            default.options,
            algorithm=[name],
            vocab_size=sizes if ALGORITHMS[name].takes_vocab_size else ["auto"],
        )
        for name in dict.fromkeys([default.algorithm, *baselines])
    ]


def other_pre_tokenizers(base: Candidate, train: Corpus) -> list[TokenizerOptions]:
    """Return `base` with each other profile and digit rule that could suit the text."""
    options = base.options
    if base.is_domain_baseline or options.profile or options.split_pattern or options.digits:
        return []
    passages = train.sample(DETECTION_BYTES, 0).passage_texts()
    profiles, digit_rules = (
        suitable_profiles(passages),
        DIGIT_RULES if has_many_digits(passages) else [],
    )
    if options.runtime:
        if digit_rules:  # Both runtimes have this profile, which keeps digits apart.
            profiles, digit_rules = [*profiles, "qwen35"], []
        choose, marks = RUNTIMES[options.runtime].choose_profile, has_marks(passages)
        profiles = list(dict.fromkeys(choose(name, marks) for name in profiles))
    return [
        *(replace(base.options, profile=name) for name in profiles if name != base.profile),
        *(replace(base.options, digits=rule) for rule in digit_rules),
    ]


def other_algorithms(
    base: Candidate, requested: Sequence[Candidate], predicted: Mapping[str, Estimate]
) -> list[TokenizerOptions]:
    """Return `base` with each other algorithm that came close to the best at the default size."""
    learned = {c: predicted[c.name].value for c in requested if not c.is_domain_baseline}
    limit = (1 + _MAX_ALGORITHM_GAP) * min(learned.values(), default=0)
    names = dict.fromkeys(c.algorithm for c, score in learned.items() if score <= limit)
    return [replace(base.options, algorithm=[name]) for name in names if name != base.algorithm]
