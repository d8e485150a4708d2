"""This module recognizes a run of release 1, whose model a search must not replace unasked."""

from collections.abc import Sequence
from pathlib import Path

from pipelines.gpt.training.plan import PLAN_FILE, Plan
from pipelines.outputs import MODEL_FOLDER
from pipelines.pretrain.options import PretrainRequest
from pipelines.run.candidates import Candidate
from pipelines.run.search.steps import search_folder
from tokenizer_training.corpus.split import Splits
from tokenizer_training.store.cache import load_result
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import Provenance, read_provenance

# Release 1 chose by ranking if its budget bought this many steps for each model.
_MIN_RANKED_STEPS = 300


def release_1_method(
    folder: Path, splits: Splits, asked: Sequence[Candidate], request: PretrainRequest
) -> str | None:
    """Return how release 1 chose, if it began the run in `folder` with these same settings."""
    if search_folder(folder).exists():
        return None
    lossless = [c.tokenizer for c in asked if not c.tokenizer.is_lossy_by_design]
    text_key = splits.train.sources, splits.settings
    key = fingerprint(text_key, request.settings, [t.fingerprint for t in lossless])
    if plan := load_result(folder / WORK_FOLDER / "choice.json", key, Plan):
        return "rank" if plan.steps >= _MIN_RANKED_STEPS else "bigram"
    if len(lossless) != 1:
        return None
    # With one candidate it stored no choice, but the model's plan shows the settings.
    settings = {"tokenizer": lossless[0].fingerprint, **request.settings, **splits.settings}
    expected = Provenance(kind="plan", settings=settings, sources=splits.train.sources)
    stored = read_provenance(folder / MODEL_FOLDER / WORK_FOLDER, PLAN_FILE)
    return "bigram" if stored and not stored.differences(expected) else None
