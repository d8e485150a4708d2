"""Show the input and target windows that training cuts from a corpus."""

from typing import Unpack

import numpy as np

from pipelines import keywords
from pipelines.explain.result import WindowsResult
from pipelines.models.arguments import load_hf_tokenizer
from pipelines.training.data import Windows
from pipelines.training.token_stream import TokenStream, encode_corpus
from tokenizer_training.corpus.corpus import concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.progress import Progress, silent

# No text has tokens this long on average, so only the start of a large corpus is encoded.
_MAX_BYTES_PER_TOKEN = 200


@keywords.public
def explain_windows(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    length: int = 4,
    stride: int | None = None,
    batch_size: int = 8,
    start: int = 0,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Reading],
) -> WindowsResult:
    """Return the first windows of a corpus in order. Training shuffles the same windows.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizer: A tokenizer's folder or file, a Hub id, or `bytes`.
        length: The number of tokens per window.
        stride: The number of tokens between the starts of two windows. The default is `length`.
        batch_size: The number of windows.
        start: The token to begin at, numbered from 0.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `reading`, such as `column="text"`.

    Example:
        >>> subwordlab.explain_windows("molecules.csv", tokenizer="runs/molecules/model").inputs
    """
    stride = length if stride is None else stride
    for flag, value in (("--length", length), ("--stride", stride), ("--batch-size", batch_size)):
        require_at_least(flag, value, 1)
    require_at_least("--start", start, 0)
    loaded = load_hf_tokenizer(tokenizer, progress).with_eos_token()
    corpus = concat_corpora(read_corpora(corpora, reading, progress))
    max_bytes = min(_MAX_BYTES_PER_TOKEN * (start + stride * batch_size + length), corpus.bytes)
    sizes = corpus.index["size"].astype(np.int64)
    head = corpus.where(np.cumsum(sizes) - sizes < max_bytes)
    ids = encode_corpus(head, loaded, progress).ids[1:]  # The stream opens with EOS.
    if len(ids) <= start + length:
        tokens = pluralize(len(ids), "token")
        raise UserError(f"{corpus.name} has only {tokens}. Lower --length or --start.")
    stream = TokenStream(ids[start:], np.zeros(1, np.int64))
    # Training has one more window, which backs up to end with the text and so breaks the stride.
    count = min(batch_size, (len(ids) - start - length - 1) // stride + 1)
    batch = Windows(stream, length, min(stride, len(ids))).take(np.arange(count))
    inputs, targets = batch.inputs.tolist(), batch.targets.tolist()
    return WindowsResult(
        tokenizer=loaded.name,
        length=length,
        stride=stride,
        inputs=inputs,
        targets=targets,
        input_tokens=[list(map(loaded.token_text, row)) for row in inputs],
        target_tokens=[list(map(loaded.token_text, row)) for row in targets],
    )
