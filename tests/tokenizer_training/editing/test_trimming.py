import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from tests.support import bases
from tests.support.texts import any_text, sentences
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.editing.trimming import Trimmer
from tokenizer_training.editing.usage import UsagePredictor
from tokenizer_training.loading.hugging_face import HFTokenizer, merges_by_rank

BILINGUAL = [*sentences(400, 3), *bases.greek(400, 4)]


def with_every_merge():
    """Return a BPE like one converted from tiktoken, which lists every way to cut a token."""
    config = json.loads(bases.byte_level().to_str())
    config["model"]["merges"] = merges_by_rank(config["model"]["vocab"])
    return Tokenizer.from_str(json.dumps(config))


def bilingual(model, trainer, decoder, pre_tokenizer, **settings):
    backend = Tokenizer(model)
    backend.pre_tokenizer, backend.decoder = pre_tokenizer, decoder
    settings |= {"vocab_size": 600, "special_tokens": ["[UNK]"], "show_progress": False}
    backend.train_from_iterator(BILINGUAL, trainer(**settings))
    backend.add_special_tokens(["[CLS]", "[SEP]"])
    frame = [(token, backend.token_to_id(token)) for token in ("[SEP]", "[CLS]")]
    backend.post_processor = processors.BertProcessing(*frame)
    return backend


def wordpiece():
    parts = decoders.WordPiece(), pre_tokenizers.BertPreTokenizer()
    return bilingual(models.WordPiece(unk_token="[UNK]"), trainers.WordPieceTrainer, *parts)


def unigram():
    parts = decoders.Metaspace(), pre_tokenizers.Metaspace()
    return bilingual(models.Unigram(), trainers.UnigramTrainer, *parts, unk_token="[UNK]")


def with_end_of_word():
    model = models.BPE(unk_token="[UNK]", end_of_word_suffix="</w>")
    parts = decoders.BPEDecoder(), pre_tokenizers.Whitespace()
    return bilingual(model, trainers.BpeTrainer, *parts, end_of_word_suffix="</w>")


LOSSLESS = [bases.byte_level, bases.sentencepiece_style, with_every_merge]
WITH_UNKNOWN = [wordpiece, unigram, with_end_of_word]


@cache
def trimmer_of(make):
    trimmer = Trimmer(HFTokenizer.wrap("base", make(), {}), read_corpora([sentences(20, 1)]), ())
    return trimmer, trimmer.expected_uses(None)


@cache
def trimmed(make, share=0.5):
    trimmer, uses = trimmer_of(make)
    required = len(trimmer.required)
    size = required + round(share * (trimmer.base.vocab_size - required))
    trimming = trimmer.trim(uses, size)
    assert trimming.tokenizer.backend.get_vocab_size() == len(trimming.old_ids) == size
    return trimming


@pytest.mark.parametrize("share", [0, 0.3, 0.7])
@pytest.mark.parametrize("make", LOSSLESS + WITH_UNKNOWN)
def test_a_word_whose_tokens_were_all_kept_has_the_same_tokens(make, share):
    base, trimming = trimmer_of(make)[0].base, trimmed(make, share)
    words = sorted({word for row in BILINGUAL for word in row.split()})
    kept, compared = {*trimming.old_ids}, 0
    for word in (*words, *map(" {}".format, words)):
        if kept >= {*(old := base.backend.encode(word).ids)}:
            assert [trimming.old_ids[i] for i in trimming.tokenizer.backend.encode(word).ids] == old
            compared += 1
    assert compared or not share


@pytest.mark.parametrize("make", [*LOSSLESS, with_end_of_word])
def test_every_kept_token_of_a_bpe_stays_reachable(make):
    base, tokenizer = trimmer_of(make)[0].base, trimmed(make, 0.3).tokenizer
    for token in tokenizer.backend.get_vocab():
        spelled = token.removesuffix("</w>")
        if [piece.value for piece in base.backend.model.tokenize(spelled)] == [token]:
            assert [piece.value for piece in tokenizer.backend.model.tokenize(spelled)] == [token]


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("make", LOSSLESS)
@given(text=any_text)
def test_what_was_lossless_stays_so(make, share, text):
    trimmer, trimming = trimmer_of(make)[0], trimmed(make, share)
    assert trimming.tokenizer.round_trips(text) == trimmer.base.round_trips(text)
    assert trimmer.lost_scripts(trimming) == []


@pytest.mark.parametrize("make", WITH_UNKNOWN)
def test_the_corpus_keeps_its_alphabet_and_a_lost_script_is_named(make):
    trimmer, smallest = trimmer_of(make)[0], trimmed(make, 0)
    english, greek = smallest.tokenizer.encode([" ".join(sentences(300, 3)), bases.greek(1)[0]])
    assert smallest.tokenizer.unknown_id in {*greek} - {*english}
    assert trimmer.lost_scripts(smallest) == ["Greek"]
    assert smallest.tokenizer.backend.encode("").tokens == ["[CLS]", "[SEP]"]


@pytest.mark.parametrize("make", WITH_UNKNOWN)
def test_unseen_tokens_of_the_same_language_stay_before_those_of_another(make):
    trimmer, trimming = trimmer_of(make)[0], trimmed(make, 0.5)
    used = {i for row in trimmer.base.encode(sentences(20, 1)) for i in row}
    later = {i for row in trimmer.base.encode(sentences(300, 9)) for i in row}
    greek = {i for row in trimmer.base.encode(bases.greek(300)) for i in row} - later
    shares = [len(ids & {*trimming.old_ids}) / len(ids) for ids in (later - used, greek)]
    assert shares[0] > 0.6 and shares[1] < 0.2


def test_a_small_corpus_counts_as_much_as_a_large_one():
    base = HFTokenizer.wrap("base", unigram(), {})
    trimmer = Trimmer(base, read_corpora([sentences(3000), bases.greek(60)]), ())
    tokenizer = trimmer.trim(trimmer.expected_uses(None), 200).tokenizer
    english, greek = (
        sum(map(len, tokenizer.encode(rows))) / sum(map(len, base.encode(rows)))
        for rows in (sentences(200, 8), bases.greek(200, 8))
    )
    assert english > 1.05 and greek == pytest.approx(english, rel=0.15)


def test_embeddings_find_the_tokens_that_their_spelling_cannot():
    random = np.random.default_rng(0)
    tokens = ["".join(random.choice([*"abcdefgh"], 6)) for _ in range(2000)]
    is_related = np.arange(2000) % 4 == 0
    embeddings = random.normal(size=(2000, 8)).astype(np.float32) + 2 * is_related[:, None]
    first, second = (random.poisson(0.3, 2000) * is_related.astype(float) for _ in range(2))
    shares = []
    for given_embeddings in (None, embeddings):
        predictor = UsagePredictor(tokens, np.zeros(2000), given_embeddings)
        shares.append(
            is_related[np.argsort(-predictor.expected_counts(first, second))[:500]].mean()
        )
    assert shares[0] < 0.7 and shares[1] > 0.95
