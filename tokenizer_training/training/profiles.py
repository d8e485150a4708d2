"""Domain profiles: where text is split before any merging, so that no token crosses there.

Patterns are in the syntax of Oniguruma, which `tokenizers` uses. Each must split wherever white
space follows other text: passages are cut, and words are counted, on that assumption.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex


@dataclass(frozen=True)
class Profile:
    suits: Callable[[str], bool]
    """Whether a passage looks like this domain."""
    pattern: str | None
    """None is GPT-2's own, which other runtimes recognise."""
    longest_run: int = 64
    """In characters. Training time grows with the square of a run's length."""
    atoms: str | None = None
    """Units that stay whole, whatever the digit rule."""
    seeds: tuple[str, ...] = ()
    """Units that get a token even if the corpus lacks them, the most needed first."""
    longest_piece: int = 24
    """In bytes, for Unigram."""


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
# katakana. Marks stay apart: joined to a clause they save tokens, but a model learns less.
_CJK_RUNS = (
    r" ?\p{Han}+\p{Hiragana}*| ?[\p{Katakana}ー]+| ?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{N}]+"
    r"|\s*\n\s*|\s+(?!\S)|\s+"
)

# The first that suits a passage claims it.
PROFILES = {
    "dna": Profile(_is_dna, _RESIDUE_RUNS, 128, longest_piece=10),
    "protein": Profile(_is_protein, _RESIDUE_RUNS, 128, longest_piece=5),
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
    """The profile that most of the text suits. Mixed text gets `text`."""
    votes: Counter[str] = Counter()
    for passage in passages:
        votes[next(name for name, p in PROFILES.items() if p.suits(passage[:2000]))] += len(passage)
    name, weight = votes.most_common(1)[0]
    return name if weight > votes.total() / 2 else "text"
