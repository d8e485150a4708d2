"""`generate`: text from a causal model, by preset."""

import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from model_configs import DEFAULT_PRESET
from pipelines.gpt.presets import SamplingOptions, resolve_presets
from pipelines.gpt.prompts import OpenModel, Prompt
from pipelines.results.generation import GenerateResult, PresetSummary, Sample, Settings, Streamed
from pipelines.stages.models import ModelLike, open_model
from pipelines.stages.outputs import check_seed
from tokenizer_training.analysis import variety
from tokenizer_training.corpus.corpus import Corpus, pooled, read_domains
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.loading.arguments import Location
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.wording import counted

_RECORD_FILES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".arrow", ".xlsx"}


def generate(
    model: ModelLike,
    prompt: str | Sequence[str] = "",
    *,
    preset: Location | Sequence[Location] = DEFAULT_PRESET,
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
    check_seed(seed)
    corpus = None if against is None else pooled(read_domains([against], reading, progress))
    opened = open_model(model, progress)
    from pipelines.gpt.decoding import Ending, draw_samples

    prompts = [opened.prompt(text, force) for text in texts]
    for remark in remarks_on(opened, prompts, presets, sampling):
        progress(Note(remark))
    repeated = [one for one in prompts for _ in range(num_samples)]
    ending, summaries, samples = Ending(new_tokens=max_new_tokens, stops=stops), [], list[Sample]()
    for settings in presets:
        drawn = {}
        progress(Step("Generating", len(samples), total))
        for number, sample in draw_samples(
            opened, repeated, settings, ending, seed=seed, on_token=on_token
        ):
            drawn[number] = sample
            progress(Step("Generating", len(samples) + len(drawn), total))
        own = [drawn[number] for number in range(len(repeated))]
        summaries.append(_summary(settings, own, corpus))
        samples += own
    return GenerateResult(
        model=opened.tokenizer.name,
        prompts=[one.encoded for one in prompts],
        seed=seed,
        presets=summaries,
        samples=samples,
    )


def read_prompts(file: Path, reading: ReadOptions | None, progress: Progress) -> list[str]:
    """A line each, or a record each of a table or of JSON."""
    if not _RECORD_FILES & {suffix.lower() for suffix in file.suffixes}:
        reading = ReadOptions(format="lines", encoding=reading.encoding if reading else None)
    (corpus,) = read_domains([file], reading, progress)
    return [one.text for one in corpus.stretches(longest=None)]


def remarks_on(
    opened: OpenModel,
    prompts: Sequence[Prompt],
    presets: Sequence[Settings],
    sampling: SamplingOptions | None,
) -> list[str]:
    found = []
    if long := [one for one in prompts if opened.window_start(len(one.ids))]:
        found.append(
            f"The context of {counted(opened.context, 'token')} leaves no room after "
            f"{counted(len(long), 'prompt')}, so only the last {opened.context // 2:,} are seen."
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
        is_known = variety.are_documents([one.prompt + one.text for one in samples], corpus)
        in_runs = np.where(is_known, sizes, variety.copied_bytes(texts, corpus))
        copied = float(in_runs.sum() / sizes.sum()) if sizes.any() else None
        known = float(is_known.mean())
    return PresetSummary(
        settings=settings,
        repetition=variety.repetition(ids),
        diversity=variety.diversity(ids),
        distinct_rate=len({(one.prompt, one.text) for one in samples}) / len(samples),
        mean_log_probability=float(
            np.average([one.mean_log_probability for one in samples], weights=[*map(len, ids)])
        ),
        copied_rate=copied,
        copied_sample_rate=known,
    )
