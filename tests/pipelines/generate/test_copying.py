from pipelines.generate.metrics import copied_bytes
from tests.support.texts import letters
from tokenizer_training.corpus.corpus import read_corpora


def test_only_long_spans_of_one_document_are_copied():
    a, b = (letters("abcdefgh", 100, seed) for seed in range(2))
    (corpus,) = read_corpora([[a, b]])
    texts = [f"X{a[:39]}X", f"X{a[:40]}X", f"{a[10:70]}X{b[50:]}", a[-30:] + b[:30], ""]
    assert copied_bytes(texts, corpus) == [0, 40, 110, 0, 0]
