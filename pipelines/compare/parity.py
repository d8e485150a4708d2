"""Compare the token counts of translations of one text, for `--parallel`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipelines.compare.result import ComparedTokenizer, Measurement
from pipelines.compare.token_counts import TokenCounts
from tokenizer_training.analysis.intervals import ratio_interval
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.held_out.contamination import EvalText


def require_same_length(languages: Sequence[Corpus]) -> None:
    """Refuse files whose text ends on different lines. Empty lines may be gaps, or may trail it."""
    first, *others = languages
    for other in others:
        if first.index["split_key"][-1] != other.index["split_key"][-1]:
            lines = [c.documents + c.stored[0].notes.empty_records for c in (first, other)]
            raise UserError(
                f"--parallel needs the same lines in each file, but the text of {first.name} "
                f"({pluralize(lines[0], 'line')}) and of {other.name} ({lines[1]:,}) ends on "
                "different lines. Fix or leave out one of them."
            )


def keep_shared_lines(languages: Sequence[EvalText]) -> list[EvalText]:
    """Keep the lines that every language can measure. A line's number decides its split key."""
    texts = [language.text for language in languages]
    shared = reduce(np.intersect1d, [text.index["split_key"][text.selected] for text in texts])
    if not len(shared):
        names = join_names(text.name for text in texts)
        raise UserError(f"No line is left to measure in all of {names}. Add --split all.")
    split = next((language.split for language in languages if language.split != "all"), "all")
    aligned = []
    for language, text in zip(languages, texts, strict=True):
        kept, notes = text.where(np.isin(text.index["split_key"], shared)), list(language.notes)
        if dropped := text.documents - kept.documents:
            lines = pluralize(dropped, "line")
            notes.append(f"{text.name}: left out {lines} that not every language can measure.")
        aligned.append(replace(language, text=kept, split=split, notes=notes))
    return aligned


def with_parity(row: Measurement, counts: TokenCounts, reference: TokenCounts) -> Measurement:
    """Add the parity to a row: its tokens divided by those of the reference language."""
    if not reference.tokens:
        return row
    interval = ratio_interval(counts.block_tokens, reference.block_tokens)
    intervals = row.intervals | {"parity": None if counts is reference else interval}
    return replace(row, parity=counts.tokens / reference.tokens, intervals=intervals)


def gini(token_counts: Sequence[float]) -> float:
    """Return the Gini coefficient, which is 0 if all counts are equal. `gini([1, 3])` is 0.25."""
    values = np.array(token_counts, np.float64)
    return float(np.abs(values[:, None] - values).mean() / (2 * values.mean()))


def even_first(
    tokenizers: Sequence[ComparedTokenizer], rows: Sequence[Measurement]
) -> list[ComparedTokenizer]:
    """Return the lossless vocabularies, the most even across the languages first."""
    # A tokenizer that turns a whole script into unknown tokens would look the fairest of all.
    lossy = {row.tokenizer for row in rows if row.lossy}
    lossless = [t for t in tokenizers if t.tokenizer not in lossy and t.vocab_size]
    return sorted(lossless, key=lambda tokenizer: tokenizer.gini or 0)


def parity_verdict(tokenizers: Sequence[ComparedTokenizer], rows: Sequence[Measurement]) -> str:
    """Say which tokenizer treats the languages most evenly."""
    if not (lossless := even_first(tokenizers, rows)):
        return "Each tokenizer loses text or has no vocabulary, so none is called the most even."
    best = lossless[0]
    verdict = f"{best.tokenizer} has a Gini coefficient of {best.gini:.3f}"
    if len(lossless) > 1:
        rivals = "lossless vocabularies" if len(lossless) < len(tokenizers) else "tokenizers"
        verdict += f", the most even of the {rivals}"
    tokens = {row.domain: row.tokens for row in rows if row.tokenizer == best.tokenizer}
    longest, shortest = (pick(tokens, key=tokens.__getitem__) for pick in (max, min))
    if tokens[longest] == tokens[shortest]:
        return f"{verdict}."
    ratio = tokens[longest] / tokens[shortest]
    return f"{verdict}. With it, {longest} takes {ratio:.2f} times as many tokens as {shortest}."
