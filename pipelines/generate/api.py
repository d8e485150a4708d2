"""Generate samples from a causal model with each preset, and summarize them."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from model_configs import DEFAULT_PRESET
from pipelines import keywords
from pipelines.generate.metrics import (
    are_molecules,
    has_rdkit,
    holds_smiles,
    measure_molecules,
    summarize_samples,
    with_valid_molecules,
)
from pipelines.generate.result import GenerateResult, MoleculeMetrics
from pipelines.models.arguments import ModelLike, load_for_generation
from pipelines.models.chat import end_of_turn_id, text_after_reply
from pipelines.models.presets import SamplingOptions, Settings, resolve_presets
from pipelines.models.prompts import EncodedPrompt, LoadedModel, Prompt, Sample, Streamed
from tokenizer_training.corpus.corpus import Corpus, concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import (
    UserError,
    missing_extra_error,
    require_at_least,
    require_seed,
    require_unicode,
)
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.progress import Note, Progress, Step, silent

_RECORD_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".arrow", ".xlsx"}
_MOLECULES_PER_PRESET, _MAX_MOLECULE_TOKENS = 100, 100


@keywords.public
def generate(
    model: ModelLike,
    prompt: str | Sequence[str] = "",
    *,
    chat: bool = False,
    allow_special: bool = False,
    preset: PathOrId | Sequence[PathOrId] = DEFAULT_PRESET,
    sampling: SamplingOptions | None = None,
    num_samples: int = 1,
    max_new_tokens: int = 100,
    stop: str | Sequence[str] = (),
    force: str | int | None = None,
    against: CorpusLike | None = None,
    valid_only: bool = False,
    reading: ReadOptions | None = None,
    seed: int | None = None,
    on_token: Callable[[Streamed], None] | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Generating],
) -> GenerateResult:
    """Continue each prompt with each preset, and return the samples and a summary per preset.

    For several prompts, give a list.

    Args:
        model: The folder of a model or a run, or a Hub id.
        prompt: The text to continue. An empty one starts a new document.
        chat: Send each prompt as a user's turn, in the model's chat template.
        allow_special: Turn text in a prompt that spells a special token into that token.
        preset: One or more of `precise`, `balanced`, `creative` and JSON files, to compare.
        num_samples: The number of samples per prompt and preset.
        max_new_tokens: The length at which a sample stops if it has not ended.
        stop: One or more strings that end a sample and are left out of it.
        force: The first new token, as its text or its id.
        against: A corpus in which to look for text that the samples copy.
        valid_only: Keep only the molecules that RDKit can parse. The metrics still count all.
        seed: The random seed, which repeats a result. Without it, a new one is drawn.
        on_token: A callback that receives each token of a single sample as it is generated.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `sampling` and `reading`, such as `temperature=0.5`.

    Example:
        >>> subwordlab.generate("runs/molecules", "CC", num_samples=3, seed=0).samples[0].text
    """
    presets = resolve_presets(preset, sampling)
    texts = [prompt] if isinstance(prompt, str) else list(prompt)
    stops = [stop] if isinstance(stop, str) else list(stop)
    require_at_least("--num-samples", num_samples, 1)
    require_at_least("The number of prompts", len(texts), 1)
    require_at_least("--max-new-tokens", max_new_tokens, 1)
    check_prompts(texts, chat=chat)
    if "" in stops:
        raise UserError("--stop is empty. Give the text at which a sample should end.")
    total = len(presets) * len(texts) * num_samples
    if on_token and total > 1:
        raise UserError(f"on_token streams one sample, and {total} were asked for.")
    if valid_only and on_token:
        raise UserError("on_token would stream a molecule before --valid-only can judge it.")
    if valid_only and not has_rdkit(silent):
        raise missing_extra_error("--valid-only", "chemistry")
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    require_seed(seed)

    corpus = None if against is None else concat_corpora(read_corpora([against], reading, progress))
    loaded = load_for_generation(model, progress)
    prepare = loaded.prepare_chat if chat else loaded.prepare_prompt
    prompts = [prepare(text, force, allow_special=allow_special) for text in texts]
    if chat and end_of_turn_id(loaded.tokenizer) is None:
        # Some templates have no markers, and start the next turn with text such as "### User:".
        stops += filter(None, [text_after_reply(loaded.tokenizer)])
    warn_of_ignored_input(loaded, prompts, presets, sampling, progress, allow_special=allow_special)
    from pipelines.models.sampling import draw_samples

    repeated = [prompt for prompt in prompts for _ in range(num_samples)]
    summaries, samples = [], list[Sample]()

    def report(tokens: int) -> None:
        progress(Step("Generating", len(samples) * max_new_tokens + tokens, total * max_new_tokens))

    for chosen in presets:
        report(0)
        samples += draw_samples(
            loaded, repeated, chosen, max_new_tokens, stops, seed, on_token, report
        )
        summaries.append(summarize_samples(chosen, samples[-len(repeated) :], corpus))
    if valid_only or (are_molecules(samples, loaded.tokenizer, corpus) and has_rdkit(progress)):
        groups = [samples[i : i + len(repeated)] for i in range(0, total, len(repeated))]
        metrics = measure_molecules(groups, corpus)
        summaries = [replace(s, molecules=m) for s, m in zip(summaries, metrics, strict=True)]
    if valid_only:
        samples = [*filter(None, map(with_valid_molecules, samples))]
        progress(
            Note(f"{len(samples):,} of {pluralize(total, 'sample')} had a valid SMILES molecule.")
        )
    encoded = [EncodedPrompt(text=prompt.text, ids=prompt.ids) for prompt in prompts]
    return GenerateResult(
        model=loaded.tokenizer.name,
        prompts=encoded,
        seed=seed,
        presets=summaries,
        samples=samples,
        chat=chat,
        valid_only=valid_only,
        allow_special=allow_special,
    )


def sample_molecules(
    model: Path, train: Corpus, presets: Sequence[str], seed: int, progress: Progress
) -> dict[str, MoleculeMetrics]:
    """Return how good each preset's molecules are, if the model was trained on SMILES."""
    if not holds_smiles(train) or not has_rdkit(progress):
        return {}
    loaded = load_for_generation(model, progress)
    from pipelines.models.sampling import draw_samples

    prompts = [loaded.prepare_prompt("")] * _MOLECULES_PER_PRESET
    groups = [
        draw_samples(loaded, prompts, settings, _MAX_MOLECULE_TOKENS, [], seed, None)
        for settings in resolve_presets(presets)
    ]
    return dict(zip(presets, measure_molecules(groups, train), strict=True))


