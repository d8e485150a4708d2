"""Advise whether to extend, and say in a few sentences how it turned out, with bad news first."""

from collections.abc import Iterator, Sequence

from pipelines.deriving.result import MAX_UNKNOWN_SHARE, BeforeAfter
from pipelines.deriving.view import describe_loss, describe_vectors, more_or_fewer
from pipelines.extend.result import (
    ChatChange,
    ExtendResult,
    FreshTokenizer,
    ListedTerms,
    RepliesChange,
    SavingsPoint,
)
from pipelines.reporting.text import format_duration
from pipelines.training.result import PretrainResult
from tokenizer_training.editing.extension import MIN_LEARNABLE_COUNT
from tokenizer_training.formatting import join_all, join_names, pluralize

# A smaller saving does not repay training, or the risk to what the model knows.
_MIN_SAVING = 0.1
# A new tokenizer means a new model, so it must save this much more than any extension.
_MIN_FRESH_SAVING = 0.25
# General text may lose this much before the first line reports it.
_MAX_GENERAL_LOSS = 0.01
_MIN_LEARNABLE_SHARE = 0.9
# The shares of replies that end, or that loop, may change by this much before that is reported.
_MAX_CHAT_CHANGE = 0.05
_MIN_ENDED_SHARE, _MIN_USED_SHARE = 0.2, 0.5
# These figures are those of docs/benchmarks.md. A run of its own would double the training.
_PHRASE_COST = (
    "Phrases cost quality. In our benchmark on SmolLM2-135M, they were 6% behind `pretrain --from` "
    "for the same time in bits per byte, 8% behind it after a prompt that is cut at a random "
    "space, and 7% behind the base on general text."
)
_PHRASE_RUNTIMES = "They work wherever tokenizer.json is read, but not in llama.cpp."
# A validation loss also wobbles, so it takes a clear rise on repeated text to show overfitting.
_MIN_OVERFITTED_EPOCHS, _MIN_OVERFITTED_RISE = 2, 0.02


def advise(
    domain: BeforeAfter, added: int, curve: Sequence[SavingsPoint], fresh: FreshTokenizer
) -> tuple[str, str]:
    """Return `keep`, `extend` or `replace`, and the reason."""
    new_tokens, saving = pluralize(added, "new token"), -domain.token_change
    if (unknown := domain.unknown_before / domain.tokens_before) > MAX_UNKNOWN_SHARE:
        remaining = domain.unknown_after / domain.tokens_after
        lost = (
            f"The base loses text: {unknown:.0%} of its tokens are the unknown token. With "
            f"{new_tokens}, that falls to {remaining:.1%}."
        )
        if remaining > MAX_UNKNOWN_SHARE:
            return "extend", f"{lost} A larger --add would lose less."
        return "extend", lost
    fewest = min((point.tokens for point in curve), default=domain.tokens_before)
    if (fresh_saving := 1 - fresh.tokens / fewest) >= _MIN_FRESH_SAVING:
        reason = (
            f"A fresh tokenizer needs {fresh_saving:.0%} fewer tokens than even the largest "
            "extension, because no new token joins what the base's pre-tokenizer, or its rule for "
            "digits, keeps apart. That takes a new model."
        )
        if added:
            reason += f" If you must keep this one, {new_tokens} would save {saving:z.0%}."
        return "replace", reason
    if saving >= _MIN_SAVING:
        return "extend", (
            f"With {new_tokens}, this text needs {saving:.0%} fewer tokens, and every old token "
            "keeps its id."
        )
    reason = (
        f"With {new_tokens}, this text needs only {saving:.1%} fewer tokens, too little to repay "
        "training them."
    )
    if not added:
        reason = f"No new token would occur {MIN_LEARNABLE_COUNT} times, as a model needs it to."
    if (most := 1 - fewest / domain.tokens_before) >= _MIN_SAVING:
        reason += f" More tokens would save up to {most:.0%}, given enough text to learn them from."
    return "keep", reason


