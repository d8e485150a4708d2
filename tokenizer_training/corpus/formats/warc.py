"""Read web archives: WARC, and the WET files in which Common Crawl publishes extracted text."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from typing import Any

from tokenizer_training.corpus.compression import check_expansion
from tokenizer_training.corpus.encoding import detect_encoding, find_utf8
from tokenizer_training.corpus.input_file import BLOCK_SIZE, HEAD_BYTES, InputFile
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize

SIGNATURE = rb"WARC/\d\.\d+\r?\n[\w-]+:"
_TEXT_TYPE = re.compile(r"(?i)text/(?:plain|markdown|html|xml)|application/(?:xhtml\+)?xml")


def read(file: InputFile) -> Iterator[str]:
    """Yield the text of each page, without the headers, and count the other records."""
    counts = Counter[str]()
    try:
        for number, record in _records(file):
            media_type = (record.http_headers or record.rec_headers).get_header("Content-Type", "")
            is_page = record.rec_type in ("conversion", "resource", "response")
            is_found = not record.http_headers or record.http_headers.get_statuscode() == "200"
            if not (is_page and is_found and _TEXT_TYPE.match(media_type)):
                counts["other"] += 1
                continue
            content = _content(file, number, record)
            if record.raw_stream.limit:
                file.bad_record(number, "is cut short", "record")
                continue
            encoding = "utf-8" if record.rec_type == "conversion" else _encoding(content)
            try:
                text = content.decode(encoding)
            except UnicodeDecodeError as error:
                file.bad_record(number, f"is not valid {error.encoding}", "record")
                continue
            counts["markup"] += "ml" in media_type.lower()
            yield text
    finally:  # With --max-bytes, the reading may end early.
        if counts["markup"]:
            file.note("web pages are read as plain text, so their markup is included")
        if counts["other"]:
            file.note(f"{pluralize(counts['other'], 'record')} without a page of text left out")


def _records(file: InputFile) -> Iterator[tuple[int, Any]]:
    from warcio.archiveiterator import WARCIterator
    from warcio.exceptions import ArchiveLoadFailed

    number = 0
    with file.open_bytes() as stream:
        records = WARCIterator(stream)
        while True:
            try:
                with redirect_stderr(StringIO()):  # warcio prints what is wrong, and goes on.
                    record = next(records, None)
                is_damaged = records.err_count or (record and record.length is None)
            except (ArchiveLoadFailed, AttributeError):  # The latter is a header that is missing.
                record, is_damaged = None, True
            if is_damaged:
                raise UserError(
                    f"{file.name} is damaged near record {number or 1}, or is not WARC. Download "
                    "it again, or name its format with --format."
                )
            if record is None:
                return
            yield (number := number + 1), record


def _content(file: InputFile, number: int, record: Any) -> bytes:
    """Return a record's content, which the web server may have compressed."""
    content = bytearray()
    for block in iter(partial(record.content_stream().read, BLOCK_SIZE), b""):
        content += block
        check_expansion(f"{file.name}: record {number}", record.length, len(content))
        if len(content) > file.MAX_RECORD_CHARACTERS:
            raise file.too_long_error(f": record {number}", "Save its text as a plain text file.")
    return bytes(content)


def _encoding(page: bytes) -> str:
    """Return a page's encoding. If that is in doubt, decoding it as UTF-8 reports the page."""
    encoding = detect_encoding(page[:HEAD_BYTES], [page], expects_text=True) or "utf-8"
    return encoding if encoding.startswith("utf-") or find_utf8(page, encoding) is None else "utf-8"
