"""`compare`: each tokenizer on each domain, on text that none of them was trained on."""

from collections.abc import Sequence

from pipelines.compare.measuring import count_tokens, measure_domain
from pipelines.compare.options import Domain, MetricOptions
from pipelines.compare.result import ComparedTokenizer, CompareResult, Measurement
from pipelines.compare.token_counts import TokenCounts
from pipelines.compare.translations import gini, require_same_length, same_lines, with_parity
from pipelines.compare.verdict import parity_verdict
from pipelines.compare.vocabulary import vocabulary_overlaps
from tokenizer_training.corpus.contamination import select_eval_text
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import require_seed
from tokenizer_training.loading.arguments import TokenizersLike, load_tokenizers
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer
from tokenizer_training.progress import Note, Progress, silent

_FIRST_MERGES = 20


def compare(
    *corpora: CorpusLike,
    tokenizers: TokenizersLike,
    split: str | None = None,
    options: MetricOptions | None = None,
    reading: ReadOptions | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> CompareResult:
    """Measure each tokenizer on each corpus.

    Of a corpus that one of them was trained on, only the validation text is measured, unless
    `split` is `test`, `train` or `all`. With `reading.parallel`, each file is a language.
    """
    require_seed(seed)
    candidates, reading = load_tokenizers(tokenizers), reading or ReadOptions()
    read = read_corpora(corpora, reading, progress, each_file=reading.parallel)
    is_parallel = reading.parallel and len(read) > 1
    if reading.parallel and not is_parallel:
        progress(Note("Parity needs a second language, and only one file was given."))
    if is_parallel:
        progress(Note(f"Parity is against {read[0].name}. Give another file first to change that."))
    if is_parallel and reading.max_bytes is None:
        require_same_length(read)
    domains = decontaminated_domains(read, candidates, split, progress, is_parallel=is_parallel)
    options = options or MetricOptions()
    return compare_on_domains(domains, candidates, options, seed, progress, is_parallel=is_parallel)


def decontaminated_domains(
    corpora: Sequence[Corpus],
    candidates: Sequence[BaseTokenizer],
    split: str | None,
    progress: Progress,
    *,
    is_parallel: bool = False,
) -> list[Domain]:
    records = [one.contamination for one in candidates]
    measured = [select_eval_text(one, records, usual="validation", asked=split) for one in corpora]
    measured = same_lines(measured) if is_parallel else measured
    for note in (note for one in measured for note in one.notes):
        progress(Note(note))
    return [
        Domain(one, one.other_text(corpus)) for one, corpus in zip(measured, corpora, strict=True)
    ]


def compare_on_domains(
    domains: Sequence[Domain],
    candidates: Sequence[BaseTokenizer],
    options: MetricOptions,
    seed: int,
    progress: Progress,
    *,
    is_parallel: bool = False,
) -> CompareResult:
    described, results = [], list[Measurement]()
    first: list[TokenCounts] = []
    for domain in domains:
        counts = count_tokens(domain.measured.text, candidates, progress, by_document=is_parallel)
        first = first or counts
        one, measured = measure_domain(domain, counts, options, seed, progress)
        described.append(one)
        results += map(with_parity, measured, counts, first) if is_parallel else measured
    tokenizers = [_described(one, results if is_parallel else []) for one in candidates]
    return CompareResult(
        options=options,
        tokenizers=tokenizers,
        overlaps=vocabulary_overlaps(
            [one for one in candidates if isinstance(one, VocabTokenizer)]
        ),
        domains=described,
        results=results,
        parity_verdict=parity_verdict(tokenizers, results) if is_parallel else None,
    )


def _described(tokenizer: BaseTokenizer, translations: Sequence[Measurement]) -> ComparedTokenizer:
    codec = tokenizer if isinstance(tokenizer, VocabTokenizer) else None
    costs = [one.tokens for one in translations if one.tokenizer == tokenizer.name]
    return ComparedTokenizer(
        tokenizer=tokenizer.name,
        algorithm=codec.algorithm if codec else None,
        vocab_size=codec.vocab_size if codec else None,
        first_merges=codec.first_merges(_FIRST_MERGES) if codec else [],
        gini=gini(costs) if any(costs) else None,
    )
