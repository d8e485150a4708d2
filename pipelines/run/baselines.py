"""This module predicts how a run's model would have scored with each `--baseline`."""

from collections.abc import Sequence

from pipelines.gpt.training.plan import Plan
from pipelines.run.candidates import RunSetup
from pipelines.run.result import BaselineGap
from pipelines.run.search.screening import Screen, TargetModel
from pipelines.run.selection import Selection
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer
from tokenizer_training.store.folders import WORK_FOLDER


def compare_baselines(
    setup: RunSetup,
    selection: Selection,
    plan: Plan,
    baselines: Sequence[BaseTokenizer],
    unseen_text: Corpus,
) -> list[BaselineGap]:
    """Compare each baseline with the chosen tokenizer, on text that none of them was trained on."""
    chosen, comparison, train = selection.chosen, selection.comparison, setup.splits.train
    rows = comparison.rows_of(comparison.domains[0])[len(selection.saved) :]
    lossless = {
        row.tokenizer: baseline
        for baseline, row in zip(baselines, rows, strict=True)
        if isinstance(baseline, VocabTokenizer) and not row.lossy
    }
    gaps = {}
    if lossless and not chosen.is_lossy_by_design:
        target = TargetModel(plan, chosen.vocab_size, setup.request.budget, train.bytes)
        # With the candidates' own reference, one baseline's prediction cannot move another's.
        most_epochs = max(
            target.epochs(entry.candidate.tokenizer.vocab_size, entry.bytes_per_token or 1)
            for entry in selection.choice.measured.values()
        )
        work = setup.output.path / WORK_FOLDER / "baselines"
        screen = Screen(target, train, [unseen_text], setup.request.seed, work)
        ((scores, _),) = screen.predict(
            {chosen.name: chosen, **lossless}, setup.progress, most_epochs
        )
        gaps = {name: scores[name].value / scores[chosen.name].value - 1 for name in lossless}
    return [
        BaselineGap(
            tokenizer=row.tokenizer,
            behind=gaps.get(row.tokenizer),
            bytes_per_token=row.bytes_per_token,
            lossy=row.lossy,
        )
        for row in rows
    ]
