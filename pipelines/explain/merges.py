"""Show the merges that BPE learns, and the order in which they apply to a text."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Unpack

from pipelines import keywords
from pipelines.explain.result import Merge, MergesResult, MergeStep
from pipelines.models.arguments import load_tokenizer
from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.corpus.corpus import concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.training.algorithms.base import TrainingData
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.counting import count_pre_tokens, sort_by_frequency
from tokenizer_training.training.profiles import detect_profile, has_marks
from tokenizer_training.training.train import training_data

_MAX_COUNTED_BYTES = 2_000_000
_MAX_MERGES, _MAX_TEXT_CHARS, _DEFAULT_TEXT_CHARS = 1000, 500, 40

Pair = tuple[str, str]


@keywords.public
def explain_merges(
    *corpora: CorpusLike,
    text: str | None = None,
    merges: int = 20,
    tokenizer: TokenizerLike | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Reading],
) -> MergesResult:
    """Return BPE's first merges with their counts, and the order in which they apply to a text.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        text: The text to apply the merges to. By default it is the start of the corpus.
        merges: The number of merges to list. They are counted on up to 2 MB of the corpora.
        tokenizer: A BPE tokenizer whose merges are shown instead of newly learned ones.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `reading`, such as `column="text"`.

    Example:
        >>> subwordlab.explain_merges("molecules.csv", text="c1ccccc1", merges=10).steps
    """
    require_at_least("--merges", merges, 1)
    require_unicode("--text", text or "")
    if merges > _MAX_MERGES or len(text or "") > _MAX_TEXT_CHARS:
        raise UserError(
            f"--merges may be {_MAX_MERGES:,} at most, and --text {_MAX_TEXT_CHARS} characters."
        )
    loaded = None if tokenizer is None else _load_bpe(tokenizer, progress)
    sample = concat_corpora(read_corpora(corpora, reading, progress)).sample(_MAX_COUNTED_BYTES, 0)
    passages = sample.passage_texts()
    progress(Step("Counting words"))
    if loaded:
        words = Counter(word for passage in passages for word in loaded.pre_tokenize(passage))
    else:
        bpe = BPE("lossless", detect_profile(passages), has_marks=has_marks(passages))
        words = count_pre_tokens(passages, bpe)
        size = len(BYTE_ALPHABET) + len(bpe.special_tokens) + merges
        data = TrainingData(sort_by_frequency(words), BYTE_ALPHABET, {size: []})
        if bpe.profile_rules.merges_atoms:  # Its first merges spell the most frequent atoms.
            (data,) = training_data(bpe, words, [size])
        model = bpe.train(data)[size]
        loaded = HFTokenizer.wrap("bpe", bpe.build_tokenizer(model), bpe.roles)
    if text is None:
        text = passages[0].strip().partition("\n")[0][:_DEFAULT_TEXT_CHARS]
    text_words = loaded.pre_tokenize(text)
    return MergesResult(
        corpus=sample.name,
        counted_bytes=sample.bytes,
        tokenizer=None if tokenizer is None else loaded.name,
        merges=list(_count_merges(loaded.merges[:merges], words, loaded.readable)),
        text=text,
        start=[loaded.readable(character) for character in "".join(text_words)],
        steps=list(_apply_merges(loaded.merges, text_words, loaded.readable)),
        tokens=[token.text for token in loaded.tokenize(text)],
    )


def _load_bpe(tokenizer: TokenizerLike, progress: Progress) -> HFTokenizer:
    loaded = load_tokenizer(tokenizer, progress)
    if not isinstance(loaded, HFTokenizer) or not loaded.merges:
        raise UserError(
            f"{loaded.name} has no merges to show. Give a BPE that lists them in a tokenizer.json "
            "or a merges.txt, or leave out -t."
        )
    return loaded


def _count_merges(
    merges: Sequence[Pair], words: Counter[str], readable: Callable[[str], str]
) -> Iterator[Merge]:
    tokenized = {word: list(word) for word in words}
    for rank, (left, right) in enumerate(merges, 1):
        count, joined = 0, left + right
        for word in [word for word in tokenized if joined in word]:
            count += words[word] * list(pairwise(tokenized[word])).count((left, right))
            tokenized[word] = _merge_pair(tokenized[word], (left, right))
        yield Merge(rank, readable(left), readable(right), count, readable(joined))


def _apply_merges(
    merges: Sequence[Pair], words: Sequence[str], readable: Callable[[str], str]
) -> Iterator[MergeStep]:
    """Yield each encoding step. BPE takes the earliest merge that fits, not the longest match."""
    ranks = {pair: rank for rank, pair in reversed(list(enumerate(merges, 1)))}
    tokenized = [list(word) for word in words]
    while pairs := [pair for word in tokenized for pair in pairwise(word) if pair in ranks]:
        left, right = pair = min(pairs, key=ranks.__getitem__)
        tokenized = [_merge_pair(word, pair) for word in tokenized]
        tokens = [readable(token) for word in tokenized for token in word]
        yield MergeStep(rank=ranks[pair], left=readable(left), right=readable(right), tokens=tokens)


def _merge_pair(tokens: Sequence[str], pair: Pair) -> list[str]:
    """Merge from the left, so that the pair (a, a) turns a, a, a into aa, a."""
    merged: list[str] = []
    for token in tokens:
        if merged and (merged[-1], token) == pair:
            merged[-1] += token
        else:
            merged.append(token)
    return merged
