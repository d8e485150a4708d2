"""The options of the metrics."""

from dataclasses import dataclass
from typing import Literal

from tokenizer_training.corpus.contamination import EvalText
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError, require_at_least, require_one_of
from tokenizer_training.parsing import parse_size
from tokenizer_training.training.profiles import PROFILES


@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    """What the metrics take as given."""

    renyi_order: float = 2.5
    """The order of Rényi efficiency. Higher ones weigh the commonest tokens more. Default: 2.5."""
    efficiency_over: Literal["whole", "used"] = "whole"
    """The vocabulary that normalises the efficiencies: all of it (the default), or the tokens that
    occur."""
    width: int = 768
    """A model's width, for the embedding parameters. Default: 768."""
    context: int = 1024
    """A model's context in tokens, for the text that fits it. Default: 1024."""
    profile: str | None = None
    """text, code, cjk, smiles, dna or protein: which domain metrics apply. Default: detected for
    each corpus."""
    sample_bytes: str | int = "300kB"
    """The text of each corpus that the costlier metrics are taken on. Default: 300kB."""

    def __post_init__(self) -> None:
        if not 0 <= self.renyi_order <= 1000:
            raise UserError(f"--renyi-order must be from 0 to 1000, not {self.renyi_order}.")
        require_one_of("--efficiency-over", self.efficiency_over, ("whole", "used"))
        require_at_least("--width", self.width, 1)
        require_at_least("--context", self.context, 1)
        if self.profile is not None:
            require_one_of("--profile", self.profile, PROFILES)
        object.__setattr__(self, "sample_bytes", parse_size("--sample-bytes", self.sample_bytes))


@dataclass(frozen=True)
class Domain:
    measured: EvalText
    other_text: Corpus
    """Of the same kind, for the bigram to be fitted on."""
    profile: str | None = None
    """Where it is known for this domain alone."""
