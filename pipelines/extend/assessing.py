"""Choose the new tokens, and count what they and a fresh tokenizer would save."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tokenizers import Tokenizer

from pipelines.deriving.result import BeforeAfter, encode_all
from pipelines.extend.inputs import Extendable, Texts
from pipelines.extend.result import (
    ExtendResult,
    FreshTokenizer,
    ListedTerms,
    SavingsPoint,
    UsefulToken,
)
from pipelines.extend.verdict import advise
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.extension import (
    MIN_LEARNABLE_COUNT,
    Extender,
    Extension,
    count_learnable,
)
from tokenizer_training.editing.patterns import has_new_rules, spaces_between_words
from tokenizer_training.editing.terms import add_terms, changes_other_words, find_changed_words
from tokenizer_training.editing.vocabulary import add_pad_token, needs_pad_token
from tokenizer_training.formatting import pluralize
from tokenizer_training.held_out.split import split_sizes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.runtimes.portability import built_in_with_marks
from tokenizer_training.training.algorithms.base import PAD
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.profiles import DETECTION_BYTES, detect_profile, has_marks
from tokenizer_training.training.train import train_here

_USEFUL_TOKENS, _PHRASE_SAMPLE_BYTES = 20, 2_000_000
# Repair takes this many tokens for each new one, times their share of the text's tokens.
_TOKENS_TO_REPAIR = 80
# The base may be tiny, and a fresh tokenizer needs room for more than its bytes.
_MIN_FRESH_VOCAB_SIZE = 512


def assess(
    source: Extendable,
    inputs: Texts,
    requested: int | list[str] | None,
    progress: Progress,
    is_dry_run: bool = False,
) -> tuple[Extension, ExtendResult]:
    """Add so many tokens, or these terms, and return the extension with what a dry run reports."""
    if isinstance(requested, list):
        extension, result = _add_listed(source, inputs, requested, progress)
    else:
        extension, result = _add_learned(source, inputs, requested, progress, is_dry_run)
    if adds_pad := _gets_pad_token(source):
        if result.added:
            progress(Note(f"{result.base} has no pad token of its own, so it also gets {PAD}."))
        if not source.base:  # A model gets it once it is trained.
            extension = replace(extension, tokenizer=add_pad_token(extension.tokenizer))
    if result.added:
        source.require_runtime(extension.tokenizer)
    if base := source.base:
        pad_rows = int(adds_pad and source.tokenizer.backend.token_to_id(PAD) is None)

        def parameters(tokens: int) -> int:
            return base.added_parameters(tokens and tokens + pad_rows)

        curve = [replace(point, parameters=parameters(point.added)) for point in result.curve]
        result = replace(result, added_parameters=parameters(result.added), curve=curve)
        if is_dry_run and base.summary.is_causal and result.added and result.has_corpus:
            from pipelines.training.throughput import estimate_training_seconds

            tokens = _tokens_to_repair(extension, inputs.held_out[0].text)
            seconds = estimate_training_seconds(base.summary, tokens)
            result = replace(result, repair_seconds=seconds)
    return extension, result


def _add_learned(
    source: Extendable, inputs: Texts, requested: int | None, progress: Progress, is_dry_run: bool
) -> tuple[Extension, ExtendResult]:
    tokenizer, texts = source.tokenizer, [text.text for text in inputs.held_out]
    progress(Step("Learning new tokens"))
    size = max(tokenizer.vocab_size, _MIN_FRESH_VOCAB_SIZE)
    limit = max(size, requested or 0)
    built_in = built_in_with_marks(tokenizer) if source.for_llama_cpp else None
    may_widen = source.may_change_rules and not (source.for_llama_cpp and built_in is None)
    learn = partial(Extender.learn, tokenizer, limit=limit, may_widen=may_widen, widened=built_in)
    extender = learn(inputs.sample, phrases=source.phrases)
    if extender.cuts_marks and source.may_widen and not may_widen:
        reason = "transformers imposes its own pattern on this kind of model"
        if source.may_change_rules:
            reason = "llama.cpp has no pattern that keeps them, and leaves other text as it was"
        message = (
            f"{tokenizer.name} cuts this text at combining marks, which limits what new tokens "
            f"save. That stays, because {reason}."
        )
        progress(Note(message))
    learnable = min(count_learnable(extender.candidates), size)
    extension = extender.extend(requested or learnable)
    new_ids = range(tokenizer.vocab_size, extension.tokenizer.vocab_size)
    if source.phrases and not any(
        spaces_between_words(extension.tokenizer.token_text(i).replace("▁", " ")) for i in new_ids
    ):
        progress(Note("No phrase is among the new tokens, so the base keeps its pattern."))
        return _add_learned(replace(source, phrases=False), inputs, requested, progress, is_dry_run)
    if requested and (added := len(extension.tokens)) < requested:
        progress(Note(f"This corpus has only {pluralize(added, 'new token')} to add."))

    progress(Step("Counting the tokens saved"))
    result, curve = _describe(source, inputs, extension, learnable), []
    for count in _curve_sizes(result.added, min(len(extender.candidates), max(size, result.added))):
        tried = extension if count == result.added else extender.extend(count)
        tokens, general_tokens = (len(encode_all(tried.tokenizer, text)) for text in texts)
        curve.append(SavingsPoint(len(tried.tokens), tokens, general_tokens, None))
    if (is_dry_run or source.phrases) and not source.phrase_obstacle:
        progress(Step("Comparing words with phrases"))
        # Whole clauses take far longer to count than words do.
        sample = inputs.sample if source.phrases else inputs.sample.sample(_PHRASE_SAMPLE_BYTES, 0)
        other = learn(sample, phrases=not source.phrases)
        most = min(requested or count_learnable(other.candidates), len(other.candidates))
        if curve and most > curve[-1].added:  # Words run out long before phrases do.
            curve.append(replace(curve[-1], added=most))
        curve = [_with_both_kinds(point, other, texts[0]) for point in curve]
    progress(Step("Training a fresh tokenizer"))
    fresh = _fresh_tokenizer(inputs.sample, size, texts)
    advice, reason = advise(result.results[0], result.added, curve, fresh)
    result = replace(result, advice=advice, reason=reason, curve=curve, fresh=fresh)
    return extension, replace(result, keeps_marks=extender.cuts_marks and may_widen)


def _with_both_kinds(point: SavingsPoint, other: Extender, text: Corpus) -> SavingsPoint:
    counts = point.tokens, len(encode_all(other.extend(point.added).tokenizer, text))
    words, phrases = counts if other.phrases else reversed(counts)
    return replace(point, word_tokens=words, phrase_tokens=phrases)


def _tokens_to_repair(extension: Extension, text: Corpus) -> float:
    """Estimate the training that brings a model back to its base's bits per byte on the text."""
    ids = encode_all(extension.tokenizer, text)
    share = sum(i >= extension.base.vocab_size for i in ids) / len(ids)
    return _TOKENS_TO_REPAIR * len(extension.tokens) * share


