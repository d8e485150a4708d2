"""Trim, measure, repair and save a model. Importing this loads torch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.deriving.measuring import Comparer, keeps_text
from pipelines.deriving.result import BeforeAfter
from pipelines.models.arguments import locate_base
from pipelines.models.base_model import BaseModel
from pipelines.models.derived import load_base, save_derived
from pipelines.models.device import best_device, inference_dtype
from pipelines.models.snapshot import fits_in_float32
from pipelines.models.tables import find_tables, get_tables, trimmed_copy
from pipelines.training.continuing import require_room
from pipelines.training.distilling import distil
from pipelines.training.matching import MatchPredictions, MatchVectors, Objective
from pipelines.training.options import Budget
from pipelines.trim.inputs import Texts
from pipelines.trim.result import TrimResult
from tokenizer_training.corpus.corpus import concat_corpora
from tokenizer_training.editing.trimming import Trimming
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.provenance import Provenance


class ModelTrimmer:
    """A base in memory, from which models of any size are cut without copying its other weights."""

    def __init__(
        self, base: BaseModel, texts: Texts, needs_repair: bool, progress: Progress
    ) -> None:
        require_room(base, trains_all=False)
        self._base, self._progress, summary = base, progress, base.summary
        has_scores = summary.is_causal and any(
            keeps_text(base.tokenizer, t.text) for t in texts.validation
        )
        if needs_repair and summary.is_causal and not has_scores:
            raise UserError(
                f"The tokenizer of {summary.name} loses some of this text, so no repair could be "
                "measured. Leave out --minutes."
            )
        progress(Step("Loading the model"))
        self._dtype = inference_dtype() if fits_in_float32(base.location) else "auto"
        self._comparer = Comparer(base, load_base(base, self._dtype), progress)
        self.can_repair = has_scores or self._comparer.has_vectors
        self.has_logits = self._comparer.model.get_output_embeddings() is not None
        if needs_repair and not self.can_repair:
            raise UserError(
                f"A {summary.architecture} cannot be run on text alone, so it cannot be repaired. "
                "Leave out --minutes."
            )

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """The base's token embeddings."""
        model = self._comparer.model
        table = max(get_tables(model, find_tables(model.config)), key=lambda each: each.numel())
        return table[: self._base.tokenizer.vocab_size].float().cpu().numpy()

    def measure(self, trimming: Trimming, texts: list[EvalText]) -> tuple[int, list[BeforeAfter]]:
        """Return the trimmed model's parameters, and how it compares with its base on each text."""
        model = trimmed_copy(self._comparer.model, trimming.old_ids)
        inputs = model, trimming.tokenizer, trimming.old_ids
        return model.num_parameters(), [self._comparer.compare(text, *inputs) for text in texts]

    def build(
        self,
        result: TrimResult,
        trimming: Trimming,
        texts: Texts,
        budget: Budget | None,
        staging: Path,
        provenance: Provenance,
    ) -> TrimResult:
        """Time the trimmed model, repair it if there is a budget, and save it in `staging`."""
        comparer, tokenizer = self._comparer, trimming.tokenizer
        model = trimmed_copy(comparer.model, trimming.old_ids)
        pairs = [*zip(result.results, texts.test, strict=True)]
        timed = [comparer.time(counted, each.text, model, tokenizer) for counted, each in pairs]
        result = replace(result, results=timed)
        if budget:

            def validate() -> float:
                results = (comparer.compare(text, model, tokenizer) for text in texts.validation)
                return max(each.quality_loss for each in results)

            objective, work = self._objective(model, trimming, texts), staging.parent
            repair = distil(objective, validate, budget, work, provenance, self._progress)
            result = replace(result, repair=repair)
        self._progress(Step("Saving"))
        save_derived(model, tokenizer, replace(self._base, old_ids=trimming.old_ids), staging)
        if not (result.repair and result.repair.is_kept):
            return result
        # Saving may round the repair, so the files are measured. The base's scores are remembered.
        saved = load_base(locate_base(staging, silent), self._dtype).to(best_device())
        repaired = [comparer.compare(text, saved, tokenizer) for text in texts.test]
        return replace(result, results=[*map(_with_speeds_of, repaired, timed)])

    def _objective(self, model: Any, trimming: Trimming, texts: Texts) -> Objective:
        fields: dict[str, Any] = {
            "base": self._comparer.model,
            "base_tokenizer": self._base.tokenizer,
            "student": model,
            "text": concat_corpora(texts.samples),
            **vars(trimming),
        }
        if self._base.summary.is_causal:
            return MatchPredictions(**fields, context=self._base.summary.context)
        return MatchVectors(**fields, embedder=self._comparer.embedder)


def _with_speeds_of(measured: BeforeAfter, timed: BeforeAfter) -> BeforeAfter:
    names = "bytes_per_second_before", "bytes_per_second_after", "speed_change_interval"
    return replace(measured, **{name: getattr(timed, name) for name in names})
