"""Detect a text's domain, such as code, DNA or SMILES, and give its pre-tokenization rules.

Patterns are in the syntax of Oniguruma, which `tokenizers` uses. Ours must split wherever white
space follows other text, because words are counted on that assumption. None may split a letter
from its marks, except GPT-2's, which is used only for text that has none.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import regex
from tokenizers import Regex, normalizers


@dataclass(frozen=True)
class Profile:
    """The rules by which to recognize the text of a domain, and to pre-tokenize it."""

    matches: Callable[[str], bool]
    """Whether a passage looks like this domain."""
    pattern: str | None
    """The pre-tokenizer's pattern. None means GPT-2's, which other runtimes recognize."""
    max_word_characters: int = 64
    """Longer words are cut for training, whose time grows with the square of their length."""
    atoms: str | None = None
    """A pattern for the units that stay whole, whatever `--digits` says."""
    merges_atoms: bool = False
    """Whether a word is a run of atoms that tokens may join. If not, each atom starts a word."""
    common_atoms: tuple[str, ...] = ()
    """Atoms that get a token even if the corpus lacks them, the most needed first."""
    residues: tuple[str, ...] = ()
    """The alphabets in which a sequence may be written."""
    max_unigram_token_characters: int = 24
    is_published: bool = False
    """Whether the pattern is another model's, which may join white space to the text before it."""

    @property
    def capped_word(self) -> str:
        """A pattern that cuts a long word, if it can neither before a mark nor inside an atom."""
        run = rf"[\s\S]{{1,{self.max_word_characters}}}"
        rest_of_atom = r"|[^\[\]]*\]" if self.merges_atoms else ""
        return f"{run}(?![{MARKS}]{rest_of_atom})|{run}"


# Combining marks, such as Indic vowel signs, and the zero-width joiners of Persian and Sinhala.
MARKS = r"\p{M}\u200c\u200d"
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# This cuts text without marks exactly as GPT-2's does.
GPT2_PATTERN_WITH_MARKS = (
    rf"'(?:s|t|re|ve|m|ll|d)(?![{MARKS}])| ?\p{{L}}[\p{{L}}{MARKS}]*"
    r"| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
)
# llama.cpp knows these by the names of the models that have them.
QWEN35_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = QWEN35_PATTERN.replace(r"[\p{L}\p{M}]", r"\p{L}").replace(r"\p{M}", "")
LLAMA3_PATTERN = QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
BLOOM_PATTERN = r" ?[^(\s|.,!?…。，、।۔،)]+"
BRACKET_ATOM = r"\[[^\s\[\]]{1,20}\]"
SMILES_ATOMS = rf"{BRACKET_ATOM}|Br|Cl|%\d\d"
_COMMON_ATOMS = """
    Cl Br [C@@H] [C@H] [nH] [O-] [N+] [C@] [C@@] [n+] [N-] [NH+] [NH2+] [NH3+] [S+] [Si] [Na+] [Cl-]
    %10 %11 %12 [H] [2H] [nH+] [n-] [S-] [C-] [O+] [o+] [s+] [P+] [B-] [Br-] [I-] [K+] [Li+] [Se]
    [se] [S@] [S@@] [P@] [P@@] [N@+] [N@@+] [N@] [N@@] [N@H+] [N@@H+] [NH4+] [NH-] [OH-] [H+] [Ca+2]
    [Mg+2] [Zn+2] [F-] [13C] [18F] [3H] [CH] [CH2] [C] [O] [N] [*]
"""
_SMILES_SYMBOL = r"(?:\[[^\s\[\]]+\]|Br|Cl|[BCNOPSFIbcnops\d%()=#$:/\\.*>~+-])"
_SMILES = regex.compile(f"{_SMILES_SYMBOL}++")
_SELFIES_RUN = rf"(?:{BRACKET_ATOM}\.?)+"
# SMILES has bracket atoms too, but it writes these without brackets or not at all.
_ONLY_IN_SELFIES = regex.compile(r"\[[=#]?(?:[CNO]\]|Branch|Ring)")
_CODE_LINE = regex.compile(
    r"^[ \t]*(?:def |class |import |from \S+ import|#include|func |fn |return\b"
    r"|//|[\w.\[\]]+ [-+:]?= )"
    r"|[;{}][ \t]*$|\w\(.*\)[:,]?$",
    regex.MULTILINE,
)
_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")

