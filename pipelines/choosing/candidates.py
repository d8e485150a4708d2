"""The setup of a run, and the tokenizers that it chooses among."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.choosing.result import SizePlan
from pipelines.outputs import TOKENIZERS_FOLDER, OutputFolder
from pipelines.training.options import Budget, TrainingConfig
from pipelines.training.plan import Plan
from tokenizer_training.held_out.split import Splits
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.options import TokenizerOptions

CHOOSING_SHARE = 0.4
"""The share of the budget that choosing a tokenizer may take."""
# More text would take most of a short budget. The winner is then trained on the whole sample.
_SEARCH_BYTES, _SEARCH_BYTES_PER_TOKEN = 10_000_000, 128


@dataclass(frozen=True)
class RunSetup:
    """What each stage of a run works with."""

    splits: Splits
    options: TokenizerOptions
    config: TrainingConfig
    output: OutputFolder
    progress: Progress
    plan_for: SizePlan | None = None
    """The model that the tokenizer is for, if that is not the run's own."""

    @property
    def search_sample_bytes(self) -> int:
        """The most text that a search trains its tokenizers on."""
        for_size = _SEARCH_BYTES_PER_TOKEN * self.plan_for.vocab_size if self.plan_for else 0
        return min(int(self.options.sample_bytes), max(_SEARCH_BYTES, for_size))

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
    """A trained tokenizer, with the options that train it alone."""

    tokenizer: HFTokenizer
    options: TokenizerOptions
    profile: str | None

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
        """The size in its options, which a small corpus may not fill."""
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
    """Return the usual choice among the requested tokenizers: the largest BPE."""
    return max(
        candidates,
        key=lambda c: (
            not c.tokenizer.is_lossy_by_design,
            c.algorithm == "bpe",
            not c.is_domain_baseline,
            c.tokenizer.vocab_size,
        ),
    )
