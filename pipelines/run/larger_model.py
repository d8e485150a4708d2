"""Answer `--plan-for`: a published vocabulary size, and what the corpus can fill."""

import re
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from pipelines.choosing.candidates import RunSetup
from pipelines.run.result import LargerModel
from pipelines.train_tokenizers.api import train_unsaved
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result

SOURCE = "Tao et al. 2024"
FITTED_PARAMETERS = 33_000_000, 1_130_000_000
"""The smallest and the largest model that the law was fitted on, without their embeddings."""
_BEST_EMBEDDING_PARAMETERS, _EXPONENT = 3_145_728, 0.8354
# The paper gives a model each width up to this many parameters.
_WIDTHS = {
    50e6: 512,
    200e6: 768,
    500e6: 1024,
    1e9: 1536,
    2e9: 2048,
    5e9: 3200,
    10e9: 4096,
    20e9: 5120,
    50e9: 6048,
    100e9: 8192,
    200e9: 12_288,
    500e9: 16_384,
    1e12: 20_480,
}
_UNITS = {"": 1, "m": 10**6, "b": 10**9, "t": 10**12}
# Gowda and May (2020) found that translation models need about this many examples of a token.
_MIN_COUNT = 100
# This leaves room for the bytes and any special tokens, however small the model is.
_MIN_TRAINED_SIZE = 1024


def published_vocab_size(parameters: int) -> int:
    """Return the compute-optimal size for a model of so many parameters, without its embeddings."""
    scale = (parameters / FITTED_PARAMETERS[0]) ** _EXPONENT
    width = [*_WIDTHS.values()][bisect_left([*_WIDTHS], parameters)]
    return round(float(_BEST_EMBEDDING_PARAMETERS * scale) / width)


def parse_parameters(option: str, value: int | str) -> int:
    """Return a count of parameters: `parse_parameters("--plan-for", "1.5B")` is 1,500,000,000."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([mbt]?)", str(value).replace("_", "").lower())
    if not match or not 1e6 <= (count := float(match[1]) * _UNITS[match[2]]) <= max(_WIDTHS):
        raise UserError(
            f"{option} must be a number of parameters from 1M to 1T, such as 125M or 7B, not "
            f"{value!r}."
        )
    return round(count)


def plan_larger_model(parameters: int, setup: RunSetup) -> LargerModel:
    """Look up the size for such a model, and count how much of a BPE of that size would be used."""
    splits, options, seed, progress = setup.splits, setup.options, setup.config.seed, setup.progress
    size, work = published_vocab_size(parameters), setup.output.work / "plan-for"
    request = options.for_one("bpe", max(size, _MIN_TRAINED_SIZE))
    requests, output = [replace(request, style=None)], setup.tokenizers_output
    ((bpe, _),) = train_unsaved(splits, output, requests, (), seed, work, progress)
    sample = splits.train.sample(int(options.sample_bytes), seed)
    filled = cached_result(
        work / "filled.json",
        fingerprint(bpe.fingerprint, sample.selection_fingerprint, splits.train.bytes),
        int,
        lambda: _count_filled(bpe, sample, splits.train.bytes, progress),
    )
    smallest, largest = FITTED_PARAMETERS
    return LargerModel(
        parameters=parameters,
        published_vocab_size=size,
        source=SOURCE,
        is_extrapolated=not smallest <= parameters <= largest,
        filled_vocab_size=min(filled, size),
        min_count=_MIN_COUNT,
    )


def _count_filled(bpe: HFTokenizer, sample: Corpus, train_bytes: int, progress: Progress) -> int:
    """Return the size at which BPE runs out of pairs that the training text has often enough."""
    counts, done_bytes = np.zeros(bpe.vocab_size), 0
    for chunks in sample.batches():
        ids = np.concatenate(bpe.chunk_ids(chunks), dtype=np.int64)
        counts += np.bincount(ids, minlength=bpe.vocab_size) * train_bytes / sample.bytes
        done_bytes += sum(len(chunk.text.encode()) for chunk in chunks)
        progress(Step("Counting tokens", done_bytes, sample.bytes))
    ids_by_token = bpe.backend.get_vocab()
    merges = {ids_by_token[left + right]: (left, right) for left, right in reversed(bpe.merges)}
    # In a smaller vocabulary, a token also stands wherever one that is made from it stands now.
    for token_id in sorted(merges, reverse=True):
        for part in merges[token_id]:
            counts[ids_by_token[part]] += counts[token_id]
    return bpe.vocab_size - int((counts[list(merges)] < _MIN_COUNT).sum())
