"""`trim` removes the tokens that a kind of text does not need, from a tokenizer or a model."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import msgspec

from pipelines import keywords
from pipelines.check.api import check_folder, verify_derived
from pipelines.deriving.card import saved_location
from pipelines.deriving.original import Original, find_original
from pipelines.deriving.result import BeforeAfter
from pipelines.models import files
from pipelines.models.conversations import reading_for
from pipelines.outputs import OutputFolder, refuse_to_replace
from pipelines.reporting.redaction import corpus_labels
from pipelines.training.options import Budget, refuse_launcher
from pipelines.trim.card import trim_card
from pipelines.trim.inputs import Texts, parse_keep, pinned_ids, read_texts
from pipelines.trim.result import ID_MAP_FILE, MODEL_KIND, TOKENIZER_KIND, SizePoint, TrimResult
from pipelines.trim.sizes import search_sizes, size_point
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.editing.trimming import Trimmer, Trimming
from tokenizer_training.errors import UserError, require_seed
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.held_out.split import HoldoutOptions, split_sizes
from tokenizer_training.loading.arguments import TokenizerLike
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.folders import temporary_folder
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.training.saving import TOKENIZER_FILE

if TYPE_CHECKING:
    from pipelines.trim.model import ModelTrimmer

# A smaller saving does not repay new ids, and a model that is worse at other text.
_MIN_SAVING = 0.1


@keywords.public
def trim(
    base: TokenizerLike,
    *corpora: CorpusLike,
    out: str | os.PathLike[str] | None = None,
    keep: int | str = "auto",
    general: CorpusLike | None = None,
    minutes: float = 0,
    tokenizer_only: bool = False,
    dry_run: bool = False,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Splitting],
) -> TrimResult:
    """Remove the tokens that text like the corpora will not need, and measure what that costs.

    The other tokens keep their order, and `id_map.json` lists their old ids. Without a repair, text
    whose tokens were all kept gives the same outputs. The base is never changed.

    Args:
        base: A model's folder or Hub id, or any tokenizer that `pretrain` takes.
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder that becomes the trimmed tokenizer or model. A dry run needs none.
        keep: How many tokens to keep. `auto` keeps the fewest that should lose under 1% in quality.
        general: Other text that the model must stay good at. Its tokens are kept too.
        minutes: The time to spend repairing the model, by distilling from its base. The default
            is 0, which changes no weight.
        tokenizer_only: Trim only a model's tokenizer, and leave the weights out.
        dry_run: Only chart size against quality, and give advice.
        seed: The random seed.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `column="text"`.

    Example:
        >>> subwordlab.trim("runs/molecules", "molecules.csv", dry_run=True).advice
    """
    require_seed(seed)
    if minutes < 0:
        raise UserError(f"--minutes must be 0 or more, not {minutes:g}.")
    refuse_launcher("trim", "Run it alone.")
    requested, budget = parse_keep(keep), Budget(minutes=minutes) if minutes else None
    if out is None and not dry_run:
        raise UserError("Give --out, the folder for the result, or add --dry-run.")
    with temporary_folder() as scratch:
        source = find_original(base, tokenizer_only, scratch, progress)
        _refuse_unsuitable(source, requested, budget)
        folder, kind = Path(out or "").expanduser(), MODEL_KIND if source.base else TOKENIZER_KIND
        if not dry_run:
            refuse_to_replace(source.location, folder)
            labels = corpus_labels(*corpora, general)
            output = OutputFolder(folder, kind, overwrite, labels, progress)
        if source.is_causal:
            reading = reading_for(source.tokenizer, corpora, reading, progress)
        texts = read_texts(source, corpora, general, reading, holding, seed, progress)
        if dry_run:
            return _Job(source, texts, requested, budget, progress).assess(is_dry_run=True)[1]

        other = texts.general.train.selection_fingerprint if texts.general else None
        stored = {"keep": requested, "general": other, "minutes": minutes, "seed": seed}
        provenance = source.provenance(kind, texts.splits, stored)
        with output.lock():
            if result := output.reuse(provenance, TrimResult, trim_card):
                progress(Note(f"{folder} is already trimmed."))
            else:
                result = _Job(source, texts, requested, budget, progress).save(output, provenance)
    return result.saved_in(folder, saved_location(result.model, folder))


def _refuse_unsuitable(source: Original, requested: int | None, budget: Budget | None) -> None:
    name, size = source.tokenizer.name, source.tokenizer.vocab_size
    if source.base and not source.base.can_grow:
        raise source.base.fixed_ids_error("trim")
    if requested is not None and requested >= size:
        raise UserError(
            f"{name} has only {size:,} tokens, so --keep {requested} would remove none."
        )
    if budget and not source.base:
        raise UserError("--minutes repairs a model, and only a tokenizer is trimmed. Leave it out.")


class _Job:
    """One base and its texts, with the tokens ranked."""

    def __init__(
        self,
        source: Original,
        texts: Texts,
        requested: int | None,
        budget: Budget | None,
        progress: Progress,
    ) -> None:
        self._source, self._texts, self._progress = source, texts, progress
        self._requested, self._budget = requested, budget
        progress(Step("Counting tokens"))
        self._trimmer = Trimmer(source.tokenizer, texts.samples, pinned_ids(source))
        required, name = len(self._trimmer.required), source.tokenizer.name
        needed = "the special tokens, the bytes or alphabets, and what its settings name"
        if required >= source.tokenizer.vocab_size:
            raise UserError(f"{name} has nothing to trim. All its tokens must stay: {needed}.")
        if requested is not None and requested < required:
            raise UserError(
                f"--keep {requested} is too few. {required:,} tokens of {name} must stay: {needed}."
            )
        self._model: ModelTrimmer | None = None
        if source.base:
            from pipelines.trim import model

            self._model = model.ModelTrimmer(source.base, texts, bool(budget), progress)
        progress(Step("Ranking the tokens"))
        self._uses = self._trimmer.expected_uses(self._model.embeddings if self._model else None)

    def assess(self, *, is_dry_run: bool) -> tuple[Trimming, TrimResult]:
        """Choose the size, and measure it on the test text."""
        source, trimmer, size = self._source, self._trimmer, self._requested
        whole, required = source.tokenizer.vocab_size, len(trimmer.required)
        curve, found = list[SizePoint](), None
        if is_dry_run or size is None:
            curve, found = search_sizes(self._try, required, whole, to_the_end=is_dry_run)
            if size and size not in (point.vocab_size for point in curve):
                curve.append(self._try(size))
            size = size or found
        if size == whole and not is_dry_run:
            raise UserError(
                f"No smaller size of {source.tokenizer.name} keeps its quality on this text. "
                "--dry-run shows what each would cost, and --keep takes one regardless."
            )
        trimming = trimmer.trim(self._uses, size)
        parameters, results = self._measure(trimming, self._texts.test)
        summary = source.base.summary if source.base else None
        result = TrimResult(
            base=source.tokenizer.name,
            base_hub_id=source.hub_id,
            corpus=split_sizes(self._texts.splits),
            dry_run=is_dry_run,
            vocab_size_before=whole,
            vocab_size_after=trimming.tokenizer.vocab_size,
            required_tokens=required,
            parameters_before=summary.parameters if summary else None,
            parameters_after=parameters,
            auto_vocab_size=found,
            advice="trim",
            curve=sorted(curve, key=lambda point: point.vocab_size),
            results=results,
            lost_scripts=trimmer.lost_scripts(trimming),
            model=summary,
            has_logits=bool(self._model and self._model.has_logits),
            could_repair=bool(self._model and self._model.can_repair and not self._budget),
            algorithm=source.tokenizer.algorithm,
        )
        advised = result
        if found:
            parameters = next((p.parameters for p in curve if p.vocab_size == found), None)
            advised = replace(result, vocab_size_after=found, parameters_after=parameters)
        return trimming, replace(result, advice="trim" if advised.saving >= _MIN_SAVING else "keep")

    def save(self, output: OutputFolder, provenance: Provenance) -> TrimResult:
        """Trim, repair if there is a budget, and save the folder once it is verified."""
        from pipelines.models.auto_tokenizer import save_derived_tokenizer

        source, texts, progress = self._source, self._texts, self._progress
        license, is_lossy = files.read_license(source.location), source.tokenizer.is_lossy_by_design
        trimming, result = self.assess(is_dry_run=False)
        with output.stage() as staging:
            if self._model:
                inputs = trimming, texts, self._budget
                result = self._model.build(result, *inputs, staging, provenance)
                self._model = None  # Verifying loads the models again.
            else:
                save_derived_tokenizer(trimming.tokenizer, source.files, staging)
                files.copy_files(files.license_files(source.location), staging)
            (staging / ID_MAP_FILE).write_text(json.dumps(trimming.old_ids) + "\n")
            texts.contamination.save(staging)
            base, is_trained = (
                source.as_subject(texts.test),
                bool(result.repair and result.repair.is_kept),
            )
            findings = verify_derived(
                staging, base, progress, is_trained=is_trained, old_ids=trimming.old_ids
            )
            findings += check_folder(staging, is_lossy, texts.test[0].text, progress, base)
            result = replace(
                result,
                disk_bytes_before=_disk_bytes(source.files, source),
                disk_bytes_after=_disk_bytes(str(staging), source),
                license=license,
                findings=findings,
            )
            saved = msgspec.to_builtins(result) | {"lossy": is_lossy}
            saved |= texts.contamination.provenance_result
            output.save(staging, replace(provenance, result=saved), trim_card)
        return result

    def _try(self, size: int) -> SizePoint:
        self._progress(Step("Trying sizes", detail=f"{size:,} tokens"))
        trimming = self._trimmer.trim(self._uses, size)
        return size_point(size, *self._measure(trimming, self._texts.validation))

    def _measure(
        self, trimming: Trimming, texts: list[EvalText]
    ) -> tuple[int | None, list[BeforeAfter]]:
        if self._model:
            return self._model.measure(trimming, texts)
        tokenizers = self._source.tokenizer, trimming.tokenizer
        return None, [BeforeAfter.count(*tokenizers, text, None) for text in texts]


def _disk_bytes(location: str | None, source: Original) -> int:
    """Return the size of the weights, and of `tokenizer.json` or what the base's would be."""
    weights = files.checkpoint_files(location) if location and source.base else []
    if file := files.find_file(location, TOKENIZER_FILE):
        return sum(path.stat().st_size for path in (*weights, file))
    content = source.tokenizer.backend.to_str(pretty=True).encode()
    return len(content) + sum(path.stat().st_size for path in weights)
