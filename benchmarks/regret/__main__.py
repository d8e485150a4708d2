"""Measure regret. Each command goes on from what `grid.csv` and `runs.csv` already hold.

python -m benchmarks.regret grid CORPORA
python -m benchmarks.regret runs CORPORA [--minutes 5] [--choice-only]
python -m benchmarks.regret tables
python -m benchmarks.regret plans CORPORA
python -m benchmarks.regret study STUDY CORPUS
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
from cyclopts import App

from benchmarks.measuring import print_table
from benchmarks.regret import planning
from benchmarks.regret.cells import CORPORA, Cell, train_cell
from benchmarks.regret.records import GRID_FILE, RUNS_FILE, load_records, save_records
from benchmarks.regret.runs import Run, measure_run
from benchmarks.regret.tables import print_tables
from tokenizer_training.processes import process_pool

app = App(help=__doc__)


@app.command
def grid(corpora: Path) -> None:
    """Train each cell that has no score yet, one on each core."""
    cells = load_records(GRID_FILE, Cell)
    missing = [index for index, cell in enumerate(cells) if cell.bits_per_byte is None]
    tasks = [partial(train_cell, corpora, cells[index]) for index in missing]
    environments = [{"OMP_NUM_THREADS": "1"}] * (psutil.cpu_count(logical=False) or 1)
    with process_pool(environments, "Run it again to go on.") as pool:
        for task, score in pool.run(tasks):
            cells[missing[task]] = cell = replace(
                cells[missing[task]], bits_per_byte=round(score, 4)
            )
            save_records(GRID_FILE, cells)
            print(cell, flush=True)


@app.command
def runs(corpora: Path, *, minutes: float = 5, choice_only: bool = False) -> None:
    """Run `subwordlab run` on each corpus. Nothing else may use the machine meanwhile.

    Args:
        minutes: The budget of each run.
        choice_only: Stop each run when it has chosen its tokenizer.
    """
    records = {(r.corpus, r.minutes): r for r in load_records(RUNS_FILE, Run)}
    for corpus in CORPORA:
        stored = records.get(key := (corpus, minutes))
        if stored is None or not (choice_only or stored.bits_per_byte):
            records[key] = measure_run(corpora, corpus, minutes, choice_only)
            save_records(RUNS_FILE, list(records.values()))
            print(records[key], flush=True)


@app.command
def tables() -> None:
    """Print the tables of docs/results.md, and add a cell for each choice that the grid lacks."""
    cells = load_records(GRID_FILE, Cell)
    if missing := print_tables(cells, load_records(RUNS_FILE, Run)):
        save_records(GRID_FILE, [*cells, *missing])
        print(f"\nThe grid lacks {len(missing)} of the choices. The command grid trains them.")


@app.command
def plans(corpora: Path) -> None:
    """Compare the sizes that are planned for the grid's longest runs with their scores."""
    rows = planning.grid_rows(corpora, load_records(GRID_FILE, Cell))
    print_table(["Corpus", "TFLOPs", "MB of text", *planning.HEADERS], rows)


@app.command
def study(folder: Path, corpus: Path) -> None:
    """Plan for the models of Tao et al. (2024), and compare with their published losses.

    Args:
        folder: A clone of the study's repository, sail-sg/scaling-with-vocab.
        corpus: English text.
    """
    print_table(["Model", "GB of text", *planning.HEADERS], planning.study_rows(folder, corpus))


if __name__ == "__main__":
    app()
