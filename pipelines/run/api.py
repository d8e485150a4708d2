"""`run`: every stage in turn, skipping those whose inputs and settings are unchanged."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from model_configs import load_presets
from pipelines.generate.api import generate
from pipelines.generate.result import GenerateResult
from pipelines.gpt.arguments import locate_model
from pipelines.gpt.training.options import Budget, LaunchOptions, ModelOptions, refuse_launcher
from pipelines.outputs import OverwritePolicy, write_results
from pipelines.pretrain.api import pretrain_on_splits
from pipelines.pretrain.options import PretrainRequest
from pipelines.run.card import folder_card
from pipelines.run.choice import CHOICE_METHODS, choose_tokenizer
from pipelines.run.comparison import MAX_MEASURED_BYTES, compare_in_run, validation_domain
from pipelines.run.result import RunResult
from pipelines.score.api import score_texts
from pipelines.score.result import ScoreResult
from pipelines.train_tokenizers.api import train_tokenizers_on_splits
from tokenizer_training.corpus.contamination import EvalText
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, OneCorpus
from tokenizer_training.corpus.split import read_splits
from tokenizer_training.errors import UserError, require_one_of, require_seed
from tokenizer_training.loading.arguments import TokenizersLike, load_hf_tokenizer, load_tokenizers
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.cache import cached_result
from tokenizer_training.store.card_checksum import CARD_FILE, has_edited_card
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import (
    check_output,
    lock_output,
    remove_output,
    write_atomic,
    write_json,
)
from tokenizer_training.store.provenance import (
    PROVENANCE_FILE,
    Provenance,
    library_versions,
    read_provenance,
)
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
    require_seed(seed)
    require_one_of("--choose-by", choose_by, CHOICE_METHODS)
    refuse_launcher("run", "Give --processes instead, or launch pretrain.")
    folder, options = Path(out).expanduser(), options or TokenizerOptions()
    request = PretrainRequest(
        model or ModelOptions(), budget or Budget(), launch or LaunchOptions(), seed
    )
    if holding and holding.holdout == 0 and holding.validation is None:
        raise UserError(
            "run compares tokenizers on held-out text, so --holdout 0 needs --validation CORPUS."
        )
    check_output(folder, KIND, overwrite=overwrite)
    split = read_splits(corpora or [DEFAULT_CORPUS], reading, holding, progress)
    outside = load_tokenizers(baselines) if baselines else []
    others = [also] if isinstance(also, Mapping | str | os.PathLike) else also
    elsewhere = read_corpora(others, reading, progress) if also else []
    domain = validation_domain(split, outside, options.profile, seed, progress)
    provenance = Provenance(
        kind=KIND,
        settings={**asdict(options), **request.settings, **split.settings},
        sources=split.train.sources,
        libraries=library_versions(
            "tokenizers", "datasets", "torch", "transformers", "accelerate", "evaluate"
        ),
    )
    text = fingerprint(provenance.sources, split.settings, provenance.libraries)

    policy = OverwritePolicy(overwrite, rebuild=True)

    def skipped(stage: str) -> None:
        progress(Note(f"Already done: {stage}."))

    with lock_output(folder, KIND, overwrite=overwrite) as work:
        trained = train_tokenizers_on_splits(
            split, folder / "tokenizers", options, seed, policy, progress
        )
        candidates = [
            load_hf_tokenizer(folder / "tokenizers" / one.tokenizer) for one in trained.tokenizers
        ]
        comparison = compare_in_run(domain, elsewhere, candidates, outside, work, seed, progress)
        own = comparison.results[: len(candidates)]
        choice = choose_tokenizer(
            choose_by, split, candidates, own, folder, request, policy, progress
        )
        tokenizer = next(one for one in candidates if one.name == choice.tokenizer)
        pretraining = pretrain_on_splits(
            split, tokenizer, folder / "model", choice.request, policy, progress
        )

        weights = fingerprint(text, read_provenance(folder / "model"))
        side, name = (split.test, "test") if len(split.test) else (split.validation, "validation")
        test = EvalText(side.sample(MAX_MEASURED_BYTES, seed), name)
        score = cached_result(
            work / "score.json",
            weights,
            ScoreResult,
            lambda: score_texts(
                *locate_model(folder / "model"), [(test, split.train)], progress=progress
            ),
            lambda: skipped("the score"),
        )
        presets = load_presets()
        generation = cached_result(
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
    text = next(held_out.chunks()).text.strip()
    words = re.match(r"\S{1,20}(?: \S{1,20}){0,3}(?=\s)", text)
    return words[0] if words else text[:4]


def _complete_cards(folder: Path, result: RunResult) -> None:
    """With the comparison and the score, which were not known when each folder was saved."""
    tokenizers = [folder / "tokenizers" / one.tokenizer for one in result.tokenizers]
    for saved in (*tokenizers, folder / "model"):
        if (provenance := read_provenance(saved)) and not has_edited_card(saved):
            write_atomic(saved / CARD_FILE, folder_card(provenance, result).encode())


def _retire_tokenizers(folder: Path, result: RunResult, progress: Progress) -> None:
    """Those of the run before that are no longer asked for. Others there are the user's."""
    earlier = read_provenance(folder)
    current = {one.tokenizer for one in result.tokenizers}
    for name in earlier.result.get("tokenizers", []) if earlier else []:
        if name not in current and remove_output(folder / "tokenizers" / Path(name).name):
            progress(Note(f"Removed {name}, which this run's settings no longer ask for."))
