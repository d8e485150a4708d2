"""Explain a model on a text: its embeddings, its attention weights and its next token."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from model_configs import load_presets
from pipelines import keywords
from pipelines.explain.result import (
    AttentionResult,
    Cut,
    Embedded,
    EmbeddingsResult,
    Forced,
    Neighbour,
    NextResult,
    NextToken,
)
from pipelines.generate.api import check_prompts, generate, warn_of_ignored_input
from pipelines.models.arguments import ModelLike, load_for_generation
from pipelines.models.presets import SamplingOptions, Settings, resolve_presets
from pipelines.models.prompts import EncodedPrompt, LoadedModel, Prompt
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.progress import Note, Progress, silent

_SHOWN_DIMS, _MAX_EMBEDDED_TOKENS = 4, 4096
# Every layer's weights are held at once, and they grow with the square of the length.
_MAX_ATTENDED_TOKENS = 256


@keywords.public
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
    from pipelines.models.activations import embed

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


@keywords.public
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
    from pipelines.models.activations import attention_weights

    layers = attention_weights(loaded.model, ids)
    for flag, value, count in (("--layer", layer, len(layers)), ("--head", head, len(layers[0]))):
        if not 0 <= value < count:
            raise UserError(f"{flag} must be from 0 to {count - 1} for this model, not {value}.")
    tokens, weights = list(map(tokenizer.token_text, ids)), layers[layer][head].tolist()
    return AttentionResult(
        model=tokenizer.name, layer=layer, head=head, ids=ids, tokens=tokens, weights=weights
    )


@keywords.public
def explain_next(
    model: ModelLike,
    prompt: str = "",
    *,
    chat: bool = False,
    allow_special: bool = False,
    top: int = 10,
    preset: PathOrId | Sequence[PathOrId] | None = None,
    sampling: SamplingOptions | None = None,
    force: str | int | None = None,
    max_new_tokens: int = 30,
    progress: Progress = silent,
    **settings: Unpack[keywords.Sampling],
) -> NextResult:
    """Return the likeliest next tokens, with their probabilities before and after each preset.

    Args:
        model: The folder of a model or a run, or a Hub id.
        prompt: The text so far. An empty prompt starts a new document.
        chat: Send the prompt as a user's turn, and list the tokens that may start the reply.
        allow_special: Turn text in the prompt that spells a special token into that token.
        top: The number of tokens to list.
        preset: One or more preset names or JSON files. By default all the built-in ones are used.
        force: A token's text or id. The result then compares greedy text with and without it.
        max_new_tokens: The length of those two continuations.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `sampling`, such as `temperature=0.5`.

    Example:
        >>> subwordlab.explain_next("runs/molecules", "CC(=O)", top=5).tokens
    """
    require_at_least("--top", top, 1)
    check_prompts([prompt], chat=chat)
    presets = resolve_presets(list(load_presets()) if preset is None else preset, sampling)
    loaded = load_for_generation(model, progress)
    prepare = loaded.prepare_chat if chat else loaded.prepare_prompt
    prepared = prepare(prompt, allow_special=allow_special)
    warn_of_ignored_input(
        loaded, [prepared], presets, sampling, progress, allow_special=allow_special
    )
    distribution = _Distribution(loaded, prepared, presets)
    forced = None
    if force is not None:
        greedy = partial(generate, loaded, prompt, preset="precise", max_new_tokens=max_new_tokens)
        greedy = partial(greedy, chat=chat, allow_special=allow_special)
        (sample,) = greedy(force=force).samples
        (usual,) = greedy().samples
        # A forced token without a space follows the prompt as typed, not the healed prompt.
        context = replace(prepare(prompt, force, allow_special=allow_special), forced_id=None)
        token = _Distribution(loaded, context, presets).candidate(sample.ids[0])
        forced = Forced(token=token, text=sample.text, usual_text=usual.text)
    likeliest = np.argsort(-distribution.raw, kind="stable")[:top].tolist()
    return NextResult(
        model=loaded.tokenizer.name,
        prompt=EncodedPrompt(text=prompt, ids=prepared.ids),
        vocab_size=len(distribution.raw),
        tokens=[distribution.candidate(i) for i in likeliest if distribution.raw[i]],
        presets=[distribution.cut(settings) for settings in presets],
        forced=forced,
        chat=chat,
    )


class _Distribution:
    """The model's raw next-token probabilities, and those after each preset."""

    def __init__(self, loaded: LoadedModel, prompt: Prompt, presets: Sequence[Settings]) -> None:
        from pipelines.models.sampling import next_probabilities

        self._tokenizer = loaded.tokenizer
        self.raw = next_probabilities(loaded, prompt, Settings(preset="raw"))
        self._by_preset = {
            settings.preset: next_probabilities(loaded, prompt, settings) for settings in presets
        }

    def candidate(self, token_id: int) -> NextToken:
        """Return a token's rank and probabilities."""
        return NextToken(
            id=token_id,
            token=self._tokenizer.token_text(token_id),
            rank=int((self.raw > self.raw[token_id]).sum()) + 1,
            probability=float(self.raw[token_id]),
            presets={name: float(values[token_id]) for name, values in self._by_preset.items()},
        )

    def cut(self, settings: Settings) -> Cut:
        """Return what a preset keeps and cuts."""
        is_kept = self._by_preset[settings.preset] != 0
        kept_tokens, cut_probability = int(is_kept.sum()), float(self.raw[~is_kept].sum())
        return Cut(settings=settings, kept_tokens=kept_tokens, cut_probability=cut_probability)


def _require_at_most(tokens: int, max_tokens: int) -> None:
    if tokens > max_tokens:
        raise UserError(f"The text has {pluralize(tokens, 'token')}. Shorten it to {max_tokens:,}.")
