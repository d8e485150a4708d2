"""`generate`: text from a causal model, by preset."""

import secrets
from collections.abc import Sequence

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.results.models import GenerateResult
from pipelines.stages.models import locate_model
from pipelines.stages.outputs import check_seed
from tokenizer_training.errors import require_at_least, require_one_of, require_unicode
from tokenizer_training.loading.arguments import Location
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.training.options import comma_separated


def generate(
    model: Location,
    prompt: str = "",
    *,
    preset: str | Sequence[str] = DEFAULT_PRESET,
    num_samples: int = 1,
    max_new_tokens: int = 100,
    seed: int | None = None,
    progress: Progress = silent,
) -> GenerateResult:
    """Continue `prompt`, or start a document, `num_samples` times with each preset.

    Without `seed` each call differs. The result has the seed that repeats it.
    """
    presets = comma_separated(preset)
    for name in presets or [""]:
        require_one_of("--preset", name, load_presets())
    require_at_least("--num-samples", num_samples, 1)
    require_at_least("--max-new-tokens", max_new_tokens, 1)
    require_unicode("The prompt", prompt)
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    check_seed(seed)
    location, tokenizer = locate_model(model)
    progress(Step("Loading the model"))
    from pipelines.gpt.decoding import draw_samples
    from pipelines.gpt.model import load_model

    loaded = load_model(location)
    samples = []
    for name in presets:
        for sample in draw_samples(
            loaded, tokenizer, prompt, name, count=num_samples, new_tokens=max_new_tokens, seed=seed
        ):
            samples.append(sample)
            progress(Step("Generating", len(samples), num_samples * len(presets)))
    return GenerateResult(model=tokenizer.name, prompt=prompt, seed=seed, samples=samples)
