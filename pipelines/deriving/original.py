"""Find the tokenizer or the model that the BASE argument names."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.check.api import Subject
from pipelines.models.arguments import (
    auto_location,
    is_model,
    load_hf_tokenizer,
    locate_base,
    locate_model,
    refuse_partial_model,
)
from pipelines.models.base_model import BaseModel
from pipelines.models.files import read_model_config
from tokenizer_training.corpus.corpus import concat_corpora
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.held_out.split import Splits
from tokenizer_training.loading.arguments import TokenizerLike, is_hub_id
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import parse_label, path_exists
from tokenizer_training.progress import Progress
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.training.saving import CONFIG_FILE, GENERIC_CLASS_NAMES

# Scoring takes time in proportion to a model's parameters, so a larger one gets less text.
_PARAMETER_BYTES, _MIN_MEASURED_BYTES, _MAX_MEASURED_BYTES = 4e12, 20_000, 200_000
_CHECKED_BYTES = 30_000


@dataclass(frozen=True)
class Original:
    """The BASE argument, once it has been found."""

    tokenizer: HFTokenizer
    location: str | None
    """Its file, folder or Hub id. A Python object or `bytes` has none."""
    files: str | None = None
    """The folder or Hub id from which `AutoTokenizer` loads it, if it has one."""
    base: BaseModel | None = None
    """Its model, if that is changed too."""
    key: str | None = None
    """The fingerprint of its files, if its class has changed `tokenizer` since they were read."""

    @property
    def hub_id(self) -> str | None:
        """Its repository, if it was loaded from the Hub."""
        return None if self.location is None or path_exists(self.location) else self.location

    @property
    def is_causal(self) -> bool:
        """Whether it has a model that predicts each token from those before it."""
        return bool(self.base and self.base.summary.is_causal)

    @property
    def measured_bytes(self) -> int:
        """How much of a held-out text to measure it on."""
        affordable = _PARAMETER_BYTES / (self.base.summary.parameters if self.base else 1)
        return round(min(max(affordable, _MIN_MEASURED_BYTES), _MAX_MEASURED_BYTES))

    def as_subject(self, held_out: Sequence[EvalText]) -> Subject:
        """Return it as `check` takes it, with some of each text to compare a result on."""
        text = concat_corpora([each.text.sample(_CHECKED_BYTES, 0) for each in held_out])
        return Subject(self.tokenizer, self.files, bool(self.base), text)

    def provenance(self, kind: str, splits: Splits, settings: Mapping[str, object]) -> Provenance:
        """Return the provenance of what is derived from it."""
        libraries = ("torch", "transformers", "accelerate") if self.base else ()
        return Provenance(
            kind=kind,
            settings={
                "tokenizer": self.key or self.tokenizer.fingerprint_with_config,
                "from": self.base and self.base.fingerprint,
                **settings,
                **splits.settings,
            },
            sources=splits.train.sources,
            libraries=library_versions("tokenizers", *libraries),
        )


def find_original(
    argument: TokenizerLike, tokenizer_only: bool, scratch: Path, progress: Progress
) -> Original:
    """Load the base's tokenizer, and describe its model if it has one that is wanted."""
    if not isinstance(argument, str | os.PathLike):
        tokenizer = load_hf_tokenizer(argument, progress)
        if (save := getattr(argument, "save_pretrained", None)) is None:
            return Original(tokenizer, None)
        save(scratch)  # Its files keep its class.
        return _with_class(tokenizer, None, str(scratch))
    location = parse_label(argument)[1] if isinstance(argument, str) else os.fspath(argument)
    has_files = path_exists(location) or is_hub_id(location)
    if is_model(location):
        if tokenizer_only:
            location, tokenizer = locate_model(location)
            return _with_class(tokenizer, location, location)
        base = locate_base(location, progress)
        return Original(base.tokenizer, base.location, base.location, base)
    if has_files and not tokenizer_only:
        refuse_partial_model(location)
    tokenizer = load_hf_tokenizer(argument, progress)
    if path_exists(location) and not tokenizer.location:  # A SentencePiece file has its folder too.
        tokenizer = replace(tokenizer, location=location)
    return _with_class(tokenizer, location if has_files else None, auto_location(tokenizer))


def _with_class(tokenizer: HFTokenizer, location: str | None, files: str | None) -> Original:
    """Take what the tokenizer's class adds, unless its `tokenizer.json` says it all."""
    config = read_model_config(files, CONFIG_FILE)
    is_generic = config.get("tokenizer_class") in GENERIC_CLASS_NAMES
    if files and not (is_generic and tokenizer.folder and "added_tokens_decoder" not in config):
        from pipelines.models.auto_tokenizer import as_in_transformers

        loaded = as_in_transformers(files, tokenizer, is_imposed=not tokenizer.folder)
        return Original(loaded, location, files, key=tokenizer.fingerprint_with_config)
    return Original(tokenizer, location, files)
