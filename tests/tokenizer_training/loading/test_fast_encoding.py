import json
import pickle
import random
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from tests.support.characters import TRICKY, common_text, each_character_in_context, tricky_text
from tests.support.texts import any_text
from tokenizer_training.byte_alphabet import BYTE_ALPHABET, to_byte_level
from tokenizer_training.corpus.corpus import Chunk, read_corpora
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer, merges_by_rank
from tokenizer_training.runtimes import fast_encoding
from tokenizer_training.training import profiles
from tokenizer_training.training.algorithms.base import isolate, then_bytes
from tokenizer_training.training.algorithms.word_counts import learn_byte_merges

pytest.importorskip("gigatoken")
GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
PRE_TOKENIZERS = {
    "gpt2": GPT2,
    "marks": then_bytes(isolate(profiles.GPT2_PATTERN_WITH_MARKS)),
    "qwen2": then_bytes(isolate(profiles.QWEN2_PATTERN)),
    "qwen35": then_bytes(isolate(profiles.QWEN35_PATTERN)),
    "llama3": then_bytes([pre_tokenizers.Split(Regex(profiles.LLAMA3_PATTERN), "removed", True)]),
    "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), GPT2]),
    "digits": then_bytes(isolate(r"\p{N}", profiles.GPT2_PATTERN_WITH_MARKS)),
}


@pytest.fixture(autouse=True)
def any_amount_is_worthwhile(monkeypatch):
    monkeypatch.setattr(fast_encoding, "_MIN_CHARACTERS_PER_TOKEN", 0)


def make(tokens, merges, pre_tokenizer=GPT2, **options):
    backend = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, merges, **options))
    backend.pre_tokenizer, backend.decoder = pre_tokenizer, decoders.ByteLevel()
    backend.add_special_tokens(["<|endoftext|>"])
    return HFTokenizer.wrap("test", backend, {})


@cache
def merges_across_words():
    """Learn merges without a pre-tokenizer, so that a wrong cut changes the ids."""
    rng = random.Random(0)
    words = [("".join(rng.choices(TRICKY, k=6)), 1) for _ in range(6000)]
    return learn_byte_merges(words, 2500)


@cache
def tokenizer_for(name, variant="plain"):
    merges = merges_across_words()
    tokens = [*dict.fromkeys([*BYTE_ALPHABET, *(left + right for left, right in merges)])]
    if variant == "converted":  # As in Llama 3, several merges make the same token.
        merges = merges_by_rank({token: rank for rank, token in enumerate(tokens)})
    if variant == "shuffled":
        random.Random(0).shuffle(tokens)
    if variant == "missing":
        tokens = [token for token in tokens if "Ā" not in token]
        merges = [merge for merge in merges if "Ā" not in "".join(merge)]
    if variant == "whole":
        merges = merges[:100]
    tokenizer = make(tokens, merges, PRE_TOKENIZERS[name], ignore_merges=variant == "whole")
    if variant == "nfc":
        tokenizer.backend.normalizer = normalizers.NFC()
    if variant == "added":
        tokenizer.backend.add_tokens(["<x>", "1234"])
    return HFTokenizer.wrap(name, tokenizer.backend, {})


def fast_share(tokenizer, texts):
    """Check the texts against `tokenizers`, and return the share that gigatoken encoded."""
    expected = tokenizer._round_trip(tokenizer.backend, True, texts)
    chunks = [Chunk(text, True, True, False) for text in texts]
    for ours, theirs in zip(tokenizer.encode_chunks(chunks), expected, strict=True):
        assert (ours.ids.tolist(), *ours[1:]) == (theirs.ids.tolist(), *theirs[1:])
    assert [ids.tolist() for ids in tokenizer.chunk_ids(chunks)] == tokenizer.encode(texts)
    fast = fast_encoding.encode_fast(tokenizer, texts, with_spans=False)
    return sum(map(bool, fast)) / len(texts)


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
@given(
    common=st.lists(common_text, min_size=1, max_size=4), others=st.lists(tricky_text | any_text)
)
def test_each_pre_tokenizer_gives_the_same_ids_and_offsets(name, common, others):
    assert fast_share(tokenizer_for(name), common) == 1
    fast_share(tokenizer_for(name), [*others, "a"])


@pytest.mark.parametrize("variant", ["converted", "shuffled", "missing", "whole", "nfc", "added"])
@given(texts=st.lists(common_text | tricky_text | st.text(" a\n", max_size=40), max_size=6))
def test_each_kind_of_vocabulary_gives_the_same_ids_and_offsets(variant, texts):
    assert fast_share(tokenizer_for("qwen2", variant), [*texts, "a <|endoftext|>"]) > 0


