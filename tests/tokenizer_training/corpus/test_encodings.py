import codecs

import pytest

from tokenizer_training.corpus.input_file import InputFile, ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError

GERMAN = "Die Überweisung wurde gestern ausgeführt, aber die Gebühr ist zu hoch.\n"
SAMPLES = [
    ("cp1252", GERMAN),
    ("cp1252", "The café charged me £4 twice — that’s not “fine”.\n"),
    ("cp1251", "Мой перевод не пришёл, хотя деньги были списаны ещё в понедельник утром.\n"),
    ("gbk", "我的银行卡昨天被拒绝了两次，请问应该怎么办？谢谢你们的帮助。\n"),
    ("big5", "我的銀行卡昨天被拒絕了兩次，請問應該怎麼辦？謝謝你們的幫助。\n"),
    ("shift_jis", "昨日カードが二回も使えませんでした。どうすればよいでしょうか。\n"),
    (
        "cp1250",
        "Przelew nie dotarł, chociaż środki zostały pobrane już w poniedziałek. Proszę o szybką "
        "odpowiedź i pomoc, bo muszę zapłacić, "
        "dziękuję.\n",
    ),
    (
        "cp1250",
        "Az átutalás még mindig nem érkezett meg, pedig hétfőn elküldtem. Kérem, ellenőrizzék a "
        "műveletet, köszönöm előre is a gyors választ.\n",
    ),
    ("cp1252", "".join(f"Paid £{n}.50 or €{n} at 20°\n" for n in range(30))),
    ("utf-16", GERMAN),
    ("utf-16-be", GERMAN),
    ("utf-16-le", "Мой перевод не пришёл.\n"),
    ("utf-16-le", "我的银行卡昨天被拒绝了两次，\n请问应该怎么办？\n"),
    ("utf-32-le", GERMAN),
    ("cp1251", "Hello я am"),
    ("cp1252", "Some plain words.\n" * 30 + "The last one costs more than that,£5"),
    ("cp1252", "Ele disse: “ATÉ” e saiu. Não há mais ninguém na estação.\n" * 9),
    ("cp1252", GERMAN * 9 + "Es misst 2×½ Zoll.\n"),
    ("cp1252", "BMI;Größe\n" + GERMAN),
    ("cp1252", "GIF89a wäre möglich. " + GERMAN),
    (
        "cp1252",
        "La boulangère a dit que le pain était «\xa0salé\xa0», et il ne restait plus rien.\n",
    ),
    ("utf-16-be", "ሰላም ለዓለም ይሁን\n"),
    ("utf-32", GERMAN),
]


def read_text(path):
    return "".join(InputFile(path, "", "", ReadOptions(), ReadNotes(ReadOptions())).blocks())


@pytest.mark.parametrize(("encoding", "text"), SAMPLES)
def test_encoding_is_detected_and_reported(cli, write, encoding, text):
    outcome = cli("read", write("note.txt", text.encode(encoding)))
    assert outcome.documents == [text]
    assert "note.txt: encoding" in outcome.err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_late_in_a_large_file_decides(cli, write, encoding):
    text = "Plain words only.\n" * 150_000 + GERMAN
    assert cli("read", write("late.txt", text.encode(encoding))).documents == [text]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-16-be", "मेरा भुगतान अभी तक नहीं पहुँचा, हालाँकि पैसे सोमवार को कट गए थे।\n" * 9),
        ("cp1251", "Да"),
        ("utf-16-le", "Привет"),
    ],
)
def test_unsure_detection_stops_and_the_option_settles_it(cli, write, encoding, text):
    path = write("short.txt", text.encode(encoding))
    assert "--encoding" in cli("read", path).error
    assert cli("read", path, "--encoding", encoding.upper()).documents == [text]


@pytest.mark.parametrize(
    ("lines", "damage"),
    [(2, "你".encode()[:2]), (40, b"\xff rest\n"), (40, GERMAN.encode("cp1252") * 100)],
)
def test_damaged_utf8_is_refused_by_line_not_read_as_another_encoding(cli, write, lines, damage):
    message = cli("read", write("bad.txt", (GERMAN * lines).encode() + damage)).error
    assert f"bad.txt: line {lines + 1} is not valid utf-8" in message


LINES = {
    "cp1252": GERMAN,
    "mac-roman": "La boulangère a ouvert très tôt, et il ne restait déjà plus de pain à midi.\n",
    "cp1251": "Мой перевод не пришёл, хотя деньги были списаны ещё в понедельник утром.\n",
    "cp874": "บัตรของฉันถูกปฏิเสธสองครั้งเมื่อวานนี้ ฉันควรทำอย่างไร\n",
    "gbk": "我的银行卡昨天被拒绝了两次，请问应该怎么办？谢谢你们的帮助。\n",
}