# A variation selector is a mark too, but it only picks a glyph, as in the emoji for information.
_LETTER_WITH_MARK = regex.compile(rf"[{MARKS}](?<=\p{{L}}[^\ufe00-\ufe0f])")
_ASCII = bytes(range(128))
_LONG_RUN = regex.compile(r"(\S)\1{19,}")


def _is_dna(text: str) -> bool:
    residues = regex.sub(r"[.-]", "", text).upper()  # An alignment marks its gaps with these.
    is_varied = sum(base in residues for base in "ACGTU") >= 3
    share = sum(map(residues.count, "ACGTUN\n")) / max(len(residues), 1)
    return len(residues) >= 8 and is_varied and share > 0.95


def _is_protein(text: str) -> bool:
    return bool(regex.fullmatch(r"[A-Z*\n-]{15,}", text)) and len(set(text)) > 7


def _molecules(text: str) -> list[str]:
    # A passage may have been cut inside its first and last molecules.
    return text.split()[1:-1] or text.split()


def _is_selfies(text: str) -> bool:
    is_bracketed = all(regex.fullmatch(_SELFIES_RUN, molecule) for molecule in _molecules(text))
    return is_bracketed and bool(_ONLY_IN_SELFIES.search(text))


def _is_smiles(text: str) -> bool:
    return "c" in text.lower() and all(map(_SMILES.fullmatch, _molecules(text)))


def _is_code(text: str) -> bool:
    return len(_CODE_LINE.findall(text)) > 0.15 * (text.count("\n") + 1)


def _is_cjk(text: str) -> bool:
    return len(_CJK.findall(text)) > 0.3 * len(text)


# Genomes mark repeats in lower case, so no token mixes the two. Each cut costs a token or so,
# which in runs this long is next to nothing.
_RESIDUE_RUNS = rf"(?:[A-Z][A-Z.-]{{0,1023}}|[a-z][a-z.-]{{0,1023}})[{MARKS}]*|[^\sA-Za-z]+|\s+"
_AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
_SELFIES_RUNS = rf"{_SELFIES_RUN}|[^\s\[\]]+|\S|\s+"
# A line end goes with the indentation after it, and a name with the dot or bracket before it.
_CODE = (
    rf"\s*\n[ \t]*| ?[.(\[]?[\p{{L}}_][\p{{L}}{MARKS}\p{{N}}_]*"
    r"| ?\p{N}+| ?[^\s\p{L}\p{N}_]+|\s+(?!\S)|\s+"
)
# Without spaces, a change of script is the best sign of a new word: kanji with their endings, or
# katakana. Punctuation stays apart: joining it saves tokens, but a model learns less.
_CJK_RUNS = (
    rf" ?\p{{Han}}[\p{{Han}}{MARKS}]*[\p{{Hiragana}}{MARKS}]*"
    rf"| ?[\p{{Katakana}}ー][\p{{Katakana}}ー{MARKS}]*| ?[\p{{L}}{MARKS}]+"
    r"| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s*\n\s*|\s+(?!\S)|\s+"
)
# A molecule stands between white space, has a carbon, and is spelled in SMILES or SELFIES.
_TEXT_WITH_MOLECULES = (
    rf" ?(?<!\S)(?=[^\sCc]*[Cc])(?:{_SMILES_SYMBOL}{{6,}}|{_SELFIES_RUN})(?!\S)"
    rf"|{GPT2_PATTERN_WITH_MARKS}"
)

# A passage belongs to the first profile that matches it.
PROFILES = {
    "dna": Profile(
        _is_dna,
        _RESIDUE_RUNS,
        128,
        residues=("ACGT", "acgt", "ACGU", "acgu"),
        max_unigram_token_characters=10,
    ),
    "protein": Profile(
        _is_protein,
        _RESIDUE_RUNS,
        128,
        residues=(_AMINO_ACIDS, _AMINO_ACIDS.lower()),
        max_unigram_token_characters=5,
    ),
    "selfies": Profile(_is_selfies, _SELFIES_RUNS, 256, BRACKET_ATOM, merges_atoms=True),
    "smiles": Profile(
        _is_smiles, r"\S+|\s+", 96, SMILES_ATOMS, common_atoms=tuple(_COMMON_ATOMS.split())
    ),
    "cjk": Profile(_is_cjk, _CJK_RUNS, 32),
    "code": Profile(_is_code, _CODE),
    "text": Profile(lambda _: True, None),
    # No passage is detected as this. It is for a mix: see `shared_profile`.
    "chemistry": Profile(
        lambda _: False, _TEXT_WITH_MOLECULES, 256, SMILES_ATOMS, merges_atoms=True
    ),
    # Nor as these, which are for a mix or for `--runtime`.
    "qwen35": Profile(lambda _: False, QWEN35_PATTERN, is_published=True),
    "bloom": Profile(lambda _: False, BLOOM_PATTERN, is_published=True),
}

