import pytest

from tests.support.texts import letters
from tokenizer_training.analysis.compressors import Compressed, best_compressor
from tokenizer_training.corpus.corpus import read_corpora


def test_random_letters_cost_their_entropy_unless_the_compressor_was_primed_with_them():
    noise = letters("abcdefghijklmnop", 50_000)
    text, same = read_corpora([[noise], [noise]])
    alone = best_compressor(text, same.where(~same.selected))
    assert (alone.primed_bytes, alone.bits_per_byte) == (0, pytest.approx(4.1, abs=0.1))
    primed = best_compressor(text, same)
    assert (primed.name, primed.primed_bytes) == ("xz", 50_000)
    assert primed.bits_per_byte < 0.1


@pytest.mark.parametrize("size", [1000, 4000])
def test_little_text_after_a_large_prefix_costs_its_entropy(size):
    (prefix,) = read_corpora([[letters("ACGT", 200_000, seed=99)]])
    for text in read_corpora([[letters("ACGT", size, seed)] for seed in range(4)]):
        compressed = best_compressor(text, prefix)
        assert 2 < compressed.bits_per_byte < 2.3 and compressed.is_sound


def test_a_stored_figure_of_bzip2_on_little_text_is_known_to_be_noise():
    stored = {"name": "bzip2", "bytes": 4000, "bits_per_byte": 0.316}
    assert not Compressed(**stored, primed_bytes=700_000).is_sound
    assert Compressed(**stored, primed_bytes=0).is_sound