def verdict(result: ExtendResult) -> list[str]:
    """Return the sentences that lead the terminal's output, the card and the report."""
    domain, model = result.results[0], result.model
    if result.dry_run:
        sentences = [] if result.terms else [describe_advice(result)]
        sentences += _describe_costs(result)
    elif model and model.is_causal and not result.has_corpus:
        sentences = ["The model has not been trained on them. To do that, also give a corpus."]
    elif result.awaits_measuring:
        sentences = [_describe_tokens(result), "The model has not been measured yet."]
    elif model and model.is_causal:
        sentences = [_describe_model(result), _describe_tokens(result)]
        if result.phrases:
            sentences.insert(1, _PHRASE_COST)
    else:
        sentences = [_describe_tokens(result)] if result.has_corpus else []
        sentences += _describe_embeddings(result)
    if terms := result.terms:
        first, *details = _describe_terms(result, terms)
        sentences = [first, *sentences, *details]
    if chat := result.chat:
        harms = [*_describe_harms(chat, "general"), *_describe_harms(chat.domain, "the domain's")]
        sentences = [*harms, *sentences, *_describe_chat(chat, is_harmed=bool(harms))]
    if result.phrases and not result.dry_run:
        sentences.append(f"The new tokens span words. {_PHRASE_RUNTIMES}")
    if result.keeps_marks:
        sentences.append(
            f"The base's pre-tokenizer cuts {domain.domain} at combining marks, so it is widened "
            "to keep them with their letters. Text without marks is cut as before."
        )
    if result.has_corpus and result.learnable < _MIN_LEARNABLE_SHARE * result.added:
        few = f"Only {result.learnable:,}" if result.learnable else "None"
        rest = "the others" if result.learnable else "them"
        sentences.append(
            f"{few} of the new tokens occur {MIN_LEARNABLE_COUNT} times in the text that is "
            f"trained on, so a model may learn {rest} poorly."
        )
    return sentences


def describe_advice(result: ExtendResult) -> str:
    """Return the advice and its reason."""
    return f"Advice: {result.advice} the tokenizer. {result.reason}"


def _describe_embeddings(result: ExtendResult) -> Iterator[str]:
    """Say what the new embeddings of a model that is not causal have learned."""
    domain, model, repair = result.results[0], result.model, result.repair
    if not model:
        yield "A model needs trained embeddings for them, which `extend MODEL` gives it."
        return
    if domain.cosine is not None:
        yield describe_vectors(domain)
    if repair and repair.is_kept:
        yield (
            "The new embeddings were trained to match the base, which teaches the model nothing "
            "that the base did not know."
        )
    else:
        why = ", since training did not bring them closer to the base" if repair else ""
        yield (
            f"Their embeddings are initialized but untrained{why}. Fine-tune this "
            f"{model.architecture} before you use it."
        )


def _describe_costs(result: ExtendResult) -> Iterator[str]:
    """Say what a dry run's extension would cost, and whether phrases would save much more."""
    if seconds := result.repair_seconds:
        time = f"roughly {format_duration(seconds)}" if seconds > 60 else "under a minute"
        yield (
            f"On this machine, the model would need {time} of training to get back to its base's "
            "quality on this text."
        )
    before = result.results[0].tokens_before
    gains = (
        p for p in result.curve if p.tokens - (p.phrase_tokens or before) > _MIN_SAVING * before
    )
    if better := next(gains, None):
        saving = 1 - (better.phrase_tokens or before) / before
        yield f"With --phrases, {pluralize(better.added, 'new token')} would save {saving:.0%}."
    if better or result.phrases:
        yield f"{_PHRASE_COST} {_PHRASE_RUNTIMES}"


def _describe_harms(replies: RepliesChange, prompts: str) -> Iterator[str]:
    changes = [
        ("end", replies.ended_before, replies.ended_after, replies.ended_change_interval, -1),
        ("loop", replies.looping_before, replies.looping_after, replies.looping_change_interval, 1),
    ]
    worse, is_clear = [], False
    for verb, before, after, interval, sign in changes:
        if round(sign * (after - before), 6) > _MAX_CHAT_CHANGE:
            worse.append(f"{after:.0%} {verb} (the base: {before:.0%})")
            is_clear |= bool(interval and not interval.low <= 0 <= interval.high)
    if worse:
        start = "Chat got worse" if is_clear else "Chat may have got worse, within noise"
        yield f"{start}. Of the replies to {prompts} prompts, {join_all(worse, 'and')}."


