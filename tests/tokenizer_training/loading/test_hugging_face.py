import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from tests.support.byte_fallback import byte_fallback_tokenizer
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.hugging_face import HFTokenizer


@pytest.mark.parametrize("by_normalizer", [False, True])
def test_a_tokenizer_that_adds_a_leading_space_adds_one_for_each_document(by_normalizer):
    tokenizer = Tokenizer(models.BPE({token: token_id for token_id, token in enumerate("▁ab")}, []))
    if by_normalizer:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    chunks = [
        Chunk("a b", True, False, False),
        Chunk(" a", False, False, True),
        Chunk("b", False, True, True),
        Chunk(" b", True, True, False),
    ]
    encodings = (wrapped := HFTokenizer.wrap("llama", tokenizer, {})).encode_chunks(chunks)
    assert [[*ids] for ids in wrapped.chunk_ids(chunks)] == [[*e.ids] for e in encodings]
    assert [encoding.ids.tolist() for encoding in encodings[:3]] == [[0, 1, 0, 2], [0, 1], [2]]
    assert all(encoding.is_exact for encoding in encodings)


def test_byte_tokens_are_readable_and_span_their_own_character():
    tokenizer = byte_fallback_tokenizer("ab")
    assert [token.text for token in tokenizer.tokenize("ab\né")] == ["ab", "\n", "<c3>", "<a9>"]
    (encoded,) = tokenizer.encode_chunks([Chunk("ab你x😀abé", True, True, False)])
    assert encoded.is_exact
    assert encoded.spans == [(0, 2), *[(2, 3)] * 3, (3, 4), *[(4, 5)] * 4, (5, 7), (7, 8), (7, 8)]
