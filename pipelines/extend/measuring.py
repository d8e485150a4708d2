"""This module measures a model before and after it was extended. Importing it loads torch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from pipelines.extend.result import BeforeAfter
from pipelines.gpt.base_model import Base
from pipelines.gpt.decoding.speed import bytes_per_second
from pipelines.gpt.losses import TextLoss
from pipelines.gpt.model_files import load_model
from pipelines.gpt.scoring import score_text
from tokenizer_training.analysis.intervals import Estimate, ratio_interval
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step

_MAX_CONTEXT, _PROMPTS, _PROMPT_CHARACTERS = 1024, 8, 80


class _Measured(NamedTuple):
    loss: TextLoss
    bytes_per_second: float | None


def measure_models(
    counted: Sequence[BeforeAfter],
    texts: Sequence[Corpus],
    base: Base,
    folder: Path,
    extended: HFTokenizer,
    progress: Progress,
) -> list[BeforeAfter]:
    """Add each text's bits per byte and speed, with the base and with the model in `folder`."""
    context = min(base.model.context, _MAX_CONTEXT)

    def score(model: Any, tokenizer: HFTokenizer, text: Corpus) -> TextLoss:
        loss = score_text(
            model, tokenizer, text, context, context, False, progress, base.window_start_id
        )
        return replace(loss, is_lossless=loss.is_lossless or _only_composes_marks(tokenizer, text))

    def speeds(model: Any, tokenizer: HFTokenizer) -> list[float | None]:
        progress(Step("Timing generation"))
        return [bytes_per_second(model, tokenizer, _prompts(text)) for text in texts]

    # A machine's speed drifts, so the two models are timed one right after the other.
    model = load_model(base.location)
    losses = [score(model, base.tokenizer, text) for text in texts]
    before = list(map(_Measured, losses, speeds(model, base.tokenizer)))
    del model
    new_speeds = speeds(model := load_model(str(folder)), extended)
    after = map(_Measured, [score(model, extended, text) for text in texts], new_speeds)
    return list(map(_with_measurements, counted, before, after))


def _only_composes_marks(tokenizer: HFTokenizer, text: Corpus) -> bool:
    """Qwen normalizes to NFC. That changes some bytes, but loses nothing that a reader sees."""
    chunks = list(text.chunks())
    return not tokenizer.is_lossy_by_design and all(
        normalize("NFC", encoded.decoded) == normalize("NFC", chunk.text)
        for chunk, encoded in zip(chunks, tokenizer.encode_chunks(chunks), strict=True)
    )


def _prompts(text: Corpus) -> list[str]:
    """Return evenly spaced pieces of the text."""
    joined = "\n".join(chunk.text for chunk in text.chunks())
    starts = (index * len(joined) // _PROMPTS for index in range(_PROMPTS))
    return [joined[start : start + _PROMPT_CHARACTERS].rstrip() for start in starts]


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
