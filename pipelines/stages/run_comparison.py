"""The comparison inside `run`: its own tokenizers and any baselines, on its text and any other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.results.comparison import CompareResult
from pipelines.stages.compare import compare_on, unseen_domains
from pipelines.stages.comparing.measuring import Domain
from pipelines.stages.remembering import remembered
from tokenizer_training.analysis.options import MetricOptions
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.measured import unseen_side
from tokenizer_training.corpus.split import Split
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.loading.protocols import Segmenter
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import library_versions

# Scoring much more than this would take longer than the training did.
MOST_MEASURED_BYTES = 2_000_000


def own_domain(
    split: Split, baselines: Sequence[Segmenter], profile: str | None, seed: int, progress: Progress
) -> Domain:
    """The validation text, less any that a baseline was trained on."""
    unseen = unseen_side(split.validation, "validation", {one.name: one.seen for one in baselines})
    for remark in unseen.remarks:
        progress(Note(remark))
    sample = replace(unseen, text=unseen.text.sample(MOST_MEASURED_BYTES, seed))
    return Domain(sample, split.train, profile)


def compare_in_run(
    domain: Domain,
    elsewhere: Sequence[Corpus],
    own: Sequence[HuggingFaceCodec],
    baselines: Sequence[Segmenter],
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
    elsewhere = [one.named(f"also/{taken}") if one.name == taken else one for one in elsewhere]
    domains = [domain, *unseen_domains(elsewhere, compared, None, progress)]
    key = fingerprint(
        library_versions("tokenizers"),
        seed,
        domain.profile,
        [(one.name, one.fingerprint) for one in compared],
        [(one.measured.text.sources, one.measured.text.hashes.tobytes()) for one in domains],
        domain.other_text.hashes.tobytes(),
    )
    return remembered(
        work / "comparison.json",
        key,
        CompareResult,
        lambda: compare_on(domains, compared, MetricOptions(), seed, progress),
        lambda: progress(Note("Already done: the comparison.")),
    )
