"""With `--parallel`: the same lines of every language, and what each costs beside the first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipelines.compare.result import Measurement
from pipelines.compare.token_counts import TokenCounts
from tokenizer_training.analysis.intervals import ratio_interval
from tokenizer_training.corpus.contamination import EvalText
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize


def require_same_length(languages: Sequence[Corpus]) -> None:
    """Empty lines may be gaps in a translation or trail it, so it goes by the last with text."""
    first, *others = languages
    for other in others:
        if first.index["split_key"][-1] != other.index["split_key"][-1]:
            lines = [one.documents + one.stored[0].summary.empty_records for one in (first, other)]
            raise UserError(
                f"--parallel needs the same lines in each file, but the text of {first.name} "
                f"({pluralize(lines[0], 'line')}) and of {other.name} ({lines[1]:,}) ends on "
                "different lines. Mend or leave out one of them."
            )


def same_lines(languages: Sequence[EvalText]) -> list[EvalText]:
    """Only those that every language has to measure. A line's lot follows from its number."""
    lots = [one.text.index["split_key"] for one in languages]
    shared = reduce(
        np.intersect1d, [own[one.text.selected] for own, one in zip(lots, languages, strict=True)]
    )
    if not len(shared):
        names = join_names(one.text.name for one in languages)
        raise UserError(f"No line is left to measure in all of {names}. Add --split all.")
    split = next((one.split for one in languages if one.split != "all"), "all")
    aligned = []
    for own, one in zip(lots, languages, strict=True):
        text, notes = one.text.where(np.isin(own, shared)), list(one.notes)
        if dropped := one.text.documents - text.documents:
            lines = pluralize(dropped, "line")
            notes.append(f"{text.name}: left out {lines} that not every language can measure.")
        aligned.append(replace(one, text=text, split=split, notes=notes))
    return aligned


def with_parity(result: Measurement, own: TokenCounts, first: TokenCounts) -> Measurement:
    if not first.tokens:
        return result
    interval = None if own is first else ratio_interval(own.block_tokens, first.block_tokens)
    return replace(
        result, parity=own.tokens / first.tokens, intervals=result.intervals | {"parity": interval}
    )


def gini(costs: Sequence[float]) -> float:
    """0 where all are equal. `gini([1, 3])` is 0.25."""
    values = np.array(costs, np.float64)
    return float(np.abs(values[:, None] - values).mean() / (2 * values.mean()))
