import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenizer_training.analysis.ngram import bigram_bits

sequences = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=12), min_size=1, max_size=4)


@given(train=sequences, context=st.integers(0, 6))
def test_probabilities_sum_to_one_after_any_token(train, context):
    probabilities = [2 ** -bigram_bits(train, [[context, t]], 7)[1] for t in range(7)]
    assert sum(probabilities) == pytest.approx(1)


def test_a_worked_example():
    # Pairs: start-0, 0-1, 1-0, 0-1. Token 0 ends two of the three kinds of pair, and token 1 one.
    spare = 0.75 * 2 / 3
    first = (1 - 0.75) + 0.75 * (2 - 0.75 + spare) / 3
    second = (2 - 0.75 + 0.75 * (1 - 0.75 + spare) / 3) / 2
    assert bigram_bits([[0, 1, 0, 1]], [[0, 1]], 3) == pytest.approx(-np.log2([first, second]))
