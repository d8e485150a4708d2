"""Detect a file's encoding with chardet, and check that the whole file agrees with the result."""

import re
import string
from collections import Counter
from collections.abc import Iterable

import chardet

BOM_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
"""chardet's names for files that begin with a byte order mark."""
WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
UTF16_IN_BYTES = r"(?:[ -~]\0){10}|\n\0(?:[^\0][\1-\6]){4}"
"""UTF-16 as an encoding of single bytes shows it."""
# Rarer encodings win by chance on short Western text. Subsets such as Latin-1 are left out for
# their supersets, which can also decode the rest of the file.
_ENCODINGS = (
    *BOM_ENCODINGS,
    *("ascii", "utf-8", *(f"cp{number}" for number in (*range(1250, 1259), 874, 932, 949))),
    *("iso8859-2", "iso8859-5", "iso8859-6", "iso8859-7", "koi8-r", "koi8-u"),
    *("mac-roman", "mac-cyrillic", "gb18030", "big5hkscs", "euc_jis_2004"),
)
_SAMPLE_BYTES, _CONTEXT_BYTES = 1 << 16, 512
_MIN_CONFIDENCE, _MIN_RIVAL_CONFIDENCE = 0.05, 0.35
_EXCERPT_BYTES, _EXCERPTS_PER_BLOCK, _MIN_RIVAL_BYTES = 512, 8, 8
# In a legacy encoding, each continuation byte of UTF-8 comes by chance about one time in five.
_MIN_CONTINUATION_BYTES = 12
_CONTROL = re.compile(rb"[\0-\7\x0e-\x1a\x1c-\x1f]")  # Logs have backspaces and colour codes.
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_NON_ASCII_LINE = re.compile(rb"^[^\n\x80-\xff]*+[\x80-\xff]", re.MULTILINE)
_UTF8 = rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})[\x80-\xbf]"
_UTF8_RUN = re.compile(rb"(?<![\x80-\xff])(?:%b[\1-\x7f]*+)++|(?:%b){24}" % (_UTF8, _UTF8))
_ASCII_WORDS = re.compile(rb"(?<![!-~])(?:[!-~]{2,20}+[ \r\n]++){3}[!-~]*[a-z]{3}")
_PDF_START = re.compile(rb"%PDF-\d\.\d *[\r\n%]")


def detect_encoding(head: bytes, blocks: Iterable[bytes], *, expects_text: bool) -> str | None:
    """Return a file's encoding, None if it is binary, or "" if chardet is unsure.

    `head` is the file's start, and `blocks` is all of it, as the first accent may come late.
    """
    if _PDF_START.match(head):  # It is the one binary format that may hold only ASCII.
        return None
    if len(_CONTROL.findall(head)) > max(1, len(head) // 100):  # It is UTF-16, or binary.
        # Without a byte order mark, small images and programs can pass for UTF-16.
        sample, candidates = head, _ENCODINGS + (WIDE_ENCODINGS if expects_text else ())
    else:
        sample, candidates = _first_non_ascii_text(blocks), _ENCODINGS
    encoding, confidence = _guess(sample, candidates)
    # Tables of numbers score low even when the guess is right, and most of those are Western.
    if encoding and confidence < _MIN_CONFIDENCE and _share_changed(sample, encoding, "cp1252"):
        return ""
    if encoding in WIDE_ENCODINGS:
        text = sample.decode(encoding, "ignore")
        if text.count("\u2000") > text.count(" "):  # These are spaces in the wrong byte order.
            return ""
    return "utf-8" if encoding == "ascii" else encoding


def find_utf8(block: bytes, encoding: str) -> int | None:
    """Return where UTF-8 begins in a block that was taken for another encoding, if it does."""
    from ftfy.badness import is_bad

    is_wide = encoding.startswith("utf-")
    if is_wide and (words := _ASCII_WORDS.search(block)):
        return words.start()
    text = block.decode(errors="ignore")
    valid_bytes = len(text.encode())
    is_mostly_utf8 = not is_wide and valid_bytes - len(text) > 2 * (len(block) - valid_bytes)
    for run in _UTF8_RUN.finditer(block):
        is_long = len(run[0]) - len(run[0].decode(errors="replace")) >= _MIN_CONTINUATION_BYTES
        text = (
            "" if is_wide else block[max(0, run.start() - 2) : run.end()].decode(encoding, "ignore")
        )
        # In Mac Roman, each accented letter of UTF-8 begins with a root sign. ftfy knows only some.
        if is_mostly_utf8 or is_long or is_bad(text) or (encoding == "mac-roman" and "√" in text):
            return run.start()
    return 0 if is_mostly_utf8 else None


def find_other_encoding(block: bytes, encoding: str) -> tuple[int, str] | None:
    """Return where a block is clearly in another legacy encoding, and in which, if it is."""

    def rival_at(start: int) -> tuple[int, str] | None:
        excerpt = block[start : start + _EXCERPT_BYTES]
        if len(_NON_ASCII.findall(excerpt)) < _MIN_RIVAL_BYTES:
            return None
        rival, confidence = _guess(excerpt, _ENCODINGS)
        if not rival or confidence < _MIN_RIVAL_CONFIDENCE:
            return None
        return (start, rival) if _share_changed(excerpt, rival, encoding) > 0.7 else None

    starts = [line.start() for line in _NON_ASCII_LINE.finditer(block)]
    spread = starts[:: len(starts) // _EXCERPTS_PER_BLOCK + 1] + starts[-4:]
    return next(filter(None, map(rival_at, starts))) if any(map(rival_at, spread)) else None


def _guess(sample: bytes, candidates: Iterable[str]) -> tuple[str | None, float]:
    guess = chardet.detect(sample, include_encodings=candidates, compat_names=False)
    return guess["encoding"], guess["confidence"]


def _first_non_ascii_text(blocks: Iterable[bytes]) -> bytes:
    """Return the bytes from shortly before the first that is not ASCII, or none if all are."""
    for block in blocks:
        if not block.isascii() and (first := _NON_ASCII.search(block)):
            # It starts between words, as chardet takes a first word such as BMI or GIF89a for the
            # signature of a binary format.
            context = block[max(0, first.start() - _CONTEXT_BYTES) :]
            return context.lstrip((string.ascii_letters + string.digits).encode())[:_SAMPLE_BYTES]
    return b""


def _share_changed(data: bytes, encoding: str, other: str) -> float:
    """Return the share of the non-ASCII characters that the other encoding does not read too."""
    own, others = (
        Counter(re.sub(r"[\0-\x7f]+", "", data.decode(e, "ignore"))) for e in (encoding, other)
    )
    return (own - others).total() / max(1, own.total())
