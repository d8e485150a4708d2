"""Plan and prepare training that starts from trained weights."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from pipelines.models.base_model import BaseModel
from pipelines.models.boundaries import find_boundaries
from pipelines.models.conversations import can_chat, encode_conversation
from pipelines.models.derived import load_base
from pipelines.models.device import best_device, explain_out_of_memory
from pipelines.models.files import read_license
from pipelines.training.adapting import Adaptation, copy_before_training, weight_scales
from pipelines.training.forgetting import KLPenalty, Rehearsal
from pipelines.training.hardware import detect_machine, frozen_dtype, trains_in_cpu_bf16
from pipelines.training.options import TrainingConfig
from pipelines.training.plan import (
    ContinuedPlan,
    Plan,
    TooLargeError,
    require_memory,
    require_stride,
    weight_bytes,
)
from pipelines.training.planner import Planner, count_steps
from pipelines.training.result import Continuation
from pipelines.training.throughput import seconds_per_step
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.patterns import has_phrases
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.provenance import read_provenance

# LoRA has about this share of a small model's parameters, and runs out of room with more tokens.
_MIN_TOKENS_PER_PARAMETER_FOR_ALL = 0.04
# On a CPU, steps are few, so each is as small as the matrix products allow.
_CPU_CONTEXT, _CPU_BF16_TOKENS_PER_STEP, _GPU_CONTEXT, _GPU_TOKENS_PER_STEP = 256, 512, 1024, 8192
# Past these steps, a longer run spends its tokens equally on more steps and on larger batches.
_STEPS_AT_SMALLEST_BATCH = {"all": 1200, "lora": 150, "new-tokens": 150}
# With fewer tokens in a step for each unit of width, Muon would take a large part of its time.
_MUON_TOKENS_PER_WIDTH = 8
# Learning rates are multiples of the weights' standard deviation, which differs tenfold by model.
_NEW_ROW_RATE, _LORA_RATE, _EMBEDDING_RATE, _MUON_RATE = 0.04, 0.01, 8.0, 2.5
_MIN_TUNED_WIDTH, _KL_WEIGHT = 128, 2.0
_VALIDATED_TOKEN_SHARE, _MIN_VALIDATION_BYTES = 0.012, 4000
_CHAT_SAMPLE_BYTES, _MIN_CONTEXT = 100_000, 64


class ContinuedPlanner(Planner):
    """A planner that suits the plan to a trained model, and times that model's own steps."""

    # There is no input noise or dropout, so repeated text is soon memorized.
    max_epochs = 5

    def __init__(
        self,
        config: TrainingConfig,
        base: BaseModel,
        train: Corpus,
        tokenizer: HFTokenizer,
        progress: Progress,
    ) -> None:
        if "eos" not in base.tokenizer.roles:
            raise UserError(
                f"{base.summary.name} names no EOS token, which training puts between documents. "
                "Set eos_token in its tokenizer_config.json."
            )
        super().__init__(config, train, tokenizer)
        self.base, self._progress = base, progress
        self._is_cpu_bf16 = trains_in_cpu_bf16(base.summary, best_device())
        self._dtype = frozen_dtype(base.summary)
        self.machine = replace(self.machine, bytes_per_frozen_weight=self._dtype.itemsize)
        if self._is_cpu_bf16:
            self.machine = replace(self.machine, min_micro_batch_tokens=_CPU_BF16_TOKENS_PER_STEP)
        self._new_ids = range(base.tokenizer.vocab_size, tokenizer.vocab_size)
        self._rehearsal = Rehearsal(base, tokenizer, train)

    @cached_property
    def model(self) -> Any:
        """The model to train, with its new embeddings initialized."""
        self._progress(Step("Loading the model"))
        return load_base(self.base, self._dtype)

    def plan(self) -> ContinuedPlan:
        """Return the plan. By default, it trains all weights only if the budget is large."""
        requested = self.config.continuing.weights
        if requested == "auto" and self._keeps_chat_by_freezing:
            requested = "new-tokens"
        plan = self._first_plan("lora" if requested == "auto" else requested)
        tokens_per_parameter = plan.steps * plan.tokens_per_step / plan.model_parameters
        if requested == "auto" and tokens_per_parameter >= _MIN_TOKENS_PER_PARAMETER_FOR_ALL:
            with suppress(TooLargeError):
                plan = self._first_plan("all")
        if not (self.config.model.batch_size or self.config.budget.steps):
            steps: float = _STEPS_AT_SMALLEST_BATCH[plan.weights]
            if self._is_cpu_bf16 and plan.weights != "all":  # A long run gets float32's batch.
                steps *= _CPU_BF16_TOKENS_PER_STEP / _CPU_CONTEXT
            growth = max(1, math.sqrt(plan.steps / steps))
            plan = replace(plan, batch_size=round(growth * plan.batch_size))
        plan = self._with_steps(plan)
        return plan if plan.steps >= self._rehearsal.interval else replace(plan, kl_weight=0.0)

    @property
    def _keeps_chat_by_freezing(self) -> bool:
        """Whether to train only new rows. Even with rehearsal, LoRA on plain text makes chat loop.

        Conversations are there to change the replies, and phrases need the old tokens to give way.
        """
        given = self.config.continuing
        is_open = not (given.kl_weight or given.lora_learning_rate)
        needs_more = self._train.has_conversations or has_phrases(self.tokenizer)
        return bool(self._new_ids) and is_open and not needs_more and can_chat(self.base.tokenizer)

    def _first_plan(self, weights: str) -> ContinuedPlan:
        require_memory(plan := self._plan_shape(weights), self.estimate.vocab_size, self.machine)
        return self._with_steps(replace(plan, **self._learning_rates(weights)))

    def _with_steps(self, plan: ContinuedPlan) -> ContinuedPlan:
        costs = self.seconds_per_step, self.seconds_left
        steps = count_steps(plan, self.config.budget, self.estimate, *costs, self.max_epochs)
        return replace(plan, steps=steps)

    def _plan_shape(self, weights: str) -> ContinuedPlan:
        """Return a plan without its learning rates and steps, which need the weights loaded."""
        model, options, is_cpu = self.base.summary, self.config.model, self.machine.device == "cpu"
        context = options.context or min(model.context, self._fitting_context(is_cpu))
        if context > model.context:
            raise UserError(f"--context {context} is too long: the model's is {model.context}.")
        tokens = max(
            _CPU_CONTEXT if is_cpu else _GPU_TOKENS_PER_STEP,
            _CPU_BF16_TOKENS_PER_STEP if self._is_cpu_bf16 else 0,
            _MUON_TOKENS_PER_WIDTH * model.width if weights == "all" else 0,
        )
        values: dict[str, Any] = {
            "size": "pretrained",
            "layers": model.layers,
            "heads": model.heads,
            "width": model.width,
            "context": context,
            "train_stride": context,
            "batch_size": max(self.machine.processes, round(tokens / context)),
            "steps": 1,
            "model_parameters": model.parameters + self.base.added_parameters(len(self._new_ids)),
            "weights": weights,
            # New rows alone change nothing that the base knew.
            "kl_weight": 0.0 if weights == "new-tokens" else self._kl_weight,
            **dict.fromkeys(("weight_decay", "dropout", "input_noise"), 0.0),
            **{f"{name}_learning_rate": 0.0 for name in ("muon", "adamw", "lora")},
        }
        require_stride(plan := ContinuedPlan(**values | options.overrides))
        # A trained model treats the start of its input apart, and a prompt or a chat begins there.
        return replace(plan, aligns_windows=plan.train_stride == plan.context)

    def _fitting_context(self, is_cpu: bool) -> int:
        """Return the default context. Short documents get short windows, so that more begin one."""
        longest, train = _CPU_CONTEXT if is_cpu else _GPU_CONTEXT, self._train
        has_stride = self.config.model.train_stride is not None  # It must still fit.
        if has_stride or train.shares or len(train.where(train.is_from_long_document)):
            return longest
        return min(max(_MIN_CONTEXT, 1 << self.estimate.p99_document_tokens.bit_length()), longest)

    @cached_property
    def _kl_weight(self) -> float:
        if (given := self.config.continuing.kl_weight) is not None:
            return given
        # More training on the same text forgets nothing, and the penalty would only slow it.
        stored = read_provenance(Path(self.base.location))
        is_trained = stored and (stored.kind == "model" or stored.result.get("training"))
        index = self.base.tokenizer.contamination if is_trained else None
        seen = self._train.where(index.contaminated_passages(self._train)).bytes if index else 0
        return 0.0 if seen > self._train.bytes / 2 else _KL_WEIGHT

    def _learning_rates(self, weights: str) -> dict[str, Any]:
        embeddings, hidden = weight_scales(self.model)
        # A wider model needs smaller updates, relative to its weights.
        width = max(self.base.summary.width, _MIN_TUNED_WIDTH)
        rates = {
            "muon_learning_rate": _MUON_RATE * hidden / width**0.5,
            "adamw_learning_rate": embeddings
            * (_EMBEDDING_RATE / width if weights == "all" else _NEW_ROW_RATE),
            "lora_learning_rate": _LORA_RATE * hidden,
        }
        given = vars(self.config.model) | vars(self.config.continuing)
        return {name: given[name] or float(f"{rate:.2g}") for name, rate in rates.items()}

    @explain_out_of_memory()
    def time_step(self, plan: Plan, timing_seconds: float) -> float:
        """Time steps on a copy of the model, and allow for the penalty against forgetting."""
        plan = cast(ContinuedPlan, plan)
        trial = copy_before_training(self.model, plan.weights)
        self._progress(Step("Planning"))
        Adaptation(trial, plan.weights, self._new_ids, 0)
        rows, processes = len(trial.get_input_embeddings().weight), self.config.launch.processes
        seconds = seconds_per_step(plan, rows, self.machine, processes, timing_seconds, trial)
        return seconds * (self._rehearsal.time_overhead(plan) if plan.kl_weight else 1)

    def validation_bytes(self, plan: Plan) -> int:
        """Return how much to validate on. A large model would otherwise do little else."""
        tokens = _VALIDATED_TOKEN_SHARE * plan.steps * plan.tokens_per_step
        affordable = max(_MIN_VALIDATION_BYTES, round(tokens / self.estimate.tokens_per_byte))
        return min(affordable, super().validation_bytes(plan))

    def warnings(self, plan: Plan) -> list[str]:
        """Add how much of a corpus with conversations is trained in the chat template."""
        if not self._train.has_conversations:
            return super().warnings(plan)
        chunks = list((sample := self._train.sample(_CHAT_SAMPLE_BYTES, 0)).chunks())
        size = sum(len(c.text.encode()) for c in chunks if encode_conversation(self.tokenizer, c))
        note = f"Conversations are trained in the chat template of {self.base.summary.name}."
        if size < sample.bytes:
            note += (
                f" About {1 - size / sample.bytes:.0%} of the text is trained as plain text, as is "
                "a chat with tool calls, images or reasoning, or one that the template refuses."
            )
        return [*super().warnings(plan), note]

    def describe_base(self, plan: Plan, bits_per_byte: float | None = None) -> Continuation:
        """Return what the plan starts from, with its validation score before any training."""
        plan = cast(ContinuedPlan, plan)
        return Continuation(
            base=self.base.summary,
            license=read_license(self.base.location),
            new_tokens=len(self._new_ids),
            weights=plan.weights,
            lora_learning_rate=plan.lora_learning_rate,
            kl_weight=plan.kl_weight,
            validation_bits_per_byte_before=bits_per_byte,
        )

    @contextmanager
    def adapted(self, plan: ContinuedPlan) -> Iterator[KLPenalty | None]:
        """Make the model ready for the plan, yield its penalty, and then make it plain again."""
        penalty = self._penalty(plan) if plan.kl_weight else None
        adaptation = Adaptation(self.model, plan.weights, self._new_ids, self.config.seed)
        try:
            yield penalty
        finally:
            adaptation.merge()

    @explain_out_of_memory()
    def _penalty(self, plan: ContinuedPlan) -> KLPenalty:
        base_model = copy_before_training(self.model, plan.weights)
        start_id = find_boundaries(self.model, self.tokenizer).start_id
        samples = self._rehearsal.write(
            base_model, start_id, plan, self.config.seed, self._progress
        )
        _, rows = plan.gradient_accumulation(self.tokenizer.vocab_size, self.machine)
        rows = max(1, rows * plan.context // samples.length)
        return KLPenalty(self.model, base_model, samples, plan, self._rehearsal.interval, rows)


def new_planner(
    config: TrainingConfig, train: Corpus, tokenizer: HFTokenizer, progress: Progress
) -> Planner:
    """Return the planner for a new GPT-2 or, if the config has a base, for that."""
    if config.base is None:
        return Planner(config, train, tokenizer)
    return ContinuedPlanner(config, config.base, train, tokenizer, progress)


def require_room(base: BaseModel, *, trains_all: bool) -> None:
    """Raise `TooLargeError` if the model's weights alone would not fit in the free memory."""
    dtype = frozen_dtype(base.summary)
    machine = replace(detect_machine(1), bytes_per_frozen_weight=dtype.itemsize)
    parameters, free = base.summary.parameters, machine.free_bytes
    if (needed := weight_bytes(parameters, trains_all, machine)) > free:
        remedy = (
            "Choose --weights lora" if trains_all else "Use a smaller model or a larger machine"
        )
        raise TooLargeError(
            f"{base.summary.name} has {parameters:,} parameters, which need about "
            f"{format_bytes(needed)} of memory, and {format_bytes(free)} is free. {remedy}. "
            "`extend --dry-run`, and `extend` or `trim` with `--tokenizer-only`, load no weights."
        )
