import codecs

import pytest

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
    ("cp1250", "Dziękuję, proszę pana"),
    ("utf-16-be", "ሰላም ለዓለም ይሁን\n"),
    ("utf-32", GERMAN),
]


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
        ("gbk", "中文"),
        ("cp1251", "Да"),
        ("utf-16-le", "Привет"),
        ("utf-16-le", "我的银行卡昨天被拒绝了两次，请问应该怎么办？\n"),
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


@pytest.mark.parametrize("line", ["Мой перевод не пришёл.\n", "我的银行卡昨天被拒绝了两次。\n"])
def test_utf8_in_another_script_is_refused_even_if_damaged_at_its_start(cli, write, line):
    path = write("bad.txt", line.encode() + b"\xff" + line.encode())
    assert "--encoding utf-8 finds the line" in cli("read", path).error
    assert "line 2 is not valid utf-8" in cli("read", path, "--encoding", "utf-8").error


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
