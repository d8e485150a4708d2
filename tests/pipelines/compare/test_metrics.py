"""These tests check each metric of `compare` on text that is small enough to work out by hand."""

import random
from dataclasses import fields
from pathlib import Path

import pytest
from rapidfuzz.distance import Levenshtein
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

import subwordlab
from pipelines.compare.result import Measurement
from pipelines.compare.sample import with_typo
from pipelines.compare.view import METRICS
from tests.support import texts


@pytest.fixture
def splitter(tmp_path):
    """Make a tokenizer whose tokens are the matches of a pattern, and all other characters."""

    def make(pattern, text, *, normalizer=None, without=""):
        split = pre_tokenizers.Split(Regex(rf"{pattern}|[\s\S]"), "isolated")
        tokens = {token for token, _ in split.pre_tokenize_str(text)} - {without}
        vocabulary = {token: number for number, token in enumerate(["?", *sorted(tokens)])}
        tokenizer = Tokenizer(models.WordLevel(vocabulary, "?"))
        tokenizer.pre_tokenizer, tokenizer.decoder = split, decoders.Fuse()
        tokenizer.normalizer = normalizer
        path = tmp_path / f"{len([*tmp_path.iterdir()])}.json"
        tokenizer.save(str(path))
        return path

    return make


def measure(text, tokenizer="bytes", **options):
    documents = [text] if isinstance(text, str) else text
    return subwordlab.compare(documents, tokenizers=tokenizer, **options).results[0]


@pytest.mark.parametrize(("order", "expected"), [(2.5, 0.8265064834), (3, 0.8031528501)])
def test_entropies_of_tokenization_scorers_example(order, expected):
    result = measure("aaabbcd", renyi_order=order, efficiency_over="used")
    assert result.renyi_efficiency == pytest.approx(expected, abs=1e-9)
    assert result.entropy_bits == pytest.approx(1.8423709932, abs=1e-9)
    assert result.shannon_efficiency == pytest.approx(1.8423709932 / 2)
    assert result.efficiency_vocab_size == 4


@pytest.mark.parametrize(("order", "bits"), [(0, 2), (1, 1.8423709932), (1000, 1.2236)])
def test_the_whole_vocabulary_normalises_by_default(order, bits):
    result = measure("aaabbcd", renyi_order=order)
    assert result.renyi_efficiency == pytest.approx(bits / 8.0056, abs=1e-4)
    assert result.efficiency_vocab_size == 257


def test_a_single_token_type_has_no_efficiency():
    assert measure("aaa", efficiency_over="used").renyi_efficiency is None


def test_use_of_the_vocabulary_and_its_cost():
    result = measure("aaaaab你", width=10, context=100)
    assert (result.used_rate, result.rare_rate) == (5 / 257, 4 / 5)
    assert (result.embedding_parameters, result.context_characters) == (2570, 100 * 7 / 9)


def test_character_errors(splitter):
    result = measure("hello", splitter("x", "hello", normalizer=normalizers.Replace("ll", "l")))
    assert (result.character_error_rate, result.round_trip_rate, result.lossy) == (0.2, 0, True)


@pytest.mark.parametrize(
    ("text", "normalizer", "changed", "lost"),
    [
        ("a b\nc", normalizers.Replace(Regex(r"\s"), ""), 2, 0),
        ("Ab CD", normalizers.Lowercase(), 3, 0),
        ("你，好", normalizers.NFKC(), 1, 0),
        ("“a”", normalizers.Replace(Regex("[“”]"), '"'), 2, 0),
        ("한글", normalizers.NFD(), 2, 0),
        ("f(x)", normalizers.Replace(Regex("[()]"), ""), 0, 2),
        ("Café", normalizers.BertNormalizer(), 1, 1),
    ],
)
def test_changed_text_is_told_from_lost_text(splitter, text, normalizer, changed, lost):
    result = measure(text, splitter("x", normalizer.normalize_str(text), normalizer=normalizer))
    assert (result.changed_rate, result.lost_rate) == (changed / len(text), lost / len(text))


def test_an_unknown_token_does_not_pass_for_the_punctuation_that_it_replaces(splitter):
    result = measure("a—bc", splitter("x", "a—bc", without="—"))
    assert (result.changed_rate, result.lost_rate) == (0, 1 / 4)


def test_unknown_tokens(splitter):
    result = measure(["abc", "ab"], splitter("x", "abc", without="c"))
    assert (result.unknown_rate, result.round_trip_rate) == (1 / 5, 1 / 2)


def test_words(splitter):
    text = "to be, or never"
    result = measure(text, splitter(" ?[a-z]{1,2}", text))
    assert (result.fertility, result.split_word_rate) == (6 / 4, 1 / 4)


def test_a_word_that_is_lost_does_not_count_as_whole(splitter):
    text = "unknown dropped kept"
    drops = normalizers.Replace("dropped", "")
    result = measure(text, splitter("unknown|ke|pt", text, without="unknown", normalizer=drops))
    assert (result.fertility, result.split_word_rate) == (2, 1)
    assert measure("one word", splitter("[a-z]+", " ")).typo_distance is None


