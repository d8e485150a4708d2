import re
from itertools import product
from pathlib import Path

from tokenizers import models

import subwordlab
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import Algorithm, TrainingData, isolate


def test_the_class_in_the_manual_and_a_table_entry_are_a_whole_algorithm(
    rows, tmp_path, monkeypatch
):
    page = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    names = {"Algorithm": Algorithm, "TrainingData": TrainingData, "models": models}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names)
    monkeypatch.setitem(ALGORITHMS, "frequent", names["FrequentWords"])
    subwordlab.train_tokenizers(rows, out=tmp_path, algorithm="frequent", vocab_size=[300, 400])
    small, large = subwordlab.compare(rows, tokenizers=tmp_path).results
    assert (small.tokenizer, small.vocab_size, small.lossy) == ("frequent-300", 300, False)
    assert 1 < small.bytes_per_token < large.bytes_per_token


def test_an_algorithm_with_its_own_pre_tokenizer_and_no_size(tmp_path, monkeypatch):
    class Triples(Algorithm):
        name = title = "triples"
        takes_vocab_size = False

        def pattern_steps(self):
            return isolate("[ACGT]{3}")

        def train(self, data):
            vocabulary = self.vocabulary(data, [word for word, _ in data.words], 0)
            return {0: models.BPE(vocabulary, [], ignore_merges=True)}

    monkeypatch.setitem(ALGORITHMS, "triples", Triples)
    genes = ["".join(codons) for codons in product(["ATG", "GGC", "TTA"], repeat=5)]
    (trained,) = subwordlab.train_tokenizers(genes, out=tmp_path, algorithm="triples").tokenizers
    assert (trained.profile, trained.vocab_size) == ("dna", 256 + 3 + 2)
    assert subwordlab.show("ATGTTA", tokenizers=tmp_path).results[0].tokens == ["ATG", "TTA"]
