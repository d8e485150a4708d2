"""This module reads the text of CoNLL-U treebanks and of WikiExtractor's output."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.sax.saxutils import unescape

from tokenizer_training.corpus.input_file import InputFile

_CONLLU_COLUMNS = 10
_WORD_ID = re.compile(r"(\d+)(?:([-.])(\d+))?")
CONLLU_START = r"(?:#.*\n|\s*\n)*1(?:-\d+)?(?:\t[^\t\n]+){5}\t(?:\d+|_)(?:\t[^\t\n]+){3}(?:\n|\Z)"
WIKIEXTRACTOR_START = r'\s*<doc id="[^"\n]*".* title=".*>[ \t]*\n'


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
