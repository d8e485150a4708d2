"""`explain merges`"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from pipelines.explain.result import Merge, MergesResult, MergeStep
from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.corpus.corpus import concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.loading.arguments import PathOrId, load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.training import bpe
from tokenizer_training.training.counting import commonest_first, count_pre_tokens
from tokenizer_training.training.learning import TrainerInput
from tokenizer_training.training.profiles import detect_profile
from tokenizer_training.training.recipe import TokenizerSpec

_COUNTED_BYTES = 2_000_000
_MAX_MERGES, _LONGEST_TEXT, _USUAL_TEXT = 1000, 500, 40

Pair = tuple[str, str]


def explain_merges(
    *corpora: CorpusLike,
    text: str | None = None,
    merges: int = 20,
    tokenizer: PathOrId | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
) -> MergesResult:
    """BPE's first merges with their counts, and the order in which they apply to `text`.

    They are learned from up to 2 MB of the corpus, unless `tokenizer` names a BPE that has its own.
    """
    require_at_least("--merges", merges, 1)
    require_unicode("--text", text or "")
    if merges > _MAX_MERGES or len(text or "") > _LONGEST_TEXT:
        raise UserError(
            f"--merges may be {_MAX_MERGES:,} at most, and --text {_LONGEST_TEXT} characters."
        )
    codec = None if tokenizer is None else load_hf_tokenizer(tokenizer)
    if codec and not codec.merges:
        raise UserError(f"{codec.name} has no merges to show. Give a BPE, or leave out -t.")
    sample = concat_corpora(read_corpora(corpora, reading, progress)).sample(_COUNTED_BYTES, 0)
    passages = [one for _, texts in sample.passages() for one in texts]
    progress(Step("Counting words"))
    if codec:
        words = Counter(word for passage in passages for word in codec.pre_tokenize(passage))
    else:
        recipe = TokenizerSpec("bpe", "lossless", detect_profile(passages))
        words = count_pre_tokens(passages, recipe)
        size = len(BYTE_ALPHABET) + len(recipe.special_tokens) + merges
        model = bpe.train(TrainerInput(recipe, commonest_first(words), BYTE_ALPHABET, {size: []}))[
            size
        ]
        codec = HFTokenizer.of("bpe", recipe.assemble(model), recipe.roles)
    if text is None:
        text = passages[0].strip().partition("\n")[0][:_USUAL_TEXT]
    own = codec.pre_tokenize(text)
    return MergesResult(
        corpus=sample.name,
        counted_bytes=sample.bytes,
        tokenizer=None if tokenizer is None else codec.name,
        merges=list(counted_merges(codec.merges[:merges], words, codec.readable)),
        text=text,
        start=[codec.readable(character) for character in "".join(own)],
        steps=list(merge_steps(codec.merges, own, codec.readable)),
        tokens=[piece.text for piece in codec.tokenize(text)],
    )


def counted_merges(
    merges: Sequence[Pair], words: Counter[str], shown: Callable[[str], str]
) -> Iterator[Merge]:
    split = {word: list(word) for word in words}
    for rank, (left, right) in enumerate(merges, 1):
        count, joined = 0, left + right
        for word in [word for word in split if joined in word]:
            count += words[word] * [*pairwise(split[word])].count((left, right))
            split[word] = _merged(split[word], (left, right))
        yield Merge(rank=rank, left=shown(left), right=shown(right), count=count)


def merge_steps(
    merges: Sequence[Pair], words: Sequence[str], shown: Callable[[str], str]
) -> Iterator[MergeStep]:
    """The earliest merge that fits goes first, wherever it is. That is not the longest match."""
    ranks = {pair: rank for rank, pair in reversed([*enumerate(merges, 1)])}
    split = [list(word) for word in words]
    while fitting := [pair for word in split for pair in pairwise(word) if pair in ranks]:
        left, right = pair = min(fitting, key=ranks.__getitem__)
        split = [_merged(word, pair) for word in split]
        tokens = [shown(token) for word in split for token in word]
        yield MergeStep(rank=ranks[pair], left=shown(left), right=shown(right), tokens=tokens)


def _merged(tokens: Sequence[str], pair: Pair) -> list[str]:
    """From the left: a, a, a with the pair a, a gives aa, a."""
    found: list[str] = []
    for token in tokens:
        if found and (found[-1], token) == pair:
            found[-1] += token
        else:
            found.append(token)
    return found
