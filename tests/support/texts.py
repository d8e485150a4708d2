"""This module makes up reproducible text for each domain."""

import random
from pathlib import Path

from hypothesis import strategies as st

INPUTS = Path(__file__).parents[1] / "inputs"
_SYLLABLES = "ka lo mi ren tas vu pel dor sha ni gu bri on el ith war"
HARD_STRINGS = [
    "",
    " ",
    "  two  spaces  \n\n\t",
    "## Title ##x",
    "▹ ▁ Ġ Ċ ÿ",
    "<0x41> <0xE4><0xBD><0xA0> <0xFF>",
    "किताब ශ්\u200dරී ที่นี่ \u0301",
    "<|endoftext|> and [UNK] and <|endoftext|>",
    "nul\0byte\r\n\x1b[0m\x85\u2028",
    "👩‍👩‍👧 🇩🇪 é e\u0301 ﬁ",
    "你好，世界。ᚠᚢᚦ \U0010ffff \ufdd0 \ufeff \ufffd",
    "x" * 700 + "😀" * 300 + " " * 300 + "1234567" * 100,
]
# This is markup for a browser, for Rich and for a terminal, which must all show it as text.
HOSTILE = "<script>alert(1)</script> [bold]x[/bold] \x1b[2J \x9b \u202e"
any_text = st.lists(st.text(max_size=30) | st.sampled_from(HARD_STRINGS), max_size=4).map("".join)


def sentences(count, seed=0):
    word_rng = random.Random(0)
    vocabulary = [
        "".join(word_rng.choices(_SYLLABLES.split(), k=word_rng.randint(1, 3))) for _ in range(1500)
    ]
    weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    rng = random.Random(seed)
    return [
        " ".join(rng.choices(vocabulary, weights, k=rng.randint(6, 14))).capitalize() + "."
        for _ in range(count)
    ]


def phrases(count, seed=0):
    """Return sentences in which the same runs of words recur."""
    rng, stock = random.Random(seed), [row.lower().split()[:3] for row in sentences(12, 7)]
    return [
        " ".join([*rng.choice(stock), row.split()[1], *rng.choice(stock)]).capitalize() + "."
        for row in sentences(count, seed)
    ]


def book(paragraphs, seed=0):
    lines = sentences(3 * paragraphs, seed)
    return "\n\n".join("\n".join(lines[i : i + 3]) for i in range(0, len(lines), 3)) + "\n"


def letters(alphabet, length, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def molecules(count):
    rng = random.Random(0)
    parts = [
        "C",
        "CC",
        "c1ccccc1",
        "C(=O)O",
        "N",
        "O",
        "(Cl)",
        "(Br)",
        "[N+](=O)[O-]",
        "[Pt]",
        "C=C",
    ]
    return ["C" + "".join(rng.choices(parts, k=rng.randint(3, 9))) for _ in range(count)]


def selfies(count):
    rng = random.Random(0)
    ring = "[C][=C][C][=C][C][=C][Ring1][=Branch1]"
    parts = ["[C]", "[C][C]", ring, "[C][=Branch1][C][=O][O]", "[N]", "[Branch1][C][Cl]", ".[Na+1]"]
    return ["[C]" + "".join(rng.choices(parts, k=rng.randint(3, 9))) for _ in range(count)]


def modules(count):
    names = [sentence.lower().split() for sentence in sentences(count)]
    return [
        f"def {a}_{b}(self, {c}):\n    if {c}:\n        return self.{d}({c})\n    {a} = {len(a)}\n"
        for a, b, c, d, *_ in names
    ]


def clauses(count):
    return [
        f"{letters('天下大势分久必合人之初性本善', 9, i)}，{letters('山水风月', 5, i)}。"
        for i in range(count)
    ]


DOMAINS = {
    "text": lambda: sentences(400),
    "code": lambda: modules(200),
    "cjk": lambda: clauses(300),
    "smiles": lambda: molecules(400),
    "selfies": lambda: selfies(400),
    "dna": lambda: [letters("ACGT", 200, seed) for seed in range(60)],
    "protein": lambda: [letters("ACDEFGHIKLMNPQRSTVWY", 200, seed) for seed in range(60)],
}
