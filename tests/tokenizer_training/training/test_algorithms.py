import json
import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import subwordlab
from tests.support.texts import sentences
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.training.algorithms import unigram


def train(folder, corpus, **options):
    (trained,) = subwordlab.train_tokenizers(corpus, out=folder, holdout=0, **options).tokenizers
    return folder / trained.tokenizer


def tokens(text, folder):
    return subwordlab.show(text, tokenizers=folder).results[0].tokens


def merges_of(folder):
    return json.loads((folder / "tokenizer.json").read_bytes())["model"]["merges"]


def test_three_merges_on_the_cat(tmp_path):
    folder = train(tmp_path, ["the cat sat on the mat"], algorithm="bpe", vocab_size=261)
    merges = merges_of(folder)
    assert (len(merges), merges[0], "".join(merges[2])) == (3, ["a", "t"], "the")
    assert tokens("the rat", folder) == ["the", " ", "r", "at"]


def test_three_merges_on_aaabdaaabac(tmp_path):
    folder = train(tmp_path, ["aaabdaaabac"], algorithm="bpe", vocab_size=261)
    assert tokens("aaabdaaabac", folder) == ["aaab", "d", "aaab", "a", "c"]


@pytest.fixture(scope="module")
def bpe(tmp_path_factory):
    return train(tmp_path_factory.mktemp("bpe"), sentences(500), algorithm="bpe", vocab_size=500)


@given(
    word=st.lists(
        st.sampled_from(["ka", "lo", "mi", "ren", "sha", "ith", "a", "n"]), min_size=1
    ).map("".join)
)
def test_bpe_applies_merges_in_the_order_learned(bpe, word):
    ranks = {tuple(pair): rank for rank, pair in enumerate(merges_of(bpe))}
    parts = list(word[:60])
    while candidates := [
        (ranks[pair], index) for index, pair in enumerate(pairwise(parts)) if pair in ranks
    ]:
        _, index = min(candidates)
        parts[index : index + 2] = [parts[index] + parts[index + 1]]
    assert tokens(word[:60], bpe) == parts


def test_text_bpe_is_saved_on_gpt2s_own_pattern(bpe):
    pre_tokenizer = json.loads((bpe / "tokenizer.json").read_bytes())["pre_tokenizer"]
    assert (pre_tokenizer["type"], pre_tokenizer["use_regex"]) == ("ByteLevel", True)


def test_unigram_learns_the_commonest_words_and_gives_them_probabilities(tmp_path):
    folder = train(tmp_path, [" hello world" * 1000], algorithm="unigram", vocab_size=300)
    assert tokens(" hello world", folder) == [" hello", " world"]
    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    assert sum(math.exp(score) for _, score in vocabulary) == pytest.approx(1, abs=1e-3)


def test_a_token_is_worth_more_if_its_parts_are_rare():
    shares = {"a": 0.3, "b": 0.3, "x": 0.001, "y": 0.001, "ab": 0.1, "xy": 0.05, "é": 0.001}
    scores = {token: math.log(share) for token, share in shares.items()}
    saved = {token: unigram._nats_saved(token, scores) for token in scores}
    assert saved["ab"] == pytest.approx(0.1 * (math.log(0.1 / 0.09) + 2))
    assert saved["xy"] > saved["ab"] > saved["é"] > saved["a"] == 0


@pytest.mark.parametrize("style", ["lossless", "classic"])
def test_pruning_a_unigram_ourselves_compresses_about_as_well(tmp_path, monkeypatch, style):
    monkeypatch.setattr("tokenizer_training.training.train._MIN_CHARACTERS_FOR_PROCESSES", math.inf)
    options = {"algorithm": "unigram", "vocab_size": 500, "style": style}
    stock = train(tmp_path / "stock", sentences(2000), **options)
    monkeypatch.setattr(unigram, "_MAX_SIZE_FOR_STOCK_PRUNING", 499)
    own, again = (train(tmp_path / name, sentences(2000), **options) for name in ("own", "again"))
    files = [(folder / "tokenizer.json").read_bytes() for folder in (stock, own, again)]
    assert files[0] != files[1] == files[2]
    text, tokenizer = " ".join(sentences(300, seed=1)), load_hf_tokenizer(own)
    assert tokenizer.vocab_size == 500
    assert tokenizer.decode(tokenizer.encode([text])) == [text]
    assert len(tokens(text, own)) < 1.02 * len(tokens(text, stock))


def test_a_size_that_the_corpus_cannot_fill_keeps_every_candidate(tmp_path):
    folders = [
        train(tmp_path, sentences(300), algorithm="unigram", vocab_size=size)
        for size in (8192, 8193)
    ]
    smaller, larger = (load_hf_tokenizer(folder).vocab_size for folder in folders)
    assert smaller == larger < 8192


