"""This module trains, saves and measures an extended model. Importing it loads torch."""

from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.extend.inputs import Texts
from pipelines.extend.measuring import measure_models
from pipelines.extend.result import ExtendResult
from pipelines.gpt.base_model import Base
from pipelines.gpt.pretrained import load_base, save_derived
from pipelines.pretrain.api import train_on_splits
from pipelines.pretrain.options import PretrainRequest
from pipelines.pretrain.result import PretrainResult
from tokenizer_training.extension.extension import Extension, count_learnable
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.provenance import Provenance


@dataclass(frozen=True)
class ModelBuilder:
    """This writes an extended model into `staging`, a folder inside the output's working folder."""

    base: Base
    extension: Extension
    texts: Texts
    staging: Path
    progress: Progress

    def build(
        self, result: ExtendResult, request: PretrainRequest | None, provenance: Provenance
    ) -> ExtendResult:
        """Save the model, trained if there is a request, and add its measurements to the result."""
        result = replace(result, training=(training := self._save(request, provenance)))
        if (
            training
            and (seen := training.epochs * result.corpus.train_bytes) < self.texts.sample.bytes
        ):
            share = seen / self.texts.sample.bytes
            result = replace(result, learnable=count_learnable(self.extension.tokens, share))
        if not self.base.model.is_causal:
            return result
        texts = [held_out.text for held_out in self.texts.held_out]
        measured = measure_models(
            result.results, texts, self.base, self.staging, self.extension.tokenizer, self.progress
        )
        return replace(result, results=measured)

    def _save(
        self, request: PretrainRequest | None, provenance: Provenance
    ) -> PretrainResult | None:
        base = replace(self.base, new_pieces=self.extension.base_pieces())
        tokenizer, contamination, training = (
            self.extension.tokenizer,
            self.texts.contamination,
            None,
        )
        if request:
            where = self.texts.splits, tokenizer, self.staging.parent, provenance
            trained = train_on_splits(*where, replace(request, base=base), self.progress)
            model, training = trained.model, trained.result
            contamination = trained.contamination.union(contamination)
        else:
            self.progress(Step("Loading the model"))
            model = load_base(base, self.progress)
        self.progress(Step("Saving"))
        save_derived(model, tokenizer, base, self.staging)
        contamination.save(self.staging)
        return training
