"""This module draws the text that tokenizers train on, and measures them on a mix."""

from tokenizers import Tokenizer

from pipelines.reporting.mix import repetition_warnings
from tokenizer_training.analysis.weighting import bytes_per_token_by_source
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.mix import (
    MixedCorpus,
    list_mix,
    sample_held_out,
    sample_with_repeats,
    with_scores,
)
from tokenizer_training.corpus.split import Splits
from tokenizer_training.formatting import format_bytes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress

_MAX_MEASURED_BYTES = 2_000_000


def draw_sample(
    train: Corpus, max_bytes: int, seed: int, progress: Progress
) -> tuple[Corpus, dict[str, object]]:
    """Return the text to train on, and the settings that it depends on."""
    sample = sample_with_repeats(train, max_bytes, seed)
    settings: dict[str, object] = {"sample_bytes": None, "seed": seed if train.shares else None}
    # A mix fills its shares only to the nearest passage, so its size does not show a limit.
    if (max_bytes if train.shares else sample.bytes) < train.bytes:
        settings = {"sample_bytes": max_bytes, "seed": seed}
        share = f"{format_bytes(sample.bytes)} of the {format_bytes(train.bytes)}"
        advice = "--sample-bytes raises that."
        progress(Note(f"Tokenizers train on a random {share} of training text; {advice}"))
    for warning in repetition_warnings(_mix(train, sample), "its rare words may become tokens"):
        progress(Note(warning))
    return sample, settings


def measure_mix(tokenizer_json: str, sample: Corpus, splits: Splits) -> list[MixedCorpus] | None:
    """Return how much of each corpus a tokenizer got, and its bytes per token on held-out text."""
    mix = _mix(splits.train, sample)
    if not splits.validation.shares:
        return mix
    tokenizer = HFTokenizer.wrap("the tokenizer", Tokenizer.from_str(tokenizer_json), {})
    text = sample_held_out(splits.validation, _MAX_MEASURED_BYTES, 0)
    return with_scores(mix, text, bytes_per_token_by_source(text, tokenizer))


def _mix(train: Corpus, sample: Corpus) -> list[MixedCorpus] | None:
    return list_mix(train, (source.bytes for source in sample.by_source()))
