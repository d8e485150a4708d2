"""This module turns the grid and the runs into the tables of docs/results.md."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from benchmarks.measuring import print_table
from benchmarks.regret.cells import CORPORA, TERAFLOPS, Cell
from benchmarks.regret.runs import Run


def print_tables(cells: Sequence[Cell], runs: Sequence[Run]) -> list[Cell]:
    """Print the tables of each budget, and return the cells that they still need."""
    missing = []
    for minutes in TERAFLOPS:
        print(f"\nWith --minutes {minutes:g}")
        missing += _print_regret(cells, runs, minutes)
        _print_final_models(runs, minutes)
    return missing


def _print_regret(cells: Sequence[Cell], runs: Sequence[Run], minutes: float) -> list[Cell]:
    teraflops, scores = TERAFLOPS[minutes], {c.unscored(): c.bits_per_byte for c in cells}
    has_release_1 = any(run.release_1 and run.minutes == minutes for run in runs)
    rows, missing, regrets = [], [], defaultdict[str, list[float | None]](list)
    for corpus, (_, *default) in CORPORA.items():
        grid = [
            cell
            for cell in cells
            if (cell.corpus, cell.teraflops, cell.release_1) == (corpus, teraflops, False)
            and cell.bits_per_byte
        ]
        best = min(grid, key=lambda cell: cell.bits_per_byte)
        choices = {
            "Chosen": _cell_of(_find(runs, corpus, minutes, False), teraflops),
            "Default": Cell(corpus, teraflops, "bpe", *default),
        }
        if has_release_1:
            choices["Release 1 chose"] = _cell_of(_find(runs, corpus, minutes, True), teraflops)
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


def _print_final_models(runs: Sequence[Run], minutes: float) -> None:
    rows, gaps = [], []
    for corpus in CORPORA:
        ours, earlier = (_find(runs, corpus, minutes, release_1) for release_1 in (False, True))
        if ours and earlier and ours.bits_per_byte and earlier.bits_per_byte:
            gaps.append(ours.bits_per_byte / earlier.bits_per_byte - 1)
            scores = (f"{run.bits_per_byte:.3f}" for run in (ours, earlier))
            rows.append([corpus, *scores, f"{gaps[-1]:+.1%}"])
    if rows:
        headers = "Corpus", "Final model", "Release 1's", "Difference"
        print_table(headers, [*rows, ["Mean", "", "", f"{fmean(gaps):+.1%}"]])


def _find(runs: Sequence[Run], corpus: str, minutes: float, release_1: bool) -> Run | None:
    key = corpus, minutes, release_1
    return next((run for run in runs if (run.corpus, run.minutes, run.release_1) == key), None)


def _cell_of(run: Run | None, teraflops: float) -> Cell | None:
    if run is None:
        return None
    # Release 1's BPE has the same tokens as today's on these corpora, so it shares today's cell.
    release_1 = run.release_1 and run.algorithm != "bpe"
    return Cell(
        run.corpus, teraflops, run.algorithm, run.vocab_size, run.profile, run.digits, release_1
    )


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
