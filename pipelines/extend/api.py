"""`extend` adds a domain's tokens to an existing tokenizer, or to a model and its tokenizer."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

import msgspec

from pipelines import keywords
from pipelines.check.api import COMPARISONS, check_folder, verify_derived
from pipelines.deriving.card import saved_location
from pipelines.extend.assessing import assess
from pipelines.extend.card import extension_card
from pipelines.extend.inputs import (
    Extendable,
    Texts,
    choose_texts,
    find_extendable,
    parse_add,
    parse_budget,
    read_terms,
    require_exportable_model,
    terms_as_splits,
)
from pipelines.extend.result import MODEL_KIND, TOKENIZER_KIND, ExtendResult
from pipelines.extend.verdict import verdict
from pipelines.models.conversations import reading_for
from pipelines.models.files import (
    MODEL_CONFIG_FILE,
    copy_files,
    license_files,
    match_files,
    read_license,
)
from pipelines.outputs import OutputFolder, refuse_to_replace
from pipelines.reporting.redaction import corpus_labels
from pipelines.training.options import (
    ContinueOptions,
    LaunchOptions,
    ModelOptions,
    TrainingConfig,
    refuse_launcher,
    refuse_new_shape,
)
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError, require_one_of, require_seed
from tokenizer_training.held_out.split import HoldoutOptions, read_splits
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.runtimes.portability import LLAMA_CPP
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import temporary_folder
from tokenizer_training.store.provenance import Provenance


@keywords.public
def extend(
    base: TokenizerLike,
    *corpora: CorpusLike,
    out: str | os.PathLike[str] | None = None,
    add: int | str = "auto",
    tokens: str | os.PathLike[str] | Sequence[str] | None = None,
    phrases: bool = False,
    general: CorpusLike | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    tokenizer_only: bool = False,
    runtime: str | None = None,
    keep_pre_tokenizer: bool = False,
    dry_run: bool = False,
    model: ModelOptions | None = None,
    continuing: ContinueOptions | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Extending],
) -> ExtendResult:
    """Add tokens for the corpora to a tokenizer or a model, and measure it before and after.

    Every old token keeps its id. A causal model or an encoder is then trained to use the new
    tokens, and the same call resumes that if it was interrupted. The base is never changed.

    Args:
        base: A model's folder or Hub id, or any tokenizer that `pretrain` takes.
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder that becomes the extended tokenizer or model. A dry run needs none.
        add: How many tokens to add. `auto` adds those that are frequent enough to be learned.
        tokens: A file with a term on each line. Each becomes one token, and no others are added.
            It needs no corpus, but without one a model is not trained.
        phrases: Let the new tokens of a BPE span words. That saves far more tokens in a language
            that the base knows, and costs some quality.
        general: Text that the base should stay good at. It is only measured, and never trained on.
            The default is `builtin:python-docs`.
        minutes: The time to train for. The default is 5, and 0 leaves the new tokens untrained.
        steps: A number of steps, in place of `minutes`.
        epochs: A number of epochs, in place of `minutes`.
        tokenizer_only: Extend only a model's tokenizer, and leave the weights out.
        runtime: `llama.cpp` keeps to what that can express, so that `export` takes the result.
        keep_pre_tokenizer: Keep a pre-tokenizer that cuts letters from their marks, or cuts terms.
            That saves fewer tokens.
        dry_run: Only count the tokens saved and give advice. It loads no weights.
        seed: The random seed.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `weights="lora"` or `column="text"`.

    Example:
        >>> subwordlab.extend("runs/molecules", "builtin:python-code", dry_run=True).advice
    """
    require_seed(seed)
    if runtime is not None:
        require_one_of("--runtime", runtime, [LLAMA_CPP])
    refuse_launcher("extend", "Give --processes instead.")
    refuse_new_shape(model := model or ModelOptions())
    continuing = continuing or ContinueOptions()
    requested, budget = parse_add(add), parse_budget(minutes, steps, epochs)
    terms = None if tokens is None else read_terms(tokens)
    if terms and (requested or phrases):
        other = "--add" if requested else "--phrases"
        raise UserError(f"--tokens adds only its terms, so leave out {other}, or run extend twice.")
    if terms and not corpora:
        if minutes or steps or epochs:
            raise UserError("Training needs a CORPUS in which the terms are used.")
        budget = None
    if out is None and not dry_run:
        raise UserError("Give --out, the folder for the result, or add --dry-run.")
    with temporary_folder() as scratch:
        source = find_extendable(base, tokenizer_only, scratch, progress)
        source = replace(
            source, may_widen=not keep_pre_tokenizer, phrases=phrases, for_llama_cpp=bool(runtime)
        )
        source.require_runtime(source.tokenizer)
        require_exportable_model(source)
        if phrases and (obstacle := source.phrase_obstacle):
            raise UserError(f"{source.tokenizer.name} cannot take --phrases, because {obstacle}.")
        folder, kind = Path(out or "").expanduser(), MODEL_KIND if source.base else TOKENIZER_KIND
        if not dry_run:
            refuse_to_replace(source.location, folder)
            output = OutputFolder(
                folder, kind, overwrite, corpus_labels(*corpora, general), progress
            )
            if source.base:
                from pipelines.training.continuing import require_room

                require_room(source.base, trains_all=bool(budget) and continuing.weights == "all")
        if source.is_causal:
            resumed = None if overwrite or dry_run else folder
            reading = reading_for(source.tokenizer, corpora, reading, progress, resumed)
        if terms and not corpora:
            splits = terms_as_splits(terms)
        else:
            splits = read_splits(corpora, reading, holding, progress)
            if not len(splits.as_assigned(splits.final_split)):
                remedy = "Raise --holdout, or give --validation."
                raise UserError(f"extend measures on held-out text. {remedy}")
        config = None
        if budget and source.base and not source.base.summary.is_encoder_decoder:
            config = TrainingConfig.of(model, budget, launch, seed, continuing)
            if not source.is_causal and config != TrainingConfig.of(None, budget, None, seed):
                progress(
                    Note("Only an encoder's new rows are trained, so only the budget applies.")
                )
            config = replace(config, base=source.base)
        texts = choose_texts(source, splits, general, reading, seed, progress)
        if dry_run:
            return assess(source, texts, terms or requested, progress, is_dry_run=True)[1]

        stored: dict[str, object] = {"add": requested, "seed": seed, "minutes": 0}
        if config:
            stored |= config.settings if source.is_causal else asdict(config.budget)
        stored |= {"tokens": fingerprint(terms)} if terms else {}
        stored |= {"phrases": True} if source.phrases else {}
        stored["general"] = texts.held_out[1].text.selection_fingerprint
        stored["keep_pre_tokenizer"] = not source.may_widen or None
        stored["runtime"] = runtime
        provenance = source.provenance(kind, splits, stored)
        with output.lock():
            if result := output.reuse(provenance, ExtendResult, extension_card):
                progress(Note(f"{folder} is already extended."))
                if not any(finding.check in COMPARISONS for finding in result.findings):
                    progress(Note("It was never compared with its base. `check --against` does."))
            else:
                result = _save(source, texts, terms or requested, config, output, provenance)
            if source.base and result.awaits_measuring:
                from pipelines.extend.model import measure_models

                progress(Note(f"The model is saved in {folder}. What remains only measures it."))
                result = measure_models(result, texts, source.base, folder, progress)
                output.update_result(msgspec.to_builtins(result), extension_card)
    return result.saved_in(folder, saved_location(result.model, folder))


def _save(
    source: Extendable,
    texts: Texts,
    requested: int | list[str] | None,
    config: TrainingConfig | None,
    output: OutputFolder,
    provenance: Provenance,
) -> ExtendResult:
    """Add the tokens, train them if there is a config, and save the folder once it is verified."""
    progress = output.progress
    extension, result = assess(source, texts, requested, progress)
    if result.terms and not result.added:
        raise UserError(f"There is nothing to add to {result.base}. {' '.join(verdict(result))}")
    if not result.added:
        raise UserError(
            f"There is nothing to add to {result.base}. {result.reason} Give more text, or "
            "--add N. `pretrain --from` trains a model without new tokens."
        )
    result = replace(result, dry_run=False, license=read_license(source.location))
    from pipelines.models.auto_tokenizer import save_derived_tokenizer

    base = source.as_subject(texts.held_out)
    if config:  # A fault in the tokenizer should not show only after the training.
        with output.stage() as staging:
            save_derived_tokenizer(extension.tokenizer, source.files, staging)
            copy_files(match_files(source.files, [MODEL_CONFIG_FILE]), staging)
            verify_derived(staging, replace(base, is_model=False), progress)
    with output.stage() as staging:
        if source.base:
            from pipelines.extend.model import build_model

            inputs = source.base, extension, texts, config
            result = build_model(result, *inputs, staging, provenance, progress)
        else:
            save_derived_tokenizer(extension.tokenizer, source.files, staging)
            copy_files(license_files(source.location), staging)
            texts.contamination.save(staging)
        findings = verify_derived(staging, base, progress, is_trained=bool(result.training))
        findings += check_folder(
            staging, source.tokenizer.is_lossy_by_design, texts.held_out[0].text, progress, base
        )
        result = replace(
            result, findings=findings, awaits_measuring=source.is_causal and result.has_corpus
        )
        saved = msgspec.to_builtins(result) | {"lossy": source.tokenizer.is_lossy_by_design}
        saved |= texts.contamination.provenance_result
        output.save(staging, replace(provenance, result=saved), extension_card)
    return result
