"""Train, save and measure an extended model. Importing this loads torch."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipelines.deriving.measuring import Comparer, score_held_out, with_losses, with_speeds
from pipelines.deriving.result import BeforeAfter
from pipelines.extend import replies
from pipelines.extend.inputs import Texts
from pipelines.extend.result import ExtendResult
from pipelines.models import speed
from pipelines.models.arguments import locate_base
from pipelines.models.base_model import BaseModel
from pipelines.models.conversations import can_chat
from pipelines.models.derived import load_base, save_derived
from pipelines.models.loading import load_with_tokenizer
from pipelines.models.prompts import LoadedModel, sample_prompts
from pipelines.models.scoring import TextLoss, score_after_cuts
from pipelines.models.vectors import can_embed
from pipelines.training.distilling import distil
from pipelines.training.hardware import frozen_dtype
from pipelines.training.matching import MatchVectors
from pipelines.training.options import TrainingConfig
from pipelines.training.result import Distillation
from pipelines.training.train import train
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.extension import Extension, count_learnable
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.provenance import Provenance

_PROMPT_CHARACTERS, _CUT_PROMPTS = 80, 200


class _TextScores(NamedTuple):
    loss: TextLoss
    bytes_per_token: speed.Floats
    cut_bits_per_byte: float | None


def build_model(
    result: ExtendResult,
    base: BaseModel,
    extension: Extension,
    texts: Texts,
    config: TrainingConfig | None,
    staging: Path,
    provenance: Provenance,
    progress: Progress,
) -> ExtendResult:
    """Save the model in `staging`, trained if there is a config."""
    tokenizer, contamination = extension.tokenizer, texts.contamination
    extended = replace(base, new_pieces=extension.base_pieces())
    if config and base.summary.is_causal:
        config = replace(config, base=extended)
        trained = train(texts.splits, tokenizer, config, staging.parent, provenance, progress)
        model, contamination = trained.model, trained.contamination.union(contamination)
        result = replace(result, training=(training := trained.summarize()))
        if (share := training.epochs * result.corpus.train_bytes / texts.sample.bytes) < 1:
            by_count = sorted(extension.tokens, key=lambda token: -token.count)
            result = replace(result, learnable=count_learnable(by_count, share))
    else:
        progress(Step("Loading the model"))
        model = load_base(extended, frozen_dtype(base.summary))
        only_reads = not (base.summary.is_causal or base.summary.is_encoder_decoder)
        if result.has_corpus and only_reads and can_embed(model):
            comparer = Comparer(base, model, progress)
            if config:
                repair = _distil(comparer, tokenizer, texts, config, staging.parent, provenance)
                result = replace(result, repair=repair)
            results = [comparer.compare(text, model, tokenizer) for text in texts.held_out]
            result = replace(result, results=results)
    progress(Step("Saving"))
    save_derived(model, tokenizer, extended, staging)
    contamination.save(staging)
    return result


def _distil(
    comparer: Comparer,
    tokenizer: HFTokenizer,
    texts: Texts,
    config: TrainingConfig,
    work: Path,
    provenance: Provenance,
) -> Distillation | None:
    """Train an encoder's new rows. Given the old tokens, the same model still is the base."""
    model, splits = comparer.model, texts.splits
    objective = MatchVectors(
        base=model,
        base_tokenizer=comparer.base.tokenizer,
        student=model,
        tokenizer=tokenizer,
        old_ids=range(tokenizer.vocab_size),
        text=texts.sample,
        embedder=comparer.embedder,
    )
    if not len(splits.validation):
        return None
    validation = EvalText(splits.validation.sample(texts.held_out[0].text.bytes, 0), "validation")

    def validate() -> float:
        return comparer.compare(validation, model, tokenizer).quality_loss

    return distil(objective, validate, config.budget, work, provenance, comparer.progress)


def measure_models(
    result: ExtendResult, inputs: Texts, base: BaseModel, folder: Path, progress: Progress
) -> ExtendResult:
    """Add the bits per byte, the speed and the replies of the base and of the model in `folder`."""
    texts, counted = [each.text for each in inputs.held_out], result.results

    def measure(loaded: LoadedModel, text: Corpus, counts: BeforeAfter) -> _TextScores:
        loss = score_held_out(loaded.model, loaded.tokenizer, text, base, progress)
        cut = None
        if result.phrases and loss.is_lossless and text is texts[0]:
            cut = score_after_cuts(loaded, sample_prompts(text, _CUT_PROMPTS))
        if counts.has_same_tokens:  # Samples would differ only by chance.
            sizes = np.full(speed.BATCH_SIZE, counts.bytes / counts.tokens_before)
            return _TextScores(loss, sizes, cut)
        progress(Step("Sampling"))
        return _TextScores(loss, speed.sampled_bytes_per_token(loaded, _prompts(text)), cut)

    old = load_with_tokenizer(base.location, base.tokenizer)
    before = [measure(old, *pair) for pair in zip(texts, counted, strict=True)]
    if chats := can_chat(old.tokenizer):
        general, domain = replies.choose_prompts(old, texts[0])
        old_replies = replies.answer(old, general + domain, old.tokenizer, progress)
    # Two models may not fit in memory. A step's time depends on the weights' shapes and not their
    # values, so the base keeps only its vocabulary's, and is timed with the new model's others.
    rows = old.embedding_rows
    shared = {name: w for name, w in old.model.named_parameters() if rows not in w.shape}
    for weight in shared.values():
        weight.data = weight.new_empty(0)
    new = load_with_tokenizer(str(folder), locate_base(folder, silent).tokenizer)
    for name, weight in shared.items():
        weight.data = new.model.get_parameter(name).data.to(weight.dtype)
    after = [measure(new, *pair) for pair in zip(texts, counted, strict=True)]
    if chats:
        both = old_replies, replies.answer(new, general + domain, old.tokenizer, progress)
        chat = replies.compare_chat(*both, len(general), new.tokenizer, result.base_vocab_size)
        result = replace(result, chat=chat)
    progress(Step("Timing generation"))
    seconds = speed.time_steps(old, new)
    measured = [_with_measurements(*r, seconds) for r in zip(counted, before, after, strict=True)]
    return replace(result, results=measured, awaits_measuring=False)


def _prompts(text: Corpus) -> list[str]:
    """Return evenly spaced pieces of the text."""
    joined = "\n".join(chunk.text for chunk in text.chunks())
    starts = (index * len(joined) // speed.BATCH_SIZE for index in range(speed.BATCH_SIZE))
    return [joined[start : start + _PROMPT_CHARACTERS].rstrip() for start in starts]


def _with_measurements(
    counted: BeforeAfter, before: _TextScores, after: _TextScores, seconds: speed.Floats
) -> BeforeAfter:
    measured = with_losses(counted, before.loss, after.loss)
    return replace(
        with_speeds(measured, before.bytes_per_token, after.bytes_per_token, seconds),
        cut_bits_per_byte_before=before.cut_bits_per_byte,
        cut_bits_per_byte_after=after.cut_bits_per_byte,
    )
