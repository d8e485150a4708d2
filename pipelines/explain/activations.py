"""This module shows a model's embeddings and attention weights on a text."""

import numpy as np

from pipelines.explain.result import AttentionResult, Embedded, EmbeddingsResult, Neighbour
from pipelines.gpt.arguments import ModelLike, load_for_generation
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.formatting import pluralize
from tokenizer_training.progress import Note, Progress, silent

_SHOWN_DIMS, _MAX_EMBEDDED_TOKENS = 4, 4096
# Every layer's weights are held at once, and they grow with the square of the length.
_MAX_ATTENDED_TOKENS = 256


def explain_embeddings(
    model: ModelLike,
    text: str,
    *,
    length: int | None = None,
    neighbours: int = 5,
    progress: Progress = silent,
) -> EmbeddingsResult:
    """Return the token and position embeddings of a text, and each token's nearest neighbours.

    Args:
        model: The folder of a model or a run, or a Hub id.
        text: The text to embed.
        length: The number of tokens per row of the batch. By default the text is one row.
        neighbours: The number of neighbours per token, by cosine similarity.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> subwordlab.explain_embeddings("runs/molecules", "CCO").tokens[0].neighbours
    """
    require_at_least("--length", length, 1)
    require_at_least("--neighbours", neighbours, 0)
    require_unicode("The text", text)
    loaded = load_for_generation(model, progress)
    ids, token_text = loaded.encode(text), loaded.tokenizer.token_text
    _require_at_most(len(ids), _MAX_EMBEDDED_TOKENS if length else loaded.context_length)
    length = length or len(ids)
    if length > (max_length := min(len(ids), loaded.context_length)):
        raise UserError(f"--length must be {max_length} at most, for this text and model.")
    rows = [ids[start : start + length] for start in range(0, len(ids) - length + 1, length)]
    if rest := len(ids) % length:
        progress(Note(f"Left out the last {pluralize(rest, 'token')}, as a row needs {length}."))
    from pipelines.gpt.activations import embed

    table, tokens, positions, inputs = embed(loaded.model, rows)
    vectors = table[: loaded.tokenizer.vocab_size]  # A table may have rows that no token uses.
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)

    def describe_token(index: int, token_id: int) -> Embedded:
        cosines = directions @ directions[token_id]
        ranked = np.argsort(-cosines)[: neighbours + 1].tolist()
        nearest = [i for i in ranked if i != token_id][:neighbours]
        return Embedded(
            id=token_id,
            token=token_text(token_id),
            position=index,
            token_values=tokens[0, index, :_SHOWN_DIMS].tolist(),
            position_values=None if positions is None else positions[index, :_SHOWN_DIMS].tolist(),
            input_values=inputs[0, index, :_SHOWN_DIMS].tolist(),
            neighbours=[Neighbour(i, token_text(i), float(cosines[i])) for i in nearest],
        )

    return EmbeddingsResult(
        model=loaded.tokenizer.name,
        table_shape=list(table.shape),
        table_parameters=table.size,
        token_shape=list(tokens.shape),
        position_shape=None if positions is None else list(positions.shape),
        input_shape=list(inputs.shape),
        tokens=[describe_token(index, token_id) for index, token_id in enumerate(rows[0])],
    )


def explain_attention(
    model: ModelLike, text: str, *, layer: int = 0, head: int = 0, progress: Progress = silent
) -> AttentionResult:
    """Return the attention weights of one head on a text.

    Args:
        model: The folder of a model or a run, or a Hub id.
        text: A text of up to 256 tokens that fits the model's context.
        layer: The layer, numbered from 0.
        head: The head, numbered from 0.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> subwordlab.explain_attention("runs/molecules", "CC(=O)Oc1ccccc1C(=O)O").weights
    """
    require_unicode("The text", text)
    loaded = load_for_generation(model, progress)
    ids, tokenizer = loaded.encode(text), loaded.tokenizer
    _require_at_most(len(ids), min(loaded.context_length, _MAX_ATTENDED_TOKENS))
    from pipelines.gpt.activations import attention_weights

    layers = attention_weights(loaded.model, ids)
    for flag, value, count in (("--layer", layer, len(layers)), ("--head", head, len(layers[0]))):
        if not 0 <= value < count:
            raise UserError(f"{flag} must be from 0 to {count - 1} for this model, not {value}.")
    tokens, weights = list(map(tokenizer.token_text, ids)), layers[layer][head].tolist()
    return AttentionResult(
        model=tokenizer.name, layer=layer, head=head, ids=ids, tokens=tokens, weights=weights
    )


def _require_at_most(tokens: int, max_tokens: int) -> None:
    if tokens > max_tokens:
        raise UserError(f"The text has {pluralize(tokens, 'token')}. Shorten it to {max_tokens:,}.")
