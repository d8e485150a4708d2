"""A profile holds the pre-tokenization rules for a domain, such as code, DNA or SMILES.

Patterns are in the syntax of Oniguruma, which `tokenizers` uses. Each must split wherever white
space follows other text, because passages are cut and words are counted on that assumption.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex


@dataclass(frozen=True)
class Profile:
    """A profile says how to recognize the text of a domain, and how to pre-tokenize it."""

    matches: Callable[[str], bool]
    """Whether a passage looks like this domain."""
    pattern: str | None
    """The pre-tokenizer's pattern. None means GPT-2's, which other runtimes recognize."""
    max_word_characters: int = 64
    """Longer words are cut for training, whose time grows with the square of their length."""
    atoms: str | None = None
    """A pattern for the units that stay whole, whatever `--digits` says."""
    common_atoms: tuple[str, ...] = ()
    """Atoms that get a token even if the corpus lacks them, the most needed first."""
    max_unigram_token_bytes: int = 24


GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
SMILES_ATOMS = r"\[[^\s\[\]]{1,20}\]|Br|Cl|%\d\d"
_COMMON_ATOMS = """
    Cl Br [C@@H] [C@H] [nH] [O-] [N+] [C@] [C@@] [n+] [N-] [NH+] [NH2+] [NH3+] [S+] [Si] [Na+] [Cl-]
    %10 %11 %12 [H] [2H] [nH+] [n-] [S-] [C-] [O+] [o+] [s+] [P+] [B-] [Br-] [I-] [K+] [Li+] [Se]
    [se] [S@] [S@@] [P@] [P@@] [N@+] [N@@+] [N@] [N@@] [N@H+] [N@@H+] [NH4+] [NH-] [OH-] [H+] [Ca+2]
    [Mg+2] [Zn+2] [F-] [13C] [18F] [3H] [CH] [CH2] [C] [O] [N] [*]
"""
_SMILES = regex.compile(r"(?:\[[^\s\[\]]+\]|Br|Cl|[BCNOPSFIbcnops\d%()=#$:/\\.*>~+-])++")
_CODE_LINE = regex.compile(
    r"^[ \t]*(?:def |class |import |from \S+ import|#include|func |fn |return\b"
    r"|//|[\w.\[\]]+ [-+:]?= )"
    r"|[;{}][ \t]*$|\w\(.*\)[:,]?$",
    regex.MULTILINE,
)
_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")


def _is_dna(text: str) -> bool:
    return len(text) >= 8 and sum(map(text.upper().count, "ACGTUN\n")) > 0.95 * len(text)


def _is_protein(text: str) -> bool:
    return bool(regex.fullmatch(r"[A-Z*\n-]{15,}", text)) and len(set(text)) > 7


def _is_smiles(text: str) -> bool:
    # A passage may have been cut inside its first and last molecules.
    molecules = text.split()[1:-1] or text.split()
    return "c" in text.lower() and all(map(_SMILES.fullmatch, molecules))


def _is_code(text: str) -> bool:
    return len(_CODE_LINE.findall(text)) > 0.15 * (text.count("\n") + 1)


def _is_cjk(text: str) -> bool:
    return len(_CJK.findall(text)) > 0.3 * len(text)


# Genomes mark repeats in lower case, so no token mixes the two. Each cut costs a token or so,
# which in runs this long is next to nothing.
_RESIDUE_RUNS = r"[A-Z]{1,1024}|[a-z]{1,1024}|[^\sA-Za-z]+|\s+"
# A line end goes with the indentation after it, and a name with the dot or bracket before it.
_CODE = (
    r"\s*\n[ \t]*| ?[.(\[]?[\p{L}_][\p{L}\p{M}\p{N}_]*| ?\p{N}+| ?[^\s\p{L}\p{N}_]+|\s+(?!\S)|\s+"
)
# Without spaces, a change of script is the best sign of a new word: kanji with their endings, or
# katakana. Punctuation stays apart: joining it saves tokens, but a model learns less.
_CJK_RUNS = (
    r" ?\p{Han}+\p{Hiragana}*| ?[\p{Katakana}ー]+| ?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{N}]+"
    r"|\s*\n\s*|\s+(?!\S)|\s+"
)

# A passage belongs to the first profile that matches it.
PROFILES = {
    "dna": Profile(_is_dna, _RESIDUE_RUNS, 128, max_unigram_token_bytes=10),
    "protein": Profile(_is_protein, _RESIDUE_RUNS, 128, max_unigram_token_bytes=5),
    "smiles": Profile(_is_smiles, r"\S+|\s+", 96, SMILES_ATOMS, tuple(_COMMON_ATOMS.split())),
    "cjk": Profile(_is_cjk, _CJK_RUNS, 32),
    "code": Profile(_is_code, _CODE),
    "text": Profile(lambda _: True, None),
}

DIGIT_RULES = {
    "single": [r"\p{N}"],
    # The first bounds the second's look ahead, which would be quadratic in a long run of digits.
    "groups": [r"\p{N}{1,300}", r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"],
}


def detect_profile(passages: Sequence[str]) -> str:
    """Return the name of the profile that matches most of the text, or `text` if none does."""
    votes: Counter[str] = Counter()
    for passage in passages:
        matching = (name for name, profile in PROFILES.items() if profile.matches(passage[:2000]))
        votes[next(matching)] += len(passage)
    name, weight = votes.most_common(1)[0]
    return name if weight > votes.total() / 2 else "text"
