"""`run`: every stage in turn, skipping those whose inputs and settings are unchanged."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from model_configs import load_presets
from pipelines.gpt.launched import refuse_launcher
from pipelines.gpt.options import Budget, LaunchOptions, ModelOptions
from pipelines.results.generation import GenerateResult
from pipelines.results.models import ScoreResult
from pipelines.results.runs import RunResult
from pipelines.stages.choosing import WAYS, choose
from pipelines.stages.generate import generate
from pipelines.stages.models import locate_model
from pipelines.stages.outputs import Leave, check_seed, write_results
from pipelines.stages.pretrain import pretrain_on
from pipelines.stages.pretraining.request import Request
from pipelines.stages.remembering import remembered
from pipelines.stages.run_comparison import MOST_MEASURED_BYTES, compare_in_run, own_domain
from pipelines.stages.score import score_on
from pipelines.stages.train_tokenizers import train_on
from pipelines.writing.cards import card
from tokenizer_training.corpus.corpus import Corpus, read_domains
from tokenizer_training.corpus.measured import Measured
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, OneCorpus
from tokenizer_training.corpus.split import read_split
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.loading.arguments import TokenizersLike, load_for_model, load_tokenizers
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import check_output, claimed, withdraw, write_file, write_json
from tokenizer_training.store.provenance import (
    PROVENANCE_FILE,
    Provenance,
    library_versions,
    read_provenance,
)
from tokenizer_training.store.seals import CARD_FILE, has_users_card
from tokenizer_training.training.options import TokenizerOptions

KIND = "run"
DEFAULT_CORPUS = "builtin:python-docs"
_SAMPLE_TOKENS = 60


def run(
    *corpora: CorpusLike,
    out: str | os.PathLike[str],
    baselines: TokenizersLike = (),
    also: Sequence[CorpusLike] | Mapping[str, OneCorpus] = (),
    choose_by: str = "auto",
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    launch: LaunchOptions | None = None,
    options: TokenizerOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RunResult:
    """Train and compare tokenizers, pretrain a model on the best, score it, and sample from it.

    Writes `tokenizers/`, `model/` and `results.json` in `out`. `baselines` are more tokenizers to
    compare, and `also` more corpora to compare on. A baseline is never chosen.
    """
    check_seed(seed)
    require_one_of("--choose-by", choose_by, WAYS)
    refuse_launcher("run", "Give --processes instead, or launch pretrain.")
    folder, options = Path(out).expanduser(), options or TokenizerOptions()
    request = Request(model or ModelOptions(), budget or Budget(), launch or LaunchOptions(), seed)
    if holding and holding.holdout == 0 and holding.validation is None:
        raise UserError(
            "run compares tokenizers on held-out text, so --holdout 0 needs --validation CORPUS."
        )
    check_output(folder, KIND, overwrite=overwrite)
    split = read_split(corpora or [DEFAULT_CORPUS], reading, holding, progress)
    outside = load_tokenizers(baselines) if baselines else []
    others = [also] if isinstance(also, Mapping | str | os.PathLike) else also
    elsewhere = read_domains(others, reading, progress) if also else []
    domain = own_domain(split, outside, options.profile, seed, progress)
    provenance = Provenance(
        kind=KIND,
        settings={**asdict(options), **request.settings, **split.settings},
        sources=split.train.sources,
        libraries=library_versions(
            "tokenizers", "datasets", "torch", "transformers", "accelerate", "evaluate"
        ),
    )
    text = fingerprint(provenance.sources, split.settings, provenance.libraries)

    leave = Leave(overwrite, rebuild=True)

    def skipped(stage: str) -> None:
        progress(Note(f"Already done: {stage}."))

    with claimed(folder, KIND, overwrite=overwrite) as work:
        trained = train_on(split, folder / "tokenizers", options, seed, leave, progress)
        candidates = [
            load_for_model(folder / "tokenizers" / one.tokenizer) for one in trained.tokenizers
        ]
        comparison = compare_in_run(domain, elsewhere, candidates, outside, work, seed, progress)
        own = comparison.results[: len(candidates)]
        choice = choose(choose_by, split, candidates, own, folder, request, leave, progress)
        tokenizer = next(one for one in candidates if one.name == choice.tokenizer)
        pretraining = pretrain_on(
            split, tokenizer, folder / "model", choice.request, leave, progress
        )

        weights = fingerprint(text, read_provenance(folder / "model"))
        side, name = (split.test, "test") if len(split.test) else (split.validation, "validation")
        test = Measured(side.sample(MOST_MEASURED_BYTES, seed), name)
        score = remembered(
            work / "score.json",
            weights,
            ScoreResult,
            lambda: score_on(
                *locate_model(folder / "model"), [(test, split.train)], progress=progress
            ),
            lambda: skipped("the score"),
        )
        presets = load_presets()
        generation = remembered(
            work / "samples.json",
            fingerprint(weights, presets),
            GenerateResult,
            lambda: generate(
                folder / "model",
                _prompt(test.text),
                preset=list(presets),
                max_new_tokens=_SAMPLE_TOKENS,
                seed=seed,
                progress=progress,
            ),
            lambda: skipped("the samples"),
        )
        result = RunResult(
            corpus=trained.corpus,
            tokenizers=trained.tokenizers,
            comparison=comparison,
            ranking=choice.ranking,
            chosen_tokenizer=choice.tokenizer,
            chosen_by=choice.by,
            chosen_because=choice.reason,
            pretraining=pretraining,
            score=score,
            generation=generation,
        )
        _retire_tokenizers(folder, result, progress)
        _complete_cards(folder, result)
        write_results(folder, result)
        write_json(
            folder / PROVENANCE_FILE,
            replace(provenance, result={"tokenizers": [one.name for one in candidates]}),
        )
    return result


def _prompt(held_out: Corpus) -> str:
    """The start of a held-out line, ending where a word does."""
    text = next(held_out.stretches()).text.strip()
    words = re.match(r"\S{1,20}(?: \S{1,20}){0,3}(?=\s)", text)
    return words[0] if words else text[:4]


def _complete_cards(folder: Path, result: RunResult) -> None:
    """With the comparison and the score, which were not known when each folder was saved."""
    tokenizers = [folder / "tokenizers" / one.tokenizer for one in result.tokenizers]
    for saved in (*tokenizers, folder / "model"):
        if (provenance := read_provenance(saved)) and not has_users_card(saved):
            write_file(saved / CARD_FILE, card(provenance, result).encode())


def _retire_tokenizers(folder: Path, result: RunResult, progress: Progress) -> None:
    """Those of the run before that are no longer asked for. Others there are the user's."""
    earlier = read_provenance(folder)
    current = {one.tokenizer for one in result.tokenizers}
    for name in earlier.result.get("tokenizers", []) if earlier else []:
        if name not in current and withdraw(folder / "tokenizers" / Path(name).name):
            progress(Note(f"Removed {name}, which this run's settings no longer ask for."))