@pytest.mark.parametrize("style", ["lossless", "classic"])
def test_wordpiece_fills_its_size_when_words_start_with_hashes(tmp_path, style):
    corpus = [f"{row} {row.replace(' ', ' ##')}" for row in sentences(500)]
    options = {"style": style, "split_pattern": r"\S+|\s+"}
    folder = train(tmp_path, corpus, algorithm="wordpiece", vocab_size=1000, **options)
    assert load_hf_tokenizer(folder).vocab_size == 1000


def test_wordpiece_shows_continuations_as_hashes(tmp_path):
    folder = train(tmp_path, ["play playing " * 50], algorithm="wordpiece", vocab_size=500)
    assert tokens(" playx", folder) == [" play", "##x"]


@pytest.mark.parametrize(
    ("algorithm", "special_tokens", "encoded", "decoded"),
    [
        (
            "bpe",
            ["[UNK]", "[PAD]", "[BOS]", "[EOS]", "[MASK]"],
            ["Café", " au", " ", "[UNK]"],
            "Café au [UNK]",
        ),
        (
            "wordpiece",
            ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
            ["[CLS]", "cafe", "au", "[UNK]", "[SEP]"],
            "cafe au [UNK]",
        ),
        (
            "unigram",
            ["<pad>", "</s>", "<unk>"],
            ["▁Café", "▁au", "▁", "<unk>", "</s>"],
            "Café au <unk>",
        ),
    ],
)
def test_classic_style_is_the_textbooks(tmp_path, algorithm, special_tokens, encoded, decoded):
    folder = train(
        tmp_path, ["Café au lait"] * 20, algorithm=algorithm, vocab_size=100, style="classic"
    )
    auto_tokenizer, tokenizer = AutoTokenizer.from_pretrained(folder), load_hf_tokenizer(folder)
    assert folder.name == f"{algorithm}-100-classic"
    assert auto_tokenizer.convert_ids_to_tokens(range(len(special_tokens))) == special_tokens
    assert auto_tokenizer.convert_ids_to_tokens(auto_tokenizer("Café au 你").input_ids) == encoded
    assert tokenizer.decode(tokenizer.encode(["Café au 你"])) == [decoded]
    assert subwordlab.show("au", tokenizers=folder).results[0].lossy


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece", "unigram", "word"])
def test_classic_text_that_spells_a_special_token_is_text(tmp_path, algorithm):
    text = "a </s> <pad> [EOS] [SEP] <|endoftext|> <sep>"
    folder = train(
        tmp_path, [text] * 20, algorithm=algorithm, style="classic", special_token="<sep>"
    )
    auto_tokenizer = AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    assert not {*auto_tokenizer(text, add_special_tokens=False).input_ids} & {
        *auto_tokenizer.all_special_ids
    }
    assert subwordlab.show("<sep>", tokenizers=folder, allow_special=True).results[0].tokens == [
        "<sep>"
    ]


@pytest.mark.parametrize(
    ("algorithm", "token"),
    [("wordpiece", "new york"), ("unigram", "new▁york"), ("word", "new york")],
)
def test_a_pattern_replaces_the_classic_pre_tokenizer(tmp_path, algorithm, token):
    folder = train(
        tmp_path, ["new york,"] * 20, algorithm=algorithm, style="classic", split_pattern=","
    )
    assert tokens("new york,", folder) == [token, ","]


def test_word_tokenizer_on_the_verdict(tmp_path, corpora):
    folder = train(tmp_path, corpora / "english/the-verdict.txt", algorithm="word")
    expected_ids = {
        "!": 0,
        '"': 1,
        "'": 2,
        "Her": 49,
        "Hermia": 50,
        "yourself": 1129,
        "<|endoftext|>": 1130,
        "<|unk|>": 1131,
        "<|pad|>": 1132,
    }
    vocabulary = AutoTokenizer.from_pretrained(folder).get_vocab()
    assert (folder.name, len(vocabulary)) == ("word", 1133)
    assert {token: vocabulary[token] for token in expected_ids} == expected_ids
    assert subwordlab.show("Hello palace", tokenizers=folder).results[0].ids == [1131, 1131]


def test_standardized_words(tmp_path):
    folder = train(tmp_path, ["The cat -- the DOG's!"], algorithm="word", standardize=True)
    vocabulary = AutoTokenizer.from_pretrained(folder).get_vocab()
    assert sorted(vocabulary, key=vocabulary.get) == [
        "cat",
        "dogs",
        "the",
        "<|endoftext|>",
        "<|unk|>",
        "<|pad|>",
    ]
    assert tokens("THE, bird", folder) == ["the", "<|unk|>"]
