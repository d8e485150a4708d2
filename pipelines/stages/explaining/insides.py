"""`explain embeddings` and `explain attention`"""

import numpy as np

from pipelines.gpt.prompts import OpenModel
from pipelines.results.explanations import AttentionResult, Embedded, EmbeddingsResult, Neighbour
from pipelines.stages.models import ModelLike, open_model
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.wording import counted

_VALUES = 4
# Every layer's weights are held at once, and they grow with the square of this.
_MOST_ATTENDED_TOKENS = 256
_MOST_EMBEDDED_TOKENS = 4096


def explain_embeddings(
    model: ModelLike,
    text: str,
    *,
    length: int | None = None,
    neighbours: int = 5,
    progress: Progress = silent,
) -> EmbeddingsResult:
    """Token plus position for `text`, as one row or in whole rows of `length` tokens."""
    require_at_least("--length", length, 1)
    require_at_least("--neighbours", neighbours, 0)
    opened, ids = _opened_on(model, text, progress)
    from pipelines.gpt.insides import embeddings_of

    _require_at_most(len(ids), _MOST_EMBEDDED_TOKENS if length else opened.context)
    length = length or len(ids)
    if length > (most := min(len(ids), opened.context)):
        raise UserError(f"--length must be {most} at most, for this text and model.")
    rows = [ids[first : first + length] for first in range(0, len(ids) - length + 1, length)]
    if rest := len(ids) % length:
        progress(Note(f"Left out, as less than a row: the last {counted(rest, 'token')}."))
    found = embeddings_of(opened.model, rows)
    # A table may have spare rows, which belong to no token.
    table = found.table[: opened.tokenizer.vocab_size]
    directions = table / np.linalg.norm(table, axis=1, keepdims=True).clip(min=1e-12)

    def nearest(own: int) -> list[Neighbour]:
        cosines = directions @ directions[own]
        order = [n for n in np.argsort(-cosines)[: neighbours + 1].tolist() if n != own]
        return [
            Neighbour(id=n, token=opened.token_text(n), cosine=float(cosines[n]))
            for n in order[:neighbours]
        ]

    return EmbeddingsResult(
        model=opened.tokenizer.name,
        table_shape=list(found.table.shape),
        table_parameters=found.table.size,
        token_shape=list(found.tokens.shape),
        position_shape=None if found.positions is None else list(found.positions.shape),
        input_shape=list(found.inputs.shape),
        tokens=[
            Embedded(
                id=own,
                token=opened.token_text(own),
                position=place,
                token_values=found.tokens[0, place, :_VALUES].tolist(),
                position_values=None
                if found.positions is None
                else found.positions[place, :_VALUES].tolist(),
                input_values=found.inputs[0, place, :_VALUES].tolist(),
                neighbours=nearest(own),
            )
            for place, own in enumerate(rows[0])
        ],
    )


def explain_attention(
    model: ModelLike, text: str, *, layer: int = 0, head: int = 0, progress: Progress = silent
) -> AttentionResult:
    """One head's weights on `text`. Layers and heads are numbered from 0."""
    opened, ids = _opened_on(model, text, progress)
    from pipelines.gpt.insides import attention_of

    _require_at_most(len(ids), min(opened.context, _MOST_ATTENDED_TOKENS))
    layers = attention_of(opened.model, ids)
    for flag, value, count in (("--layer", layer, len(layers)), ("--head", head, len(layers[0]))):
        if not 0 <= value < count:
            raise UserError(f"{flag} must be from 0 to {count - 1} for this model, not {value}.")
    return AttentionResult(
        model=opened.tokenizer.name,
        layer=layer,
        head=head,
        ids=ids,
        tokens=[*map(opened.token_text, ids)],
        weights=layers[layer][head].tolist(),
    )


def _opened_on(model: ModelLike, text: str, progress: Progress) -> tuple[OpenModel, list[int]]:
    require_unicode("The text", text)
    opened = open_model(model, progress)
    return opened, opened.encode(text)


def _require_at_most(tokens: int, most: int) -> None:
    if tokens > most:
        raise UserError(f"The text has {counted(tokens, 'token')}. Shorten it to {most:,}.")
