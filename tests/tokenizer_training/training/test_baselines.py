import pytest
from hypothesis import given
from transformers import AutoTokenizer

import subwordlab
from subwordlab import TokenizerOptions
from tests.support.texts import DOMAINS, HARD_STRINGS, any_text, letters
from tokenizer_training.loading.arguments import load_hf_tokenizer

OPTIONS = {
    "dna": {"algorithm": "kmer", "vocab_size": 400},
    "protein": {"algorithm": "kmer", "vocab_size": 700},
    "smiles": {"algorithm": "atom"},
    "selfies": {"algorithm": "atom"},
}


def train(folder, corpus, **options):
    result = subwordlab.train_tokenizers(corpus, out=folder, options=TokenizerOptions(**options))
    return folder / result.tokenizers[0].tokenizer


def tokens(text, folder):
    return subwordlab.show(text, tokenizers=folder).results[0].tokens


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        domain: train(tmp_path_factory.mktemp(domain), DOMAINS[domain](), **options)
        for domain, options in OPTIONS.items()
    }


@pytest.fixture(scope="module")
def loaded(folders):
    return [(load_hf_tokenizer(f), AutoTokenizer.from_pretrained(f)) for f in folders.values()]


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        ("dna", "ACG TTG N CAT G G"),
        ("protein", "MK TA X YI A"),
        ("smiles", "C C ( = O ) [O-] . Cl c 1 %10 [C@@H] Br [ U ]"),
        ("selfies", "[C] [=Branch1] [Cl] . [Na+1] [ X e ]"),
    ],
)
def test_tokens(folders, domain, expected):
    assert tokens(expected.replace(" ", ""), folders[domain]) == expected.split()


@given(text=any_text)
def test_any_text_comes_back_with_the_same_ids_from_auto_tokenizer(loaded, text):
    for tokenizer, auto_tokenizer in loaded:
        texts = [text, *HARD_STRINGS[:8]]
        assert tokenizer.encode(texts) == auto_tokenizer(texts).input_ids
        assert tokenizer.decode(tokenizer.encode(texts)) == texts


@pytest.mark.parametrize(("size", "k", "reached"), [(321, 2, 274), (322, 3, 322), (5000, 6, 4354)])
def test_k_is_the_largest_for_which_every_kmer_fits(cli, write, tmp_path, size, k, reached):
    genome = write("genome.txt", "\n".join(DOMAINS["dna"]()))
    options = "--algorithm", "kmer", "--vocab-size", size, "--json"
    (row,) = cli("train-tokenizers", genome, "--out", tmp_path / "out", *options).json["tokenizers"]
    assert row["vocab_size"] == reached
    assert f"every {k}-mer" in row["vocabulary_note"]
    assert {*map(len, tokens("ACGTTA" * 5, tmp_path / "out"))} == {k}


@pytest.mark.parametrize(
    ("alphabets", "expected"), [(["ACGU"], "ACG UUA"), (["ACGT", "acgt"], "ACG tta")]
)
def test_kmers_are_of_the_alphabets_that_the_corpus_uses(tmp_path, alphabets, expected):
    corpus = [letters(alphabet, 200, seed) for seed in range(20) for alphabet in alphabets]
    folder = train(tmp_path, corpus, algorithm="kmer", vocab_size=400)
    assert tokens(expected.replace(" ", ""), folder) == expected.split()


@pytest.mark.parametrize("domain", ["dna", "smiles"])
def test_rank_accepts_them(folders, tmp_path, domain):
    ranking = subwordlab.rank(
        DOMAINS[domain](),
        tokenizers=[folders[domain], "bytes"],
        out=tmp_path,
        model=subwordlab.ModelOptions(size="nano"),
        options=subwordlab.RankOptions(steps=3, seeds=1, processes=1),
    )
    assert {row.tokenizer for row in ranking.results} == {folders[domain].name, "bytes"}
