"""`pretrain`: a small GPT-2 on one tokenizer."""

import os
import time
from dataclasses import asdict, replace
from pathlib import Path

import msgspec

from pipelines.gpt.planning import MOST_EPOCHS, Budget, make_plan
from pipelines.results import Plan, PretrainResult
from pipelines.stages.outputs import Leave, check_seed, finished, remembered, sizes_of
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.seen import Seen
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Split, read_split
from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import aside, check_output, claimed, publish
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.wording import counted

KIND = "model"
_VALIDATION_BYTES = 60_000
_ESTIMATE_BYTES = 300_000


def pretrain(
    *corpora: CorpusLike,
    tokenizer: Location,
    out: str | os.PathLike[str],
    budget: Budget | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> PretrainResult:
    """Pretrain a GPT-2 on the pooled corpora. `out` becomes a Hugging Face model folder."""
    check_seed(seed)
    folder = Path(out).expanduser()
    check_output(folder, KIND, overwrite=overwrite)
    codec = load_for_model(tokenizer)
    split = read_split(corpora, reading, holding, progress)
    return pretrain_on(split, codec, folder, budget or Budget(), seed, Leave(overwrite), progress)


def pretrain_on(
    split: Split,
    tokenizer: HuggingFaceCodec,
    folder: Path,
    budget: Budget,
    seed: int,
    leave: Leave,
    progress: Progress,
) -> PretrainResult:
    tokenizer = tokenizer.with_end_token()
    provenance = Provenance(
        kind=KIND,
        settings={
            "tokenizer": tokenizer.fingerprint,
            **asdict(budget),
            **split.settings,
            "seed": seed,
        },
        sources=split.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )
    with claimed(folder, KIND, overwrite=leave.overwrite) as work:
        if result := finished(folder, provenance, PretrainResult, leave):
            progress(Note("The model is already trained."))
            return replace(result, tokenizer=tokenizer.name)
        progress(Step("Planning"))
        key = fingerprint(
            provenance.settings, [source.fingerprint for source in provenance.sources]
        )
        tokens_a_byte = _tokens_a_byte(split.train, tokenizer)
        plan = remembered(
            work / "plan.json",
            key,
            Plan,
            lambda: _plan(budget, round(tokens_a_byte * split.train.bytes), tokenizer),
        )
        with aside(work) as written, aside(work) as scratch:
            result = _train(split, tokenizer, plan, tokens_a_byte, seed, written, scratch, progress)
            if budget.minutes and result.epochs > 0.9 * MOST_EPOCHS:
                progress(
                    Note(
                        "Stopped before the time was up: the text had been read "
                        f"{result.epochs:.0f} times."
                    )
                )
            stored = msgspec.to_builtins(result) | {"lossy": tokenizer.is_lossy_by_design}
            publish(written, folder, replace(provenance, result=stored))
    return result


def _tokens_a_byte(text: Corpus, tokenizer: HuggingFaceCodec) -> float:
    sample = text.sample(_ESTIMATE_BYTES, 0)
    tokens = sum(map(len, tokenizer.encode([stretch.text for stretch in sample.stretches()])))
    if not tokens:
        raise UserError(f"{tokenizer.name} drops all of {text.name}. Choose another tokenizer.")
    return (tokens + sample.documents) / sample.bytes


def _plan(budget: Budget, corpus_tokens: int, tokenizer: HuggingFaceCodec) -> Plan:
    from pipelines.gpt.training import seconds_a_step

    return make_plan(
        budget, corpus_tokens, lambda size, dropout: seconds_a_step(size, tokenizer, dropout)
    )


def _train(
    split: Split,
    tokenizer: HuggingFaceCodec,
    plan: Plan,
    tokens_a_byte: float,
    seed: int,
    written: Path,
    scratch: Path,
    progress: Progress,
) -> PretrainResult:
    from pipelines.gpt import model as models
    from pipelines.gpt import scoring, training, windows

    context = plan.model.n_positions
    tokens = plan.steps * plan.batch_size * context
    # A short run on a large corpus encodes only about what it will use.
    text = split.train.sample(max(_ESTIMATE_BYTES, round(1.2 * tokens / tokens_a_byte)), seed)
    stream = windows.encode_stream(text, tokenizer, scratch / "tokens.bin")
    validation = split.validation
    if tokenizer.seen:
        validation = validation.where(~tokenizer.seen.passages_in(validation))
    validation = validation.sample(_VALIDATION_BYTES, 0)

    model = models.build_model(plan.model, tokenizer, plan.dropout, seed)
    shape = f"{counted(plan.model.n_layer, 'layer')}, width {plan.model.n_embd}, context {context}"
    progress(
        Note(f"Model: {plan.size} ({shape}), {counted(plan.steps, 'step')} on {tokenizer.name}.")
    )

    def validate() -> scoring.Scored | None:
        return (
            scoring.score_text(model, tokenizer, validation, stride=context)
            if len(validation)
            else None
        )

    monitor = training.Monitor(model, validate, progress)
    started = time.perf_counter()
    examples = windows.Windows(stream, context, context)
    training.train(model, examples, plan, monitor, seed=seed, work=scratch)
    seconds = time.perf_counter() - started
    models.save_model(model, tokenizer, written)
    Seen.of(text, split).including(tokenizer.seen).save(written)
    return PretrainResult(
        corpus=sizes_of(split),
        tokenizer=tokenizer.name,
        plan=plan,
        parameters=model.num_parameters(),
        tokens=round(monitor.epochs * examples.targets),
        epochs=monitor.epochs * text.bytes / split.train.bytes,
        seconds=seconds,
        device=model.device.type,
        kept_step=monitor.kept.step,
        validation_bits_per_byte=monitor.kept.validation_bits_per_byte,
        curve=monitor.curve,
    )
