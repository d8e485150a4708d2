import pytest
from hypothesis import given
from hypothesis import strategies as st

from subwordlab import ReadOptions, read
from tests.support.texts import INPUTS
from tokenizer_training.corpus.input_file import InputFile

EOS = "<|endoftext|>"


def test_a_separator_line_ends_a_document(cli):
    outcome = cli("read", INPUTS / "stories.txt")
    assert len(outcome.documents) == 150 and EOS not in outcome.out
    assert f"a line of {EOS} ends a document" in outcome.err and "empty" not in outcome.err
    whole = cli("read", INPUTS / "stories.txt", "--separator", "none").documents
    assert whole == [(INPUTS / "stories.txt").read_text()]


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        (f"a\n---\nb\n{EOS}\nc", ["--separator", "---"], ["a", f"b\n{EOS}\nc"]),
        ("a\nb\n\n\nc", ["--separator", ""], ["a\nb", "c"]),
        (f"a\n{EOS}\nb\n", ["--format", "lines"], ["a", "b"]),
        (f"a {EOS}\n{EOS} b\n", [], [f"a {EOS}\n{EOS} b\n"]),
    ],
)
def test_other_separators(cli, write, content, flags, expected):
    assert cli("read", write("a.txt", content), *flags).documents == expected


def test_a_separator_that_ends_no_document_is_mentioned(cli, write):
    inline, plain = write("a.txt", f"One.{EOS}Two."), write("b.txt", "One.")
    assert "never on a line of its own" in cli("read", inline).err
    assert "no line is ###" in cli("read", plain, "--separator", "###").err
    assert "separator" not in cli("read", plain).err


@given(
    lines=st.lists(st.sampled_from(["a", "", " b ", EOS, f" {EOS}\t", f"{EOS}c", "d" * 150])),
    block_size=st.integers(1, 40),
)
def test_documents_do_not_depend_on_the_blocks_that_are_read(write, lines, block_size):
    content, documents = "\n".join([*lines, "end"]), [[]]
    for line in [*lines, "end"]:
        documents.append([]) if line.strip() == EOS else documents[-1].append(line)
    blocks = [content[i : i + block_size] for i in range(0, len(content), block_size)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(InputFile, "blocks", lambda _: iter(blocks))
        texts = read(write(f"{block_size}.txt", content), reading=ReadOptions(format="text"))
    assert list(texts["text"]) == [*filter(str.strip, map("\n".join, documents))]


@pytest.mark.parametrize("name", ["two.a3m", "one.gbk", "two.conllu", "wiki_00", "reads.fastq"])
@pytest.mark.parametrize("other_name", ["export", "export.txt", "export.out"])
def test_a_format_is_recognised_under_any_extension(cli, write, name, other_name):
    renamed = write(other_name, (INPUTS / name).read_bytes())
    assert cli("read", renamed).documents == cli("read", INPUTS / name).documents


@pytest.mark.parametrize(
    "content",
    [
        "> Heading\n--------------------------\nText\n",
        "> You wrote\nInternationalization\n",
        "@someone\nThanks",
        "LOCUS   of control, in psychology\n",
        "<doc>\nA note\n</doc>\n",
    ],
)
def test_prose_that_begins_like_a_format_stays_text(cli, write, content):
    assert cli("read", write("notes.md", content)).documents == [content]


def test_an_alignment_with_a_header_annotations_and_leading_gaps(cli, write):
    rows = "-" * 20, "--mkVLAAGDEWQRS.T"
    content = "#37\t1\n>first\n{}\n{}\n>ss_conf\n9876\n>second\nMKV\n".format(*rows)
    assert cli("read", write("a.aln", content)).documents == ["".join(rows), "MKV"]


def word(number, form, misc="_"):
    return "\t".join([number, form, *"_" * 7, misc]) + "\n"


def test_conllu_without_text_comments(cli, write):
    words = word("1", "Voy"), word("2-3", "al"), word("2", "a"), word("3", "el"), word("3.1", "x")
    content = "".join([*words, word("4", "mar", "SpaceAfter=No"), word("5", ".")])
    assert cli("read", write("a.conllu", content)).documents == ["Voy al mar."]


def article(text):
    return f'<doc id="1" url="u" title="T">\n{text}\n</doc>\n'


def genbank(origin):
    return f"LOCUS       A    4 bp    DNA\nORIGIN\n        1 {origin}\n//\n"


def test_wikiextractor_escapes_are_undone(cli, write):
    assert cli("read", write("wiki_01", article("R&amp;D &lt; 5"))).documents == ["R&D < 5"]


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.gb", genbank("ac") + genbank("g t") + genbank("aaaa")[:-3], 9),
        ("a.gb", genbank("ac") + genbank("a?") + genbank("gt"), 5),
        ("a.conllu", f"{word('1', 'AC')}\n1\tcut\n\n{word('1', 'GT')}", 3),
        ("wiki_00", article("AC") + article("cut")[:-7] + article("GT"), 4),
        ("wiki_00", article("AC") + "stray\nlines\n" + article("GT"), 4),
    ],
)
def test_malformed_record_stops_or_is_counted(cli, write, name, content, line):
    path = write(name, content)
    assert f"{name}: line {line} " in cli("read", path).error
    skipping = cli("read", path, "--skip-bad-records")
    assert skipping.documents == ["AC", "GT"] and "Skipped 1 malformed record" in skipping.err


@pytest.mark.parametrize("name", ["one.sdf", "two.srt", "page.html", "article.nxml"])
def test_markup_is_pointed_out(cli, write, name):
    content = (INPUTS / name).read_text()
    for path in (INPUTS / name, write("saved.txt", content)):
        outcome = cli("read", path)
        assert outcome.documents == [content] and "its markup is included" in outcome.err
    assert "markup" not in cli("read", INPUTS / name, "--format", "text").err


def test_markup_in_a_folder_is_one_note_a_kind(cli, write, tmp_path):
    write("a.xml", "<a/>"), write("b.xml", "<b/>"), write("c.ipynb", '{"cells": []}')
    notes = cli("read", tmp_path).err
    assert "a.xml and b.xml: XML, read as" in notes and "c.ipynb: a notebook, read as" in notes


@pytest.mark.parametrize(
    ("text", "is_markup"),
    [("<TEI n='1'>\n<p>Hi</p>", True), ("<!-- a -->\n<a/>", True), ("<ann> hi\n<bo> hi", False)],
)
def test_markup_is_known_without_a_declaration(cli, write, text, is_markup):
    assert ("markup is included" in cli("read", write("a.dump", text)).err) == is_markup


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n"])
def test_parallel_lines_end_only_at_line_ends(cli, write, end):
    lines = [f"the {mark}old gate" for mark in "\r\v\f\x1c\x85\u2028\u2029"]
    stray, plain = write("a.txt", end.join(lines) + end), write("b.txt", "the old gate\r" * 7)
    documents = cli("read", stray, "--parallel").documents
    assert documents == [line.replace("\r", "\n") for line in lines]
    assert cli("compare", stray, plain, "--parallel", "-t", "bytes").status == 0
