"""The text that a plan trains on, and the text that it is validated on."""

import math
from dataclasses import replace

from pipelines.gpt import planning
from pipelines.gpt.windows import Windows, token_stream
from pipelines.results.models import Plan
from pipelines.stages.pretraining.request import Request
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.split import Split
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Note, Progress
from tokenizer_training.wording import byte_size

_VALIDATION_BYTES = 60_000


def cut_text(
    train: Corpus,
    tokenizer: HuggingFaceCodec,
    facts: planning.TextFacts,
    plan: Plan,
    request: Request,
    progress: Progress,
) -> tuple[Plan, Corpus, Windows]:
    """The text that the plan will use and its windows, and the plan with `--epochs` made exact."""
    reads = planning.reads(plan, facts)
    if request.budget.epochs:  # Its steps are made exact below, and a resume must sample the same.
        reads = request.budget.epochs * plan.context / plan.train_stride
    text = planning.text_for(reads, train, request.seed)
    if text is not train:
        sizes = f"{byte_size(text.bytes)} of the {byte_size(train.bytes)}"
        progress(Note(f"This budget needs only a random {sizes} of training text."))
    windows = Windows(token_stream(text, tokenizer, progress), plan.context, plan.train_stride)
    if not len(windows):
        raise UserError(f"{tokenizer.name} leaves nothing of {train.name} to predict.")
    if request.budget.epochs and text is train:
        plan = replace(
            plan, steps=math.ceil(request.budget.epochs * len(windows) / plan.batch_size)
        )
    return plan, text, windows


def validation_text(split: Split, tokenizer: HuggingFaceCodec) -> Corpus:
    text = split.validation
    if tokenizer.seen:
        text = text.where(~tokenizer.seen.passages_in(text))
    return text.sample(_VALIDATION_BYTES, 0)
