"""`explain next`"""

from collections.abc import Sequence

import numpy as np

from model_configs import load_presets
from pipelines.gpt.presets import SamplingOptions, resolve_presets
from pipelines.results.explanations import Candidate, Cut, Forced, NextResult
from pipelines.results.generation import Settings
from pipelines.stages.generate import generate, remarks_on
from pipelines.stages.models import ModelLike, open_model
from tokenizer_training.errors import require_at_least, require_unicode
from tokenizer_training.loading.arguments import Location
from tokenizer_training.progress import Note, Progress, silent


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
    from pipelines.gpt.decoding import next_probabilities

    given = opened.prompt(prompt)
    for remark in remarks_on(opened, [given], presets, sampling):
        progress(Note(remark))
    plain = next_probabilities(opened, given, Settings(preset="plain"))
    after = {one.preset: next_probabilities(opened, given, one) for one in presets}
    order = np.argsort(-plain, kind="stable").tolist()

    def candidate(token: int) -> Candidate:
        return Candidate(
            id=token,
            token=opened.token_text(token),
            rank=order.index(token) + 1,
            probability=float(plain[token]),
            presets={name: float(own[token]) for name, own in after.items()},
        )

    forced = None
    if force is not None:
        derailed, usual = (
            generate(opened, prompt, preset="precise", force=first, max_new_tokens=max_new_tokens)
            for first in (force, None)
        )
        (sample,) = derailed.samples
        forced = Forced(
            token=candidate(sample.ids[0]), text=sample.text, usual_text=usual.samples[0].text
        )
    return NextResult(
        model=opened.tokenizer.name,
        prompt=given.encoded,
        vocab_size=len(plain),
        tokens=[candidate(token) for token in order[:top] if plain[token]],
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
