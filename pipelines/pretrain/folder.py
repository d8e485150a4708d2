"""A model's output folder: find a finished model there, or save a new one."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from pipelines.check.api import Subject, verify_derived
from pipelines.outputs import OutputFolder
from pipelines.pretrain.card import model_card
from pipelines.training.options import SIZE_OPTIONS, TrainingConfig
from pipelines.training.result import PretrainResult
from tokenizer_training.held_out.split import Splits, split_sizes
from tokenizer_training.loading.config import read_config
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Step
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.store.upgrade import tokenizer_key

if TYPE_CHECKING:
    from pipelines.training.train import Trained

OUTPUT_KIND, PLAN_CONFIG_FILE = "model", "plan.yaml"
_PLAN_HEADING = (
    b"# pretrain --config with this file repeats the run, given the same corpus, tokenizer\n"
    b"# or --from, reading options and --validation.\n"
)


@dataclass(frozen=True)
class ModelFolder:
    """The locked folder of the model that is trained on these splits, with these settings."""

    output: OutputFolder
    splits: Splits
    tokenizer: HFTokenizer
    config: TrainingConfig

    @cached_property
    def provenance(self) -> Provenance:
        """Everything that the model's weights depend on."""
        keys = self.tokenizer.fingerprint, self.tokenizer.fingerprint_with_config
        settings = {**self.config.settings, **self.splits.settings}
        return Provenance(
            kind=OUTPUT_KIND,
            settings={"tokenizer": tokenizer_key(self.output.path, *keys), **settings},
            sources=self.splits.train.sources,
            libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
        )

    def reuse(self) -> PretrainResult | None:
        """Return the result of the finished model, or None if it has yet to be trained."""
        output, name = self.output, self.tokenizer.name
        if not (result := output.reuse(self.provenance, PretrainResult, model_card)):
            return None
        output.progress(Note("The model is already trained."))
        if read_config(output.path)["chat_template"] != self.tokenizer.chat_template:
            message = (
                f"It was not saved with the chat template that {name} has today. For that, "
                f"delete {output.path} and repeat the command."
            )
            output.progress(Note(message))
        if result.corpus.near_duplicate_bytes < split_sizes(self.splits).near_duplicate_bytes:
            # Its stored score includes text that is now known to repeat training text.
            result = replace(
                result, validation_bytes=0, validation_bits_per_byte=None, compressor=None
            )
        return replace(result, tokenizer=name)

    def save(self, trained: "Trained") -> PretrainResult:
        """Save the model with its plan, card and provenance."""
        self.output.progress(Step("Saving"))
        result = trained.summarize()
        stored = msgspec.to_builtins(result) | {"lossy": self.tokenizer.is_lossy_by_design}
        stored |= trained.contamination.provenance_result
        with self.output.stage() as staging:
            trained.save(staging)
            if base := self.config.base:
                old = Subject(base.tokenizer, base.location, True, trained.job.validation)
                verify_derived(staging, old, self.output.progress, is_trained=True)
            (staging / PLAN_CONFIG_FILE).write_bytes(self._plan_config(trained))
            self.output.save(staging, replace(self.provenance, result=stored), model_card)
        return result

    def _plan_config(self, trained: "Trained") -> bytes:
        """Return the plan as a file for `pretrain --config`, which repeats the run."""
        flags, schedule = asdict(trained.job.plan), trained.record.schedule
        if len(schedule.lengths) > 1:
            flags |= {"steps": schedule.steps, "schedule": str(schedule)}
        flags |= {"seed": self.config.seed, **self.splits.settings}
        omitted = {"validation", "size"} if flags["size"] == "custom" else {"validation"}
        if self.config.base:  # The base decides these.
            omitted |= {"size", *SIZE_OPTIONS, "model_parameters", "aligns_windows"}
        kept = {name.replace("_", "-"): flags[name] for name in flags if name not in omitted}
        return _PLAN_HEADING + msgspec.yaml.encode(kept)
