import re
from pathlib import Path

from tokenizers import models

import subwordlab
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.algorithms.base import Algorithm, TrainingData


def test_the_class_in_the_manual_and_a_table_entry_are_a_whole_algorithm(
    rows, tmp_path, monkeypatch
):
    page = (Path(__file__).parents[3] / "docs/architecture.md").read_text()
    names = {"Algorithm": Algorithm, "TrainingData": TrainingData, "models": models}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names)
    monkeypatch.setitem(ALGORITHMS, "frequent", names["FrequentWords"])
    options = subwordlab.TokenizerOptions(algorithm="frequent", vocab_size=[300, 400])
    subwordlab.train_tokenizers(rows, out=tmp_path, options=options)
    small, large = subwordlab.compare(rows, tokenizers=tmp_path).results
    assert (small.tokenizer, small.vocab_size, small.lossy) == ("frequent-300", 300, False)
    assert 1 < small.bytes_per_token < large.bytes_per_token
