import numpy as np
import pytest

from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.recommendation import recommend
from tokenizer_training.loading.arguments import load_tokenizers
from tokenizer_training.runtimes.portability import list_runtimes


@pytest.fixture(scope="module")
def tokenizers(small_run):
    loaded = load_tokenizers([small_run / "tokenizers"])
    return {tokenizer.name.removesuffix("-600"): tokenizer for tokenizer in loaded}


def scores(noise, **values):
    rng, estimates = np.random.default_rng(0), {}
    for name, value in values.items():
        deviations = rng.normal(0, noise, 300)
        estimates[name] = Estimate.of(value + deviations - deviations.mean(), np.ones(300))
    return estimates


EQUAL = {"bpe": 3.0, "unigram": 3.0, "wordpiece": 3.0}


def test_a_clear_lead_wins_whatever_loads_it(tokenizers):
    best = recommend(scores(0.001, bpe=2.01, unigram=2.0), tokenizers, EQUAL)
    assert (best.tokenizer, best.tie) == ("unigram", "")
    assert best.explain("loss") == "unigram has the lowest loss, 0.5% ahead of bpe."


def test_a_tie_goes_to_the_one_that_exports_before_fewer_tokens(tokenizers):
    best = recommend(scores(0.5, bpe=2.01, unigram=2.0), tokenizers, EQUAL | {"unigram": 4.0})
    assert best.tokenizer == "bpe"
    assert best.tie == "It cannot be told apart from unigram, and only it can be exported."
    assert best.explain("loss").startswith("By the loss, bpe cannot be told apart from unigram")


def test_a_tie_between_two_that_do_not_export_goes_to_more_runtimes(tokenizers):
    best = recommend(scores(0.5, unigram=2.01, wordpiece=2.0), tokenizers, EQUAL)
    assert best.tie == "It cannot be told apart from wordpiece, and more runtimes load it."


def test_a_tie_in_runtimes_goes_to_fewer_tokens(tokenizers):
    twins = dict.fromkeys(["long", "short"], tokenizers["bpe"])
    best = recommend(scores(0.5, long=2.0, short=2.01), twins, {"long": 3.0, "short": 3.1})
    assert (best.tokenizer, best.tie[-22:]) == ("short", "it needs fewer tokens.")


def test_a_wide_gap_is_no_tie_even_if_it_is_not_significant(tokenizers):
    best = recommend(scores(5, bpe=2.1, unigram=2.0), tokenizers, EQUAL)
    assert best.tokenizer == "unigram"
    assert best.explain("loss").endswith("4.8% ahead of bpe, though that may be chance.")


def test_a_noisy_third_makes_no_tie_of_a_clear_gap(tokenizers):
    estimates = scores(0.001, unigram=2.0, bpe=2.016) | scores(5, wordpiece=2.024)
    assert recommend(estimates, tokenizers, EQUAL).tokenizer == "unigram"


def test_each_alternative_comes_with_its_cost(tokenizers):
    def alternatives(bytes_per_token=EQUAL, **values):
        return recommend(scores(0.001, **values), tokenizers, bytes_per_token).alternatives

    tokens, runtime = alternatives(EQUAL | {"wordpiece": 4}, unigram=2.0, bpe=2.04, wordpiece=2.1)
    assert "wordpiece needs 25% fewer, for 5.0% more bits per byte" in tokens
    assert "load in tiktoken, use bpe, for 2.0% more" in runtime
    assert alternatives(unigram=2.0, bpe=3.0, wordpiece=2.1) == []
    assert alternatives(unigram=2.04, bpe=2.0, wordpiece=2.1) == []


def test_runtimes_follow_the_algorithm(tokenizers):
    assert {name: list_runtimes(tokenizer) for name, tokenizer in tokenizers.items()} == {
        "bpe": ["transformers", "tokenizers 1.0", "tiktoken", "llama.cpp"],
        "unigram": ["transformers", "tokenizers 1.0"],
        "wordpiece": ["transformers"],
    }
