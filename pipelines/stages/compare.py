"""`compare`: each tokenizer on each domain, on text that none of them was trained on."""

from collections.abc import Sequence

from pipelines.results.comparison import ComparedDomain, CompareResult, Measurement
from pipelines.stages.outputs import check_seed
from pipelines.stages.show import tokenized
from tokenizer_training.analysis.bigram import bigram_bits
from tokenizer_training.analysis.counts import TokenCounts
from tokenizer_training.corpus.corpus import Corpus, read_domains
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.seen import Measured, text_to_measure
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import split_at
from tokenizer_training.loading.arguments import TokenizersLike, load_tokenizers
from tokenizer_training.loading.protocols import Codec, Segmenter
from tokenizer_training.progress import Note, Progress, Step, silent

_BIGRAM_FITTED_BYTES, _BIGRAM_SCORED_BYTES = 2_000_000, 500_000
_EXAMPLE_CHARACTERS = 240
_THIN_EVIDENCE_BYTES = 20_000


def compare(
    *corpora: CorpusLike,
    tokenizers: TokenizersLike,
    split: str | None = None,
    reading: ReadOptions | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> CompareResult:
    """Measure each tokenizer on each corpus.

    Of a corpus that one of them was trained on, only the validation text is measured, unless
    `split` is `test`, `train` or `all`.
    """
    check_seed(seed)
    candidates = load_tokenizers(tokenizers)
    domains, results = [], []
    for corpus in read_domains(corpora, reading, progress):
        measured = text_to_measure(
            corpus, [c.seen for c in candidates], usual="validation", asked=split
        )
        for remark in measured.remarks:
            progress(Note(remark))
        one = compare_on(
            measured, corpus.where(~measured.text.selected), candidates, seed, progress
        )
        domains += one.domains
        results += one.results
    return CompareResult(domains=domains, results=results)


def compare_on(
    measured: Measured,
    other_text: Corpus,
    candidates: Sequence[Segmenter],
    seed: int,
    progress: Progress,
) -> CompareResult:
    """`other_text` is of the same domain, and is there for the bigram to be fitted on."""
    text, size = measured.text, measured.text.bytes
    counts = [TokenCounts() for _ in candidates]
    done = 0
    for batch in text.batches():
        texts = [stretch.text for stretch in batch]
        for candidate, count in zip(candidates, counts, strict=True):
            count.add(candidate, texts)
        done += sum(len(one.encode()) for one in texts)
        progress(Step(f"Comparing on {text.name}", done, size))

    fitted, scored = _bigram_texts(text, other_text, seed)
    has_bigram = bool(len(fitted) and len(scored))
    fitted_texts, scored_texts = ([s.text for s in part.stretches()] for part in (fitted, scored))
    results = []
    for candidate, count in zip(candidates, counts, strict=True):
        is_lossy = candidate.is_lossy_by_design or count.round_trips < count.texts
        bits = None
        # What a lossy tokenizer drops costs it no bits, so it gets no figure.
        if has_bigram and isinstance(candidate, Codec) and not is_lossy:
            bits = bigram_bits(
                candidate.encode(fitted_texts), candidate.encode(scored_texts), candidate.vocab_size
            )
        results.append(
            Measurement(
                tokenizer=candidate.name,
                domain=text.name,
                split=measured.split,
                vocab_size=candidate.vocab_size if isinstance(candidate, Codec) else None,
                bytes=size,
                tokens=count.tokens,
                bytes_per_token=size / count.tokens if count.tokens else None,
                characters_per_token=count.characters / count.tokens if count.tokens else None,
                round_trip_rate=count.round_trips / count.texts,
                lossy=is_lossy,
                bigram_bits_per_byte=None if bits is None else bits / scored.bytes,
            )
        )
    best, verdict = _verdict(results)
    example = next(text.stretches()).text.strip()[:_EXAMPLE_CHARACTERS]
    domain = ComparedDomain(
        name=text.name,
        split=measured.split,
        left_out_passages=measured.left_out_passages,
        bigram_fitted_bytes=fitted.bytes if has_bigram else None,
        bigram_scored_bytes=scored.bytes if has_bigram else None,
        best=best,
        verdict=verdict,
        example=tokenized(example, candidates),
    )
    return CompareResult(domains=[domain], results=results)


def _bigram_texts(measured: Corpus, other_text: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """What it is fitted on and what it is scored on. The two never share a passage."""
    if other_text.bytes < measured.bytes:
        split = split_at(measured, 0.2)
        other_text, measured = split.train, measured.where(~split.train.selected)
    return other_text.sample(_BIGRAM_FITTED_BYTES, seed), measured.sample(
        _BIGRAM_SCORED_BYTES, seed
    )


def _verdict(results: Sequence[Measurement]) -> tuple[str | None, str]:
    exact = [r for r in results if not r.lossy and r.vocab_size]
    if not exact:
        return (
            None,
            "Each tokenizer can lose text or has no vocabulary, so none is recommended.",
        )
    if len(exact) == 1:
        name = exact[0].tokenizer
        why = "one measured" if len(results) == 1 else "one with a vocabulary that loses no text"
        return name, f"{name} is the only {why}."
    shortest = min(exact, key=lambda r: r.tokens)
    if shortest.bigram_bits_per_byte is None:
        return (
            shortest.tokenizer,
            f"{shortest.tokenizer} compresses best. The text is too short to fit a bigram on.",
        )
    best, second, *_ = sorted(exact, key=lambda r: r.bigram_bits_per_byte or 0)
    lead = 1 - (best.bigram_bits_per_byte or 0) / (second.bigram_bits_per_byte or 1)
    verdict = f"{best.tokenizer} is easiest for a bigram to predict"
    verdict += f", {lead:.1%} ahead of {second.tokenizer}"
    verdict += (
        "; it also compresses best."
        if best.tokens == shortest.tokens
        else f"; {shortest.tokenizer} compresses best."
    )
    sizes = [r.vocab_size or 0 for r in exact]
    if max(sizes) > 1.1 * min(sizes):
        verdict += " The vocabularies differ in size, which sways both measures."
    if best.bytes < _THIN_EVIDENCE_BYTES:
        verdict += " On so little text, the order may be chance."
    elif lead < 0.01:
        verdict += " So small a lead may be chance."
    return best.tokenizer, verdict
