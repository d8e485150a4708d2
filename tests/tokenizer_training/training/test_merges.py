from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import models, trainers

import subwordlab
from tests.support.texts import sentences
from tokenizer_training.training.algorithms import word_counts, wordpiece

pytest.importorskip("ffbpe")
# Few characters and small counts make many ties, which is where two trainers could differ.
WORDS = st.dictionaries(st.text("aab é日\n{#", min_size=1, max_size=12), st.integers(1, 3))


@settings(max_examples=300)
@given(WORDS, st.sampled_from([[], ["Z", "a"]]), st.integers(1, 60), st.sampled_from([2, 4096]))
def test_both_trainers_learn_the_same_merges(words, alphabet, size, hot_pairs):
    arguments = [*words.items()], alphabet, size
    with patch.object(word_counts, "_HOT_PAIRS", hot_pairs):
        assert word_counts._learn_with_ffbpe(*arguments) == word_counts._learn_with_tokenizers(
            *arguments
        )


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


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece"])
@pytest.mark.parametrize("extra", ["", " हिन्दी", "\0"])
def test_a_platform_without_ffbpe_gets_the_same_file(tmp_path, monkeypatch, algorithm, extra):
    def train(name):
        options = subwordlab.TokenizerOptions(algorithm=algorithm, vocab_size=500)
        corpus = [row + extra * 2 for row in sentences(300)]
        subwordlab.train_tokenizers(corpus, out=tmp_path / name, options=options)
        return (tmp_path / name / f"{algorithm}-500/tokenizer.json").read_bytes()

    with_ffbpe = train("with")
    monkeypatch.setattr(word_counts, "find_spec", lambda name: None)
    assert train("without") == with_ffbpe
