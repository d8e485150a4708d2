"""`explain embeddings` and `explain attention`"""

import numpy as np

from pipelines.explain.result import AttentionResult, Embedded, EmbeddingsResult, Neighbour
from pipelines.gpt.arguments import ModelLike, load_for_generation
from pipelines.gpt.decoding.prompts import LoadedModel
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.formatting import pluralize
from tokenizer_training.progress import Note, Progress, silent

_VALUES = 4
# Every layer's weights are held at once, and they grow with the square of this.
_MAX_ATTENDED_TOKENS = 256
_MAX_EMBEDDED_TOKENS = 4096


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
    loaded, ids = _opened_on(model, text, progress)
    from pipelines.gpt.activations import input_embeddings

    _require_at_most(len(ids), _MAX_EMBEDDED_TOKENS if length else loaded.context)
    length = length or len(ids)
    if length > (most := min(len(ids), loaded.context)):
        raise UserError(f"--length must be {most} at most, for this text and model.")
    rows = [ids[first : first + length] for first in range(0, len(ids) - length + 1, length)]
    if rest := len(ids) % length:
        progress(Note(f"Left out, as less than a row: the last {pluralize(rest, 'token')}."))
    found = input_embeddings(loaded.model, rows)
    # A table may have spare rows, which belong to no token.
    table = found.table[: loaded.tokenizer.vocab_size]
    directions = table / np.linalg.norm(table, axis=1, keepdims=True).clip(min=1e-12)

    def nearest(own: int) -> list[Neighbour]:
        cosines = directions @ directions[own]
        order = [n for n in np.argsort(-cosines)[: neighbours + 1].tolist() if n != own]
        return [
            Neighbour(id=n, token=loaded.token_text(n), cosine=float(cosines[n]))
            for n in order[:neighbours]
        ]

    return EmbeddingsResult(
        model=loaded.tokenizer.name,
        table_shape=list(found.table.shape),
        table_parameters=found.table.size,
        token_shape=list(found.tokens.shape),
        position_shape=None if found.positions is None else list(found.positions.shape),
        input_shape=list(found.inputs.shape),
        tokens=[
            Embedded(
                id=own,
                token=loaded.token_text(own),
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
    loaded, ids = _opened_on(model, text, progress)
    from pipelines.gpt.activations import attention_weights

    _require_at_most(len(ids), min(loaded.context, _MAX_ATTENDED_TOKENS))
    layers = attention_weights(loaded.model, ids)
    for flag, value, count in (("--layer", layer, len(layers)), ("--head", head, len(layers[0]))):
        if not 0 <= value < count:
            raise UserError(f"{flag} must be from 0 to {count - 1} for this model, not {value}.")
    return AttentionResult(
        model=loaded.tokenizer.name,
        layer=layer,
        head=head,
        ids=ids,
        tokens=[*map(loaded.token_text, ids)],
        weights=layers[layer][head].tolist(),
    )


def _opened_on(model: ModelLike, text: str, progress: Progress) -> tuple[LoadedModel, list[int]]:
    require_unicode("The text", text)
    loaded = load_for_generation(model, progress)
    return loaded, loaded.encode(text)


def _require_at_most(tokens: int, most: int) -> None:
    if tokens > most:
        raise UserError(f"The text has {pluralize(tokens, 'token')}. Shorten it to {most:,}.")