def read_prompts(file: Path, reading: ReadOptions | None, progress: Progress) -> list[str]:
    """Return the prompts in a file: one per record of a table or JSON, or else one per line."""
    if not _RECORD_SUFFIXES & {suffix.lower() for suffix in file.suffixes}:
        reading = ReadOptions(format="lines", encoding=reading.encoding if reading else None)
    (corpus,) = read_corpora([file], reading, progress)
    return [chunk.text for chunk in corpus.chunks(max_characters=None)]


def check_prompts(texts: Sequence[str], *, chat: bool) -> None:
    """Raise for a prompt that no model could take, before one is loaded."""
    for text in texts:
        require_unicode("The prompt", text)
    if chat and "" in texts:
        raise UserError("--chat needs a prompt. Give the user's message.")


def warn_of_ignored_input(
    loaded: LoadedModel,
    prompts: Sequence[Prompt],
    presets: Sequence[Settings],
    sampling: SamplingOptions | None,
    progress: Progress,
    *,
    allow_special: bool,
) -> None:
    """Send a `Note` about special tokens taken as text, truncation, and options without effect."""
    texts = "\0".join(prompt.text for prompt in prompts)
    if not allow_special and (spelled := loaded.tokenizer.find_special_tokens(texts)):
        message = (
            f"The prompt spells {join_names(spelled)}, which the model gets as plain text. "
            "With --allow-special, it gets special tokens as their ids."
        )
        progress(Note(message))
    if truncated := sum(loaded.window_start(len(prompt.ids)) > 0 for prompt in prompts):
        kept = loaded.context_length // 2 - loaded.boundaries.starts_windows
        message = (
            f"The context of {pluralize(loaded.context_length, 'token')} leaves no room after "
            f"{pluralize(truncated, 'prompt')}, so the model sees only the last "
            f"{pluralize(kept, 'token')}."
        )
        progress(Note(message))
    has_filters = sampling and (sampling.top_k or sampling.min_p or (sampling.top_p or 1) < 1)
    if has_filters and not any(settings.temperature for settings in presets):
        progress(Note("Top-k, top-p and min-p do nothing at temperature 0. Give --temperature."))
