"""`explain next`"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from model_configs import load_presets
from pipelines.gpt.presets import SamplingOptions, resolve_presets
from pipelines.gpt.prompts import OpenModel, Prompt
from pipelines.results.explanations import Candidate, Cut, Forced, NextResult
from pipelines.results.generation import Settings
from pipelines.stages.generate import generate, remarks_on
from pipelines.stages.models import ModelLike, open_model
from tokenizer_training.errors import require_at_least, require_unicode
from tokenizer_training.loading.arguments import Location
from tokenizer_training.progress import Note, Progress, silent

Floats = NDArray[np.float32]


def explain_next(
    model: ModelLike,
    prompt: str = "",
    *,
    top: int = 10,
    preset: Location | Sequence[Location] | None = None,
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
    opened = open_model(model, progress)
    given = opened.prompt(prompt)
    for remark in remarks_on(opened, [given], presets, sampling):
        progress(Note(remark))
    plain, after = _distributions(opened, given, presets)
    forced = None
    if force is not None:
        derailed, usual = (
            generate(opened, prompt, preset="precise", force=first, max_new_tokens=max_new_tokens)
            for first in (force, None)
        )
        (sample,) = derailed.samples
        # A token without a space follows the prompt as it was typed, and not the healed one.
        before = replace(opened.prompt(prompt, force), forced_id=None)
        token = _candidate(opened, sample.ids[0], *_distributions(opened, before, presets))
        forced = Forced(token=token, text=sample.text, usual_text=usual.samples[0].text)
    likeliest = np.argsort(-plain, kind="stable")[:top].tolist()
    return NextResult(
        model=opened.tokenizer.name,
        prompt=given.encoded,
        vocab_size=len(plain),
        tokens=[_candidate(opened, n, plain, after) for n in likeliest if plain[n]],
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
    opened: OpenModel, prompt: Prompt, presets: Sequence[Settings]
) -> tuple[Floats, dict[str, Floats]]:
    """The model's own, and that after each preset."""
    from pipelines.gpt.decoding import next_probabilities

    plain = next_probabilities(opened, prompt, Settings(preset="plain"))
    return plain, {one.preset: next_probabilities(opened, prompt, one) for one in presets}


def _candidate(opened: OpenModel, token: int, plain: Floats, after: dict[str, Floats]) -> Candidate:
    return Candidate(
        id=token,
        token=opened.token_text(token),
        rank=int((plain > plain[token]).sum()) + 1,
        probability=float(plain[token]),
        presets={name: float(own[token]) for name, own in after.items()},
    )
