import random

import pytest

from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.corpus.corpus import read_corpora


def test_random_letters_cost_their_entropy_unless_the_compressor_was_primed_with_them():
    letters = "".join(random.Random(0).choices("abcdefghijklmnop", k=50_000))
    text, same = read_corpora([[letters], [letters]])
    alone = best_compressor(text, same.where(~same.selected))
    assert (alone.primed_bytes, alone.bits_per_byte) == (0, pytest.approx(4.1, abs=0.1))
    primed = best_compressor(text, same)
    assert (primed.name, primed.primed_bytes) == ("xz", 50_000)
    assert primed.bits_per_byte < 0.1
