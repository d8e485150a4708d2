from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import models, trainers

import subwordlab
from tests.support.texts import sentences
from tokenizer_training.byte_alphabet import BYTE_ALPHABET, to_byte_level
from tokenizer_training.training import counting
from tokenizer_training.training.algorithms import word_counts, wordpiece

pytest.importorskip("ffbpe")
# Few characters and small counts make many ties, which is where two trainers could differ.
WORDS = st.dictionaries(st.text("aab é日\n\0{#", min_size=1, max_size=12), st.integers(1, 3))


@settings(max_examples=300)
@given(WORDS, st.sampled_from([[], ["Z", "a"]]), st.integers(1, 60), st.sampled_from([2, 4096]))
def test_both_trainers_learn_the_same_merges(words, alphabet, size, hot_pairs):
    arguments = [*words.items()], alphabet, size
    with patch.object(word_counts, "_HOT_PAIRS", hot_pairs):
        assert word_counts._learn_with_ffbpe(*arguments) == word_counts._learn_with_tokenizers(
            *arguments
        )


@settings(max_examples=200)
@given(WORDS, st.integers(250, 320))
def test_both_trainers_learn_the_same_merges_on_bytes(words, size):
    as_bytes = [(to_byte_level(word), count) for word, count in words.items()]
    expected = word_counts._learn_with_tokenizers(as_bytes, BYTE_ALPHABET, size)
    assert word_counts.learn_byte_merges([*words.items()], size) == expected


@settings(max_examples=200)
@given(WORDS, st.integers(1, 40))
def test_wordpiece_learns_the_stock_trainers_tokens(words, merge_count):
    characters = sorted({*"".join(words)})
    alphabet = [*characters, *(f"▹{character}" for character in characters)]
    trainer = trainers.WordPieceTrainer(
        vocab_size=len(alphabet) + merge_count,
        special_tokens=alphabet,  # This fixes the order by which it breaks ties.
        continuing_subword_prefix="▹",
        show_progress=False,
    )
    ids = word_counts.run_trainer(models.WordPiece(), trainer, [*words.items()])["vocab"]
    learned = wordpiece._merge([*words.items()], alphabet, "▹", merge_count)
    assert [*alphabet, *learned] == sorted(ids, key=ids.get)


@pytest.mark.parametrize(
    ("algorithm", "style"),
    [("bpe", "lossless"), ("bpe", "classic"), ("wordpiece", "lossless"), ("unigram", "lossless")],
)
@pytest.mark.parametrize("extra", ["", " हिन्दी", "\0", " हिन्दी !\0?\0"])
def test_a_platform_without_ffbpe_gets_the_same_file(
    tmp_path, monkeypatch, algorithm, style, extra
):
    def train(name):
        monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / f"cache-{name}"))
        corpus = [row + extra * 2 for row in sentences(300)]
        options = {"algorithm": algorithm, "style": style, "vocab_size": 500}
        subwordlab.train_tokenizers(corpus, out=tmp_path / name, **options)
        return next((tmp_path / name).glob("*/tokenizer.json")).read_bytes()

    with_ffbpe = train("with")
    for module in (word_counts, counting):
        monkeypatch.setattr(module, "find_spec", lambda name: None)
    assert train("without") == with_ffbpe


def test_a_word_with_nul_is_counted_whole():
    model = models.BPE({"\0": 0, "!": 1, "!\0": 2}, [("!", "\0")])
    assert word_counts.count_uses(model, 3, [("!\0", 5), ("\0", 2)]).tolist() == [2, 0, 5]
