"""Detect a file's encoding with chardet, and find the UTF-8 that shows it to be damaged."""

import re
import string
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
_SAMPLE_BYTES, _CONTEXT_BYTES, _MIN_CONFIDENCE = 1 << 16, 512, 0.05
_WORD_BYTES = (string.ascii_letters + string.digits).encode()
# In a legacy encoding, each continuation byte of UTF-8 comes by chance about one time in five.
_MIN_CONTINUATION_BYTES = 12
_CONTROL = re.compile(rb"[\0-\7\x0e-\x1a\x1c-\x1f]")  # Logs have backspaces and colour codes.
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_UTF8 = rb"(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})[\x80-\xbf]"
_UTF8_RUN = re.compile(rb"(?<![\x80-\xff])(?:%b[\1-\x7f]*+)++|(?:%b){24}" % (_UTF8, _UTF8))
_ASCII_WORDS = re.compile(rb"(?<![!-~])(?:[!-~]{2,20}+[ \r\n]++){3}[!-~]*[a-z]{3}")
_USUAL_CHARACTER = re.compile("[\xa0-\u017f\u1e00-\u20cf]")  # Latin letters and punctuation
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
        sample, candidates = _around_first_non_ascii(blocks), _ENCODINGS
    guess = chardet.detect(sample, include_encodings=candidates, compat_names=False)
    if (encoding := guess["encoding"]) is None:
        # chardet also takes colour codes for binary data.
        return None if b"\0" in sample or len(_CONTROL.findall(sample)) > 1 else ""
    text = sample.decode(encoding, "ignore")
    # Tables of numbers score low even when the guess is right, and most of those are Western.
    if guess["confidence"] < _MIN_CONFIDENCE and text != sample.decode("cp1252", "ignore"):
        return ""
    if encoding in WIDE_ENCODINGS and text.count("\u2000") > text.count(" "):
        return ""  # These are spaces in the wrong byte order.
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
        meant = run[0].decode(errors="replace")
        is_long = len(run[0]) - len(meant) >= _MIN_CONTINUATION_BYTES
        with_context = block[max(0, run.start() - 2) : run.end()]
        text = "" if is_wide else with_context.decode(encoding, "ignore")
        # In Mac Roman, each accented letter of UTF-8 begins with a root sign. ftfy knows only some.
        is_garbled = is_bad(text) or (encoding == "mac-roman" and "√" in text)
        # A capital with an accent before a quotation mark is UTF-8 too, but for some rare letter.
        is_chance = len(run[0]) - len(meant) <= 2 and not _USUAL_CHARACTER.search(meant)
        if is_mostly_utf8 or is_long or (is_garbled and not is_chance):
            return run.start()
    return 0 if is_mostly_utf8 else None


def _around_first_non_ascii(blocks: Iterable[bytes]) -> bytes:
    """Return a sample from shortly before the first byte beyond ASCII, or none if there is none."""
    for block in blocks:
        if not block.isascii() and (first := _NON_ASCII.search(block)):
            # It starts between words, since a word such as GIF89a would be a format's signature.
            start = max(0, first.start() - _CONTEXT_BYTES)
            return block[start:].lstrip(_WORD_BYTES)[:_SAMPLE_BYTES]
    return b""
