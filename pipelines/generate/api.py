"""`generate`: text from a causal model, by preset."""

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from model_configs import DEFAULT_PRESET
from pipelines.generate.result import GenerateResult, PresetSummary
from pipelines.generate.variety import are_documents, copied_bytes, diversity, repetition
from pipelines.gpt.arguments import ModelLike, load_for_generation
from pipelines.gpt.decoding.presets import SamplingOptions, Settings, resolve_presets
from pipelines.gpt.decoding.prompts import LoadedModel, Prompt
from pipelines.gpt.decoding.samples import Sample, Streamed
from tokenizer_training.corpus.corpus import Corpus, concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least, require_seed, require_unicode
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.progress import Note, Progress, Step, silent

_RECORD_FILES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".arrow", ".xlsx"}


def generate(
    model: ModelLike,
    prompt: str | Sequence[str] = "",
    *,
    preset: PathOrId | Sequence[PathOrId] = DEFAULT_PRESET,
    sampling: SamplingOptions | None = None,
    num_samples: int = 1,
    max_new_tokens: int = 100,
    stop: str | Sequence[str] = (),
    force: str | int | None = None,
    against: CorpusLike | None = None,
    reading: ReadOptions | None = None,
    seed: int | None = None,
    on_token: Callable[[Streamed], None] | None = None,
    progress: Progress = silent,
) -> GenerateResult:
    """Continue each prompt, or start a document, `num_samples` times with each preset.

    `force` is the first new token, as text or as an id. `on_token` streams a single sample.
    Without `seed` each call differs; the result has the seed that repeats it.
    """
    presets = resolve_presets(preset, sampling)
    texts = [prompt] if isinstance(prompt, str) else list(prompt)
    stops = [stop] if isinstance(stop, str) else list(stop)
    require_at_least("--num-samples", num_samples, 1)
    require_at_least("The number of prompts", len(texts), 1)
    require_at_least("--max-new-tokens", max_new_tokens, 1)
    for text in texts:
        require_unicode("The prompt", text)
    if "" in stops:
        raise UserError("--stop is empty. Give the text at which a sample should end.")
    total = len(presets) * len(texts) * num_samples
    if on_token and total > 1:
        raise UserError(f"on_token streams one sample, and {total} were asked for.")
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    require_seed(seed)
    corpus = None if against is None else concat_corpora(read_corpora([against], reading, progress))
    loaded = load_for_generation(model, progress)
    from pipelines.gpt.decoding.sampling import StopConditions, draw_samples

    prompts = [loaded.prompt(text, force) for text in texts]
    for note in generation_warnings(loaded, prompts, presets, sampling):
        progress(Note(note))
    repeated = [one for one in prompts for _ in range(num_samples)]
    ending, summaries, samples = (
        StopConditions(new_tokens=max_new_tokens, stops=stops),
        [],
        list[Sample](),
    )
    for settings in presets:
        drawn = {}
        progress(Step("Generating", len(samples), total))
        for number, sample in draw_samples(
            loaded, repeated, settings, ending, seed=seed, on_token=on_token
        ):
            drawn[number] = sample
            progress(Step("Generating", len(samples) + len(drawn), total))
        own = [drawn[number] for number in range(len(repeated))]
        summaries.append(_summary(settings, own, corpus))
        samples += own
    return GenerateResult(
        model=loaded.tokenizer.name,
        prompts=[one.encoded for one in prompts],
        seed=seed,
        presets=summaries,
        samples=samples,
    )


def read_prompts(file: Path, reading: ReadOptions | None, progress: Progress) -> list[str]:
    """A line each, or a record each of a table or of JSON."""
    if not _RECORD_FILES & {suffix.lower() for suffix in file.suffixes}:
        reading = ReadOptions(format="lines", encoding=reading.encoding if reading else None)
    (corpus,) = read_corpora([file], reading, progress)
    return [one.text for one in corpus.chunks(longest=None)]


def generation_warnings(
    loaded: LoadedModel,
    prompts: Sequence[Prompt],
    presets: Sequence[Settings],
    sampling: SamplingOptions | None,
) -> list[str]:
    found = []
    if long := [one for one in prompts if loaded.window_start(len(one.ids))]:
        found.append(
            f"The context of {pluralize(loaded.context, 'token')} leaves no room after "
            f"{pluralize(len(long), 'prompt')}, so only the last {loaded.context // 2:,} are seen."
        )
    cuts = sampling and {"top_k", "top_p", "min_p"} & sampling.given.keys()
    if cuts and not any(one.temperature for one in presets):
        found.append("Top-k, top-p and min-p do nothing at temperature 0. Give --temperature.")
    return found


def _summary(settings: Settings, samples: Sequence[Sample], corpus: Corpus | None) -> PresetSummary:
    ids, texts = [one.ids for one in samples], [one.text for one in samples]
    copied = known = None
    if corpus is not None:
        sizes = np.array([len(text.encode()) for text in texts])
        is_known = are_documents([one.prompt + one.text for one in samples], corpus)
        in_runs = np.where(is_known, sizes, copied_bytes(texts, corpus))
        copied = float(in_runs.sum() / sizes.sum()) if sizes.any() else None
        known = float(is_known.mean())
    return PresetSummary(
        settings=settings,
        repetition=repetition(ids),
        diversity=diversity(ids),
        distinct_rate=len({(one.prompt, one.text) for one in samples}) / len(samples),
        mean_log_probability=float(
            np.average([one.mean_log_probability for one in samples], weights=[*map(len, ids)])
        ),
        copied_rate=copied,
        copied_sample_rate=known,
    )