def _describe_chat(chat: ChatChange, *, is_harmed: bool) -> Iterator[str]:
    if chat.ended_before < _MIN_ENDED_SHARE:
        yield f"Only {chat.ended_before:.0%} of the base's replies end, too few to judge chat by."
    elif not is_harmed:
        yield (
            f"Its replies end and loop about as often as before: {chat.ended_after:.0%} of those "
            f"to general prompts end (the base: {chat.ended_before:.0%})."
        )
    written, expected = chat.domain.new_tokens_written, chat.domain.new_tokens_expected
    if written < _MIN_USED_SHARE * expected:
        yield (
            f"Its replies mostly spell the new tokens out: they are {written:.0%} of what it "
            f"writes, and could be {expected:.0%}. More training may help."
        )


def _describe_terms(result: ExtendResult, terms: ListedTerms) -> Iterator[str]:
    some = (
        "Every term"
        if terms.whole == terms.listed
        else f"Of {terms.listed:,} terms, {terms.whole:,}"
    )
    is_one = terms.whole in (1, terms.listed)
    verb = "would be" if result.dry_run and result.added else "is" if is_one else "are"
    yield f"{some} {verb} one token, with {pluralize(result.added, 'new token')}."
    for reason in dict.fromkeys(each.reason for each in terms.skipped_terms):
        names = [repr(each.term) for each in terms.skipped_terms if each.reason == reason]
        yield f"Not added, because {reason}: {join_all(names, 'and')}."
    if terms.changes_other_words:
        examples = terms.changed_words and f", as in {join_names(terms.changed_words, 5)}"
        yield f"The new tokens can also stand inside other words{examples or ''}."
    elif result.added:
        yield "No other word's tokens change."
    if terms.changes_rules:
        yield "The tokenizer has new rules for the terms, which llama.cpp does not know."


def _describe_tokens(result: ExtendResult) -> str:
    domain, general = result.results
    new_tokens = pluralize(result.added, "new token")
    if domain.unknown_before > MAX_UNKNOWN_SHARE * domain.tokens_before:
        return (
            f"With {new_tokens}, the unknown tokens in {domain.domain} fall from "
            f"{domain.unknown_before:,} to {domain.unknown_after:,}."
        )
    return (
        f"With {new_tokens}, {domain.domain} needs {more_or_fewer(domain.token_change)} tokens, "
        f"and general text needs {more_or_fewer(general.token_change)} tokens."
    )


def _describe_model(result: ExtendResult) -> str:
    (domain, general), training = result.results, result.training
    is_worse, has_forgotten = _is_worse(domain), _is_worse(general, _MAX_GENERAL_LOSS)
    texts = [general, domain] if has_forgotten and not is_worse else [domain, general]
    scored = [text for text in texts if text.loss_change is not None]
    comparison = ", and ".join(map(describe_loss, scored)).replace(" on ", " than its base on ", 1)
    sentences = [f"In bits per byte, the model is {comparison}."] if scored else []
    if not training:
        sentences.insert(0, "The new tokens are untrained, so give --minutes to train them.")
    elif is_worse:
        sentences.append(_describe_outlook(training))
    if has_forgotten and training and training.continued and training.continued.kl_weight:
        sentences.append("A higher --kl-weight may keep more of what it knew.")
    if unscored := join_names(text.domain for text in texts if text not in scored):
        sentences.append(
            f"The base's tokenizer loses some of {unscored}, so there is no score for it."
        )
    return " ".join(sentences)


def _is_worse(text: BeforeAfter, tolerance: float = 0) -> bool:
    interval = text.change_interval
    return (text.loss_change or 0) > tolerance and not (interval and interval.low <= 0)


def _describe_outlook(training: PretrainResult) -> str:
    """Say what to try. The learning rate decays, so any curve flattens, and forecasts nothing."""
    best, last = training.validation_bits_per_byte, training.curve[-1].validation_bits_per_byte
    has_risen = best and last and last / best - 1 > _MIN_OVERFITTED_RISE
    if has_risen and training.epochs >= _MIN_OVERFITTED_EPOCHS:
        return (
            f"Its validation loss rose after step {training.kept_step:,} while training repeated "
            "the text, so give more text, or add fewer tokens."
        )
    longer = f"Training for more than {pluralize(training.plan.steps, 'step')}"
    if training.continued and training.continued.weights == "new-tokens":
        return f"{longer}, or with --weights lora, may narrow the gap."
    return f"{longer} may narrow the gap."
