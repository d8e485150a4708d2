"""`explain distance`"""

from dataclasses import dataclass

from pipelines.gpt.decoding.presets import Settings
from pipelines.gpt.decoding.samples import EncodedPrompt

MAX_ALIGNED_LENGTH = 500


@dataclass(frozen=True)
class Edit:
    operation: str
    """`keep`, `substitute`, `delete` or `insert`."""
    source: str | None
    target: str | None
    cost: int


@dataclass(frozen=True, kw_only=True)
class Merge:
    rank: int
    """From 1, in the order learned."""
    left: str
    right: str
    count: int
    """Of the pair, once the merges before it have been made."""


@dataclass(frozen=True, kw_only=True)
class MergeStep:
    rank: int
    left: str
    right: str
    tokens: list[str]
    """The whole text after it."""


@dataclass(frozen=True, kw_only=True)
class MergesResult:
    corpus: str
    counted_bytes: int
    tokenizer: str | None
    """None where the merges were learned from the corpus."""
    merges: list[Merge]
    text: str
    start: list[str]
    """The text before any merge."""
    steps: list[MergeStep]
    tokens: list[str]
    """As the tokenizer itself splits it."""


@dataclass(frozen=True, kw_only=True)
class WindowsResult:
    tokenizer: str
    length: int
    stride: int
    inputs: list[list[int]]
    targets: list[list[int]]
    input_tokens: list[list[str]]
    target_tokens: list[list[str]]


@dataclass(frozen=True, kw_only=True)
class Neighbour:
    id: int
    token: str
    cosine: float


@dataclass(frozen=True, kw_only=True)
class Embedded:
    id: int
    token: str
    position: int
    token_values: list[float]
    """The first few, as of the other two."""
    position_values: list[float] | None
    input_values: list[float]
    neighbours: list[Neighbour]


@dataclass(frozen=True, kw_only=True)
class EmbeddingsResult:
    model: str
    table_shape: list[int]
    table_parameters: int
    token_shape: list[int]
    position_shape: list[int] | None
    """None for a model that adds no positions to its input."""
    input_shape: list[int]
    tokens: list[Embedded]
    """Of the first row."""


@dataclass(frozen=True, kw_only=True)
class AttentionResult:
    model: str
    layer: int
    head: int
    ids: list[int]
    tokens: list[str]
    weights: list[list[float]]
    """A row for each token, of how much it takes from each."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    id: int
    token: str
    rank: int
    probability: float
    presets: dict[str, float]
    """Its probability after each."""


@dataclass(frozen=True, kw_only=True)
class Cut:
    settings: Settings
    kept_tokens: int
    cut_probability: float
    """What the model gave to all the others."""


@dataclass(frozen=True, kw_only=True)
class Forced:
    token: Candidate
    text: str
    """The greedy continuation that begins with it."""
    usual_text: str
    """And the one that is left to itself."""


@dataclass(frozen=True, kw_only=True)
class NextResult:
    model: str
    prompt: EncodedPrompt
    vocab_size: int
    tokens: list[Candidate]
    presets: list[Cut]
    forced: Forced | None


@dataclass(frozen=True, kw_only=True)
class DistanceResult:
    distance: int
    tokenizer: str | None
    lossy: bool
    """Whether it loses some of either text, so that different texts may count as alike."""
    source: list[str]
    """Characters, or tokens."""
    target: list[str]
    steps: list[Edit] | None
    """None, like the table, for texts that are too long."""
    table: list[list[int]] | None
    """Row i and column j have the distance from the source's first i to the target's first j."""