@pytest.mark.parametrize("domain", ["cjk", "smiles", "dna", "protein"])
def test_text_without_spaces_has_no_word_metrics(domain):
    result = measure(texts.DOMAINS[domain]())
    assert (result.fertility, result.split_word_rate, result.typo_distance) == (None, None, None)


def test_thai_has_spaces_but_not_between_words():
    assert measure("ภาษาไทยเขียนติดกัน ไม่มีช่องว่าง").fertility is None


def test_split_characters(splitter):
    assert measure(["a你", "éb"]).split_character_rate == 2 / 4
    assert measure("a你", splitter("x", "a你")).split_character_rate == 0


def test_atoms(splitter):
    molecules = "ClCC[N+]CBr"
    result = measure(molecules, splitter(r"ClC|\[N|Br", molecules))
    assert (result.whole_atom_rate, result.digits_per_token) == (2 / 3, None)
    assert measure("Clear Bread").whole_atom_rate is None


@pytest.mark.parametrize(
    ("pattern", "digits", "aligned"),
    [
        ("x", 1, 1),
        (r"\d{1,3}(?=(\d{3})*\b)", 15 / 6, 1),
        (r"\d{1,3}", 15 / 6, 1 / 2),
        (r"\d+", 15 / 3, 0),
    ],
)
def test_digits(splitter, pattern, digits, aligned):
    text = "Pay 1234567 or 123456 by 31 May, at 5."
    result = measure(text, splitter(pattern, text))
    assert (result.digits_per_token, result.aligned_number_rate) == (digits, aligned)


def test_code(splitter):
    code = "def get_userName(x):\n    return x\n"
    result = measure(code, splitter("def|get|_us|er|Name|return| {2}", code), profile="code")
    assert result.tokens_per_identifier == 8 / 5
    assert (result.identifier_joint_rate, result.tokens_per_indent) == (2 / 3, 2)
    assert measure(code, profile="text").tokens_per_indent is None


def test_offsets_that_a_post_processor_trims_still_cover_the_indent(small_run, tmp_path):
    tokenizer = Tokenizer.from_file(str(small_run / "tokenizers/bpe-600/tokenizer.json"))
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=True)
    tokenizer.save(str(tmp_path / "trimming.json"))
    result = measure("if a:\n    b\n", tmp_path / "trimming.json", profile="code")
    assert result.tokens_per_indent == 4


def test_a_typo_is_one_edit():
    rng = random.Random(0)
    assert {Levenshtein.distance("aaab", with_typo("aaab", "ab", rng)) for _ in range(200)} == {1}


def test_typos_cost_bytes_one_token_and_subwords_more(small_run):
    lines, bpe = texts.sentences(200, seed=5), small_run / "tokenizers/bpe-600"
    assert measure(lines).typo_distance == 1
    by_seed = [
        subwordlab.compare(lines, tokenizers=bpe, seed=seed).results[0].typo_distance
        for seed in (0, 0, 1)
    ]
    assert 1.5 < by_seed[0] == by_seed[1] != by_seed[2]


def test_the_worst_splits_are_frequent_and_long(splitter):
    text = "banana kiwi fig banana kiwi fig kiwi watermelon"
    worst = measure(text, splitter("fig|[a-z]{2}", text)).worst_splits
    assert [(split.text, split.count, split.tokens) for split in worst] == [
        ("banana", 2, ["ba", "na", "na"]),
        ("kiwi", 3, ["ki", "wi"]),
    ]


def test_overlap_ignores_where_in_a_word_a_token_stands(splitter):
    pair = [splitter(" ?[a-z]+", "one two"), splitter("[a-z]+", "two six")]
    (overlap,) = subwordlab.compare(["two"], tokenizers=pair).overlaps
    # Both have "?" and "two". The first also has "one", and the second "six" and the space.
    assert (overlap.shared, overlap.jaccard) == (2, 2 / 5)


def test_first_merges(tmp_path):
    subwordlab.train_tokenizers(
        ["the cat sat on the mat"], out=tmp_path, algorithm=["bpe"], vocab_size=[260], holdout=0
    )
    (tokenizer,) = subwordlab.compare(["a rat"], tokenizers=tmp_path).tokenizers
    assert (tokenizer.algorithm, tokenizer.first_merges[0]) == ("bpe", ("a", "t"))


def test_a_tokenizer_that_drops_everything(splitter):
    result = measure("aa aa", splitter("x", "b", normalizer=normalizers.Replace(Regex("."), "")))
    assert (result.tokens, result.bytes_per_token, result.character_error_rate) == (0, None, 1)


@pytest.mark.parametrize(
    "option", ["--renyi-order=-1", "--renyi-order=nan", "--width=0", "--context=0", "--profile=rna"]
)
def test_an_option_out_of_range_is_named(cli, rows, option):
    assert option.partition("=")[0] in cli("compare", rows, "-t", "bytes", option).error


def test_every_metric_is_shown_and_in_the_manual():
    manual = (Path(__file__).parents[3] / "docs/comparing.md").read_text()
    assert {*METRICS} <= {field.name for field in fields(Measurement)}
    assert [key for key in METRICS if f"`{key}`" not in manual] == []
