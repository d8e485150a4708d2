"""This module shows a model's next-token distribution, before and after each preset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from model_configs import load_presets
from pipelines.explain.result import Candidate, Cut, Forced, NextResult
from pipelines.generate.api import generate, warn_of_ignored_input
from pipelines.gpt.arguments import ModelLike, load_for_generation
from pipelines.gpt.decoding.presets import SamplingOptions, Settings, resolve_presets
from pipelines.gpt.decoding.prompts import EncodedPrompt, LoadedModel, Prompt
from tokenizer_training.errors import require_at_least, require_unicode
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.progress import Progress, silent


def explain_next(
    model: ModelLike,
    prompt: str = "",
    *,
    top: int = 10,
    preset: PathOrId | Sequence[PathOrId] | None = None,
    sampling: SamplingOptions | None = None,
    force: str | int | None = None,
    max_new_tokens: int = 30,
    progress: Progress = silent,
) -> NextResult:
    """Return the likeliest next tokens, with their probabilities before and after each preset.

    Args:
        model: The folder of a model or a run, or a Hub id.
        prompt: The text so far. An empty prompt starts a new document.
        top: The number of tokens to list.
        preset: One or more preset names or JSON files. By default all the built-in ones are used.
        sampling: Values that override those of every preset.
        force: A token's text or id. The result then compares greedy text with and without it.
        max_new_tokens: The length of those two continuations.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> subwordlab.explain_next("runs/molecules", "CC(=O)", top=5).tokens
    """
    require_at_least("--top", top, 1)
    require_unicode("The prompt", prompt)
    presets = resolve_presets(list(load_presets()) if preset is None else preset, sampling)
    loaded = load_for_generation(model, progress)
    prepared = loaded.prepare_prompt(prompt)
    warn_of_ignored_input(loaded, [prepared], presets, sampling, progress)
    distribution = _Distribution(loaded, prepared, presets)
    forced = None
    if force is not None:
        (sample,), (usual,) = (
            generate(
                loaded, prompt, preset="precise", force=first, max_new_tokens=max_new_tokens
            ).samples
            for first in (force, None)
        )
        # A forced token without a space follows the prompt as typed, not the healed prompt.
        context = replace(loaded.prepare_prompt(prompt, force), forced_id=None)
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
    )


class _Distribution:
    """This holds the model's raw next-token probabilities, and those after each preset."""

    def __init__(self, loaded: LoadedModel, prompt: Prompt, presets: Sequence[Settings]) -> None:
        from pipelines.gpt.decoding.sampling import next_probabilities

        self._tokenizer = loaded.tokenizer
        self.raw = next_probabilities(loaded, prompt, Settings(preset="raw"))
        self._by_preset = {
            settings.preset: next_probabilities(loaded, prompt, settings) for settings in presets
        }

    def candidate(self, token_id: int) -> Candidate:
        """Return a token's rank and probabilities."""
        return Candidate(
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
