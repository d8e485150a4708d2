"""`explain windows`"""

import numpy as np

from pipelines.explain.result import WindowsResult
from pipelines.gpt.training.windows import TokenStream, Windows, encode_corpus
from tokenizer_training.corpus.corpus import concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import PathOrId, load_hf_tokenizer
from tokenizer_training.progress import Progress, silent

# No text has tokens this long on average, so only the start of a large corpus is encoded.
_MAX_BYTES_PER_TOKEN = 200


def explain_windows(
    *corpora: CorpusLike,
    tokenizer: PathOrId,
    length: int = 4,
    stride: int | None = None,
    batch_size: int = 8,
    start: int = 0,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
) -> WindowsResult:
    """The first windows from token `start` on, in order. Training cuts them so, and shuffles."""
    stride = length if stride is None else stride
    for flag, value in (("--length", length), ("--stride", stride), ("--batch-size", batch_size)):
        require_at_least(flag, value, 1)
    require_at_least("--start", start, 0)
    codec = load_hf_tokenizer(tokenizer).with_eos_token()
    corpus = concat_corpora(read_corpora(corpora, reading, progress))
    needed, sizes = start + stride * batch_size + length, corpus.index["size"].astype(np.int64)
    first = corpus.where(
        np.cumsum(sizes) - sizes < min(_MAX_BYTES_PER_TOKEN * needed, corpus.bytes)
    )
    # The stream opens with the end token, which a document follows.
    ids = encode_corpus(first, codec, progress).ids[1:]
    if len(ids) <= start + length:
        raise UserError(
            f"{corpus.name} has only {pluralize(len(ids), 'token')}. Lower --length or --start."
        )
    windows = Windows(
        TokenStream(ids[start:], np.zeros(1, np.int64)), length, min(stride, len(ids))
    )
    # Training has one more, which backs up to end with the text, and so breaks the stride.
    rows = (len(ids) - start - length - 1) // stride + 1
    batch = windows.take(np.arange(min(batch_size, rows)))
    inputs, targets = batch.inputs.tolist(), batch.targets.tolist()
    return WindowsResult(
        tokenizer=codec.name,
        length=length,
        stride=stride,
        inputs=inputs,
        targets=targets,
        input_tokens=[[*map(codec.token_text, row)] for row in inputs],
        target_tokens=[[*map(codec.token_text, row)] for row in targets],
    )
