"""Run every stage in turn, and skip those whose inputs and settings are unchanged."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from model_configs import load_presets
from pipelines import keywords
from pipelines.check.api import check_folder
from pipelines.choosing.answer import summarize_choice
from pipelines.choosing.candidates import RunSetup
from pipelines.choosing.card import folder_card
from pipelines.choosing.choose import MEASURES, Choice, choose_tokenizer
from pipelines.choosing.planned_model import PlannedModel, parse_planned_model
from pipelines.choosing.result import SizePlan
from pipelines.choosing.sizes import USUAL_PARAMETERS, measure_sizes, plan_for_model
from pipelines.compare.api import compare_on_splits
from pipelines.compare.result import CompareResult
from pipelines.generate.api import generate, sample_molecules
from pipelines.generate.result import GenerateResult
from pipelines.models.arguments import load_tokenizers, locate_model
from pipelines.outputs import MODEL_FOLDER, TOKENIZERS_FOLDER, OutputFolder
from pipelines.pretrain.folder import ModelFolder
from pipelines.reporting.redaction import corpus_labels, redact
from pipelines.reporting.report import Location
from pipelines.run.result import RunResult
from pipelines.score.api import score_texts
from pipelines.score.result import ScoreResult
from pipelines.train_tokenizers.api import one_for_each_language
from pipelines.training.options import (
    Budget,
    LaunchOptions,
    ModelOptions,
    TrainingConfig,
    refuse_launcher,
)
from pipelines.training.result import PretrainResult
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, OneCorpus, is_table
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.held_out.eval_text import EvalText, decontaminate
from tokenizer_training.held_out.mix import MixLike, sample_held_out
from tokenizer_training.held_out.split import HoldoutOptions, Splits, read_splits, split_sizes
from tokenizer_training.loading.arguments import TokenizersLike
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.progress import Note, Progress, Step, silent, without_notes
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result
from tokenizer_training.store.provenance import Provenance, library_versions, read_provenance
from tokenizer_training.training.options import TokenizerOptions

OUTPUT_KIND = "run"
DEFAULT_CORPUS = "builtin:python-docs"
_MAX_SAMPLE_TOKENS = 60
# Scoring much more than this would take longer than the training did. A planned model's vocabulary
# makes each token far dearer.
_MAX_EVAL_BYTES, _MAX_PLANNED_EVAL_BYTES = 2_000_000, 50_000
_SCORE_VERSION = 2  # Raise it when a value is corrected, so that no cached one is reused.
_LIBRARIES = "tokenizers", "datasets", "torch", "transformers", "accelerate", "evaluate"


@keywords.public
def run(
    *corpora: CorpusLike,
    out: str | os.PathLike[str],
    baselines: TokenizersLike = (),
    also: Sequence[CorpusLike] | Mapping[str, OneCorpus] = (),
    choose_by: str = "auto",
    plan_for: int | str | os.PathLike[str] | None = None,
    plan_text: int | str | None = None,
    budget: Budget | None = None,
    model: ModelOptions | None = None,
    launch: LaunchOptions | None = None,
    options: TokenizerOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Running],
) -> RunResult:
    """Search for the best tokenizer, pretrain a model on it, and return each stage's result.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder for the tokenizers, the model and the results.
        baselines: More tokenizers to compare, written as for `compare`. None is ever chosen.
        also: More corpora to compare on, each as `LABEL=CORPUS`.
        choose_by: `auto` searches the vocabulary size, pre-tokenizer and algorithm, except for
            those that you give. `rank` and `bigram` choose by that measure, with no search.
        plan_for: Choose for this model: its parameters without embeddings, such as `1B`, or its
            folder or Hub id. Default: the small model that the run trains.
        plan_text: How much text that model trains on, such as `80GB`. Default: compute-optimal.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `minutes=5` or `vocab_size=4096`.

    Example:
        >>> subwordlab.run("molecules.csv", out="runs/quick", minutes=1)
    """
    config = TrainingConfig.of(model, budget, launch, seed)
    require_one_of("--choose-by", choose_by, MEASURES)
    planned = parse_planned_model(plan_for, plan_text)
    refuse_launcher("run", "Give --processes instead, or launch pretrain.")
    if holding and holding.holdout == 0 and holding.validation is None:
        raise UserError(
            "run compares tokenizers on held-out text, so --holdout 0 needs --validation CORPUS."
        )
    folder, options = Path(out).expanduser(), options or TokenizerOptions()
    other_corpora = _as_list(also)
    labels = corpus_labels(*corpora, *other_corpora)
    output = OutputFolder(folder, OUTPUT_KIND, overwrite, labels, progress)

    # Load every input first, so that a mistake in one is reported before any training.
    given = corpora or (DEFAULT_CORPUS,)
    splits = read_splits(
        one_for_each_language(given) if options.parity else given, reading, holding, progress, mix
    )
    baseline_tokenizers = load_tokenizers(baselines, progress) if baselines else []
    others = read_corpora(other_corpora, reading, progress) if other_corpora else []
    validation = _validation_text(splits, baseline_tokenizers, seed, progress)
    mixed = validation.text.by_source() if validation.text.shares else []
    domains = {text.name for text in (validation.text, *mixed)}
    others = [c.renamed(f"also/{c.name}") if c.name in domains else c for c in others]
    stored = {**options.settings, **config.settings, **splits.settings}
    if planned:
        stored["plan_for"] = f"{planned.parameters:,} parameters of width {planned.width:,}"
        stored["plan_text"] = planned.train_bytes or None
    sources, libraries = splits.train.sources, library_versions(*_LIBRARIES)
    provenance = Provenance(kind=OUTPUT_KIND, settings=stored, sources=sources, libraries=libraries)

    with output.lock():
        output.require_replaceable(provenance)
        model_output = output.child(MODEL_FOLDER, "model")

        def compare(tokenizers: Sequence[AbstractTokenizer]) -> CompareResult:
            compared = [*tokenizers, *_renamed_apart(baseline_tokenizers, tokenizers)]
            cache = output.work / "comparison.json"
            return compare_on_splits(
                splits.train, validation, options.profile, others, compared, cache, seed, progress
            )

        setup = RunSetup(splits, options, config, output, progress)
        if planned:
            setup = plan_for_model(setup, planned)
            # Its notes would advise a smaller vocabulary, but this model only tries the tokenizer.
            model_output = replace(model_output, progress=without_notes(progress))
        choice = choose_tokenizer(setup, choose_by, compare)
        chosen, model_folder = choice.chosen.tokenizer, model_output.path
        pretraining = _pretrain(
            ModelFolder(model_output, splits, chosen.with_eos_token(), choice.config)
        )

        held_out = splits.test.selection_fingerprint, splits.validation.selection_fingerprint
        text_key = fingerprint(sources, splits.settings, held_out, libraries)
        key = fingerprint(_SCORE_VERSION, text_key, read_provenance(model_folder))
        score, generation = _score_and_generate(model_folder, setup, key)
        tokenizer_folder = folder / TOKENIZERS_FOLDER / choice.name
        checked = tokenizer_folder if planned else model_folder
        result = RunResult(
            corpus=split_sizes(splits),
            tokenizers=choice.saved,
            comparison=choice.comparison,
            ranking=choice.ranking,
            chosen_tokenizer=choice.name,
            chosen_by=choice.measure,
            chosen_because=choice.reason,
            pretraining=pretraining,
            score=score,
            generation=generation,
            search=summarize_choice(choice, pretraining, baseline_tokenizers, validation.text),
            plan_for=setup.plan_for,
            larger_models=_plan_usual_models(choice),
            findings=check_folder(checked, chosen.is_lossy_by_design, validation.text, progress),
            molecules=sample_molecules(
                model_folder, splits.train, [*load_presets()], seed, progress
            ),
        )

        names = [tokenizer.tokenizer for tokenizer in choice.saved]
        _remove_old_tokenizers(output, names)
        # The comparison and the score were not known when each folder's card was first written.
        card = partial(folder_card, run=redact(result, labels))
        for saved in (*(_tokenizer_output(output, name) for name in names), model_output):
            saved.update_card(card)
        output.save_results(result, replace(provenance, result={"tokenizers": names}))
    # The run's model is not the one that a planned tokenizer is for.
    location = Location(str(tokenizer_folder), None if planned else str(model_folder))
    return result.saved_in(folder, location)


def _pretrain(saved: ModelFolder) -> PretrainResult:
    output = saved.output
    with output.lock():
        if finished := saved.reuse():
            return finished
        output.progress(Step("Planning"))
        from pipelines.training.train import train

        inputs = saved.splits, saved.tokenizer, saved.config
        return saved.save(train(*inputs, output.work, saved.provenance, output.progress))


def _plan_usual_models(choice: Choice) -> list[SizePlan]:
    """Return the size for each usual model, if the run has searched for that of its own."""
    sizes = {score.candidate.requested_size for score in choice.scores.values()}
    if choice.setup.options.vocab_size != ("auto",) or len(sizes - {"auto"}) < 2:
        return []
    curves = measure_sizes(choice.setup)
    return [curves.plan(PlannedModel.of_size(parameters)) for parameters in USUAL_PARAMETERS]


def _as_list(also: Any) -> list[CorpusLike]:
    """Return the corpora of `also`, which may be a single one in place of a list."""
    if not is_table(also) and not also:
        return []
    is_single = isinstance(also, Mapping | str | os.PathLike) or is_table(also)
    return [also] if is_single else [*also]


def _validation_text(
    splits: Splits, baselines: Sequence[AbstractTokenizer], seed: int, progress: Progress
) -> EvalText:
    """Sample the validation split, without any text that a baseline was trained on."""
    indexes = {baseline.name: baseline.contamination for baseline in baselines}
    unseen = decontaminate(splits, "validation", indexes)
    for note in unseen.notes:
        progress(Note(note))
    return replace(unseen, text=sample_held_out(unseen.text, _MAX_EVAL_BYTES, seed))


def _renamed_apart(
    baselines: Sequence[AbstractTokenizer], candidates: Sequence[AbstractTokenizer]
) -> list[AbstractTokenizer]:
    """Return the baselines, and rename any that has the name of a candidate."""
    names = {candidate.name for candidate in candidates}
    return [replace(b, name=f"baseline/{b.name}") if b.name in names else b for b in baselines]


def _score_and_generate(
    model: Path, setup: RunSetup, key: str
) -> tuple[ScoreResult, GenerateResult]:
    """Score the model on held-out text, and continue the start of that text with each preset."""
    splits, work, seed, progress = (
        setup.splits,
        setup.output.work,
        setup.config.seed,
        setup.progress,
    )
    held_out = decontaminate(splits, splits.final_split, {})
    max_bytes = _MAX_PLANNED_EVAL_BYTES if setup.plan_for else _MAX_EVAL_BYTES
    held_out = replace(held_out, text=sample_held_out(held_out.text, max_bytes, seed))
    score = cached_result(
        work / "score.json",
        key,
        ScoreResult,
        lambda: score_texts(*locate_model(model), [(held_out, splits.train)], progress=progress),
        lambda: progress(Note("Already done: the score.")),
    )
    presets = load_presets()
    return score, cached_result(
        work / "samples.json",
        fingerprint(key, presets),
        GenerateResult,
        lambda: generate(
            model,
            _first_words(held_out.text),
            preset=list(presets),
            max_new_tokens=_MAX_SAMPLE_TOKENS,
            seed=seed,
            progress=progress,
        ),
        lambda: progress(Note("Already done: the samples.")),
    )


def _first_words(corpus: Corpus) -> str:
    text = next(corpus.chunks()).text.strip()
    words = re.match(r"\S{1,20}(?: \S{1,20}){0,3}(?=\s)", text)
    return words[0] if words else text[:4]


def _tokenizer_output(run: OutputFolder, name: str) -> OutputFolder:
    return run.child(Path(TOKENIZERS_FOLDER, Path(name).name), "tokenizer")


def _remove_old_tokenizers(run: OutputFolder, current: Sequence[str]) -> None:
    """Remove the tokenizers that only the overwritten run had. Any others are the user's."""
    previous = run.finished if run.overwrite else None
    for name in previous.result.get("tokenizers", []) if previous else []:
        if name not in current and _tokenizer_output(run, name).remove():
            run.progress(Note(f"Removed {name}, which this run's settings no longer ask for."))
