import numpy as np
import pytest

import subwordlab
from tests.support.texts import book, letters, sentences
from tokenizer_training.analysis import words


def domain_stats(corpus, **options):
    (domain,) = subwordlab.stats(corpus, **options).domains
    return domain


def test_the_verdict_by_punctuation(corpora):
    domain = domain_stats(corpora / "english/the-verdict.txt", pattern="punctuation")
    assert (domain.characters, domain.words, domain.types) == (20_479, 4_690, 1_130)


def test_shakespeare_by_english_words(cli, corpora):
    (domain,) = cli(
        "stats", corpora / "english/tinyshakespeare.txt", "--pattern", "english", "--json"
    ).json["domains"]
    assert (domain["words"], domain["types"]) == (203_839, 14_286)
    assert (round(domain["heaps"]["beta"], 3), round(domain["heaps"]["k"], 1)) == (0.637, 6.5)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("english", ["don't", "caf", "well", "known"]),
        ("unicode", ["don't", "café", "well", "known", "42"]),
        ("punctuation", ["don", "'", "t", "--", "café", ",", "well-known", "42"]),
        (r"(\d)(\d)|x*", ["42"]),
    ],
)
def test_what_a_word_is(pattern, expected):
    domain = domain_stats(["don't--café, well-known 42"], pattern=pattern)
    assert [entry.word for entry in domain.commonest_words] == expected


def test_chinese_has_three_bytes_per_character_and_no_spaces():
    domain = domain_stats(["你好"])
    assert (domain.characters, domain.bytes, domain.scripts) == (2, 6, {"Han": 1.0})
    assert "without spaces" in domain.warnings[0]
    assert domain.heaps.beta is None


def test_duplicates_are_whole_documents():
    long = book(300)
    assert domain_stats(["a", "b", "a", "a", long, long, long + "more"]).duplicates == 3


def test_a_genome_is_one_word_however_it_is_cut():
    domain = domain_stats([letters("ACGT", 700_000)])
    assert (domain.documents, domain.words) == (1, 1)


def test_heaps_law_agrees_with_a_plain_count():
    rows = sentences(9000)
    heaps = domain_stats(rows, pattern="english").heaps
    all_words = " ".join(rows).replace(".", "").split()
    assert heaps.points[-1][0] == len(all_words)
    assert [len({*all_words[:read]}) for read, _ in heaps.points] == [
        types for _, types in heaps.points
    ]
    read, types = np.log(heaps.points).T
    residuals = types - np.log(heaps.k) - heaps.beta * read
    assert heaps.r2 == pytest.approx(1 - residuals.var() / types.var())


def predicted_and_found(text):
    tenth, whole = subwordlab.stats([text[: len(text) // 10]], [text]).domains
    return tenth.heaps, whole.types


def test_the_types_of_ten_times_the_text_are_predicted():
    rng = np.random.default_rng(0)
    ranks = (20 * rng.pareto(0.7, 200_000)).astype(int)  # This is the law of Zipf and Mandelbrot.
    heaps, found = predicted_and_found(" ".join(f"{rank:012}" for rank in ranks))
    low, high = heaps.types_at_ten_times_range
    assert low < heaps.types_at_ten_times == pytest.approx(found, rel=0.15) and found < high
    assert [value % 100 for value in (low, heaps.types_at_ten_times, high)] == [0, 0, 0]


@pytest.mark.parametrize(
    "name",
    [
        "english/books/war-and-peace.txt",
        "english/tinyshakespeare.txt",
        "code/python-stdlib.jsonl",
        "chinese/sanguo-yanyi.txt",
        "chemistry/hiv.csv",
        "finance/banking77-train.csv",
        "parallel/tam.txt",
    ],
)
def test_the_first_tenth_of_real_text_predicts_its_types(corpora, name):
    heaps, found = predicted_and_found("\n".join(subwordlab.read(corpora / name)["text"]))
    low, high = heaps.types_at_ten_times_range
    assert low <= found <= high < 5 * low
    if "war-and-peace" in name:
        assert (found, heaps.types_at_ten_times) == (19_678, pytest.approx(19_678, rel=0.1))


def test_every_word_new_gives_beta_one():
    heaps = domain_stats([" ".join(map(str, range(5000)))]).heaps
    assert (heaps.k, heaps.beta) == pytest.approx((1, 1))
    assert (heaps.types_at_ten_times, heaps.types_at_ten_times_range) == (50_000, (40_000, 50_000))


def test_faulty_and_runaway_patterns(cli, write, monkeypatch):
    path = write("a.txt", "a" * 60 + "!")
    assert "--pattern" in cli("stats", path, "--pattern", "(").error
    monkeypatch.setattr(words, "MAX_PATTERN_SECONDS", 0.05)
    assert "time limit" in cli("stats", path, "--pattern", "(a|aa)+$").error


def test_text_without_a_word(cli, write, tmp_path):
    outcome = cli("stats", write("a.txt", "?!"), "--report", tmp_path / "r.html")
    assert outcome.status == 0
    assert "Heaps' law needs" in outcome.out
