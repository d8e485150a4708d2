"""This module asks RDKit how many generated molecules are valid, unique and new."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec

from pipelines.generate.result import MoleculeMetrics
from pipelines.gpt.decoding.samples import Sample
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import missing_extra_error
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress
from tokenizer_training.runtimes.byte_level import list_steps
from tokenizer_training.training.profiles import DETECTION_BYTES, SMILES_ATOMS, detect_profile

# Every spelling of a molecule has the same atoms, apart from hydrogen and the case of a letter.
_NOT_ATOMS = bytes(byte for byte in range(256) if not chr(byte).isalpha() or chr(byte) in "Hh")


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
    return {_canonical(smiles) for smiles in _words(corpus) if _atoms(smiles) in wanted}


def _words(corpus: Corpus) -> Iterator[str]:
    return (word for chunk in corpus.chunks() for word in chunk.text.split())


def _atoms(smiles: str) -> bytes:
    return bytes(sorted(smiles.encode().translate(None, _NOT_ATOMS).upper()))
