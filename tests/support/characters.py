"""Characters on which pre-tokenizers are most likely to disagree."""

import sys
from functools import cache

from hypothesis import strategies as st

from tokenizer_training.training.profiles import has_rare_characters

# The long s and the Kelvin sign fold to ASCII letters, and U+323B0 is new in Unicode 17.
TRICKY = [
    *"aAsStl  \n\n\r\t'.!/01\0\x0b\x1c\x85\xa0\u180e\u2028\u3000",
    *"é日ſ\u212a²٣\u0301\u093f\u200d\ufe0f😀\U000323b0\uffff",
    *("'s", "'LL", "'re", "   ", "1234", "e\u0301", "<|endoftext|>", "<x>"),
]
tricky_text = st.lists(st.sampled_from(TRICKY), max_size=150).map("".join)
# Most tricky texts have a character that is left to `tokenizers`, so these have none.
common_text = st.lists(
    st.sampled_from([c for c in TRICKY if not has_rare_characters(c, r"\p{M}\p{N}\u200d")]),
    max_size=150,
).map("".join)


@cache
def each_character_in_context():
    """Return texts that put each character after a letter, a digit, a sign and white space."""
    codes = [*range(0xD800), *range(0xE000, sys.maxunicode + 1)]
    known = [c for c in map(chr, codes) if not has_rare_characters(c, r"\p{Co}")]
    # Each text is short, since one character can send all of it to `tokenizers`.
    return [
        "".join(f"a{c}1{c}!{c}'{c}  {c}\n" for c in known[start : start + 8])
        for start in range(0, len(known), 8)
    ]
