"""Load a `.tiktoken` file, which has ranks but no split pattern or special tokens.

`export` writes those into a JSON file beside it.
"""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import regex
from tokenizers import Tokenizer, decoders, models

from tokenizer_training.byte_alphabet import bytes_to_byte_level
from tokenizer_training.errors import UserError, missing_extra_error
from tokenizer_training.loading.baselines import TiktokenTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer, merges_by_rank
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.training.algorithms.base import isolate, then_bytes
from tokenizer_training.training.profiles import GPT2_PATTERN

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEADING = r"[^\r\n\p{L}\p{N}]?"
# tiktoken gives out a pattern only with its encoding, which is a download. Where several patterns
# fit a file equally well, the first is taken.
PATTERNS = {
    "cl100k_base": (
        rf"{_CONTRACTION}|{_LEADING}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*"
        r"|\s+\z|\s*[\r\n]|\s+(?!\S)|\s"
    ),
    "o200k_base": (
        rf"{_LEADING}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_LEADING}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "gpt2": GPT2_PATTERN,
}
_LINE = re.compile(rb"([A-Za-z0-9+/]*=*) (\d{1,7})\r?$", re.MULTILINE)
_TOKENS_TO_FIT = 30_000


@dataclass(frozen=True)
class TiktokenSettings:
    """The arguments of `tiktoken.Encoding` besides the ranks."""

    name: str
    pat_str: str
    special_tokens: dict[str, int]


@dataclass(kw_only=True, eq=False)
class TiktokenFile(TiktokenTokenizer):
    """An encoding that is made of a file's ranks and a pattern."""

    ranks: dict[bytes, int]
    pattern: str
    special_tokens: dict[str, int]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.pattern, list(self.ranks.items()), *self.special_tokens.items())

    def to_hf(self) -> HFTokenizer:
        """Convert it to the `tokenizers` format, in which a model's tokenizer is saved."""
        vocabulary = {bytes_to_byte_level(token): rank for token, rank in self.ranks.items()}
        merges = merges_by_rank(vocabulary)
        model = models.BPE(vocabulary | self.special_tokens, merges, ignore_merges=True)
        backend = Tokenizer(model)
        backend.add_special_tokens(list(self.special_tokens))
        backend.pre_tokenizer = then_bytes(isolate(self.pattern))
        backend.decoder = decoders.ByteLevel()
        return HFTokenizer.wrap(self.name, backend, {}, note=self.note)


def settings_file(path: Path) -> Path:
    """Return the file in which `export` keeps the settings of a file of ranks."""
    return path.with_name(f"{path.name}.json")


def looks_like_ranks(content: bytes) -> bool:
    """Return whether a file begins as a tiktoken file does, with a single byte and its rank."""
    return bool(re.match(rb"[A-Za-z0-9+/]{2}== \d+\r?\n", content))


def load(name: str, path: Path, content: bytes) -> TiktokenFile:
    """Load a file of ranks, with its settings or else the known pattern that fits it best."""
    try:
        import tiktoken
    except ImportError:
        raise missing_extra_error(str(path), "baselines") from None
    ranks, note = _parse(path, content), None
    if (file := settings_file(path)).is_file():
        try:
            settings = msgspec.json.decode(file.read_bytes(), type=TiktokenSettings)
        except msgspec.DecodeError as error:
            raise UserError(f"{file} is damaged: {error}. Export it again, or delete it.") from None
    else:
        settings = TiktokenSettings(name, PATTERNS[known := _best_pattern(list(ranks))], {})
        note = f"Its file has no split pattern, so that of {known} is assumed: {settings.pat_str}"
    return TiktokenFile(
        name=name,
        encoding=tiktoken.Encoding(mergeable_ranks=ranks, **vars(settings)),
        ranks=ranks,
        pattern=settings.pat_str,
        special_tokens=settings.special_tokens,
        vocab_size=max([*ranks.values(), *settings.special_tokens.values()]) + 1,
        algorithm="bpe",
        note=note,
    )


def _parse(path: Path, content: bytes) -> dict[bytes, int]:
    """Check what tiktoken would panic on, or in the case of a missing byte, only when it is met."""
    ranks, used = dict[bytes, int](), set[int]()
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip():
            continue
        token = None
        if match := _LINE.fullmatch(line):
            with suppress(ValueError):
                token = base64.b64decode(match[1])
        if not match or token is None:
            raise UserError(f"{path}, line {number}: this is not a token in base64 and its rank.")
        if token in ranks or int(match[2]) in used:
            raise UserError(f"{path}, line {number}: an earlier line has the same token or rank.")
        ranks[token] = int(match[2])
        used.add(ranks[token])
    if missing := sum(bytes([byte]) not in ranks for byte in range(256)):
        raise UserError(
            f"{path} has no token for {missing} of the 256 bytes, so it cannot encode all text. "
            "Save or download it again."
        )
    return ranks


def _best_pattern(tokens: list[bytes]) -> str:
    """Choose the pattern that cuts the fewest tokens, since a token's own never cuts it."""
    sample = tokens[:: 1 + len(tokens) // _TOKENS_TO_FIT]
    texts = [text for token in sample if "\ufffd" not in (text := token.decode(errors="replace"))]

    def cut_tokens(known: str) -> int:
        split = regex.compile(PATTERNS[known]).findall
        return sum(len(split(text)) > 1 for text in texts)

    return min(PATTERNS, key=cut_tokens)
