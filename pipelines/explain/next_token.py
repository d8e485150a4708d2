"""`explain next`"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from model_configs import load_presets
from pipelines.explain.result import Candidate, Cut, Forced, NextResult
from pipelines.generate.api import generate, generation_warnings
from pipelines.gpt.arguments import ModelLike, load_for_generation
from pipelines.gpt.decoding.presets import SamplingOptions, Settings, resolve_presets
from pipelines.gpt.decoding.prompts import LoadedModel, Prompt
from tokenizer_training.errors import require_at_least, require_unicode
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.progress import Note, Progress, silent

Floats = NDArray[np.float32]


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
    """The likeliest next tokens, and what each preset (by default, all three) makes of them.

    With `force`, also the greedy text that follows that token, beside the usual one.
    """
    require_at_least("--top", top, 1)
    require_unicode("The prompt", prompt)
    presets = resolve_presets(list(load_presets()) if preset is None else preset, sampling)
    loaded = load_for_generation(model, progress)
    given = loaded.prompt(prompt)
    for note in generation_warnings(loaded, [given], presets, sampling):
        progress(Note(note))
    plain, after = _distributions(loaded, given, presets)
    forced = None
    if force is not None:
        derailed, usual = (
            generate(loaded, prompt, preset="precise", force=first, max_new_tokens=max_new_tokens)
            for first in (force, None)
        )
        (sample,) = derailed.samples
        # A token without a space follows the prompt as it was typed, and not the healed one.
        before = replace(loaded.prompt(prompt, force), forced_id=None)
        token = _candidate(loaded, sample.ids[0], *_distributions(loaded, before, presets))
        forced = Forced(token=token, text=sample.text, usual_text=usual.samples[0].text)
    likeliest = np.argsort(-plain, kind="stable")[:top].tolist()
    return NextResult(
        model=loaded.tokenizer.name,
        prompt=given.encoded,
        vocab_size=len(plain),
        tokens=[_candidate(loaded, n, plain, after) for n in likeliest if plain[n]],
        presets=[
            Cut(
                settings=one,
                kept_tokens=int(np.count_nonzero(after[one.preset])),
                cut_probability=float(plain[after[one.preset] == 0].sum()),
            )
            for one in presets
        ],
        forced=forced,
    )


def _distributions(
    loaded: LoadedModel, prompt: Prompt, presets: Sequence[Settings]
) -> tuple[Floats, dict[str, Floats]]:
    """The model's own, and that after each preset."""
    from pipelines.gpt.decoding.sampling import next_probabilities

    plain = next_probabilities(loaded, prompt, Settings(preset="plain"))
    return plain, {one.preset: next_probabilities(loaded, prompt, one) for one in presets}


def _candidate(
    loaded: LoadedModel, token: int, plain: Floats, after: dict[str, Floats]
) -> Candidate:
    return Candidate(
        id=token,
        token=loaded.token_text(token),
        rank=int((plain > plain[token]).sum()) + 1,
        probability=float(plain[token]),
        presets={name: float(own[token]) for name, own in after.items()},
    )
