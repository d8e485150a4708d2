"""`explain merges`"""

from collections import Counter

from pipelines.results.explanations import MergesResult
from tokenizer_training.analysis.merges import counted_merges, merge_steps
from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.corpus.corpus import pooled, read_domains
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least, require_unicode
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.training import bpe
from tokenizer_training.training.counting import commonest_first, count_words
from tokenizer_training.training.learning import Job
from tokenizer_training.training.profiles import detect_profile
from tokenizer_training.training.recipe import Recipe

_COUNTED_BYTES = 2_000_000
_MOST_MERGES, _LONGEST_TEXT, _USUAL_TEXT = 1000, 500, 40


def explain_merges(
    *corpora: CorpusLike,
    text: str | None = None,
    merges: int = 20,
    tokenizer: Location | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
) -> MergesResult:
    """BPE's first merges with their counts, and the order in which they apply to `text`.

    They are learned from up to 2 MB of the corpus, unless `tokenizer` names a BPE that has its own.
    """
    require_at_least("--merges", merges, 1)
    require_unicode("--text", text or "")
    if merges > _MOST_MERGES or len(text or "") > _LONGEST_TEXT:
        raise UserError(
            f"--merges may be {_MOST_MERGES:,} at most, and --text {_LONGEST_TEXT} characters."
        )
    codec = None if tokenizer is None else load_for_model(tokenizer)
    if codec and not codec.merges:
        raise UserError(f"{codec.name} has no merges to show. Give a BPE, or leave out -t.")
    sample = pooled(read_domains(corpora, reading, progress)).sample(_COUNTED_BYTES, 0)
    passages = [one for _, texts in sample.passages() for one in texts]
    progress(Step("Counting words"))
    if codec:
        words = Counter(word for passage in passages for word in codec.words(passage))
    else:
        recipe = Recipe("bpe", "lossless", detect_profile(passages))
        words = count_words(passages, recipe)
        size = len(BYTE_ALPHABET) + len(recipe.special_tokens) + merges
        model = bpe.train(Job(recipe, commonest_first(words), BYTE_ALPHABET, {size: []}))[size]
        codec = HuggingFaceCodec.of("bpe", recipe.assemble(model), recipe.roles)
    if text is None:
        text = passages[0].strip().partition("\n")[0][:_USUAL_TEXT]
    own = codec.words(text)
    return MergesResult(
        corpus=sample.name,
        counted_bytes=sample.bytes,
        tokenizer=None if tokenizer is None else codec.name,
        merges=list(counted_merges(codec.merges[:merges], words, codec.readable)),
        text=text,
        start=[codec.readable(character) for character in "".join(own)],
        steps=list(merge_steps(codec.merges, own, codec.readable)),
        tokens=[piece.text for piece in codec.pieces(text)],
    )
