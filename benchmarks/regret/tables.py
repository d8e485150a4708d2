"""This module turns the grid and the runs into the tables of docs/results.md."""

from collections.abc import Sequence
from statistics import fmean

from benchmarks.measuring import print_table
from benchmarks.regret.cells import CORPORA, DEFAULT_SIZES, TERAFLOPS, Cell
from benchmarks.regret.runs import Run


def print_tables(cells: Sequence[Cell], runs: Sequence[Run]) -> list[Cell]:
    """Print the regret at each budget, and return the cells that it still needs."""
    scores, missing = {cell.unscored(): cell.bits_per_byte for cell in cells}, []
    for minutes, teraflops in TERAFLOPS.items():
        rows, regrets = [], {"ours": [], "default": [], "release 1": []}
        for corpus in CORPORA:
            grid = [c for c in cells if (c.corpus, c.teraflops) == (corpus, teraflops)]
            best = min((c for c in grid if c.bits_per_byte), key=lambda c: c.bits_per_byte)
            ours, earlier = (_find(runs, corpus, minutes, release_1) for release_1 in (False, True))
            default = Cell(corpus, teraflops, "bpe", *DEFAULT_SIZES[corpus])
            wanted = {"ours": ours and _cell_of(ours, teraflops), "default": default}
            missing += [cell for cell in wanted.values() if cell and cell not in scores]
            bits = {column: scores.get(cell) for column, cell in wanted.items()}
            # Its tokenizers differ from today's, so its own model stands in for a cell.
            bits["release 1"] = earlier and earlier.bits_per_byte
            gaps = {
                column: value and value / best.bits_per_byte - 1 for column, value in bits.items()
            }
            for column, gap in gaps.items():
                regrets[column].append(gap)
            chosen = wanted["ours"].name if ours else ""
            rows.append([corpus, len(grid), best.name, chosen, *map(_percent, gaps.values())])
        means = [None if None in gaps else fmean(gaps) for gaps in regrets.values()]
        print(f"\nRegret with --minutes {minutes:g}")
        headers = "Corpus", "Cells", "Best", "Chosen", "Regret", "Default BPE", "Release 1"
        print_table(headers, [*rows, ["Mean", "", "", "", *map(_percent, means)]])
        _print_final_models(runs, minutes)
    return list(dict.fromkeys(missing))


def _print_final_models(runs: Sequence[Run], minutes: float) -> None:
    rows, gaps = [], []
    for corpus in CORPORA:
        ours, earlier = (_find(runs, corpus, minutes, release_1) for release_1 in (False, True))
        if ours and earlier and ours.bits_per_byte and earlier.bits_per_byte:
            gaps.append(ours.bits_per_byte / earlier.bits_per_byte - 1)
            rows.append([corpus, ours.bits_per_byte, earlier.bits_per_byte, f"{gaps[-1]:+.1%}"])
    if rows:
        headers = "Corpus", "Final model", "Release 1's", "Difference"
        print_table(headers, [*rows, ["Mean", "", "", f"{fmean(gaps):+.1%}"]])


def _find(runs: Sequence[Run], corpus: str, minutes: float, release_1: bool) -> Run | None:
    key = corpus, minutes, release_1
    return next((run for run in runs if (run.corpus, run.minutes, run.release_1) == key), None)


def _cell_of(run: Run, teraflops: float) -> Cell:
    return Cell(run.corpus, teraflops, run.algorithm, run.vocab_size, run.profile, run.digits)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
