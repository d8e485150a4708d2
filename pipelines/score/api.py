"""`score` measures a causal model's bits per byte and perplexity on each corpus."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from pipelines import keywords
from pipelines.models.arguments import locate_model
from pipelines.models.conversations import reading_for
from pipelines.score.result import Score, ScoreResult
from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.analysis.intervals import ratio_interval
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least
from tokenizer_training.held_out.eval_text import EvalText, select_eval_text
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step, silent

if TYPE_CHECKING:
    from pipelines.models.scoring import TextLoss

# The logits of one longer window would take gigabytes.
_MAX_DEFAULT_CONTEXT = 2048
_MAX_LOSS = 700  # Beyond this, perplexity overflows.
_LOSSY_REASON = (
    "There is no bits per byte, because the tokenizer can lose text, and lost text costs no bits."
)


@keywords.public
def score(
    model: PathOrId,
    *corpora: CorpusLike,
    context: int | None = None,
    stride: int | None = None,
    count_eos: bool = False,
    split: str | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Reading],
) -> ScoreResult:
    """Score a causal language model on each corpus, in bits per byte and perplexity.

    Args:
        model: A model's folder, a run's folder, or a Hub id.
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        context: The tokens in a window. The default is the model's own, up to 2,048.
        stride: The tokens by which each window moves on. The default is half the context.
        count_eos: Also score the EOS token of each document.
        split: `test`, `validation`, `train` or `all`. The default is the test split of a corpus
            that the model was trained on, and all of any other.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `reading`, such as `column="text"`.

    Example:
        >>> subwordlab.score("runs/molecules", "molecules.csv").results[0].bits_per_byte
    """
    require_at_least("--context", context, 1)
    require_at_least("--stride", stride, 1)
    location, tokenizer = locate_model(model)
    texts, reading = [], reading_for(tokenizer, corpora, reading, progress)
    for corpus in read_corpora(corpora, reading, progress):
        eval_text = select_eval_text(
            corpus,
            [tokenizer.contamination],
            default_split="test",
            requested_split=split,
            allow_for_excerpts=True,
        )
        texts.append((eval_text, eval_text.other_text(corpus)))
        for note in eval_text.notes:
            progress(Note(note))
    return score_texts(location, tokenizer, texts, context, stride, count_eos, progress=progress)


def score_texts(
    location: str,
    tokenizer: HFTokenizer,
    texts: Sequence[tuple[EvalText, Corpus]],
    context: int | None = None,
    stride: int | None = None,
    count_eos: bool = False,
    *,
    progress: Progress,
) -> ScoreResult:
    """Score each text. It comes paired with similar text, which primes the baseline compressor.

    The score on a mix is followed by the score on each of its corpora.
    """
    progress(Step("Loading the model"))
    from pipelines.models.loading import context_length, load_model
    from pipelines.models.scoring import score_text

    model = load_model(location)
    max_context = context_length(model)
    context = context or min(max_context, _MAX_DEFAULT_CONTEXT)
    stride = stride or max(1, context // 2)
    if context > max_context:
        raise UserError(f"--context {context} is too long: the model's is {max_context}.")
    if stride > context:
        raise UserError(f"--stride {stride} would skip tokens: the context is {context}.")
    results = []
    for eval_text, similar in texts:
        text = eval_text.text
        loss = score_text(model, tokenizer, text, context, stride, count_eos, progress)
        if not (nats := loss.nats_per_token) < _MAX_LOSS:
            raise UserError(f"{tokenizer.name} gives a loss of {nats:.3g}: its weights are broken.")
        progress(Step(f"Compressing {text.name}"))
        results.append(_summarize(loss, eval_text, similar))
        if text.shares:
            sources = loss.by_source(text), text.by_source(), similar.by_source()
            results += [
                _summarize(source_loss, replace(eval_text, text=source), source_similar)
                for source_loss, source, source_similar in zip(*sources, strict=True)
                if source_loss
            ]
    return ScoreResult(
        model=tokenizer.name, context=context, stride=stride, count_eos=count_eos, results=results
    )


def _summarize(unweighted: "TextLoss", eval_text: EvalText, similar: Corpus) -> Score:
    text = eval_text.text
    loss = unweighted.weighted(text)
    return Score(
        domain=text.name,
        split=eval_text.split,
        left_out_passages=eval_text.left_out_passages,
        bytes=text.bytes,
        tokens=int(unweighted.part_tokens.sum()),
        bits_per_byte=loss.bits_per_byte,
        interval=ratio_interval(loss.part_bits, loss.part_bytes) if loss.is_lossless else None,
        perplexity=loss.perplexity,
        compressor=best_compressor(text, similar),
        reason=None if loss.is_lossless else _LOSSY_REASON,
        is_weighted=bool(text.shares),
        cuts=text.cuts,
    )
