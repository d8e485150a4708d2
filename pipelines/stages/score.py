"""`score`: a causal model's bits per byte and perplexity on each domain."""

from collections.abc import Sequence

from pipelines.results import Score, ScoreResult
from pipelines.stages.models import locate_model
from tokenizer_training.corpus.corpus import read_domains
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.seen import Measured, text_to_measure
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_at_least
from tokenizer_training.loading.arguments import Location
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Note, Progress, Step, silent

_LOSSY = (
    "No bits per byte: the tokenizer may not give text back exactly, and lost text costs no bits."
)


def score(
    model: Location,
    *corpora: CorpusLike,
    stride: int | None = None,
    count_eos: bool = False,
    split: str | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
) -> ScoreResult:
    """Score a model, in windows that move on by `stride` tokens (default: half its context).

    Of a corpus that it was trained on, only the test text is scored, unless `split` is
    `validation`, `train` or `all`.
    """
    require_at_least("--stride", stride, 1)
    location, tokenizer = locate_model(model)
    domains = [
        text_to_measure(corpus, [tokenizer.seen], usual="test", asked=split)
        for corpus in read_domains(corpora, reading, progress)
    ]
    for remark in (remark for domain in domains for remark in domain.remarks):
        progress(Note(remark))
    return score_on(location, tokenizer, domains, stride, count_eos, progress)


def score_on(
    location: str,
    tokenizer: HuggingFaceCodec,
    domains: Sequence[Measured],
    stride: int | None,
    count_eos: bool,
    progress: Progress,
) -> ScoreResult:
    progress(Step("Loading the model"))
    from pipelines.gpt.model import context_of, load_model
    from pipelines.gpt.scoring import score_text

    model = load_model(location)
    context = context_of(model)
    stride = stride or max(1, context // 2)
    if stride > context:
        raise UserError(f"--stride {stride} would skip tokens: the model's context is {context}.")
    results = []
    for domain in domains:
        text = domain.text
        scored = score_text(
            model, tokenizer, text, stride=stride, count_eos=count_eos, progress=progress
        )
        results.append(
            Score(
                domain=text.name,
                split=domain.split,
                left_out_passages=domain.left_out_passages,
                bytes=text.bytes,
                tokens=scored.tokens,
                bits_per_byte=scored.bits_per_byte,
                perplexity=scored.perplexity,
                reason=_LOSSY if scored.bits_per_byte is None else None,
            )
        )
    return ScoreResult(
        model=tokenizer.name, context=context, stride=stride, count_eos=count_eos, results=results
    )
