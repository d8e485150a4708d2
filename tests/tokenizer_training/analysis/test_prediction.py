import pytest

from tests.support import texts
from tokenizer_training.analysis.prediction import NgramScores, predict_each, score_ngrams
from tokenizer_training.corpus.split import read_splits
from tokenizer_training.loading.hugging_face import load_bytes
from tokenizer_training.progress import silent


def flat(unigram, best_order):
    return NgramScores(
        unigram_bits=[unigram], best_order_bits=[best_order], part_bytes=[1], bytes_per_token=1
    )


def best(epochs):
    predicted = predict_each({"small": flat(3.2, 1.8), "large": flat(2.4, 1.86)}, epochs)
    return min(predicted, key=lambda name: predicted[name].value)


def test_many_epochs_favour_the_small_vocabulary_and_few_the_large():
    assert best({"small": 0.5, "large": 0.5}) == "large"
    assert best({"small": 30, "large": 30}) == "small"


def test_a_vocabulary_that_leaves_time_for_little_text_falls_behind():
    assert best({"small": 0.5, "large": 0.2}) == "small"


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
