"""The comparison inside `run`: its own tokenizers and any baselines, on its text and any other."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.results.comparison import CompareResult
from pipelines.stages.compare import compare_on, unseen_domains
from pipelines.stages.comparing.measuring import Domain
from pipelines.stages.outputs import remembered
from tokenizer_training.analysis.options import MetricOptions
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.seen import unseen_side
from tokenizer_training.corpus.split import Split
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.loading.protocols import Segmenter
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import library_versions

# Scoring much more than this would take longer than the training did.
MOST_MEASURED_BYTES = 2_000_000


def compare_in_run(
    split: Split,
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
    validation = unseen_side(split.validation, "validation", [one.seen for one in baselines])
    for remark in validation.remarks:
        progress(Note(remark))
    validation = replace(validation, text=validation.text.sample(MOST_MEASURED_BYTES, seed))
    elsewhere = [
        one.named(f"also/{one.name}") if one.name == validation.text.name else one
        for one in elsewhere
    ]
    domains = [
        Domain(validation, split.train),
        *unseen_domains(elsewhere, compared, None, progress),
    ]
    key = fingerprint(
        library_versions("tokenizers"),
        split.train.sources,
        split.settings,
        seed,
        [(t.name, isinstance(t, HuggingFaceCodec) and t.fingerprint) for t in compared],
        [(one.measured.text.sources, one.measured.text.hashes.tobytes()) for one in domains],
    )
    return remembered(
        work / "comparison.json",
        key,
        CompareResult,
        lambda: compare_on(domains, compared, MetricOptions(), seed, progress),
        lambda: progress(Note("Already done: the comparison.")),
    )
