"""Compare the token counts of translations of one text, for `--parallel`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipelines.compare.result import Measurement
from pipelines.compare.token_counts import TokenCounts
from tokenizer_training.analysis.intervals import ratio_interval
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.held_out.eval_text import EvalText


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
    keys = [text.index["split_key"][text.selected] for text in texts]
    shared = reduce(np.intersect1d, keys)
    if not len(shared):
        names = join_names(text.name for text in texts)
        raise UserError(f"No line is left to measure in all of {names}. Add --split all.")
    split = next((language.split for language in languages if language.split != "all"), "all")
    aligned, notes = [], []
    if dropped := len(reduce(np.union1d, keys)) - len(shared):
        notes = [f"Parity left out {pluralize(dropped, 'line')} that some language cannot measure."]
    for language, text in zip(languages, texts, strict=True):
        kept = text.where(np.isin(text.index["split_key"], shared))
        aligned.append(replace(language, text=kept, split=split, notes=[*language.notes, *notes]))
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
