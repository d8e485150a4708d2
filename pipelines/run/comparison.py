"""The comparison inside `run`: its own tokenizers and any baselines, on its text and any other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.compare.api import compare_on_domains, decontaminated_domains
from pipelines.compare.options import Domain, MetricOptions
from pipelines.compare.result import CompareResult
from tokenizer_training.corpus.contamination import decontaminate
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.split import Splits
from tokenizer_training.loading.base import BaseTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.cache import cached_result
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import library_versions

# Scoring much more than this would take longer than the training did.
MAX_MEASURED_BYTES = 2_000_000


def validation_domain(
    split: Splits,
    baselines: Sequence[BaseTokenizer],
    profile: str | None,
    seed: int,
    progress: Progress,
) -> Domain:
    """The validation text, less any that a baseline was trained on."""
    unseen = decontaminate(
        split.validation, "validation", {one.name: one.contamination for one in baselines}
    )
    for note in unseen.notes:
        progress(Note(note))
    sample = replace(unseen, text=unseen.text.sample(MAX_MEASURED_BYTES, seed))
    return Domain(sample, split.train, profile)


def compare_in_run(
    domain: Domain,
    elsewhere: Sequence[Corpus],
    own: Sequence[HFTokenizer],
    baselines: Sequence[BaseTokenizer],
    work: Path,
    seed: int,
    progress: Progress,
) -> CompareResult:
    """The first results are those of `own` on the run's text, in order."""
    names = {one.name for one in own}
    compared = [
        *own,
        *(replace(b, name=f"baseline/{b.name}") if b.name in names else b for b in baselines),
    ]
    taken = domain.measured.text.name
    elsewhere = [one.renamed(f"also/{taken}") if one.name == taken else one for one in elsewhere]
    domains = [domain, *decontaminated_domains(elsewhere, compared, None, progress)]
    key = fingerprint(
        library_versions("tokenizers"),
        seed,
        domain.profile,
        [(one.name, one.fingerprint) for one in compared],
        [(one.measured.text.sources, one.measured.text.hashes.tobytes()) for one in domains],
        domain.other_text.hashes.tobytes(),
    )
    return cached_result(
        work / "comparison.json",
        key,
        CompareResult,
        lambda: compare_on_domains(domains, compared, MetricOptions(), seed, progress),
        lambda: progress(Note("Already done: the comparison.")),
    )
