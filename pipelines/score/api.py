"""`score`: a causal model's bits per byte and perplexity on each domain."""

import math
from collections.abc import Sequence

from pipelines.gpt.arguments import locate_model
from pipelines.score.result import Score, ScoreResult
from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.analysis.intervals import ratio_interval
from tokenizer_training.corpus.contamination import EvalText, select_eval_text
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.cache import cache_folder

# The logits of one longer window would take gigabytes.
_LONGEST_USUAL_CONTEXT = 2048
_LARGEST_LOSS = 700  # Beyond this, perplexity overflows.
_LOSSY = (
    "No bits per byte: the tokenizer may not give text back exactly, and lost text costs no bits."
)


def score(
    model: PathOrId,
    *corpora: CorpusLike,
    context: int | None = None,
    stride: int | None = None,
    count_eos: bool = False,
    split: str | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
) -> ScoreResult:
    """Score a model, in windows of `context` tokens that move on by `stride` (default: half).

    Of a corpus that it was trained on, only the test text is scored, unless `split` is
    `validation`, `train` or `all`.
    """
    require_at_least("--context", context, 1)
    require_at_least("--stride", stride, 1)
    location, tokenizer = locate_model(model)
    domains = [
        _with_the_rest(
            corpus, select_eval_text(corpus, [tokenizer.contamination], usual="test", asked=split)
        )
        for corpus in read_corpora(corpora, reading, progress)
    ]
    for note in (note for measured, _ in domains for note in measured.notes):
        progress(Note(note))
    return score_texts(
        location,
        tokenizer,
        domains,
        context=context,
        stride=stride,
        count_eos=count_eos,
        progress=progress,
    )


def _with_the_rest(corpus: Corpus, measured: EvalText) -> tuple[EvalText, Corpus]:
    return measured, measured.other_text(corpus)


def score_texts(
    location: str,
    tokenizer: HFTokenizer,
    domains: Sequence[tuple[EvalText, Corpus]],
    *,
    context: int | None = None,
    stride: int | None = None,
    count_eos: bool = False,
    progress: Progress,
) -> ScoreResult:
    """Each domain comes with other text of its kind, which the compressor may read first."""
    progress(Step("Loading the model"))
    from pipelines.gpt.bits_per_byte import pooled_figures
    from pipelines.gpt.model_files import context_length, load_model
    from pipelines.gpt.scoring import score_text

    model = load_model(location)
    longest = context_length(model)
    context = context or min(longest, _LONGEST_USUAL_CONTEXT)
    stride = stride or max(1, context // 2)
    if context > longest:
        raise UserError(f"--context {context} is too long: the model's is {longest}.")
    if stride > context:
        raise UserError(f"--stride {stride} would skip tokens: the context is {context}.")
    results = []
    for domain, other in domains:
        text = domain.text
        scored = score_text(
            model,
            tokenizer,
            text,
            context=context,
            stride=stride,
            count_eos=count_eos,
            progress=progress,
        )
        if not scored.loss < _LARGEST_LOSS:
            raise UserError(
                f"{tokenizer.name} gives a loss of {scored.loss:.3g}: its weights are broken."
            )
        figures = pooled_figures(
            scored.part_nats.tolist(),
            scored.part_tokens.tolist(),
            scored.part_bytes.tolist(),
            cache_folder("metrics"),
        )
        interval = ratio_interval(scored.part_nats / math.log(2), scored.part_bytes)
        progress(Step(f"Compressing {text.name}"))
        results.append(
            Score(
                domain=text.name,
                split=domain.split,
                left_out_passages=domain.left_out_passages,
                bytes=text.bytes,
                tokens=int(scored.part_tokens.sum()),
                bits_per_byte=figures["bits_per_byte"] if scored.is_lossless else None,
                interval=interval if scored.is_lossless else None,
                perplexity=figures["perplexity"],
                compressor=best_compressor(text, other),
                reason=None if scored.is_lossless else _LOSSY,
            )
        )
    return ScoreResult(
        model=tokenizer.name, context=context, stride=stride, count_eos=count_eos, results=results
    )
