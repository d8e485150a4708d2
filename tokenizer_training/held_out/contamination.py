"""Record what a tokenizer or model was trained on, and recognise that text again."""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.near_duplicates import TextHashes
from tokenizer_training.held_out.split import Splits, split_corpus
from tokenizer_training.store.folders import PROVENANCE_FILE, WORK_FOLDER
from tokenizer_training.store.provenance import is_damaged, read_provenance
from tokenizer_training.store.upgrade import indexed_corpora

CONTAMINATION_FILE = f"{WORK_FOLDER}/seen.npz"
_PROVENANCE_KEY = "training_corpora"


@dataclass(frozen=True)
class TrainingCorpus:
    """The identity of a corpus that was trained on, for when the hashes of its text are lost."""

    fingerprint: str
    holdout: float
    has_hashes: bool = True
    has_separate_validation: bool = False
    """If so, the passages of the validation split were trained on."""
    has_long_documents: bool = True

    def outside_held_out(self, corpus: Corpus) -> Mask:
        """Return a mask of the passages that would have been trained on, had they been in it."""
        splits = split_corpus(corpus, self.holdout)
        return splits.train.selected | (splits.validation.selected & self.has_separate_validation)


_Corpora = tuple[TrainingCorpus, ...]


@dataclass(frozen=True, eq=False)
class ContaminationIndex:
    """An index that recognises the training text of a folder. It holds no text."""

    trained: TextHashes
    held_out: NDArray[np.uint64]
    holdout: float
    corpora: _Corpora
    """The folder's own corpora, and those of the tokenizer or model that it was made from."""
    keeps_near_duplicates: bool = False
    held_out_text: tuple[Corpus, ...] = ()
    """The passages of `held_out`, which only a new index has."""

    @classmethod
    def of(cls, trained: Corpus, splits: Splits) -> "ContaminationIndex":
        """Index `trained`, which is the train split or the sample of it that was used."""
        names = ["test"] if splits.has_separate_validation else ["test", "validation"]
        texts = tuple(map(splits.as_assigned, names))
        held_out = np.unique(np.concatenate([text.passage_hashes for text in texts]))
        hashes = TextHashes.of(trained)
        # A near-duplicate then stays out of metrics in whatever file it comes back.
        for split in splits.near_duplicates.values():
            hashes = hashes.union(replace(TextHashes.empty(), passages=split.passage_hashes))
        if trained.has_conversations:  # With --role, or in other commands, each turn is a passage.
            turns = (turn["content"].encode() for chunk in trained.chunks() for turn in chunk.turns)
            passages = np.fromiter(map(xxh3_64_intdigest, turns), np.uint64)
            hashes = hashes.union(replace(TextHashes.empty(), passages=passages))
        can_be_recut = trained.has_conversations or bool(trained.is_from_long_document.any())
        facts = splits.has_separate_validation, can_be_recut
        corpora = tuple(
            TrainingCorpus(source.fingerprint, splits.holdout, True, *facts)
            for source in trained.sources
        )
        return cls(hashes, held_out, splits.holdout, corpora, splits.keeps_near_duplicates, texts)

    @classmethod
    def load(cls, folder: Path) -> "ContaminationIndex | None":
        """Load the index of an output folder, or return None if subwordlab did not make it."""
        recorded = cls._from_provenance(folder)
        try:
            with np.load(folder / CONTAMINATION_FILE) as file:
                own = msgspec.to_builtins(recorded.corpora if recorded else ())
                corpora = msgspec.convert(indexed_corpora(file, own), _Corpora)
                trained = TextHashes(file["trained"], file["anchors"], file["lines"])
                keeps = bool(recorded and recorded.keeps_near_duplicates)
                return cls(trained, file["held_out"], float(file["holdout"]), corpora, keeps)
        except (FileNotFoundError, NotADirectoryError):
            if recorded is None and is_damaged(folder):
                raise _damage_error(folder / PROVENANCE_FILE) from None
            return recorded
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            raise _damage_error(folder / CONTAMINATION_FILE) from None

    @classmethod
    def _from_provenance(cls, folder: Path) -> "ContaminationIndex | None":
        if (provenance := read_provenance(folder)) is None or not provenance.sources:
            return None
        holdout = provenance.settings.get("holdout", 0)
        own = [{"fingerprint": s.fingerprint, "holdout": holdout} for s in provenance.sources]
        try:
            corpora = msgspec.convert(provenance.result.get(_PROVENANCE_KEY, own), _Corpora)
        except msgspec.ValidationError:
            return None
        corpora = tuple(replace(corpus, has_hashes=False) for corpus in corpora)
        if provenance.settings.get("validation"):
            corpora = tuple(replace(corpus, has_separate_validation=True) for corpus in corpora)
        keeps = bool(provenance.settings.get("keep_near_duplicates"))
        return cls(TextHashes.empty(), np.empty(0, np.uint64), holdout, corpora, keeps)

    def save(self, folder: Path) -> None:
        """Write the index into an output folder."""
        (folder / WORK_FOLDER).mkdir(exist_ok=True)
        np.savez(
            folder / CONTAMINATION_FILE,
            trained=self.trained.passages,
            anchors=self.trained.anchors,
            lines=self.trained.lines,
            held_out=self.held_out,
            holdout=self.holdout,
            corpora=msgspec.json.encode(self.corpora),
        )

    @property
    def provenance_result(self) -> dict[str, Any]:
        """What a folder's provenance must record, since a push leaves the hashes behind."""
        corpora = dict.fromkeys(replace(corpus, has_hashes=False) for corpus in self.corpora)
        return {_PROVENANCE_KEY: msgspec.to_builtins([*corpora])}

    @property
    def corpora_without_hashes(self) -> list[TrainingCorpus]:
        """The corpora that are recognised only while they are unchanged."""
        return [corpus for corpus in self.corpora if not corpus.has_hashes]

    def union(self, other: "ContaminationIndex | None") -> "ContaminationIndex":
        """Add the training text of `other`, as a model has also seen its tokenizer's."""
        if other is None:
            return self
        held_out = self.held_out
        for text in self.held_out_text:
            seen = text.where(other.contaminated_passages(text))
            held_out = held_out[~np.isin(held_out, seen.passage_hashes)]
        corpora = tuple(dict.fromkeys([*self.corpora, *other.corpora]))
        trained = self.trained.union(other.trained)
        return replace(self, trained=trained, held_out=held_out, corpora=corpora)

    def contaminated_passages(self, corpus: Corpus) -> Mask:
        """Return a mask of the passages that repeat training text, exactly or nearly."""
        # Our own held-out text shares lines and phrases with the train split, as fresh text would.
        contaminated = self.trained.find_in(corpus, np.isin(corpus.index["hash"], self.held_out))
        passage_counts = [source.passage_count for source in corpus.stored]
        for known in self.corpora_without_hashes:
            is_known = [source.fingerprint == known.fingerprint for source in corpus.sources]
            contaminated |= known.outside_held_out(corpus) & np.repeat(is_known, passage_counts)
        return contaminated

    def doubtful_passages(self, corpus: Corpus, *, allow_for_excerpts: bool = False) -> Mask:
        """Return a mask of the passages that may be from a changed corpus whose hashes are lost.

        A passage stays in its split when its corpus changes. A part of a long document is cut
        into other passages, so `allow_for_excerpts` doubts all if either corpus has a long one.
        """
        lost, masks = self.corpora_without_hashes, []
        for source in corpus.by_source():
            masks.append(doubtful := np.zeros_like(source.selected))
            if source.sources[0].fingerprint in [known.fingerprint for known in lost]:
                continue
            for known in lost:
                if known.holdout or allow_for_excerpts:
                    doubtful |= known.outside_held_out(source)
                if allow_for_excerpts:
                    doubtful |= source.is_from_long_document | known.has_long_documents
        return np.concatenate(masks)

    def holdout_of(self, corpus: Corpus) -> float | None:
        """Return the share that was held out of `corpus`, if it may be a training corpus."""
        fingerprints = {source.fingerprint for source in corpus.sources}
        holdouts = [c.holdout for c in self.corpora if c.fingerprint in fingerprints]
        if self.doubtful_passages(corpus).any():
            holdouts += [known.holdout for known in self.corpora_without_hashes]
        if self.has_held_out(corpus):
            holdouts.append(self.holdout)
        return min(filter(None, holdouts), default=None)

    def has_held_out(self, corpus: Corpus) -> bool:
        """Return whether most of the text that `corpus` would hold out was held out here."""
        splits = split_corpus(corpus, self.holdout)
        hashes = np.concatenate([splits.validation.passage_hashes, splits.test.passage_hashes])
        return bool(len(hashes) and np.isin(hashes, self.held_out).mean() > 0.5)


def _damage_error(file: Path) -> UserError:
    return UserError(
        f"{file} is damaged, so the training text is not known. Restore it or train again, or "
        "delete it to measure without leaving out training text."
    )
