"""Take what quotes a corpus, or names its files, out of the results that may be published."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import chain, count
from typing import Any, TypeVar

import msgspec

from tokenizer_training.parsing import parse_label
from tokenizer_training.store.provenance import Provenance

T = TypeVar("T")
LABELS_KEY = "labels"
"""The key of a provenance's result that lists the names which the user chose to publish."""
_UNLABELLED = "custom text"
_PUBLIC_NAME = re.compile(rf"(builtin|hf):.*|{_UNLABELLED}( \d+)?")
# These lists hold text of the corpus, or the names of its files.
_PRIVATE_LISTS = "findings", "useful_tokens", "unread_files", "skipped_terms", "changed_words"
# The `name` of a record under one of these keys is a corpus's.
_CORPUS_RECORDS = "sources", "corpus", "cuts", "mix", "domains", "languages"


def corpus_labels(*corpora: object) -> list[str]:
    """Return each name that was given as `LABEL=CORPUS`, or as the key of a mapping."""
    labels: list[str] = []
    for corpus in corpora:
        if isinstance(corpus, Mapping):
            labels += corpus
        elif isinstance(corpus, str) and (label := parse_label(corpus)[0]):
            labels.append(label)
    return labels


def redact(result: T, labels: Collection[str]) -> T:
    """Return a result without text of the corpus. A local corpus keeps only a name in `labels`."""
    aliases = {label: label for label in labels}
    unlabelled = chain([_UNLABELLED], (f"{_UNLABELLED} {number}" for number in count(2)))

    def alias(name: str) -> str:
        return name if _PUBLIC_NAME.fullmatch(name) else next(unlabelled)

    return rename_corpora(result, aliases, alias, _PRIVATE_LISTS)


def rename_corpora(
    result: T,
    names: dict[str, str],
    name_other: Callable[[str], str] = str,
    emptied: Collection[str] = (),
) -> T:
    """Return a result with new `names` for its corpora, and with some of its lists emptied."""

    def rename(name: str) -> str:
        if name not in names:
            pooled = name.split(" + ")
            names[name] = " + ".join(map(rename, pooled)) if pooled[1:] else name_other(name)
        return names[name]

    def visit(value: Any, key: str = "", parent: str = "") -> Any:
        if key in emptied:
            return []
        if isinstance(value, dict):
            return {name: visit(item, name, key) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [visit(item, key, parent) for item in value]
        is_corpus_name = key == "domain" or (key == "name" and parent in _CORPUS_RECORDS)
        return rename(value) if is_corpus_name and isinstance(value, str) else value

    return msgspec.convert(visit(msgspec.to_builtins(result)), type(result))


def public_provenance(provenance: Provenance) -> Provenance:
    """Return a provenance that may be published. One that lists no labels keeps no local name."""
    labels = provenance.result.get(LABELS_KEY, [])
    return redact(replace(provenance, result=provenance.result | {LABELS_KEY: labels}), labels)
