"""Write new tokens, or new ids, into a tokenizer's vocabulary."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from tokenizer_training.loading.copies import implied_roles
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.algorithms.base import PAD
from tokenizer_training.training.algorithms.word_counts import WordsByFrequency

# A new Unigram piece is this much likelier, in nats for each token that it saves, than the pieces
# that it joins. It then wins where they stood, and hardly moves the cuts of other text.
_UNIGRAM_BONUS = 0.5
_UNUSABLE_SCORE = -1e4
_COMPARED_CHARACTERS = 4
_GUARD = "(?#special tokens)"  # A comment, by which the pattern is known again.


@dataclass(frozen=True)
class NewToken:
    """A token that could be added, as the vocabulary would store it."""

    text: str
    count: float
    """How often it occurs in the training text, even inside longer tokens."""
    parts: tuple[str, ...]
    """The tokens that it joins. Each is the base's, or a character that the base lacks."""
    merge: tuple[str, str] | None = None
    """The pair that makes it, or None if it is a character."""


def add_to_vocabulary(base: HFTokenizer, tokens: Sequence[NewToken]) -> HFTokenizer:
    """Return a copy of `base` in which `tokens` take the ids after its last one."""
    config = msgspec.json.decode(base.backend.to_str())
    model = config["model"]
    # An added token outside the model's vocabulary is numbered after it, so it would move.
    inside = base.backend.get_vocab_size(with_added_tokens=False)
    if base.algorithm == "unigram":
        outside = [base.backend.id_to_token(i) for i in range(inside, base.vocab_size)]
        model["vocab"] += _unigram_pieces(dict(model["vocab"]), outside, tokens)
    else:
        model["vocab"] |= {token["content"]: token["id"] for token in config["added_tokens"]}
        model["vocab"] |= {token.text: i for i, token in enumerate(tokens, base.vocab_size)}
    if base.algorithm == "bpe":
        model["merges"] += [token.merge for token in tokens if token.merge]
    backend = Tokenizer.from_buffer(msgspec.json.encode(config))
    extended = replace(base, backend=backend, vocab_size=base.vocab_size + len(tokens))
    if base.split_special_tokens:
        _keep_from_forging(extended, base)
    return extended


def with_new_ids(config: dict[str, Any], ids: Mapping[str, int]) -> dict[str, Any]:
    """Return a `tokenizer.json` whose added tokens, post-processor and padding have these ids."""

    def change(value: Any) -> Any:
        match value:
            case {"content": str(token), "id": int()}:
                return value | {"id": ids[token]}
            case {"pad_token": str(token), "pad_id": int(old)}:
                return value | {"pad_id": ids.get(token, old)}
            case {"tokens": list(tokens), "ids": list(old)}:
                return value | {"ids": [*map(ids.get, tokens, old)]}
            case [str(token), int(old)]:
                return [token, ids.get(token, old)]
            case dict():
                return {key: change(item) for key, item in value.items()}
            case list():
                return [*map(change, value)]
        return value

    return config | {
        key: change(config[key])
        for key in ("added_tokens", "post_processor", "padding")
        if key in config
    }


def _keep_from_forging(extended: HFTokenizer, base: HFTokenizer) -> None:
    """Cut text that spells a special token, if the model now has that and would take it whole."""
    backend = extended.backend
    forged = [
        token
        for token in dict.fromkeys([*base.special_tokens, PAD])
        if base.backend.model.token_to_id(token) is None
        and backend.token_to_id(token) in extended.encode([token])[0]
    ]
    if forged and backend.pre_tokenizer:
        cuts = "|".join(f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in forged)
        guard = pre_tokenizers.Split(Regex(_GUARD + cuts), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([guard, backend.pre_tokenizer])


def steps_without_guard(pre_tokenizer: dict[str, Any] | None) -> list[dict[str, Any]]:
    """List the steps in a pre-tokenizer's JSON, apart from those that keep text from forging."""
    if not pre_tokenizer or pre_tokenizer.get("pattern", {}).get("Regex", "").startswith(_GUARD):
        return []
    if pre_tokenizer["type"] != "Sequence":
        return [pre_tokenizer]
    return [step for inner in pre_tokenizer["pretokenizers"] for step in steps_without_guard(inner)]


def needs_pad_token(tokenizer: HFTokenizer) -> bool:
    """Return whether it has no pad token but EOS, and another would change no rendered chat."""
    roles = implied_roles(tokenizer)
    is_in_template = "pad_token" in str(tokenizer.chat_template)
    return roles.get("pad") in (None, roles.get("eos")) and not is_in_template


def add_pad_token(extended: HFTokenizer) -> HFTokenizer:
    """Return a copy that pads with `<|pad|>`, which takes the next id unless it has one."""
    # Outside the model's vocabulary, its id would be wrong after a gap. Unigram has no gaps.
    is_inside = extended.algorithm != "unigram" and extended.backend.token_to_id(PAD) is None
    padded = add_to_vocabulary(extended, [NewToken(PAD, 0, ())] if is_inside else [])
    padded.backend.add_special_tokens([PAD])
    size = max(padded.vocab_size, padded.backend.get_vocab_size())
    return replace(padded, roles=implied_roles(extended) | {"pad": PAD}, vocab_size=size)


def only_for_words(base: HFTokenizer, words: WordsByFrequency) -> HFTokenizer:
    """Return a Unigram without the pieces that occur in none of the words, so its ids differ.

    A multilingual one has hundreds of thousands, and takes seconds to copy.
    """
    if base.algorithm != "unigram":
        return base
    model = msgspec.json.decode(base.backend.model.__getstate__())
    # A longer piece is kept if its start occurs, which bounds the size of this set.
    starts = {
        word[start : start + length]
        for word, _ in words
        for length in range(1, _COMPARED_CHARACTERS + 1)
        for start in range(len(word) - length + 1)
    }
    unknown = "\0", min(score for _, score in model["vocab"])
    pieces = [(p, score) for p, score in model["vocab"] if p[:_COMPARED_CHARACTERS] in starts]
    backend = Tokenizer(models.Unigram([unknown, *pieces], 0))
    return HFTokenizer.wrap(base.name, backend, {})


def _unigram_pieces(
    scores: dict[str, float], added_tokens: Sequence[str | None], tokens: Sequence[NewToken]
) -> list[tuple[Any, float]]:
    rarest = min(scores.values())

    def score(token: NewToken) -> float:
        joined = sum(scores.get(part, rarest) for part in token.parts)
        return joined + _UNIGRAM_BONUS * (len(token.parts) - 1)

    return [
        *((token, _UNUSABLE_SCORE) for token in added_tokens),
        *((token.text, score(token)) for token in tokens),
    ]
