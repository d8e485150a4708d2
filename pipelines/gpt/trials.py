"""The work that `rank` hands out. Only doing it imports torch."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.gpt.costs import Machine
from pipelines.gpt.options import LaunchOptions
from pipelines.gpt.windows import Windows, token_stream
from pipelines.results.models import CurvePoint, Plan
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Progress

# A learning curve shows a trend, and every byte of it is time taken from training.
CURVE_BYTES = 12_000


@dataclass(frozen=True, kw_only=True)
class Outcome:
    part_bits: list[float]
    tokens: int
    """Trained on."""
    text_tokens: int
    """In the text that those were drawn from."""
    curve: list[CurvePoint]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One model, trained and scored. Its weights are not kept."""

    key: str
    plan: Plan
    tokenizer: HuggingFaceCodec
    text: Corpus
    held_out: Corpus
    seed: int
    machine: Machine
    folder: Path
    """For its checkpoint."""

    def __call__(self, progress: Progress) -> Outcome:
        from pipelines.gpt.pretraining import Job, train
        from pipelines.gpt.scoring import score_text
        from pipelines.gpt.team import ALONE

        plan, stream = self.plan, token_stream(self.text, self.tokenizer)
        self.folder.mkdir(exist_ok=True)
        job = Job(
            key=self.key,
            plan=plan,
            tokenizer=self.tokenizer,
            windows=Windows(stream, plan.context, plan.train_stride),
            validation=self.held_out.sample(CURVE_BYTES, 0),
            seed=self.seed,
            checkpoint=self.folder / "checkpoint.safetensors",
            # Weights that were picked on the held-out text would be flattered by it.
            keeps_best=False,
        )
        trained = train(job, LaunchOptions(), self.machine, ALONE, progress)
        scored = score_text(
            trained.model.eval(),
            self.tokenizer,
            self.held_out,
            context=plan.context,
            stride=plan.context // 2,
            count_eos=True,
        )
        shutil.rmtree(self.folder)
        return Outcome(
            part_bits=(scored.part_nats / math.log(2)).tolist(),
            tokens=trained.record.tokens,
            text_tokens=len(stream.ids),
            curve=trained.record.curve,
        )


@dataclass(frozen=True)
class Timing:
    """The seconds of a step, with each size of vocabulary."""

    plan: Plan
    vocab_sizes: Sequence[int]
    machine: Machine
    patience: float
    sharers: int = 1

    def __call__(self, progress: Progress) -> list[float]:
        from pipelines.gpt.pace import seconds_a_step

        patience = self.patience / len(self.vocab_sizes)
        return [
            seconds_a_step(self.plan, size, self.machine, self.sharers, patience)
            for size in self.vocab_sizes
        ]
