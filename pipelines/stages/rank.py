"""`rank`: the same small GPT on each tokenizer, under several seeds."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.gpt.launched import refuse_launcher
from pipelines.gpt.options import ModelOptions, RankOptions
from pipelines.results.ranking import RankResult
from pipelines.stages.outputs import check_seed, write_results
from pipelines.stages.ranking.contest import Contest, RankRequest
from pipelines.stages.ranking.entrants import admit
from pipelines.stages.ranking.judging import judge
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Split, read_split
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.loading.arguments import TokenizersLike, load_tokenizers
from tokenizer_training.loading.protocols import Segmenter
from tokenizer_training.progress import Progress, silent
from tokenizer_training.store.folders import check_output, claimed, write_json
from tokenizer_training.store.provenance import (
    PROVENANCE_FILE,
    Provenance,
    library_versions,
    read_provenance,
)
from tokenizer_training.wording import listed

KIND = "ranking"


def rank(
    *corpora: CorpusLike,
    tokenizers: TokenizersLike,
    out: str | os.PathLike[str],
    options: RankOptions | None = None,
    model: ModelOptions | None = None,
    split: str = "validation",
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RankResult:
    """Pretrain the same small GPT on each tokenizer, and rank them on held-out text.

    Writes `results.json` in `out`. Every finished model's scores stay there, so the same call
    goes on after an interruption, and one with another budget can confirm this one.
    """
    started = time.perf_counter()
    check_seed(seed)
    require_one_of("--split", split, ("validation", "test"))
    refuse_launcher("rank", "It starts its own processes.")
    folder = Path(out).expanduser()
    check_output(folder, KIND, overwrite=overwrite)
    candidates = load_tokenizers(tokenizers)
    sides = read_split(corpora, reading, holding, progress)
    earlier = read_provenance(folder)
    if earlier and not overwrite and (changes := earlier.differences(_provenance(sides))):
        raise UserError(
            f"{folder} holds a ranking that differs in {listed(changes)}. Choose another --out, or "
            "add --overwrite to replace it."
        )
    asked = RankRequest(options or RankOptions(), model or ModelOptions(), split, seed, started)
    return rank_on(sides, candidates, folder, asked, progress)


def rank_on(
    sides: Split,
    candidates: Sequence[Segmenter],
    folder: Path,
    asked: RankRequest,
    progress: Progress,
) -> RankResult:
    """The caller has checked that `folder` may be written."""
    field = admit(sides, asked.split, candidates, asked.seed, progress)
    with claimed(folder, KIND, overwrite=True) as work:
        contest = Contest(field, asked, work, progress)
        result = judge(contest, contest.hold())
        write_results(folder, result)
        provenance = _provenance(sides)
        write_json(
            folder / PROVENANCE_FILE,
            replace(provenance, settings=provenance.settings | asked.settings),
        )
    return result


def _provenance(sides: Split) -> Provenance:
    return Provenance(
        kind=KIND,
        settings=sides.settings,
        sources=sides.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )
