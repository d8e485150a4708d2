"""Finds a file's encoding, or says that it cannot be sure."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import chardet
import regex

from tokenizer_training.errors import UserError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROLS = bytes({*range(32), 127} - {*b"\t\n\v\f\r\b\x1a\x1b"})
# Bytes beyond ASCII with some of the line around them. Long runs of ASCII would only blur the
# guess.
_TELLING = re.compile(rb"(?:[\x80-\xff][^\n\r\x80-\xff]{0,60})+")
_ENOUGH_TELLING_BYTES = 12
_EVIDENCE_BYTES = 50_000
# What other encodings look like when read as cp1252: runs of accents, a symbol or a capital
# inside a word, or a letter that the big Western languages do not use.
_NOT_WESTERN = regex.compile(
    r"[À-ÿ]{3}|[^\0-\x7f’“”…—]{4}|\p{Ll}[À-Þ]|\p{L}[^\0-\x7f\p{L}’‘“”…–—´·\xa0]\p{L}"
    r"|(?<!\p{L})(?:[À-ÿ--[×÷]]{2}|[À-ÿ--[×÷àéèôóåøÀÉÈÅØ]])(?!\p{L})"
    r"|[ÿÐðÝýÞþŠšŽžŸˆ˜ƒ‡‰‹›¤¦¨¬¯¸]",
    regex.V1,
)
_NOT_TEXT = regex.compile(r"[\p{C}--[\t\n\r\f\p{Cf}]]", regex.V1)
_EVERYDAY_CJK = "gb2312", "big5", "shift_jis", "euc_kr"


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a byte order mark declares."""
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)


def unmarked_utf16(start: bytes) -> str | None:
    """UTF-16 without a mark. Read as anything else, it would pass for text full of NULs."""
    if b"\0" not in start and _utf8_fault([start]) is None and not _is_noisy(start):
        return None
    shares = {}
    for name in ("utf-16-le", "utf-16-be"):
        try:
            text = codecs.getincrementaldecoder(name)().decode(start[:4000])
        except UnicodeDecodeError:
            continue
        if text and not _NOT_TEXT.search(text):
            alphabetic = sum(character < "\u1400" for character in text) / len(text)
            everyday = max(len(text.encode(c, "ignore").decode(c)) for c in _EVERYDAY_CJK)
            # Any two bytes are likely to be some ideograph, so those count only beside a line end.
            shares[name] = max(
                alphabetic,
                everyday / len(text) if len(text) > 8 and regex.search(r"[\0-\xff]", text) else 0,
            )
    best = max(shares, key=shares.__getitem__, default=None)
    return best if best and shares[best] > 0.85 else None


def is_binary(start: bytes) -> bool:
    if marked_encoding(start) or unmarked_utf16(start):
        return False
    if start.startswith(b"%PDF-") or _is_noisy(start):
        return True
    return b"\0" in start and _utf8_fault([start]) is not None


def detect_encoding(blocks: Iterator[bytes], name: str) -> str:
    """Of a file that is not binary. All of it counts, since the first accent may come late."""
    first = next(blocks, b"")
    if encoding := marked_encoding(first) or unmarked_utf16(first):
        return encoding
    fault = _utf8_fault(chain([first], blocks))
    if fault is None:
        return "utf-8"
    block, after_utf8 = fault
    evidence = b""
    for part in chain([block], blocks):
        if not part.isascii():
            evidence += _telling_parts(part)
        if len(evidence) > _EVIDENCE_BYTES:
            break
    # Damaged UTF-8 is still UTF-8: decoding it names the line, and a guess would garble it all.
    as_utf8 = evidence.decode("utf-8", "replace")
    broken = as_utf8.count("\ufffd")
    if after_utf8 or len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) >= 2 * broken:
        return "utf-8"
    return _legacy_encoding(evidence[:_EVIDENCE_BYTES], name)


def first_fault(blocks: Iterable[bytes], encoding: str) -> tuple[int, bytes] | None:
    """The line and the bytes at which decoding fails."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for block in chain(blocks, [b""]):
        state = decoder.getstate()
        try:
            line += decoder.decode(block, final=not block).count("\n")
        except UnicodeDecodeError as error:
            decoder.setstate(state)
            good = max(0, len(block) - (len(error.object) - error.start))
            line += decoder.decode(block[:good]).count("\n") if good else 0
            return line, error.object[error.start : error.end]
    return None


def _is_noisy(start: bytes) -> bool:
    controls = len(start) - len(start.translate(None, _CONTROLS))
    return controls > max(1, len(start) // 20)


def _utf8_fault(blocks: Iterable[bytes]) -> tuple[bytes, bool] | None:
    """The first block that is not UTF-8, and whether one before it had more than ASCII."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    after_utf8 = False
    for block in blocks:
        held = decoder.getstate()[0]
        try:
            after_utf8 |= not decoder.decode(block).isascii()
        except UnicodeDecodeError:
            return held + block, after_utf8
    return None


def _telling_parts(block: bytes) -> bytes:
    parts, end, size = [], 0, 0
    for match in _TELLING.finditer(block):
        parts.append(block[max(end, match.start() - 30) : match.end()])
        end = match.end()
        if (size := size + len(parts[-1])) > _EVIDENCE_BYTES:
            break
    return b"".join(parts)


def _legacy_encoding(evidence: bytes, name: str) -> str:
    """chardet's guess, if it had enough to go on. On a few accents it is often wrong, and there
    cp1252 is taken if it gives plausible Western text."""
    readings: dict[str, str] = {}
    guesses = chardet.detect_all(
        evidence, ignore_threshold=True, prefer_superset=True, compat_names=False
    )
    for guess in guesses:
        if guess["encoding"] and (text := _reading(evidence, guess["encoding"])):
            readings.setdefault(text, guess["encoding"])
    western = _reading(evidence, "cp1252")
    is_western = western is not None and not _NOT_WESTERN.search(western)
    telling = len(evidence) - len(evidence.decode("ascii", "ignore"))
    if readings and telling >= _ENOUGH_TELLING_BYTES and guesses[0]["confidence"] >= 0.1:
        text, encoding = next(iter(readings.items()))
        # A file of prices or names in cp1252 can score as one of the old DOS or Mac encodings.
        if not is_western or re.fullmatch(r"cp125\d|iso8859-\d+", encoding):
            return "cp1252" if text == western else encoding
    scores = {guess["encoding"]: guess["confidence"] for guess in guesses}
    # Polish or Hungarian read as cp1252 looks Western too, so a clear vote for them is a doubt.
    if is_western and (telling < 3 or scores.get("cp1250", 0) <= 1.5 * scores.get("cp1252", 1)):
        return "cp1252"
    offers = [
        f"as {encoding} it has {text.strip()[:40]!r}"
        for text, encoding in list(readings.items())[:2]
    ]
    raise UserError(
        f"{name} is not UTF-8, and its encoding cannot be told for sure"
        + (f": {'; '.join(offers)}" if offers else "")
        + ". Name the right one with --encoding."
    )


def _reading(evidence: bytes, encoding: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(evidence)
    except UnicodeDecodeError:
        return None
