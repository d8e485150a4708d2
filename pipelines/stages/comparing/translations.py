"""With `--parallel`: the same lines of every language, and what each costs beside the first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipelines.results.comparison import Measurement
from tokenizer_training.analysis.counts import TokenCounts
from tokenizer_training.analysis.intervals import ratio_interval
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.measured import Measured
from tokenizer_training.errors import UserError
from tokenizer_training.wording import counted, listed


def require_same_length(languages: Sequence[Corpus]) -> None:
    """Empty lines may be gaps in a translation or trail it, so it goes by the last with text."""
    first, *others = languages
    for other in others:
        if first.index["lot"][-1] != other.index["lot"][-1]:
            lines = [one.documents + one.parts[0].summary.empty_records for one in (first, other)]
            raise UserError(
                f"--parallel needs the same lines in each file, but the text of {first.name} "
                f"({counted(lines[0], 'line')}) and of {other.name} ({lines[1]:,}) ends on "
                "different lines. Mend or leave out one of them."
            )


def same_lines(languages: Sequence[Measured]) -> list[Measured]:
    """Only those that every language has to measure. A line's lot follows from its number."""
    lots = [one.text.index["lot"] for one in languages]
    shared = reduce(
        np.intersect1d, [own[one.text.selected] for own, one in zip(lots, languages, strict=True)]
    )
    if not len(shared):
        names = listed(one.text.name for one in languages)
        raise UserError(f"No line is left to measure in all of {names}. Add --split all.")
    split = next((one.split for one in languages if one.split != "all"), "all")
    aligned = []
    for own, one in zip(lots, languages, strict=True):
        text, remarks = one.text.where(np.isin(own, shared)), list(one.remarks)
        if dropped := one.text.documents - text.documents:
            lines = counted(dropped, "line")
            remarks.append(f"{text.name}: left out {lines} that not every language can measure.")
        aligned.append(replace(one, text=text, split=split, remarks=remarks))
    return aligned


def with_parity(result: Measurement, own: TokenCounts, first: TokenCounts) -> Measurement:
    if not first.tokens:
        return result
    interval = None if own is first else ratio_interval(own.block_tokens, first.block_tokens)
    return replace(
        result, parity=own.tokens / first.tokens, intervals=result.intervals | {"parity": interval}
    )
