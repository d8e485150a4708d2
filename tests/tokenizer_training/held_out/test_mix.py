from collections import Counter

import numpy as np
import pytest

from tests.support import texts
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.parts import weight_by_share
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.mix import parse_mix, sample_with_repeats
from tokenizer_training.held_out.split import HoldoutOptions, read_splits
from tokenizer_training.progress import silent

CORPORA = {"book": [texts.book(900)], "code": texts.modules(600), "cjk": texts.clauses(100)}


def passages(corpus):
    return [text for _, batch in corpus.passages() for text in batch]


def mixed(mix, corpora=CORPORA, holding=None, progress=silent):
    return read_splits([corpora], None, holding, progress, mix)


def test_a_pooled_split_falls_apart_into_the_splits_of_its_corpora():
    sources = mixed(None).train.by_source()
    assert [source.name for source in sources] == list(CORPORA)
    for source, documents in zip(sources, CORPORA.values(), strict=True):
        assert passages(source) == passages(mixed(None, documents).train)


@pytest.mark.parametrize(
    "mix",
    ["60,30,10", "0.6,0.3,0.1", " 6, 3, 1", "60%,30%,10%", [12, 6, 2], ["60,30", "10"]],
)
def test_shares_are_relative(mix):
    assert parse_mix(mix) == (0.6, 0.3, 0.1)


def test_shares_are_unchanged_when_they_are_read_back():
    for weights in np.random.default_rng(0).integers(1, 100, (200, 5)):
        assert parse_mix(parse_mix(weights)) == parse_mix(weights)


@pytest.mark.parametrize("max_bytes", [10**9, 40_000])
def test_a_sample_has_the_shares_and_uses_all_of_a_corpus_before_repeating_it(max_bytes):
    splits = mixed("20,30,50")
    sample = sample_with_repeats(splits.train, max_bytes, 0)
    counts = Counter(text for _, texts in sample.passages(with_copies=True) for text in texts)
    total = min(max_bytes, splits.train.bytes)
    copies = {}
    for source, share in zip(splits.train.by_source(), (0.2, 0.3, 0.5), strict=True):
        distinct = Counter(passages(source))
        size = sum(counts.pop(text, 0) * len(text.encode()) for text in distinct)
        assert size / total == pytest.approx(share, abs=0.02)
    assert not counts, "only the train split is drawn from"
    for source, drawn in zip(splits.train.by_source(), sample.by_source(), strict=True):
        copies[source.name] = drawn.copies[source.selected]
    assert {*copies["book"]} == {0, 1}
    assert 3 < copies["cjk"].min() >= copies["cjk"].max() - 1
    index = ContaminationIndex.of(sample, splits)
    assert np.array_equal(index.trained.passages, np.unique(sample.passage_hashes))
    assert not index.contaminated_passages(splits.test)[splits.test.selected].any()


def test_the_seed_decides_the_sample():
    train = mixed("1,1,1").train
    first, again, other = (sample_with_repeats(train, 10**9, seed).copies for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_corpus_that_is_all_held_out_is_refused_and_one_that_is_all_trained_on_is_noted():
    pool = mixed(None, texts.sentences(100))
    held_out, trained = passages(pool.test)[:1], passages(pool.train)[:1]
    with pytest.raises(UserError, match="tiny has no training text to fill its share"):
        mixed("1,1", {"book": CORPORA["book"], "tiny": held_out})
    notes = []
    mixed("1,1", {"book": CORPORA["book"], "tiny": trained}, progress=notes.append)
    assert "No validation text comes from tiny, so validation scores cover only" in str(notes)


def test_a_score_follows_the_shares_and_the_gaps_between_corpora_do_not_widen_its_interval():
    text = mixed("20,30,50", holding=HoldoutOptions(holdout=0.8)).validation
    sizes = text.index["size"][text.selected].astype(np.int64)
    rates = np.repeat([1.0, 2.0, 9.0], [len(source) for source in text.by_source()])
    noise = np.random.default_rng(0).normal(0, 0.01, len(sizes))
    estimate = Estimate.of(*weight_by_share(text, sizes * (rates + noise), sizes))
    assert estimate.interval.low < 0.2 * 1 + 0.3 * 2 + 0.5 * 9 < estimate.interval.high
    assert estimate.interval.high - estimate.interval.low < 0.02
    without_code = text.where(np.isin(text.index["hash"], text.by_source()[1].passage_hashes) == 0)
    kept = rates != 2
    estimate = Estimate.of(*weight_by_share(without_code, (sizes * rates)[kept], sizes[kept]))
    assert estimate.value == pytest.approx((0.2 * 1 + 0.5 * 9) / 0.7)
