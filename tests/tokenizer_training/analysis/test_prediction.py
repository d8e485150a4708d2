import pytest

from tests.support import texts
from tokenizer_training.analysis.prediction import (
    NgramScores,
    gap_range,
    predict_each,
    score_ngrams,
)
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.hugging_face import load_bytes
from tokenizer_training.progress import silent


def flat(unigram, best_order, vocab_size):
    bits = {"unigram_bits": [unigram], "best_order_bits": [best_order]}
    return NgramScores(**bits, part_bytes=[1], bytes_per_token=3, vocab_size=vocab_size)


def best(small_epochs, large_epochs, train_bytes=10**8):
    scores = {"small": flat(3.2, 1.8, 1024), "large": flat(2.4, 1.86, 8192)}
    predicted = predict_each(scores, {"small": small_epochs, "large": large_epochs}, train_bytes)
    return min(predicted, key=lambda name: predicted[name].value)


def test_few_epochs_favour_the_large_vocabulary_and_many_the_small():
    assert (best(0.5, 0.5), best(30, 30)) == ("large", "small")


def test_a_vocabulary_that_leaves_time_for_little_text_falls_behind():
    assert best(0.5, 0.2) == "small"


def test_a_vocabulary_that_the_text_cannot_fill_falls_behind():
    assert best(0.5, 0.5, train_bytes=10**6) == "small"


def test_random_bases_cost_two_bits_each_and_a_repeated_motif_next_to_nothing():
    genes = [texts.letters("ACGT", 2000, seed) for seed in range(100)]
    repeats = ["GATTACA" * count for count in range(200, 300)]
    rates = []
    for documents in (genes, repeats):
        splits = read_splits([documents], None, None, silent)
        (scores,) = score_ngrams(load_bytes("bytes"), [*splits.train.chunks()], [splits.test])
        assert sum(scores.part_bytes) == splits.test.bytes
        rates += [
            sum(bits) / splits.test.bytes for bits in (scores.unigram_bits, scores.best_order_bits)
        ]
    assert rates == pytest.approx([2, 2, 1.85, 0], abs=0.02)


@pytest.mark.parametrize(("predicted", "measured"), [(0.07, 0.18), (0.409, 0.172), (0, -0.019)])
def test_a_range_holds_the_largest_errors_that_were_seen(predicted, measured):
    assert gap_range(predicted).low < measured < gap_range(predicted).high


def test_a_range_is_the_same_from_either_side():
    behind, ahead = gap_range(0.25), gap_range(1 / 1.25 - 1)
    assert [1 / (1 + ahead.high), 1 / (1 + ahead.low)] == pytest.approx(
        [1 + behind.low, 1 + behind.high]
    )
