"""Remove tokens from a tokenizer. The others keep their order, and text of those keeps its cuts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from tokenizer_training.analysis.scripts import CharacterCounts, script_of
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.usage import Counts, UsagePredictor, count_tokens
from tokenizer_training.editing.vocabulary import with_new_ids
from tokenizer_training.loading.hugging_face import HFTokenizer

_MIN_SCRIPT_SHARE, _MAX_SYMBOL_SHARE = 0.01, 0.1


@dataclass(frozen=True)
class Trimming:
    """A tokenizer with some of its base's tokens."""

    tokenizer: HFTokenizer
    old_ids: list[int]
    """Each id's id in the base."""


class Trimmer:
    """A base's vocabulary, and what some corpora need of it."""

    def __init__(self, base: HFTokenizer, corpora: Sequence[Corpus], pinned: Collection[int]):
        """Count the corpora's tokens. The `pinned` ids stay, even if they have no token."""
        self.base, self._pinned = base, pinned
        self._config = msgspec.json.decode(base.backend.to_str())
        self._model = self._config["model"]
        self._tokens = [base.backend.id_to_token(i) or "" for i in range(base.vocab_size)]
        self._halves = [[count_tokens(base, half) for half in c.divided(2)] for c in corpora]

    @cached_property
    def required(self) -> list[int]:
        """The ids that must stay: special ones, bytes, the corpora's alphabets, and their parts."""
        base = self.base
        ids = {*self._pinned, *base.backend.get_added_tokens_decoder(), *base.fallback_bytes}
        ids.update(*base.added_around_text, self._needed_characters())
        ids.update([] if base.unknown_id is None else [base.unknown_id])
        waiting = [*ids]
        while waiting:
            waiting += (parts := {*self._parts.get(waiting.pop(), ())} - ids)
            ids |= parts
        return sorted(ids)

    def expected_uses(self, embeddings: NDArray[np.float32] | None) -> Counts:
        """Return each token's share of future text, in the corpus that needs it most.

        A BPE's token also counts where it is merged into a longer one.
        """
        scores = -np.arange(len(self._tokens), dtype=float)  # Trainers list common tokens first.
        if self.base.algorithm == "unigram":
            pieces = self._model["vocab"]
            scores[: len(pieces)] = [score for _, score in pieces]
        predictor = UsagePredictor(self._tokens, scores, embeddings)
        counts = [predictor.expected_counts(*halves) for halves in self._halves]
        uses: Counts = np.max([each / max(each.sum(), 1) for each in counts], axis=0)
        for token_id in sorted(self._parts, key=lambda i: -len(self._spell(i))):
            for part in self._parts[token_id]:
                uses[part] += uses[token_id]
        return uses

    def trim(self, uses: Counts, size: int) -> Trimming:
        """Keep the required tokens, the symbols if there is room, and then the most used."""
        first = {*self.required}
        with_symbols = first | {i for i, c in self._lost_if_removed.items() if not script_of(c)}
        if len(with_symbols) <= min(size, len(first) + _MAX_SYMBOL_SHARE * size):
            first = with_symbols
        # A token's parts are used at least as much and are shorter, so they come before it.
        order = np.lexsort((self._lengths, -uses))
        order = order[~np.isin(order, [*first]) & (self._lengths[order] > 0)]
        old_ids = sorted([*first, *order[: size - len(first)].tolist()])
        known = [old for old in old_ids if old < len(self._tokens)]
        ids = {self._tokens[old]: new for new, old in enumerate(known) if self._tokens[old]}
        unknown = None if self.base.unknown_id is None else old_ids.index(self.base.unknown_id)
        model = {**self._model}
        if self.base.algorithm == "unigram":
            model["vocab"] = [model["vocab"][old] for old in known if old < len(model["vocab"])]
            model["unk_id"] = unknown
        else:
            model["vocab"] = {token: ids[token] for token in model["vocab"] if token in ids}
        if self.base.algorithm == "bpe":
            model["merges"] = [m for m in model["merges"] if ids.keys() >= {*m, self._join(*m)}]
        config = with_new_ids(self._config | {"model": model}, ids)
        backend = Tokenizer.from_buffer(msgspec.json.encode(config))
        tokenizer = replace(self.base, backend=backend, vocab_size=len(known), unknown_id=unknown)
        return Trimming(tokenizer, old_ids)

    def lost_scripts(self, trimming: Trimming) -> list[str]:
        """List the scripts of which characters become the unknown token, by how many do."""
        kept = {*trimming.old_ids}
        lost = {character for i, character in self._lost_if_removed.items() if i not in kept}
        counts = Counter(script_of(character) or "symbols" for character in sorted(lost))
        return [script for script, _ in counts.most_common()]

    def _needed_characters(self) -> Iterator[int]:
        base, seen, scripts = self.base, set[str](), set[str | None]()
        for halves in self._halves:
            used = "".join(map(self._spell, np.flatnonzero(sum(halves)).tolist()))
            (counts := CharacterCounts()).add(used)
            scripts |= {
                s for s, share in counts.script_shares().items() if share > _MIN_SCRIPT_SHARE
            }
            seen.update(used)
        for token_id, character in self._characters.items():
            if base.is_byte_level or character.isascii() or character == "▁":
                yield token_id
            elif base.fallback_bytes:
                continue
            # Without an unknown token, a character would vanish without a trace.
            elif base.unknown_id is None or character in seen or script_of(character) in scripts:
                yield token_id

    @property
    def _lost_if_removed(self) -> dict[int, str]:
        return {} if self.base.fallback_bytes else self._characters

    @cached_property
    def _characters(self) -> dict[int, str]:
        return {i: self._spell(i) for i in np.flatnonzero(self._lengths == 1).tolist()}

    @cached_property
    def _lengths(self) -> NDArray[np.int64]:
        return np.array([len(self._spell(i)) for i in range(len(self._tokens))])

    def _spell(self, token_id: int) -> str:
        """Return a token without the marks for a word's inside and its end."""
        token = self._tokens[token_id]
        token = token.removeprefix(self._model.get("continuing_subword_prefix") or "") or token
        return token.removesuffix(self._model.get("end_of_word_suffix") or "") or token

    def _join(self, left: str, right: str) -> str:
        return left + right.removeprefix(self._model.get("continuing_subword_prefix") or "")

    @cached_property
    def _parts(self) -> dict[int, list[int]]:
        """The tokens from which a BPE makes each token."""
        merges: list[Any] = self._model.get("merges", [])
        ranks = {(left, right): rank for rank, (left, right) in enumerate(merges)}
        by_token = defaultdict[str, list[str]](list)
        for pair in ranks:
            by_token[self._join(*pair)] += pair
        # A converted vocabulary lists every way to cut a token, and only one is ever taken.
        if self.base.merges:  # One that marks the edges of words gives none, and keeps every way.
            several = [token for token, parts in by_token.items() if len(parts) > 2]
            by_token |= {token: last for token in several if (last := _last_merge(token, ranks))}
        ids = self._model["vocab"]
        return {ids[token]: [ids[part] for part in parts] for token, parts in by_token.items()}


def _last_merge(token: str, ranks: dict[tuple[str, str], int]) -> list[str]:
    """Run BPE on a token's own text, and return the last two pieces, if it gets that far."""
    pieces = [*token]
    while pieces[2:]:
        found = [(ranks[pair], at) for at, pair in enumerate(pairwise(pieces)) if pair in ranks]
        if not found:
            return []
        _, at = min(found)
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return pieces if (pieces[0], pieces[1]) in ranks else []