def _add_listed(
    source: Extendable, inputs: Texts, terms: list[str], progress: Progress
) -> tuple[Extension, ExtendResult]:
    progress(Step("Adding the terms"))
    may_change_rules = source.may_change_rules and not source.for_llama_cpp
    extension, skipped = add_terms(source.tokenizer, terms, may_change_rules)
    base, tokenizer = extension.base, extension.tokenizer
    uses = Counter(encode_all(tokenizer, inputs.sample))
    counted = [replace(t, count=uses[i]) for i, t in enumerate(extension.tokens, base.vocab_size)]
    learnable = sum(token.count >= MIN_LEARNABLE_COUNT for token in counted)
    texts = (chunk.text for each in inputs.held_out for chunk in each.text.chunks())
    listed = ListedTerms(
        listed=len(terms),
        whole=len(terms) - len(skipped),
        skipped_terms=skipped,
        changes_other_words=changes_other_words(extension, terms),
        changed_words=find_changed_words(extension, terms, texts),
        changes_rules=has_new_rules(base.backend, tokenizer.backend),
    )
    result = replace(_describe(source, inputs, extension, learnable), terms=listed)
    return replace(extension, tokens=counted), result


def _describe(
    source: Extendable, inputs: Texts, extension: Extension, learnable: int
) -> ExtendResult:
    """Return what is known of any extension, however its tokens were chosen."""
    model = source.base.summary if source.base else None
    context = model.context if model else None
    return ExtendResult(
        base=source.tokenizer.name,
        base_hub_id=source.hub_id,
        corpus=split_sizes(inputs.splits),
        dry_run=True,
        base_vocab_size=source.tokenizer.vocab_size,
        added=len(extension.tokens),
        learnable=learnable,
        useful_tokens=_useful_tokens(extension, inputs.held_out[0].text),
        results=[
            BeforeAfter.count(extension.base, extension.tokenizer, text, context)
            for text in inputs.held_out
        ],
        model=model,
        phrases=source.phrases,
    )


def _gets_pad_token(source: Extendable) -> bool:
    if source.base is None:
        return needs_pad_token(source.tokenizer)
    from pipelines.models.derived import gets_pad_token

    return gets_pad_token(source.base)


def _curve_sizes(chosen: int, available: int) -> list[int]:
    """Return how many tokens to try adding: the chosen number, the most, and some between."""
    ladder = (size for power in range(5) for size in (100 * 10**power, 300 * 10**power))
    apart = [size for size in ladder if size < available / 1.3 and not 0.77 < chosen / size < 1.3]
    return sorted({*apart, chosen, available} - {0})


def _fresh_tokenizer(sample: Corpus, size: int, texts: Sequence[Corpus]) -> FreshTokenizer:
    """Train the BPE that `train-tokenizers` would, and count its tokens."""
    passages = sample.sample(DETECTION_BYTES, 0).passage_texts()
    algorithm = BPE("lossless", detect_profile(passages), has_marks=has_marks(passages))
    backend = Tokenizer.from_str(train_here(algorithm, size, sample))
    fresh = HFTokenizer.wrap("fresh", backend, algorithm.roles)
    tokens, general_tokens = (len(encode_all(fresh, text)) for text in texts)
    return FreshTokenizer(vocab_size=fresh.vocab_size, tokens=tokens, general_tokens=general_tokens)


def _useful_tokens(extension: Extension, text: Corpus) -> list[UsefulToken]:
    tokenizer, uses = extension.tokenizer, Counter(encode_all(extension.tokenizer, text))
    tokens = [
        UsefulToken(token=tokenizer.token_text(i), id=i, saved=uses[i] * (len(pieces) - 1))
        for i, pieces in enumerate(extension.base_pieces(), extension.base.vocab_size)
    ]
    saving = [token for token in tokens if token.saved > 0]
    return sorted(saving, key=lambda token: -token.saved)[:_USEFUL_TOKENS]
