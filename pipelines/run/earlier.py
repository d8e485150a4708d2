"""This module recognizes a run of release 1, whose model a search must not replace unasked."""

from collections.abc import Sequence
from dataclasses import replace

from pipelines.gpt.training.plan import PLAN_FILE, Plan
from pipelines.outputs import MODEL_FOLDER, RANKING_FOLDER, RESULTS_FILE
from pipelines.run.candidates import Candidate, RunSetup
from pipelines.run.choice import budget_after_ranking
from pipelines.run.search.steps import search_folder
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import Provenance, read_provenance
from tokenizer_training.store.results import load_result

# Release 1 chose by ranking if its budget bought this many steps for each model.
_MIN_RANKED_STEPS = 300


def release_1_method(setup: RunSetup, asked: Sequence[Candidate]) -> str | None:
    """Return how release 1 chose, if it began the run in this folder with the same settings."""
    folder, splits, request = setup.output.path, setup.splits, setup.request
    if search_folder(folder).exists():
        return None
    tokenizers = [c.tokenizer.fingerprint for c in asked if not c.tokenizer.is_lossy_by_design]
    key = fingerprint((splits.train.sources, splits.settings), request.settings, tokenizers)
    if plan := load_result(folder / WORK_FOLDER / "choice.json", key, Plan):
        return "rank" if plan.steps >= _MIN_RANKED_STEPS else "bigram"

    # Without that file the model tells, since only release 1 stored this form of fingerprint.
    model = folder / MODEL_FOLDER
    stored = read_provenance(model) or read_provenance(model / WORK_FOLDER, PLAN_FILE)
    if not stored or stored.settings.get("tokenizer") not in tokenizers:
        return None
    budgets = {"bigram": request.budget}
    if (folder / RANKING_FOLDER / RESULTS_FILE).exists():
        budgets = {"rank": budget_after_ranking(request.budget), **budgets}
    for method, budget in budgets.items():
        settings = replace(request, budget=budget).settings | splits.settings
        expected = Provenance(kind=stored.kind, settings=settings, sources=splits.train.sources)
        if not stored.differences(expected):
            return method
    return None
