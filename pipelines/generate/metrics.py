"""Measure samples: how much they repeat, how much they copy a corpus, and any molecules."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import xxhash
from numpy.typing import NDArray

from pipelines.generate.result import MoleculeMetrics, PresetSummary
from pipelines.models.presets import Settings
from pipelines.models.prompts import Sample
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.passages import span_hashes, window_hashes
from tokenizer_training.errors import missing_extra_error
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress
from tokenizer_training.runtimes.byte_level import list_steps
from tokenizer_training.training.profiles import DETECTION_BYTES, SMILES_ATOMS, detect_profile

# This is about seven English words, which seldom recur by chance.
_MIN_COPIED_BYTES = 40
# Every spelling of a molecule has the same atoms, apart from hydrogen and the case of a letter.
_NOT_ATOMS = bytes(byte for byte in range(256) if not chr(byte).isalpha() or chr(byte) in "Hh")


def summarize_samples(
    settings: Settings, samples: Sequence[Sample], corpus: Corpus | None
) -> PresetSummary:
    """Return the metrics of one preset's samples. Copying is measured only against a corpus."""
    copied_rate = copied_sample_rate = None
    if corpus is not None:
        texts = [sample.text for sample in samples]
        sizes = np.array([len(text.encode()) for text in texts])
        is_document = _are_documents([sample.prompt + sample.text for sample in samples], corpus)
        copied = np.where(is_document, sizes, copied_bytes(texts, corpus))
        copied_rate = float(copied.sum() / sizes.sum()) if sizes.any() else None
        copied_sample_rate = float(is_document.mean())
    bigrams = [bigram for sample in samples for bigram in _ngrams(sample.ids, 2)]
    fourgrams = [(i, gram) for i, sample in enumerate(samples) for gram in _ngrams(sample.ids, 4)]
    log_probabilities = [sample.mean_log_probability for sample in samples]
    lengths = [len(sample.ids) for sample in samples]
    return PresetSummary(
        settings=settings,
        repetition=1 - len(set(fourgrams)) / len(fourgrams) if fourgrams else None,
        diversity=len(set(bigrams)) / len(bigrams) if bigrams else None,
        distinct_rate=len({(sample.prompt, sample.text) for sample in samples}) / len(samples),
        mean_log_probability=float(np.average(log_probabilities, weights=lengths)),
        copied_rate=copied_rate,
        copied_sample_rate=copied_sample_rate,
    )


def copied_bytes(texts: Sequence[str], corpus: Corpus) -> list[int]:
    """Return how many bytes of each text lie in a long span that the corpus also has."""
    text_hashes = [_hash_spans(text) for text in texts]
    queries = np.unique(np.concatenate(text_hashes))
    is_copied = np.zeros(len(queries), bool)
    for batch in corpus.batches() if len(queries) else ():
        # A NUL before each document keeps a span from crossing into it.
        parts = (chunk.text if chunk.continues else f"\0{chunk.text}" for chunk in batch)
        hashes = _hash_spans("".join(parts))
        indices = np.searchsorted(queries, hashes).clip(max=len(queries) - 1)
        is_copied[indices[queries[indices] == hashes]] = True
    starts = [np.flatnonzero(is_copied[np.searchsorted(queries, hashes)]) for hashes in text_hashes]
    # Spans overlap, so each one counts only up to the start of the next.
    return [int(np.diff(row, append=2**62).clip(max=_MIN_COPIED_BYTES).sum()) for row in starts]


def _are_documents(texts: Sequence[str], corpus: Corpus) -> NDArray[np.bool_]:
    hashes = np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)
    return np.isin(hashes, corpus.where(~corpus.is_from_long_document).passage_hashes)


def _ngrams(ids: Sequence[int], length: int) -> list[tuple[int, ...]]:
    return list(zip(*(ids[offset:] for offset in range(length)), strict=False))


def _hash_spans(text: str) -> NDArray[np.uint64]:
    data = text.encode()
    if len(data) < _MIN_COPIED_BYTES:
        return np.empty(0, np.uint64)
    windows = window_hashes(data, len(data) - 7)
    return span_hashes(windows, np.arange(len(data) - _MIN_COPIED_BYTES + 1), _MIN_COPIED_BYTES)


def are_molecules(samples: Sequence[Sample], tokenizer: HFTokenizer, corpus: Corpus | None) -> bool:
    """Return whether samples are meant as SMILES. The worst of them no longer look like it."""
    if corpus is not None:
        return holds_smiles(corpus)
    patterns = [step.get("pattern") for step in list_steps(tokenizer.backend.pre_tokenizer)]
    texts = [sample.prompt + sample.text for sample in samples]
    return {"Regex": SMILES_ATOMS} in patterns or (any(texts) and detect_profile(texts) == "smiles")


def holds_smiles(corpus: Corpus) -> bool:
    """Return whether most of a corpus is written in SMILES."""
    return detect_profile(corpus.sample(DETECTION_BYTES, 0).passage_texts()) == "smiles"


def has_rdkit(progress: Progress) -> bool:
    """Return whether RDKit is installed, and say how to install it if not."""
    if not (is_installed := find_spec("rdkit") is not None):
        progress(Note(str(missing_extra_error("Checking the molecules", "chemistry"))))
    return is_installed


def measure_molecules(
    groups: Sequence[Sequence[Sample]], corpus: Corpus | None
) -> list[MoleculeMetrics]:
    """Return the metrics of each group of samples. Novelty is measured only against a corpus."""
    written = [[text for sample in group for text in _molecules(sample)] for group in groups]
    valid = [list(filter(None, map(_canonical, texts))) for texts in written]
    known = None if corpus is None else _find_in(corpus, (m for found in valid for m in found))
    return [
        MoleculeMetrics(
            molecules=len(texts),
            validity=len(found) / len(texts),
            uniqueness=len({*found}) / len(found) if found else None,
            novelty=len({*found} - known) / len({*found}) if found and known is not None else None,
        )
        for texts, found in zip(written, valid, strict=True)
    ]


def with_valid_molecules(sample: Sample) -> Sample | None:
    """Return the sample with only its valid molecules, a line each, or None if it has none."""
    written = _molecules(sample)
    if not (text := "\n".join(filter(_canonical, written))):
        return None
    prompt = sample.prompt if text.startswith(sample.prompt) else ""
    return replace(sample, prompt=prompt, text=text.removeprefix(prompt))


def _molecules(sample: Sample) -> list[str]:
    """Return the sample's lines. One that gives no finished molecule counts as an invalid one."""
    lines = (sample.prompt + sample.text).split("\n")
    finished = lines[:-1] if sample.stop_reason == "length" else lines
    return [line for line in map(str.strip, finished) if line] or [""]


def _canonical(smiles: str) -> str | None:
    from rdkit import Chem, rdBase

    # RDKit would take whatever follows a space for the molecule's name.
    if not smiles.isascii() or len(smiles.split()) != 1 or not smiles.isprintable():
        return None
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
    return None if molecule is None else str(Chem.MolToSmiles(molecule))


def _find_in(corpus: Corpus, molecules: Iterable[str]) -> set[str | None]:
    """Return the canonical SMILES of the corpus's molecules that have the atoms of one of these."""
    wanted = {*map(_atoms, molecules)}
    words = (word for chunk in corpus.chunks() for word in chunk.text.split())
    return {_canonical(smiles) for smiles in words if _atoms(smiles) in wanted}


def _atoms(smiles: str) -> bytes:
    return bytes(sorted(smiles.encode().translate(None, _NOT_ATOMS).upper()))