@pytest.mark.parametrize("line", [*LINES.values(), "It isn’t here.\n"], ids=[*LINES, "English"])
@pytest.mark.parametrize("damage", [b"\xff", b"\xe9", b"\x80"])
@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 30), (2000, 1)])
def test_one_damaged_byte_anywhere_in_any_script(write, line, damage, before, after):
    path = write("bad.txt", (line * before).encode() + damage + (line * after).encode())
    with pytest.raises(UserError, match=f"line {before + 1} is not valid utf-8"):
        read_text(path)


@pytest.mark.parametrize("encoding", LINES)
@pytest.mark.parametrize("count", [2, 3000])
def test_one_line_of_utf8_after_a_legacy_encoding(write, encoding, count):
    line = LINES[encoding]
    legacy = line.encode(encoding) * count
    assert read_text(write("legacy.txt", legacy)) == line * count
    with pytest.raises(UserError, match=f"line 1 is not valid utf-8 .* UTF-8 in line {count + 1},"):
        read_text(write("joined.txt", legacy + line.encode()))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (GERMAN.encode(), "Appended by PowerShell\n".encode("utf-16-le")),
        (GERMAN.encode("utf-16"), b"Then some plain words were appended here.\n"),
        (LINES["gbk"].encode("utf-16"), LINES["cp1251"].encode()),
    ],
    ids=["utf-16 last", "utf-16 first", "utf-16 and Russian"],
)
def test_other_joins_are_refused_near_the_join(write, first, second):
    with pytest.raises(UserError, match=r"two encodings: near line (99\d|100[01]) "):
        read_text(write("joined.txt", first * 1000 + second * 20))


def test_the_option_reads_a_file_that_only_looks_joined(cli, write):
    text = GERMAN + "Mojibake looks like GebÃ¼hr.\n"
    path = write("a.txt", text.encode("cp1252"))
    assert "--encoding" in cli("read", path).error
    assert cli("read", path, "--encoding", "cp1252").documents == [text]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content", "documents"),
    [
        ("a.txt", "one\ufefftwo\n", ["one\ufefftwo\n" * 2]),
        ("a.jsonl", '{"text": "one two"}\n', ["one two"] * 2),
        ("a.csv", '"text",id\none two,1\n', ["one two"] * 2),
        ("a.fasta", ">name\nACGT\n", ["ACGT"] * 2),
    ],
)
def test_joined_files_lose_each_byte_order_mark(cli, write, encoding, name, content, documents):
    assert cli("read", write(name, content.encode(encoding) * 2)).documents == documents


@pytest.mark.parametrize(
    "start", ["GIF87a", "MZ", "ID3", "OggS", "fLaC", "PAR1", "BZh", "wOFF", "%PDF-1.7", "The ftyp"]
)
def test_text_may_begin_like_a_binary_format(write, start):
    text = f"{start} is how such a file begins.\n"
    assert read_text(write("a.txt", text)) == text


def test_a_byte_order_mark_outranks_the_option(cli, write):
    path = write("a.txt", codecs.BOM_UTF8 + GERMAN.encode())
    assert cli("read", path, "--encoding", "cp1252").documents == [GERMAN]


@pytest.mark.parametrize("order", ["le", "be"])
def test_utf16_may_be_named_without_its_byte_order(cli, write, order):
    path = write("a.txt", GERMAN.encode(f"utf-16-{order}"))
    assert cli("read", path, "--encoding", "utf-16").documents == [GERMAN]


def test_wrong_named_encoding_never_substitutes(cli, write):
    path = write("de.txt", b"fine\n" + GERMAN.encode("cp1252"))
    assert "line 2 is not valid utf-8" in cli("read", path, "--encoding", "utf-8").error


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_unknown_encoding(cli, write, name):
    assert "--encoding" in cli("read", write("a.txt", "text"), "--encoding", name).error


@pytest.mark.parametrize(
    "text",
    [
        "An ordinary line with one \0 in it, and more after.\n",
        "Gebühr\0 zu hoch!\n",
        "\x1b[0m two stray \0\0\n" + "Plain words.\n" * 1000 + GERMAN,
        "é",
        "😀",
        "BMW makes cars.\n",
        "\x1b[31mfailed\x1b[0m\n",
        "C+AGE-3 ~{2+2~}\n",
        '<meta charset="iso-8859-1">\n' + "<p>Plain words.</p>\n" * 1000 + GERMAN,
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_valid_utf8_is_not_taken_for_binary_or_another_encoding(cli, write, text):
    outcome = cli("read", write("note.txt", text))
    assert outcome.documents == [text]
    assert "encoding" not in outcome.err


def test_binary_data_that_resembles_utf16_is_skipped_in_a_folder(cli, write, tmp_path):
    write("folder/note.txt", GERMAN.encode("utf-16-le"))
    write("folder/strings.bin", "ProductName".encode("utf-16-le"))
    outcome = cli("read", tmp_path / "folder")
    assert outcome.documents == [GERMAN]
    assert "strings.bin: skipped (binary)" in outcome.err
