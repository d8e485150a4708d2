"""This module turns the grid and the runs into the tables of docs/results.md."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from benchmarks.measuring import print_table
from benchmarks.regret.cells import CORPORA, TERAFLOPS, Cell
from benchmarks.regret.runs import Run


def print_tables(cells: Sequence[Cell], runs: Sequence[Run]) -> list[Cell]:
    """Print the table of each budget, and return the cells that they still need."""
    missing = []
    for minutes in TERAFLOPS:
        print(f"\nWith --minutes {minutes:g}")
        missing += _print_regret(cells, runs, minutes)
    return missing


def _print_regret(cells: Sequence[Cell], runs: Sequence[Run], minutes: float) -> list[Cell]:
    teraflops, scores = TERAFLOPS[minutes], {c.unscored(): c.bits_per_byte for c in cells}
    rows, missing, regrets = [], [], defaultdict[str, list[float | None]](list)
    for corpus, (_, *default) in CORPORA.items():
        grid = [
            cell
            for cell in cells
            if (cell.corpus, cell.teraflops) == (corpus, teraflops) and cell.bits_per_byte
        ]
        best = min(grid, key=lambda cell: cell.bits_per_byte)
        choices = {
            "Chosen": _chosen_cell(runs, corpus, minutes),
            "Default": Cell(corpus, teraflops, "bpe", *default),
        }
        missing += [cell for cell in choices.values() if cell and cell not in scores]
        rows.append(row := [corpus, len(grid), best.name])
        for heading, cell in choices.items():
            regret = scores.get(cell) and scores[cell] / best.bits_per_byte - 1
            regrets[heading].append(regret)
            row += [cell.name if cell else "", _percent(regret)]
    headers, means = ["Corpus", "Cells", "Best"], ["Mean", "", ""]
    for heading, column in regrets.items():
        headers += [heading, "Regret"]
        means += ["", _percent(None if None in column else fmean(column))]
    print_table(headers, [*rows, means])
    return missing


def _chosen_cell(runs: Sequence[Run], corpus: str, minutes: float) -> Cell | None:
    run = next((run for run in runs if (run.corpus, run.minutes) == (corpus, minutes)), None)
    if run is None:
        return None
    return Cell(corpus, TERAFLOPS[minutes], run.algorithm, run.vocab_size, run.profile, run.digits)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
