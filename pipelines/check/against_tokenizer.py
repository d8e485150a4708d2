"""Checks of what changed between two tokenizers: ids, encodings, decodings and settings."""

import json
from collections.abc import Iterator
from typing import Any

import regex
from rapidfuzz.distance import Levenshtein, Prefix

from pipelines.check.against_model import changed_model_settings, misplaced_rows
from pipelines.check.pair import Change, Encodings, Pair, Side
from pipelines.check.result import FAIL, PASS, WARN
from pipelines.check.subject import quote
from pipelines.models.auto_tokenizer import has_own_methods
from pipelines.models.files import read_model_config
from pipelines.reporting.text import format_percent
from tokenizer_training.editing.patterns import describe_new_rules, has_new_rules, is_widened
from tokenizer_training.editing.vocabulary import steps_without_guard
from tokenizer_training.formatting import join_all, join_names, pluralize
from tokenizer_training.runtimes.byte_level import has_tokens_without_merges

_ATTRIBUTES = (
    *("chat_template", "model_max_length", "padding_side", "truncation_side"),
    *("split_special_tokens", "clean_up_tokenization_spaces"),
)
# The same rules can be written in several ways, so the encodings decide whether these matter.
_STEPS = "normalizer", "pre_tokenizer", "decoder"
_MAX_SHOWN_CHARACTERS, _MAX_DECODED_TEXTS = 80, 500


def same_ids(pair: Pair) -> Iterator[Change]:
    """Find tokens that were added, removed or moved, and embeddings that did not follow."""
    old, new = pair.old, pair.new
    faults = [*misplaced_rows(pair)]
    if pair.old_ids is not None:
        listed = [(i, new_id) for new_id, i in enumerate(pair.old_ids) if i in old.tokens]
        if pair.kept != listed or pair.added:
            faults.append(Change(FAIL, "its ids are not those of id_map.json"))
        yield from (Change(PASS, f"{_tokens_were(len(pair.removed))} removed"), *faults)
        return
    # A model whose rows followed still works, though any ids that were stored do not.
    status = WARN if pair.models and not faults else FAIL
    if moved := [(before, after) for before, after in pair.kept if before != after]:
        before, after = moved[0]
        example = f"{quote(old.tokens[before])} had the id {before}, and has {after}."
        rows = " with their embeddings" if status == WARN else ""
        phrase = f"{pluralize(len(moved), 'token')} moved to other ids{rows}"
        yield Change(status, phrase, example, [after for _, after in moved])
    if pair.removed:
        removed = sorted(pair.removed, key=old.ids.__getitem__)
        example = f"They include {join_names(map(quote, removed))}."
        sizes = [len(model.embeddings[0]) for model in pair.models or () if model.embeddings]
        status = status if sizes and sizes[1] < sizes[0] else FAIL
        yield Change(status, f"{_tokens_were(len(pair.removed))} removed", example)
    if pair.added:
        ids = sorted(map(new.ids.__getitem__, pair.added))
        yield Change(PASS, f"{_tokens_were(len(ids))} added", token_ids=ids)
    yield from faults


def same_encoding(pair: Pair) -> Iterator[Change]:
    """Find text whose tokens differ, although no added or removed token accounts for that."""

    # What the post-processor puts around every text explains nothing.
    added = pair.added - {*pair.new.to_tokens(pair.new.encode([""])[0])}

    keeps_marks, changes_rules = is_widened(*pair.backends), has_new_rules(*pair.backends)

    def is_explained(row: Encodings) -> bool:
        old, new = pair.old.to_tokens(row.old), pair.new.to_tokens(row.new)
        if added & {*new} or pair.removed & {*old}:
            return True
        # Text that spells a special token may be cut in other places, so that it stays text.
        spelled = {*pair.old.subject.tokenizer.find_special_tokens(row.text)}
        if spelled and not spelled & {*old, *new}:
            return True
        # Unigram breaks a tie, as between - -- and -- -, by digits that saving may change.
        if pair.old.subject.tokenizer.algorithm == "unigram" and sorted(old) == sorted(new):
            return True
        if keeps_marks and regex.search(r"[\p{M}\u200c\u200d]", row.text):
            return True
        # New rules start from those of tokenizer.json, which the old class may not have followed.
        stored = pair.old.subject.tokenizer.backend
        return changes_rules and stored.encode(row.text).ids == row.new

    differing = [row for row in pair.encodings if not pair.has_same_tokens(row)]
    if faults := [row for row in differing if not is_explained(row)]:
        phrase = f"{_share(pair.corpus, faults)} encodes differently, without a new token"
        yield Change(FAIL, phrase, _show_encodings(pair, faults))
    elif differing:
        phrase = f"{_share(pair.corpus, differing)} encodes differently, as its vocabulary implies"
        yield Change(PASS, phrase, _show_encodings(pair, differing), is_consequence=True)


