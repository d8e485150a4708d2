import random
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenizer_training.analysis.ngram import ngram_bits

sequences = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=30), min_size=1, max_size=4)


@given(train=sequences, context=st.lists(st.integers(0, 4), max_size=4))
def test_probabilities_sum_to_one_at_every_order(train, context):
    for bits in islice(ngram_bits(train, [[*context, token] for token in range(5)], 5), 5):
        assert (2 ** -bits.reshape(5, -1)[:, -1]).sum() == pytest.approx(1)


@given(train=sequences, test=sequences)
def test_a_score_depends_on_no_other_test_sequence(train, test):
    together = np.array([*islice(ngram_bits(train, test, 4), 4)])
    alone = np.array([*islice(ngram_bits(train, test[-1:], 4), 4)])
    assert together[:, -len(test[-1]) :] == pytest.approx(alone)


def test_the_right_order_reaches_the_entropy_of_a_markov_source():
    # Each token repeats the one two places back or, with probability 1/2, the number after it.
    rng, tokens = random.Random(0), [0, 0]
    for _ in range(60_000):
        tokens.append((tokens[-2] + rng.randrange(2)) % 8)
    orders = islice(ngram_bits([tokens[:50_000]], [tokens[50_000:]], 8), 4)
    assert [bits.mean() for bits in orders] == pytest.approx([3, 3, 1, 1], abs=0.03)
