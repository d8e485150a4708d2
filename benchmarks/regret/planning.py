"""Compare the sizes that `--plan-for` chooses with trained models: the grid's, and a study's."""

import csv
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import subwordlab
from benchmarks.measuring import scratch_folder
from benchmarks.regret.cells import LONG_TERAFLOPS, Cell, corpus_path
from model_configs import load_sizes
from pipelines.choosing.candidates import RunSetup
from pipelines.choosing.planned_model import PlannedModel
from pipelines.choosing.result import SizeEstimate, SizePlan
from pipelines.choosing.sizes import SizeCurves, measure_sizes
from pipelines.outputs import OutputFolder
from pipelines.training.options import TrainingConfig
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent

HEADERS = ["Best", "Chosen", "Behind the best", "Gaps within their range"]


def grid_rows(corpora: Path, cells: Sequence[Cell]) -> Iterator[list[str]]:
    """Yield a row for each corpus with long runs, whose model is planned for as a user's is."""
    for corpus, teraflops in LONG_TERAFLOPS.items():
        long = [c for c in cells if (c.corpus, c.teraflops) == (corpus, teraflops)]
        scores = {(c.algorithm, c.vocab_size): c.bits_per_byte for c in long if c.bits_per_byte}
        size = load_sizes()[long[0].size]
        model = PlannedModel(parameters=12 * size.layers * size.width**2, width=size.width)
        curves = _measure(corpus_path(corpora, corpus))
        cost = min(model.flops_per_byte(p.vocab_size, p.bytes_per_token) for p in curves.bpe)
        plan = curves.plan(replace(model, train_bytes=round(teraflops * 1e12 / cost)))
        yield [corpus, f"{teraflops:g}", f"{plan.train_bytes / 1e6:.0f}", *_judge(plan, scores)]


def study_rows(study: Path, corpus: Path) -> Iterator[list[str]]:
    """Yield a row for each model size of Tao et al. (2024), at its largest budget."""
    curves, runs = _measure(corpus), defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader((study / "exp_data.csv").read_text().splitlines()):
        size, width, characters, parameters, flops, loss = map(float, row.values())
        runs[int(parameters), int(width)][int(size)].append((flops, loss, characters))
    for (parameters, width), by_size in sorted(runs.items()):
        budget = min(max(points)[0] for points in by_size.values())
        scores, most_characters = {}, 0.0
        for size, points in by_size.items():
            flops, losses, characters = np.transpose(sorted(points))
            # The study's loss is per token, less that of the tokens' frequencies.
            loss = np.interp(budget, flops, losses) + _entropy(study, size)
            scores["bpe", size] = loss * _tokens_per_character(size)
            most_characters = max(most_characters, np.interp(budget, flops, characters))
        model = PlannedModel(parameters=parameters, width=width, train_bytes=int(most_characters))
        text = f"{most_characters / 1e9:.0f}"
        yield [f"{parameters / 1e6:,.0f}M", text, *_judge(curves.plan(model), scores)]


def _measure(corpus: Path) -> SizeCurves:
    with scratch_folder() as scratch:
        output = OutputFolder(scratch / "run", "run", False)
        output.work.mkdir(parents=True)
        splits, config = (
            read_splits([corpus], None, None, silent),
            TrainingConfig.of(None, None, None),
        )
        return measure_sizes(
            RunSetup(splits, subwordlab.TokenizerOptions(), config, output, silent)
        )


def _judge(plan: SizePlan, scores: Mapping[tuple[str, int], float]) -> list[str]:
    """Compare a plan with the scores of trained models, at the sizes that both have."""
    pairs: list[tuple[SizeEstimate, float]] = [
        (row, score)
        for row in plan.sizes
        for (algorithm, size), score in scores.items()
        if algorithm == row.algorithm and math.isclose(size, row.vocab_size, rel_tol=0.02)
    ]
    chosen = next((score for row, score in pairs if row.behind == 0), None)
    best, name = min(scores, key=scores.__getitem__), f"{plan.algorithm}-{plan.vocab_size}"
    if chosen is None:
        return ["{}-{}".format(*best), name, "not trained", ""]
    gaps = [(row.behind_range, score / chosen - 1) for row, score in pairs if row.behind]
    gaps = [(span, gap) for span, gap in gaps if span]
    held = sum(span.low <= gap <= span.high for span, gap in gaps)
    return [
        "{}-{}".format(*best),
        name,
        f"{chosen / scores[best] - 1:.1%}",
        f"{held} of {len(gaps)}",
    ]


def _entropy(study: Path, size: int) -> float:
    path = study / f"experiments/token_lookup_probabilities_json/tokenid_probabilities_{size}.json"
    return -sum(p * math.log(p) for p in json.loads(path.read_bytes()).values() if p)


def _tokens_per_character(size: int) -> float:
    """Return the study's own fit to its tokenizers."""
    return 0.00639222 * math.log(size) ** 2 - 0.15811069 * math.log(size) + 1.20470122
