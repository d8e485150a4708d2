"""Measure whether a chat model's replies still end. Importing this loads torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

import numpy as np

from pipelines.extend.result import ChatChange, RepliesChange
from pipelines.models.presets import Settings
from pipelines.models.prompts import LoadedModel, Sample, sample_prompts
from pipelines.models.sampling import draw_samples
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step

_MAX_REPLY_TOKENS, _LOOP_CHARACTERS, _LOOP_REPEATS = 256, 40, 3
# On a CPU, a larger model answers fewer prompts.
_PARAMETER_PROMPTS, _MIN_PROMPTS, _GENERAL_PER_DOMAIN = 1.5e10, 20, 4
_GREEDY = Settings(preset="greedy", temperature=0)


def choose_prompts(loaded: LoadedModel, domain: Corpus) -> tuple[list[str], list[str]]:
    """Return the general prompts, and some from the domain's held-out text."""
    general = files(__package__).joinpath("prompts.txt").read_text("utf-8").splitlines()
    if loaded.model.device.type == "cpu":
        affordable = round(_PARAMETER_PROMPTS / loaded.model.num_parameters())
        general = general[: max(affordable, _MIN_PROMPTS)]
    return general, sample_prompts(domain, max(_MIN_PROMPTS, len(general) // _GENERAL_PER_DOMAIN))


def answer(
    loaded: LoadedModel, prompts: Sequence[str], base: HFTokenizer, progress: Progress
) -> list[Sample]:
    """Return the model's greedy replies, none with more text than the base has room for."""
    length = min(_MAX_REPLY_TOKENS, loaded.context_length // 2)

    def report(tokens: int) -> None:
        progress(Step("Chatting", tokens, length * len(prompts)))

    report(0)  # The other model has had this task before.
    chats = [*map(loaded.prepare_chat, prompts)]
    replies = draw_samples(loaded, chats, _GREEDY, length, (), 0, None, report)
    return [
        replace(reply, text=base.decode([ids[:length]])[0], stop_reason="length")
        if len(ids) > length
        else reply
        for reply, ids in zip(replies, base.encode([reply.text for reply in replies]), strict=True)
    ]


def compare_chat(
    before: Sequence[Sample],
    after: Sequence[Sample],
    general: int,
    tokenizer: HFTokenizer,
    first_new_id: int,
) -> ChatChange:
    """Compare two models' replies to so many `general` prompts, and then to the domain's."""
    whole, domain = (
        _compare(before[part], after[part], tokenizer, first_new_id)
        for part in (slice(general), slice(general, None))
    )
    return ChatChange(**vars(whole), domain=domain)


def is_looping(text: str) -> bool:
    """Return whether a reply keeps repeating itself. It goes by text, so tokenizers compare."""
    starts = range(len(text) - _LOOP_CHARACTERS + 1)
    spans = Counter(text[start : start + _LOOP_CHARACTERS] for start in starts)
    return max(spans.values(), default=0) >= _LOOP_REPEATS


def _compare(
    before: Sequence[Sample], after: Sequence[Sample], tokenizer: HFTokenizer, first_new_id: int
) -> RepliesChange:
    def share(flags: Sequence[bool]) -> Estimate:
        return Estimate.of(np.array(flags, float), np.ones(len(flags), np.int64))

    def share_of_new(rows: Sequence[list[int]]) -> float:
        return sum(i >= first_new_id for row in rows for i in row) / max(1, sum(map(len, rows)))

    # A reply that is only the end of its turn is no answer.
    ended = [
        share([reply.stop_reason == "eos" and bool(reply.text.strip()) for reply in replies])
        for replies in (before, after)
    ]
    looping = [share([is_looping(reply.text) for reply in each]) for each in (before, after)]
    written = [reply.ids[:-1] for reply in after]  # The last may end the turn.
    return RepliesChange(
        prompts=len(after),
        ended_before=ended[0].value,
        ended_after=ended[1].value,
        ended_change_interval=(ended[1] - ended[0]).interval,
        looping_before=looping[0].value,
        looping_after=looping[1].value,
        looping_change_interval=(looping[1] - looping[0]).interval,
        new_tokens_written=share_of_new(written),
        new_tokens_expected=share_of_new(tokenizer.encode(tokenizer.decode(written))),
    )
