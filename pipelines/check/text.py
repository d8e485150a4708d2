"""Checks for text that a tokenizer loses, cuts badly, or spends many tokens on."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import regex
from rapidfuzz.distance import Prefix

from pipelines.check.result import FAIL, WARN, Finding, passed, skipped
from pipelines.check.subject import Subject, is_encoding_error, quote
from pipelines.reporting.text import format_percent
from tokenizer_training.analysis.scripts import script_of
from tokenizer_training.analysis.varied_text import EXAMPLES
from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.editing.patterns import cut_at_marks, keeping_marks, words_with_marks
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.training.profiles import MARKS, has_many_digits

# These characters have every byte that UTF-8 uses, in its first place or in a later one.
_CODES = *range(0xC0), *range(0xC0, 0x800, 0x40), *range(0x800, 0xD800, 0x800), 0xE000, 0xF000
_EVERY_BYTE = [f"a{chr(code)}b" for code in (*_CODES, 0x10000, *range(0x40000, 0x110000, 0x40000))]
_NUMBERS = range(1000, 10_000, 7)
_MIN_SCRIPT_SHARE, _MIN_BYTES_PER_TOKEN = 0.01, 2
_LOSSLESS = "`train-tokenizers` makes lossless tokenizers. With this one, keep the original text."


def round_trip(subject: Subject) -> Finding:
    """Find text that decodes to something other than itself."""
    examples = {name: (EXAMPLES[name], e.decoded) for name, e in subject.encoded_examples.items()}
    changed = {name: pair for name, pair in examples.items() if pair[0] != pair[1]}
    in_corpus = [(text, e.decoded) for text, e in subject.encoded_texts if not e.is_exact]
    encodings = subject.tokenizer.encode_chunks([Chunk(t, True, True, False) for t in _EVERY_BYTE])
    rare = [(t, e.decoded) for t, e in zip(_EVERY_BYTE, encodings, strict=True) if not e.is_exact]
    changed |= {"rare characters": rare[0]} if rare else {}
    pairs = [*in_corpus, *changed.values(), *rare]
    # A text in another of Unicode's normal forms looks the same, and means the same.
    is_lost = any(_nfc(text) != _nfc(decoded) for text, decoded in pairs)
    if not is_lost and (garbled := _find_garbled_added_tokens(subject)):
        return garbled
    if not pairs:
        corpus = ", and so does the corpus" if subject.texts else ""
        kinds = f"All {len(EXAMPLES)} kinds of text, every byte and every added token"
        return passed(f"{kinds} decode back exactly{corpus}.")
    sentences = []
    if in_corpus:
        share = format_percent(len(in_corpus) / len(subject.texts))
        sentences.append(f"Decoding changes {share} of the corpus's passages.")
    if changed:
        start = "Of the examples, it" if in_corpus else "Decoding"
        sentences.append(f"{start} changes {join_names(changed, len(changed))}.")
    backend = subject.tokenizer.backend
    fix = _LOSSLESS if backend.decoder else "Give it a decoder: it has none."
    missing = sum(backend.token_to_id(byte) is None for byte in BYTE_ALPHABET)
    if is_lost and missing and subject.tokenizer.is_byte_level:
        sentences.append(f"It has no token for {missing} of the 256 bytes.")
        fix = "`extend` adds the bytes that your text needs. Until then, keep the original text."
    return Finding(
        status=_loss_status(subject) if is_lost else WARN,
        message=" ".join(sentences),
        example=describe_change(*pairs[0]),
        fix=fix,
    )


def _find_garbled_added_tokens(subject: Subject) -> Finding | None:
    tokenizer, added = subject.tokenizer, subject.tokenizer.backend.get_added_tokens_decoder()
    ids = sorted(added.keys() - tokenizer.fallback_bytes.keys())
    decoded = dict(zip(ids, tokenizer.decode([[token_id] for token_id in ids]), strict=True))
    # A decoder may turn ▁ into a space, and drop the one at the start of a text.
    visible = partial(regex.sub, r"[\s▁]", "")
    if not (garbled := [i for i in ids if visible(decoded[i]) != visible(added[i].content)]):
        return None
    return Finding(
        status=_loss_status(subject),
        message=f"Decoding changes {pluralize(len(garbled), 'added token')}.",
        example=describe_change(added[garbled[0]].content, decoded[garbled[0]]),
        fix="Remove them from added_tokens in tokenizer.json. `extend` adds words that decode.",
        token_ids=garbled,
    )


def unknown_tokens(subject: Subject) -> Finding:
    """Find characters that become the unknown token."""
    if (unknown_id := subject.tokenizer.unknown_id) is None:
        return _find_text_that_raises(subject) or passed("It has no unknown token.")

    def unknown_text(text: str, ids: Iterable[int], spans: list[tuple[int, int]]) -> list[str]:
        return [text[a:b] for i, (a, b) in zip(ids, spans, strict=True) if i == unknown_id]

    by_example = {
        name: found
        for name, encoded in subject.encoded_examples.items()
        if (found := unknown_text(EXAMPLES[name], encoded.ids, encoded.spans))
    }
    in_corpus = [u for text, e in subject.encoded_texts for u in unknown_text(text, e.ids, e.spans)]
    if not (by_example or in_corpus):
        return passed("No text that was tried becomes the unknown token.")
    sentences, token = [], subject.tokenizer.token_text(unknown_id)
    if in_corpus:
        share = format_percent(sum(map(len, in_corpus)) / sum(map(len, subject.texts)))
        scripts = Counter(script_of(c) or "symbols" for c in "".join(in_corpus)).most_common()
        kinds = join_names(script for script, _ in scripts)
        sentences.append(
            f"{share} of the corpus's characters become {token}, most of them {kinds}."
        )
    if by_example:
        sentences.append(f"It gives {token} for {join_names(by_example, len(by_example))}.")
    return Finding(
        status=_loss_status(subject),
        message=" ".join(sentences),
        example=f"{quote((in_corpus or next(iter(by_example.values())))[0])} becomes {token}.",
        fix="`extend` adds tokens for your text, and `train-tokenizers` needs no unknown token.",
        token_ids=[unknown_id],
    )


def _find_text_that_raises(subject: Subject) -> Finding | None:
    for character in sorted({*"".join([*EXAMPLES.values(), *subject.texts])}):
        try:
            subject.tokenizer.encode([character])
        except Exception as error:
            if not is_encoding_error(error):
                raise
            return Finding(
                status=FAIL,
                message="It raises an error on text that its vocabulary cannot spell.",
                example=f"{quote(character)} gives: {error}.",
                fix="In tokenizer.json, give the model an unknown token that its vocabulary has.",
            )
    return None


def combining_marks(subject: Subject) -> Finding:
    """Find letters that the pre-tokenizer cuts from their marks, so no token can join them."""
    tokenizer, texts = subject.tokenizer, subject.texts or list(EXAMPLES.values())
    if not (words := words_with_marks(texts)):
        return skipped("The corpus has no combining marks.")
    if not (cut := cut_at_marks(tokenizer, words)):
        return passed("The pre-tokenizer keeps letters with their marks.")
    scripts = Counter(script_of(word[0]) or "other" for word in cut).most_common()
    word = next(word for word in cut if script_of(word[0]) in (scripts[0][0], None))
    return Finding(
        status=WARN,
        message="The pre-tokenizer cuts letters from their combining marks in "
        f"{join_names((script for script, _ in scripts), 6)} text.",
        example=f"{word} is cut into {len(tokenizer.pre_tokenize(word))} pieces before any merge.",
        fix="`extend` or `train-tokenizers` on such text keeps the marks with their letters."
        if keeping_marks(tokenizer, cut) is not None
        else "`extend` cannot widen this pre-tokenizer. A new one from `train-tokenizers` keeps "
        "the marks, but needs a new model.",
    )


def numbers(subject: Subject) -> Finding:
    """Find out whether numbers of the same length are cut in the same places."""
    if subject.texts and not has_many_digits(subject.texts):
        return skipped("The corpus has few numbers.")
    tokenizer, by_shape = subject.tokenizer, dict[tuple[int, ...], list[list[str]]]()
    for ids in tokenizer.encode([f"at {number}" for number in _NUMBERS]):
        pieces = regex.findall(r"\d+", " ".join(map(_digits, map(tokenizer.token_text, ids))))
        by_shape.setdefault(tuple(map(len, pieces)), []).append(pieces)
    if len(by_shape) == 1:
        return passed("Numbers of four digits are all cut in the same places.")
    common = sorted(by_shape.values(), key=len, reverse=True)
    examples = join_names("|".join(group[0]) for group in common[:3] if group[0])
    return Finding(
        status=WARN,
        message=f"Numbers of four digits are cut in {len(by_shape)} different ways.",
        example=f"They include {examples}.",
        fix="Train with --digits single or --digits groups."
        if subject.is_ours
        else "A model that was trained with it depends on these cuts, so leave them. Only a new "
        "tokenizer, for a new model, can cut numbers otherwise.",
    )


def script_costs(subject: Subject) -> Finding:
    """Find the corpus's scripts that need more than a token for each character."""
    if not subject.texts:
        return skipped("This needs a corpus.")
    tokens, characters, sizes = Counter[str](), Counter[str](), Counter[str]()
    tokens.update(_token_scripts(subject))
    for character, count in Counter("".join(subject.texts)).items():
        if script := script_of(character):
            characters[script] += count
            sizes[script] += count * len(character.encode())
    costs = {
        script: tokens[script] / count
        for script, count in characters.items()
        if count >= _MIN_SCRIPT_SHARE * characters.total()
    }
    if not (dearest := sorted(costs, key=costs.__getitem__, reverse=True)):
        return skipped("The corpus has no letters.")
    listing = join_names((f"{costs[script]:.2f} for {script}" for script in dearest), 5)
    message = f"Tokens per letter are {listing}."
    costly = [s for s in dearest if costs[s] > 1 and sizes[s] < _MIN_BYTES_PER_TOKEN * tokens[s]]
    if not costly:
        return passed(message)
    word = next(
        match[0]
        for text in subject.texts
        for match in regex.finditer(rf"[\p{{L}}{MARKS}]{{1,12}}", text)
        if script_of(match[0][0]) in costly
    )
    return Finding(
        status=WARN,
        message=f"It spells {join_names(costly, 5)} mostly in bytes. {message}",
        example=f"{word} takes {len(subject.tokenizer.encode([word])[0])} tokens.",
        fix="`extend` adds tokens for that text."
        + (" In training, raise its share with --mix." if subject.is_ours else ""),
    )


def _token_scripts(subject: Subject) -> Iterator[str]:
    for text, encoded in subject.encoded_texts:
        for start, end in encoded.spans:
            yield from islice(filter(None, map(script_of, text[start:end])), 1)


def _loss_status(subject: Subject) -> str:
    """Only warn a user who chose the classic style, and so accepted that it loses text."""
    return WARN if subject.tokenizer.is_lossy_by_design else FAIL


def describe_change(text: str, decoded: str) -> str:
    """Quote a text and what it decodes to, from just before their first difference."""
    start = max(0, Prefix.similarity(text, decoded) - 12)
    before, after = (quote(each[start : start + 30]) for each in (text, decoded))
    if _nfc(before) == _nfc(after):  # The two would look alike.
        before, after = (ascii(each[start : start + 16]) for each in (text, decoded))
    return f"{before} comes back as {after}."


def _digits(token: str) -> str:
    return regex.sub(r"<[0-9a-f]{2}>|\D", "", token)


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