DETECTION_BYTES = 300_000
"""A sample of this size is enough to tell what a corpus holds."""
# A profile or a digit rule is worth trying if it applies to this share of the text.
_MIN_SHARE, _MIN_DIGIT_SHARE = 0.05, 0.02

DIGIT_RULES = {
    "single": r"\p{N}",
    "pairs": r"\p{N}{1,2}",
    # Without a bound, the look ahead would be quadratic in a long run of digits.
    "groups": r"\p{N}{1,3}(?=(?:\p{N}{3}){0,99}(?!\p{N}))|\p{N}{3}",
}


def outside_atoms(digit_rule: str) -> str:
    """Return a digit rule that skips the digits of a ring label (`%12`) or an atom (`[13C]`)."""
    return rf"(?<!%|%\d)(?:{digit_rule})(?![^\s\[\]]{{0,20}}\])"


def detect_profile(passages: Sequence[str]) -> str:
    """Return the name of the profile that matches most of the text, or `text` if none does."""
    votes = _count_matches(passages)
    name, weight = votes.most_common(1)[0]
    return name if weight > votes.total() / 2 else "text"


def suitable_profiles(passages: Sequence[str]) -> list[str]:
    """Return each profile that is worth trying: those of some of the text, and a general one."""
    votes = _count_matches(passages)
    names = [name for name, weight in votes.most_common() if weight > _MIN_SHARE * votes.total()]
    if all(PROFILES[name].residues for name in names):  # No pattern finds words in a sequence.
        return names
    has_molecules = any(PROFILES[name].atoms for name in names)
    return list(dict.fromkeys([*names, "chemistry" if has_molecules else "text"]))


def has_many_digits(passages: Sequence[str]) -> bool:
    """Return whether the text has enough numbers for a digit rule to change a model's score."""
    text = "\n".join(passages)
    return sum(map(len, regex.findall(r"\p{N}{2,}", text))) > _MIN_DIGIT_SHARE * len(text)


def _count_matches(passages: Sequence[str]) -> Counter[str]:
    """Count the characters of the passages that belong to each profile."""
    votes: Counter[str] = Counter()
    for passage in passages:
        # One character over and over says nothing of the domain, and must not outvote the rest.
        text = _LONG_RUN.sub(r"\1", passage)
        matching = (name for name, profile in PROFILES.items() if profile.matches(text[:2000]))
        votes[next(matching)] += len(text)
    return votes


def shared_profile(profiles: Iterable[str], general: str = "text") -> str:
    """Return the one profile that suits corpora with all of these profiles."""
    names = set(profiles)
    if len(names) == 1:
        return names.pop()
    # A general one costs the other domains a few percent, but it cuts a molecule at every bond.
    return "chemistry" if any(PROFILES[name].atoms for name in names) else general


def general_profile(passages: Sequence[str], digits: str | None) -> str:
    """Return `text` or `qwen35`, whichever cuts the passages into fewer words.

    Most words become one token. `qwen35` saves some at punctuation, and spends more on numbers.
    """
    if digits:  # Both then cut numbers alike.
        return "qwen35"
    patterns, text = {"text": GPT2_PATTERN_WITH_MARKS, "qwen35": QWEN35_PATTERN}, "".join(passages)
    return min(patterns, key=lambda name: len(regex.findall(patterns[name], text)))


def has_marks(texts: Iterable[str]) -> bool:
    """Return whether any letter of the texts has a mark, at which GPT-2's pattern would cut."""
    # Testing the distinct characters first is much quicker than searching a long text.
    return any(has_rare_characters(t, MARKS) and _LETTER_WITH_MARK.search(t) for t in texts)


def has_rare_characters(text: str, classes: str = "") -> bool:
    r"""Return whether a character beyond ASCII is in these classes, such as `\p{M}`, or unknown.

    Libraries follow different versions of Unicode, so they may disagree about a character that
    `tokenizers` does not know.
    """
    rest = b"" if text.isascii() else text.encode(errors="replace").translate(None, _ASCII)
    return any(map(_character_test(rf"[\p{{Cn}}{classes}]"), {*rest.decode()}))


@cache
def _character_test(pattern: str) -> Callable[[str], bool]:
    remove = normalizers.Replace(Regex(pattern), "").normalize_str
    return cache(lambda character: not remove(character))
