"""Read running text: plain files, whole or by line, CoNLL-U, and WikiExtractor's output."""

import re
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter
from xml.sax.saxutils import unescape

from tokenizer_training.corpus.input_file import START_CHARACTERS, Document, InputFile
from tokenizer_training.corpus.options import ReadOptions

CONLLU_START = r"(?:#.*\n|\s*\n)*1(?:-\d+)?(?:\t[^\t\n]+){5}\t(?:\d+|_)(?:\t[^\t\n]+){3}(?:\n|\Z)"
WIKIEXTRACTOR_START = r'\s*<doc id="[^"\n]*".* title=".*>[ \t]*\n'
_MAX_INDENT = 100
_MARKUP_SUFFIXES = {
    **dict.fromkeys((".sdf", ".sd", ".mol", ".mol2", ".pdb", ".cif"), "a structure file"),
    **dict.fromkeys((".srt", ".vtt", ".ass", ".ssa", ".sbv"), "subtitles"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "HTML"),
    **dict.fromkeys((".xml", ".nxml", ".sgml", ".tmx", ".tei", ".xlf", ".svg"), "XML"),
    ".ipynb": "a notebook",
    ".rtf": "RTF",
    ".tex": "LaTeX",
    ".eml": "an email",
}
_MARKUP_STARTS = {
    "a structure file": r"(?:.*\n){3}.* V[23]000\s",
    "subtitles": r"WEBVTT|\s*\d+\n\d\d:\d\d:\d\d[,.]\d+ -->",
    "HTML": r"(?i)\s*<(?:!doctype html|html)",
    "XML": r"(?is)\s*<(?:\?xml|!doctype|(?:!--|[a-z][\w:.-]*[\s>/]).*?(?:</[a-z][\w:.-]*>|/>))",
    "a notebook": r'\s*\{\s*"cells"\s*:',
}
_CONLLU_COLUMNS = 10
_WORD_ID = re.compile(r"(\d+)(?:([-.])(\d+))?")


def read_text(file: InputFile) -> Iterator[Document]:
    """Yield the file's documents in blocks. Without a separator line, the file is one document."""
    if file.options.separator_line is None:
        yield file.blocks()
        return
    for _, group in groupby(_numbered_blocks(file, file.options.separator_line), itemgetter(0)):
        yield (block for _, block in group)


def _numbered_blocks(file: InputFile, separator: str) -> Iterator[tuple[int, str]]:
    """Yield blocks of text, each with the number of separator lines before it."""
    pattern = re.compile(rf"\n[ \t]*{re.escape(separator)}[ \t]*(?=\n|\Z)")
    # A line end before the first line lets it be a separator too. So every document begins with a
    # line end that is not its own.
    last_line, is_at_start = ("", False) if file.shard.start else ("\n", True)
    number, is_within_line = 0, False
    for block in chain(file.blocks(), [] if file.shard.end else [""]):
        text, last_line = last_line + block, ""
        cut = text.rfind("\n", -len(separator) - _MAX_INDENT)
        if block and cut >= 0:  # The next block may complete a separator.
            text, last_line = text[:cut], text[cut:]
        for index, piece in enumerate(pattern.split(text) if separator in text else [text]):
            if index:
                number, is_at_start = number + 1, True
            if is_at_start and piece:
                piece, is_at_start = piece[1:], False
            if piece:
                is_within_line |= bool(separator) and separator in piece
                yield number, piece
    if number or is_within_line or separator != ReadOptions.separator:
        file.note(separator_notes(separator)[0 if number else 1 if is_within_line else 2])
    if not number:
        yield 0, ""  # An empty file counts as an empty record.


def separator_notes(separator: str) -> tuple[str, str, str]:
    """Return the notes on a separator. A file gets the first that holds for any of its shards."""
    line = f"a line of {separator}" if separator else "an empty line"
    return (
        f"{line} ends a document (--separator none keeps it as text)",
        f"{separator} stays text, because it is never on a line of its own",
        f"no line is {separator or 'empty'}, so --separator has no effect",
    )


def read_lines(file: InputFile) -> Iterator[str]:
    """Yield each line. A separator line is empty, so that later lines keep their numbers."""
    separator = file.options.separator_line
    with file.text(newline="") as text:
        start = text.read(START_CHARACTERS)
    # A stray carriage return is no line end, or else translations would fall out of step.
    lines = file.lines("\n" if start.count("\r") <= 3 * start.count("\n") else None)
    return ("" if line.strip() == separator else line.rstrip("\r\n") for line in lines)


def find_markup(file: InputFile) -> str | None:
    """Return the kind of structured file that this is, such as "HTML", or None if it is plain."""
    by_content = (kind for kind, start in _MARKUP_STARTS.items() if re.match(start, file.start))
    return _MARKUP_SUFFIXES.get(file.suffix) or next(by_content, None)


def read_conllu(file: InputFile) -> Iterator[str]:
    """Yield each sentence: its `# text` comment, or else its words with their spacing."""
    for is_blank, lines in groupby(enumerate(file.lines(), 1), lambda item: item[1].isspace()):
        if not is_blank and (sentence := _parse_sentence(file, lines)):
            yield sentence


def _parse_sentence(file: InputFile, lines: Iterator[tuple[int, str]]) -> str:
    text, words, last_contracted = "", [], 0
    for number, line in lines:
        if line.startswith("#"):
            text = match[1].strip() if (match := re.match(r"#\s*text\s*=(.*)", line)) else text
            continue
        cells = line.rstrip().split("\t")
        if len(cells) != _CONLLU_COLUMNS or not (word_id := _WORD_ID.fullmatch(cells[0])):
            file.bad_record(number, f"is not a word with {_CONLLU_COLUMNS} tab-separated fields")
            return ""
        # `1-2` is a contraction, which its parts follow, and `1.1` is a word that is only implied.
        if word_id[2] != "." and int(word_id[1]) > last_contracted:
            words.append(cells[1] if "SpaceAfter=No" in cells[-1] else f"{cells[1]} ")
            last_contracted = int(word_id[3] or 0)
    return text or "".join(words).strip()


def read_wikiextractor(file: InputFile) -> Iterator[str]:
    """Yield each article, with its title line and without its `<doc>` tags."""
    article: list[str] | None = None
    first_line, is_reported = 0, False
    for number, line in enumerate(file.lines(), 1):
        if line.startswith("<doc "):
            if article is not None:
                file.bad_record(first_line, "begins an article that has no </doc>")
            article, first_line, is_reported = [], number, False
        elif article is None:
            if line.strip() and not is_reported:
                file.bad_record(number, "is outside any <doc>")
                is_reported = True
        elif line.strip() == "</doc>":
            yield unescape("".join(article).strip())  # WikiExtractor escapes &, < and >.
            article = None
        else:
            article.append(line)
    if article is not None:
        file.bad_record(first_line, "begins an article that has no </doc>")
