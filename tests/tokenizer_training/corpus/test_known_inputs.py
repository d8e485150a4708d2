import json
from pathlib import Path

import pytest

import subwordlab
from tests.support.texts import INPUTS

EXPECTED = json.loads((INPUTS / "expected.json").read_bytes())


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_file(cli, name):
    outcome = cli("read", INPUTS / name)
    if "documents" in EXPECTED[name]:
        assert outcome.documents == EXPECTED[name]["documents"]
    else:
        assert all(word in outcome.error for word in EXPECTED[name]["error"])


@pytest.mark.parametrize(
    ("name", "documents"),
    [
        ("chemistry/hiv.csv", 41_127),
        ("finance/banking77-train.csv", 10_003),
        ("finance/banking77-test.csv", 3_080),
        ("protein/uniprot-sample.fasta", 500),
        ("code/python-stdlib.jsonl", 75),
        ("english/books", 8),
    ],
)
def test_real_corpus_needs_no_options(corpora, name, documents):
    assert len(subwordlab.read(corpora / name)) == documents


def test_genome_is_one_document(corpora):
    (genome,) = subwordlab.read(corpora / "dna/ecoli-536.fna")["text"]
    assert len(genome) == 4_938_920


def test_builtin_docs_repeat_no_paragraph():
    documents = list(subwordlab.read("builtin:python-docs")["text"])
    paragraphs = [p.strip() for document in documents for p in document.split("\n\n")]
    assert len(set(paragraphs)) == len(paragraphs)
    assert 0.9e6 < sum(map(len, documents)) < 1.6e6


def test_builtin_code_is_the_standard_library():
    import bisect

    assert Path(bisect.__file__).read_text() in list(subwordlab.read("builtin:python-code")["text"])
