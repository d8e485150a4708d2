from tests.support import texts
from tokenizer_training.corpus.split import read_splits
from tokenizer_training.progress import silent


def passages(corpus):
    return [text for _, batch in corpus.passages() for text in batch]


def test_a_pooled_split_falls_apart_into_the_splits_of_its_corpora():
    corpora = {"book": [texts.book(200)], "code": texts.modules(200), "cjk": texts.clauses(300)}
    sources = read_splits([corpora], None, None, silent).train.by_source()
    assert [source.name for source in sources] == list(corpora)
    for source, documents in zip(sources, corpora.values(), strict=True):
        assert passages(source) == passages(read_splits([documents], None, None, silent).train)
