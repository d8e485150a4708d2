"""This module answers `--plan-for`: a published vocabulary size, and what the corpus can fill."""

from dataclasses import replace

import numpy as np

from pipelines.outputs import TOKENIZERS_FOLDER
from pipelines.run.candidates import RunSetup
from pipelines.run.result import LargerModel
from pipelines.train_tokenizers.api import OUTPUT_KIND, train_drafts
from tokenizer_training.analysis import scaling_law
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.results import cached_result

# Gowda and May (2020) found that translation models need about this many examples of a token.
_MIN_COUNT = 100
# This leaves room for the bytes and any special tokens, however small the model is.
_MIN_TRAINED_SIZE = 1024


def plan_larger_model(parameters: int, setup: RunSetup) -> LargerModel:
    """Look up the size for such a model, and count how much of a BPE of that size would be used."""
    splits, options, folder, progress = (
        setup.splits,
        setup.options,
        setup.output.path,
        setup.progress,
    )
    seed = setup.request.seed
    size, work = scaling_law.published_vocab_size(parameters), folder / WORK_FOLDER / "plan-for"
    request = replace(
        options,
        algorithm=["bpe"],
        vocab_size=[max(size, _MIN_TRAINED_SIZE)],
        style=None,
        standardize=False,
    )
    (draft,) = train_drafts(
        splits,
        setup.output.child(TOKENIZERS_FOLDER, OUTPUT_KIND),
        [request],
        (),
        seed,
        work,
        progress,
    )
    sample = splits.train.sample(int(options.sample_bytes), seed)
    filled = cached_result(
        work / "filled.json",
        fingerprint(draft.tokenizer.fingerprint, sample.selection_fingerprint, splits.train.bytes),
        int,
        lambda: _count_filled(draft.tokenizer, sample, splits.train.bytes, progress),
    )
    smallest, largest = scaling_law.FITTED_PARAMETERS
    return LargerModel(
        parameters=parameters,
        published_vocab_size=size,
        source=scaling_law.SOURCE,
        is_extrapolated=not smallest <= parameters <= largest,
        filled_vocab_size=min(filled, size),
        min_count=_MIN_COUNT,
    )


def _count_filled(bpe: HFTokenizer, sample: Corpus, train_bytes: int, progress: Progress) -> int:
    """Return the size at which BPE runs out of pairs that the training text has often enough."""
    counts, done_bytes = np.zeros(bpe.vocab_size), 0
    for chunks in sample.batches():
        texts = [chunk.text for chunk in chunks]
        ids = np.fromiter((token for row in bpe.encode(texts) for token in row), np.int64)
        counts += np.bincount(ids, minlength=bpe.vocab_size) * train_bytes / sample.bytes
        done_bytes += len("".join(texts).encode())
        progress(Step("Counting tokens", done_bytes, sample.bytes))
    ids_by_token = bpe.backend.get_vocab()
    merges = {ids_by_token[left + right]: (left, right) for left, right in reversed(bpe.merges)}
    # In a smaller vocabulary, a token also stands wherever one that is made from it stands now.
    for token_id in sorted(merges, reverse=True):
        for part in merges[token_id]:
            counts[ids_by_token[part]] += counts[token_id]
    return bpe.vocab_size - int((counts[list(merges)] < _MIN_COUNT).sum())
