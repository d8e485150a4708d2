"""The results of the six `explain` functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.models.presets import Settings
from pipelines.models.prompts import EncodedPrompt
from pipelines.reporting.results import TabularResult

MAX_ALIGNED_LENGTH = 500


@dataclass(frozen=True)
class Merge:
    """A BPE merge, ranked from 1, with its pair's count after the earlier merges."""

    rank: int
    left: str
    right: str
    count: int
    token: str
    """The two joined. Bytes that together make a character are shown as that character."""


@dataclass(frozen=True, kw_only=True)
class MergeStep:
    """A merge that applies to the text, with all the text's tokens after it."""

    rank: int
    left: str
    right: str
    tokens: list[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class MergesResult(TabularResult):
    """A list of merges, and the `steps` from a text's `start` to the tokenizer's own `tokens`."""

    _report = "pipelines.explain.view:describe_merges"
    _rows = "merges"

    corpus: str
    counted_bytes: int
    tokenizer: str | None
    """The tokenizer's name, or None if the merges were learned from the corpus."""
    merges: list[Merge]
    text: str
    start: list[str]
    steps: list[MergeStep]
    tokens: list[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class WindowsResult(TabularResult):
    """One batch of inputs and targets, as ids and as tokens."""

    _report = "pipelines.explain.view:describe_windows"

    tokenizer: str
    length: int
    stride: int
    inputs: list[list[int]]
    targets: list[list[int]]
    input_tokens: list[list[str]]
    target_tokens: list[list[str]]

    def records(self) -> Sequence[object]:
        """Return a row for each window."""
        names = "inputs", "targets", "input_tokens", "target_tokens"
        return [{name: getattr(self, name)[i] for name in names} for i in range(len(self.inputs))]


@dataclass(frozen=True)
class Neighbour:
    """A token whose embedding is close to another's, by cosine similarity."""

    id: int
    token: str
    cosine: float


@dataclass(frozen=True, kw_only=True)
class Embedded:
    """The first few values of a token's embedding, its position's and their sum."""

    id: int
    token: str
    position: int
    token_values: list[float]
    position_values: list[float] | None
    input_values: list[float]
    neighbours: list[Neighbour]


@dataclass(frozen=True, kw_only=True, repr=False)
class EmbeddingsResult(TabularResult):
    """The shapes of a batch's embeddings and its first row's tokens."""

    _report = "pipelines.explain.view:describe_embeddings"
    _rows = "tokens"

    model: str
    table_shape: list[int]
    table_parameters: int
    token_shape: list[int]
    position_shape: list[int] | None
    """None for a model that adds no position embeddings to its input."""
    input_shape: list[int]
    tokens: list[Embedded]


@dataclass(frozen=True, kw_only=True, repr=False)
class AttentionResult(TabularResult):
    """One head's attention. `weights[i][j]` is how much token i attends to token j."""

    _report = "pipelines.explain.view:describe_attention"

    model: str
    layer: int
    head: int
    ids: list[int]
    tokens: list[str]
    weights: list[list[float]]

    def records(self) -> Sequence[object]:
        """Return a row for each token and each token that it can attend to."""
        return [
            {
                "query": query,
                "key": key,
                "query_token": self.tokens[query],
                "key_token": self.tokens[key],
                "weight": weight,
            }
            for query, weights in enumerate(self.weights)
            for key, weight in enumerate(weights[: query + 1])
        ]


@dataclass(frozen=True, kw_only=True)
class NextToken:
    """A possible next token, with its probability before and after each preset."""

    id: int
    token: str
    rank: int
    probability: float
    presets: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Cut:
    """How many tokens a preset keeps, and what probability the model gave the rest."""

    settings: Settings
    kept_tokens: int
    cut_probability: float


@dataclass(frozen=True, kw_only=True)
class Forced:
    """The greedy `text` that begins with a forced token, and the `usual_text` without."""

    token: NextToken
    text: str
    usual_text: str


@dataclass(frozen=True, kw_only=True, repr=False)
class NextResult(TabularResult):
    """The likeliest tokens after a prompt, and what each preset cuts."""

    _report = "pipelines.explain.view:describe_next"
    _rows = "tokens"

    model: str
    prompt: EncodedPrompt
    vocab_size: int
    tokens: list[NextToken]
    presets: list[Cut]
    forced: Forced | None
    chat: bool = False
    """Whether the prompt was a user's turn, so that the tokens start a reply."""


@dataclass(frozen=True)
class Edit:
    """One step of an alignment: `keep`, `substitute`, `delete` or `insert`."""

    operation: str
    source: str | None
    target: str | None
    cost: int


@dataclass(frozen=True, kw_only=True, repr=False)
class DistanceResult(TabularResult):
    """An edit distance over characters or tokens. Long texts get no `steps` or `table`."""

    _report = "pipelines.explain.view:describe_distance"
    _rows = "steps"

    distance: int
    tokenizer: str | None
    lossy: bool
    """Whether the tokenizer loses some of either text, so that a difference may go uncounted."""
    source: list[str]
    target: list[str]
    steps: list[Edit] | None
    table: list[list[int]] | None
    """`table[i][j]` is the distance from `source[:i]` to `target[:j]`."""
    note: str | None = None
    """What had to be assumed because the tokenizer's files do not say."""