def same_decoding(pair: Pair) -> Iterator[Change]:
    """Find tokens that decode to other text, and text that a round trip now damages more."""
    old, new, new_ids = pair.old.auto, pair.new.auto, dict(pair.kept)
    faults: dict[str, tuple[Encodings, str]] = {}
    # Without bytes to fall back on, a removed character can only become the unknown token.
    base, lost = pair.old.subject.tokenizer, list[Encodings]()
    may_lose = pair.removed and not (base.is_byte_level or base.fallback_bytes)
    unknown_id = new_ids.get(-1 if base.unknown_id is None else base.unknown_id)
    step = 1 + len(pair.corpus) // _MAX_DECODED_TEXTS
    tried = pair.corpus[::step]
    for row in (*tried, *pair.encodings[len(pair.corpus) :]):
        ids = [new_ids[token_id] for token_id in row.old if token_id in new_ids]
        if may_lose and unknown_id in row.new and len(ids) < len(row.old):
            lost.append(row)
            continue
        for skips in (False, True):
            before = old.decode(row.old, skip_special_tokens=skips)
            after = (
                new.decode(ids, skip_special_tokens=skips) if len(ids) == len(row.old) else before
            )
            if after == before and ids != row.new and old.unk_token_id not in row.old:
                # New tokens may bring back text that was lost, which is no fault.
                again = new.decode(row.new, skip_special_tokens=skips)
                distances = [Levenshtein.distance(row.text, text) for text in (before, again)]
                after = again if distances[1] > distances[0] else before
            if after != before:
                start = max(0, Prefix.similarity(before, after) - 10)
                faults[row.text] = row, f"{quote(before[start:])} is now {quote(after[start:])}."
    if faults:
        rows, examples = zip(*faults.values(), strict=True)
        yield Change(FAIL, f"{_share(tried, [*rows])} decodes differently", examples[0])
    if lost:
        phrase = f"{_share(tried, lost)} has removed tokens that are now unknown"
        yield Change(PASS if pair.old_ids else WARN, phrase, _show_encodings(pair, lost))


def same_settings(pair: Pair) -> Iterator[Change]:
    """Find changes to the rules, the special tokens, the template, and a model's settings."""
    has_folders = bool(pair.old.subject.folder and pair.new.subject.folder)
    old, new = (_settings(side, pair, has_folders) for side in (pair.old, pair.new))
    old_tokenizer = pair.old.subject.tokenizer
    for name in (name for name in {**old, **new} if old.get(name) != new.get(name)):
        before, after = old.get(name), new.get(name)
        if name == "pad_token" and after and before in (None, old.get("eos_token")):
            yield Change(PASS, f"it now pads with {after}")
        elif name == "eos_token" and before is None:
            yield Change(PASS, f"it now names {after} as its EOS token")
        elif name == "pre_tokenizer" and (rules := describe_new_rules(*pair.backends)):
            yield Change(PASS, f"its pattern now {join_all(rules, 'and')}")
        elif name == "ignore_merges" and after and not has_tokens_without_merges(old_tokenizer):
            yield Change(PASS, "a word that is a token now needs no merges")
        elif name == "model_max_length" and after == _embedding_limit(pair.old):
            continue  # sentence-transformers saves its own limit there.
        elif not (name in _STEPS and has_new_rules(*pair.backends)):
            yield changed(WARN if name in _STEPS else FAIL, f"its {name}", before, after)
    had = old_tokenizer.saved_settings
    for name, value in pair.new.subject.tokenizer.saved_settings.items():
        if value != had.get(name):
            status = FAIL if name == "dropout" else WARN
            yield changed(status, f"the {name} in tokenizer.json", had.get(name), value)
    for subject, before, after, status in changed_model_settings(pair):
        yield changed(status, subject, before, after)


