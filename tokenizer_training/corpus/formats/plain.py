"""This module reads plain text: as one document, as documents between separators, or by line."""

import re
from collections.abc import Iterator
from itertools import chain, groupby
from operator import itemgetter

from tokenizer_training.corpus.input_file import START_CHARACTERS, Document, InputFile
from tokenizer_training.corpus.options import ReadOptions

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


def read_text(file: InputFile) -> Iterator[Document]:
    """Yield the file's documents in blocks. Without a separator line, the file is one document."""
    if file.options.separator_line is None:
        yield file.blocks()
        return
    for _, group in groupby(_numbered_blocks(file, file.options.separator_line), itemgetter(0)):
        yield (block for _, block in group)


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


def _numbered_blocks(file: InputFile, separator: str) -> Iterator[tuple[int, str]]:
    """Yield blocks of text, each with the number of separator lines before it."""
    pattern = re.compile(rf"\n[ \t]*{re.escape(separator)}[ \t]*(?=\n|\Z)")
    # A line end before the first line lets it be a separator too. So every document begins with a
    # line end that is not its own.
    number, last_line, is_at_start = 0, "\n", True
    is_within_line = False
    for block in chain(file.blocks(), [""]):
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
    if number:
        line = f"a line of {separator}" if separator else "an empty line"
        file.note(f"{line} ends a document (--separator none keeps it as text)")
        return
    if is_within_line:
        file.note(f"{separator} stays text, because it is never on a line of its own")
    elif separator != ReadOptions.separator:
        file.note(f"no line is {separator or 'empty'}, so --separator has no effect")
    yield 0, ""  # An empty file counts as an empty record.