@pytest.mark.parametrize(
    "changes",
    [
        {"pre_tokenizer": None},
        {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=True)},
        {"pre_tokenizer": then_bytes([])},
        {"pre_tokenizer": then_bytes(isolate(profiles.BLOOM_PATTERN))},
        {"pre_tokenizer": then_bytes(isolate(r"\p{N}{1,3}", profiles.GPT2_PATTERN))},
        {"pre_tokenizer": pre_tokenizers.Sequence([then_bytes([]), GPT2])},
        {
            "pre_tokenizer": pre_tokenizers.Sequence(
                [pre_tokenizers.Split(Regex(r"\p{N}"), "removed", True), GPT2]
            )
        },
        {"normalizer": normalizers.Lowercase()},
        {"decoder": decoders.Fuse()},
        {"decoder": None},
    ],
)
def test_any_other_tokenizer_is_left_to_tokenizers(changes):
    backend = Tokenizer.from_str(tokenizer_for("gpt2").backend.to_str())
    for name, value in changes.items():
        setattr(backend, name, value)
    tokenizer = HFTokenizer.wrap("changed", backend, {})
    assert fast_encoding.encode_fast(tokenizer, ["A 12"], with_spans=False) == [None]


def test_a_tokenizer_that_has_encoded_can_be_sent_to_a_worker():
    assert fast_share(tokenizer := tokenizer_for("gpt2"), ["a's 12"]) == 1
    assert fast_share(pickle.loads(pickle.dumps(tokenizer)), ["a's 12"]) == 1


def test_it_is_loaded_once_small_batches_add_up(monkeypatch):
    monkeypatch.setattr(fast_encoding, "_MIN_CHARACTERS_PER_TOKEN", 1)
    tokenizer = make(BYTE_ALPHABET, [])
    batches = [fast_encoding.encode_fast(tokenizer, ["a" * 100], with_spans=False) for _ in "abc"]
    assert [encoded is not None for (encoded,) in batches] == [False, False, True]


def test_the_remembered_words_are_dropped_in_time(monkeypatch):
    monkeypatch.setattr(fast_encoding, "_MAX_REMEMBERED_CHARACTERS", 10)
    tokenizer = make(BYTE_ALPHABET, [])
    loads = fast_encoding._load.cache_info().misses
    assert [fast_share(tokenizer, [text]) for text in ("a" * 11, "", "")] == [1, 1, 1]
    # Each check encodes its text three times, and the empty ones need no new start.
    assert fast_encoding._load.cache_info().misses == loads + 3


def test_two_tokens_with_one_id_are_left_to_tokenizers():
    config = json.loads(
        make([*BYTE_ALPHABET, "ab", "cd"], [("a", "b"), ("c", "d")]).backend.to_str()
    )
    config["model"]["vocab"]["cd"] = config["model"]["vocab"]["ab"]
    tokenizer = HFTokenizer.wrap("shared", Tokenizer.from_str(json.dumps(config)), {})
    assert fast_share(tokenizer, ["ab cd"]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["marks", "qwen35", "llama3", "smollm"])
def test_every_character_is_cut_in_the_same_way(name):
    # A merge of each context with each first byte shows whether a cut lies between them.
    merges = [(left, right) for left in to_byte_level("a1!' ") for right in BYTE_ALPHABET]
    tokenizer = make([*BYTE_ALPHABET, *map("".join, merges)], merges, PRE_TOKENIZERS[name])
    texts = each_character_in_context()
    fast = fast_encoding.encode_fast(tokenizer, texts, with_spans=False)
    expected = tokenizer.backend.encode_batch_fast(texts)
    assert sum(map(bool, fast)) > 0.9 * len(texts)
    pairs = zip(texts, fast, expected, strict=True)
    assert [text for text, ours, theirs in pairs if ours and [*ours.ids] != theirs.ids] == []


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_real_tokenizers_give_the_same_ids_on_every_corpus(corpora, hub_tokenizer, name):
    tokenizer = load_hf_tokenizer(hub_tokenizer(name))
    paths = [path for path in sorted(corpora.glob("*/*")) if not path.name.startswith("LICENSE")]
    texts = [
        chunk.text
        for corpus in read_corpora(paths)
        for chunk in corpus.sample(100_000, 0).chunks(4000)
    ]
    assert fast_share(tokenizer, texts) > 0.95