def _embedding_limit(side: Side) -> object:
    return read_model_config(side.subject.folder, "sentence_bert_config.json").get("max_seq_length")


def changed(status: str, subject: str, before: object, after: object) -> Change:
    """Describe a setting that has another value, from where the two begin to differ."""
    texts = [json.dumps(value, ensure_ascii=False, default=str) for value in (before, after)]
    start = max(0, Prefix.similarity(*texts) - _MAX_SHOWN_CHARACTERS // 2)
    old, new = ("…" * bool(start) + text[start:][:_MAX_SHOWN_CHARACTERS] for text in texts)
    return Change(status, f"{subject} changed", f"It was {old}, and is {new}.")


def _settings(side: Side, pair: Pair, with_config: bool) -> dict[str, Any]:
    """Return all that a tokenizer does besides having its tokens."""
    auto, other = side.auto, pair.added | pair.removed
    content = json.loads(auto.backend_tokenizer.to_str())
    model, framed = content["model"], auto("", "", return_token_type_ids=True)
    merges = [
        merge for merge in model.get("merges", ()) if not other & {*merge, _join(merge, model)}
    ]
    old_added = {token.content for token in pair.old.auto.added_tokens_decoder.values()}
    ignores_merges = model.pop("ignore_merges", False)
    if model.get("unk_id") is not None:
        model["unk_id"] = side.to_tokens([model["unk_id"]])
    pieces, unscored = model["vocab"] if model["type"] == "Unigram" else [], other | old_added
    settings = {
        **{step: content[step] for step in _STEPS},
        "pre_tokenizer": steps_without_guard(content["pre_tokenizer"]),
        "post_processor": [side.to_tokens(auto("").input_ids), side.to_tokens(framed.input_ids)],
        "token types": framed.token_type_ids,
        "model": {key: model[key] or None for key in model if key not in ("vocab", "merges")},
        "merges": merges,
        "ignore_merges": ignores_merges,
        "scores": {token: round(score, 6) for token, score in pieces if token not in unscored},
        "added tokens": {
            token["content"]: token | {"id": None}
            for token in content["added_tokens"]
            if token["content"] in old_added - other
        },
    }
    if with_config:
        settings["class"] = type(auto).__name__ if has_own_methods(auto) else None
        settings["inputs"] = [*auto("")]
        settings |= auto.special_tokens_map
        settings |= {name: getattr(auto, name) for name in _ATTRIBUTES}
    return settings


def _join(merge: list[str], model: dict[str, Any]) -> str:
    return merge[0] + merge[1].removeprefix(model.get("continuing_subword_prefix") or "")


def _tokens_were(count: int) -> str:
    return f"{pluralize(count, 'token')} {'was' if count == 1 else 'were'}"


def _share(corpus: list[Encodings], rows: list[Encodings]) -> str:
    texts = {row.text for row in rows}
    if size := sum(len(row.text) for row in corpus if row.text in texts):
        return f"{format_percent(size / sum(len(row.text) for row in corpus))} of the text"
    return "some unusual text"


def _show_encodings(pair: Pair, rows: list[Encodings]) -> str:
    row = min(rows, key=lambda row: (len(row.old) < 4, len(row.text)))
    old, new = pair.old.to_tokens(row.old), pair.new.to_tokens(row.new)
    start, readable = Prefix.similarity(old, new), pair.old.subject.tokenizer.readable
    before, after = (
        " ".join(quote(readable(t)) for t in each[start:][:4]) or "nothing" for each in (old, new)
    )
    return f"In {quote(row.text)}, {before} becomes {after}."
