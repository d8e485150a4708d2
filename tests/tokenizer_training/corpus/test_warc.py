import gzip

import pytest

from tests.support.texts import INPUTS

WET = (INPUTS / "crawl.warc.wet").read_bytes()
TEXTS = [f"{line}\n" for line in WET.decode().splitlines() if line.endswith(".")]


def record(kind, media_type, content):
    headers = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: http://example.org/\r\n"
    headers += f"Content-Type: {media_type}\r\nContent-Length: {len(content)}\r\n\r\n"
    return headers.encode() + content + b"\r\n\r\n"


def response(headers, content, status="200 OK"):
    message = f"HTTP/1.1 {status}\r\nContent-Type: {headers}\r\n\r\n".encode() + content
    return record("response", "application/http; msgtype=response", message)


@pytest.mark.parametrize("name", ["a.warc.wet", "a.warc.wet.gz", "a.txt"])
def test_each_record_is_a_document(cli, write, name):
    members = [gzip.compress(b"WARC/" + part) for part in WET.split(b"WARC/")[1:]]
    documents = cli("read", write(name, b"".join(members) if ".gz" in name else WET)).documents
    assert documents == TEXTS and len(documents) == 8


def test_a_crawl_gives_its_pages_and_counts_the_rest(cli, write):
    page = "<p>Die Überweisung wurde ausgeführt, aber die Gebühr ist zu hoch.</p>"
    records = [
        record("warcinfo", "application/warc-fields", b"software: none\r\n"),
        response("image/png", b"\x89PNG\r\n\x1a\n" + bytes(range(256))),
        response("text/html", b"<p>Not found</p>", "404 Not Found"),
        response("text/html", page.encode("cp1252")),
        response("text/html\r\nContent-Encoding: gzip", gzip.compress(page.encode())),
    ]
    outcome = cli("read", write("a.warc", b"".join(records)))
    assert outcome.documents == [page, page]
    assert "3 records without a page" in outcome.err and "markup is included" in outcome.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (WET[:-20], "record 8 is cut short"),
        (WET[:-70], "is damaged near record"),
        (WET.replace(b"Length: 48", b"Length: 20"), "is damaged near record 1"),
        (WET.replace(b"cook", b"c\xffok"), "record 1 is not valid utf-8"),
        (response("text/html", "Gebühr für Träger".encode() + b"\xe9 "), "is not valid utf-8"),
        (b"Plain words.", "is not WARC"),
    ],
    ids=["text cut", "header cut", "length", "byte", "page", "other"],
)
def test_damage_is_refused(cli, write, content, cause):
    assert cause in cli("read", write("a.wet", content)).error


def test_a_page_is_decompressed_within_the_limit(cli, write):
    bomb = response("text/html\r\nContent-Encoding: gzip", gzip.compress(b"a" * 40_000_000))
    assert "decompression ratio" in cli("read", write("a.warc", bomb)).error
