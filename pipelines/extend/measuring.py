"""This module measures a model before and after it was extended. Importing it loads torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pipelines.extend.result import BeforeAfter
from pipelines.gpt.decoding.speed import bytes_per_second
from pipelines.gpt.losses import TextLoss
from pipelines.gpt.model_files import context_length, load_model
from pipelines.gpt.scoring import score_text
from tokenizer_training.analysis.intervals import Estimate, ratio_interval
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step

_MAX_CONTEXT, _PROMPTS, _PROMPT_CHARACTERS = 1024, 8, 200


class _Measured(NamedTuple):
    loss: TextLoss
    bytes_per_second: float | None


def measure_models(
    counted: Sequence[BeforeAfter],
    texts: Sequence[Corpus],
    before: tuple[str, HFTokenizer],
    after: tuple[str, HFTokenizer],
    progress: Progress,
) -> list[BeforeAfter]:
    """Add each text's bits per byte and speed. Both models are loaded from their saved files."""
    measured = _measure(*before, texts, progress), _measure(*after, texts, progress)
    return list(map(_with_measurements, counted, *measured))


def _measure(
    location: str, tokenizer: HFTokenizer, texts: Sequence[Corpus], progress: Progress
) -> list[_Measured]:
    model = load_model(location)
    context = min(context_length(model), _MAX_CONTEXT)
    losses = [
        score_text(model, tokenizer, text, context, context, progress=progress).weighted(text)
        for text in texts
    ]
    progress(Step("Timing generation"))
    speeds = [bytes_per_second(model, tokenizer, _prompts(text)) for text in texts]
    return list(map(_Measured, losses, speeds))


def _prompts(text: Corpus) -> list[str]:
    """Return evenly spaced pieces of the text, each from the start of a line if there is one."""
    joined = "\n".join(chunk.text for chunk in text.chunks())
    starts = (index * len(joined) // _PROMPTS for index in range(_PROMPTS))
    starts = (max(joined.rfind("\n", max(0, s - 1000), s) + 1, s - 1000) for s in starts)
    return [joined[start : start + _PROMPT_CHARACTERS] for start in starts]


def _with_measurements(counted: BeforeAfter, before: _Measured, after: _Measured) -> BeforeAfter:
    old, new = before.loss, after.loss
    intervals = [
        ratio_interval(loss.part_bits, loss.part_bytes) if loss.is_lossless else None
        for loss in (old, new)
    ]
    change = Estimate.of(new.part_bits, new.part_bytes) - Estimate.of(old.part_bits, old.part_bytes)
    return replace(
        counted,
        bits_per_byte_before=old.bits_per_byte,
        bits_per_byte_after=new.bits_per_byte,
        interval_before=intervals[0],
        interval_after=intervals[1],
        change_interval=change.interval if all(intervals) else None,
        bytes_per_second_before=before.bytes_per_second,
        bytes_per_second_after=after.bytes_per_second,
    )
