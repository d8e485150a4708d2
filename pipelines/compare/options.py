"""The options of `compare`."""

from dataclasses import dataclass
from typing import Literal

from tokenizer_training.errors import UserError, require_at_least, require_one_of
from tokenizer_training.options import Options
from tokenizer_training.parsing import parse_size
from tokenizer_training.training.profiles import PROFILES


@dataclass(frozen=True, kw_only=True)
class MetricOptions(Options):
    """How the metrics are computed."""

    heading = "Metrics"

    renyi_order: float = 2.5
    """The order of Rényi efficiency. A higher one weighs frequent tokens more. Default: 2.5."""
    efficiency_over: Literal["whole", "used"] = "whole"
    """Normalize the efficiencies by the whole vocabulary (the default), or by the tokens used."""
    width: int = 768
    """The model width for which to count embeddings and recommend a size. Default: 768."""
    context: int = 1024
    """The context length, in tokens, for the characters that fit in a context. Default: 1024."""
    profile: str | None = None
    """The type of text, which decides the domain metrics that apply: text, code, cjk, dna, protein,
    smiles, selfies or chemistry. Default: detected for each corpus."""
    sample_bytes: str | int = "300kB"
    """How much of each corpus to sample for the slower metrics. Default: 300kB."""

    def validate(self) -> None:
        if not 0 <= self.renyi_order <= 1000:
            raise UserError(f"--renyi-order must be from 0 to 1000, not {self.renyi_order}.")
        require_one_of("--efficiency-over", self.efficiency_over, ("whole", "used"))
        require_at_least("--width", self.width, 1)
        require_at_least("--context", self.context, 1)
        if self.profile is not None:
            require_one_of("--profile", self.profile, PROFILES)
        object.__setattr__(self, "sample_bytes", parse_size("--sample-bytes", self.sample_bytes))
