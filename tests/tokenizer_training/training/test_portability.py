"""Our tokenizers must work in tokenizers 1.0, which cannot be installed beside transformers."""

import json
import subprocess
import sys
import venv

import pytest
from tokenizers import Tokenizer

import subwordlab
from subwordlab import TokenizerOptions
from tests.support.commands import skip_or_fail
from tests.support.texts import DOMAINS, HARD_STRINGS, INPUTS

ENCODE = """
import json, sys, tokenizers
assert tokenizers.__version__.startswith("1.0.")
paths, texts = json.load(sys.stdin)
results = {}
for path in paths:
    try:
        tokenizer = tokenizers.Tokenizer.from_file(path).compile()
    except ValueError:
        continue
    ids = [list(tokenizer.encode(text, encode_special_tokens=True).ids) for text in texts]
    results[path] = ids, [tokenizer.decode(row) for row in ids]
json.dump(results, sys.stdout)
"""
HINDI = (INPUTS / "hindi.txt").read_text(encoding="utf-8").splitlines()
TRAININGS = [
    *((DOMAINS[domain](), {}) for domain in DOMAINS),
    (HINDI, {}),
    (HINDI, {"digits": "groups", "chat_template": "chatml"}),
    (HINDI, {"split_pattern": r"\s"}),
    (DOMAINS["smiles"](), {"profile": "chemistry"}),
    (DOMAINS["smiles"](), {"algorithm": "bpe,atom"}),
    (DOMAINS["dna"](), {"algorithm": "kmer"}),
    (DOMAINS["text"](), {"algorithm": "superbpe"}),
    (DOMAINS["text"](), {"algorithm": "bpe,wordpiece,unigram,word", "style": "classic"}),
]
TEXTS = [*HARD_STRINGS, *dict.fromkeys(text for corpus, _ in TRAININGS for text in corpus[:40])]


@pytest.fixture(scope="module")
def new_python(tmp_path_factory):
    builder, folder = venv.EnvBuilder(), tmp_path_factory.mktemp("venv")
    builder.create(folder)
    python = builder.ensure_directories(folder).env_exec_cmd
    install = ["install", "--no-deps", "--only-binary", ":all:", "tokenizers>=1.0.1,<1.1"]
    pip = subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, *install], capture_output=True, text=True
    )
    if pip.returncode:
        skip_or_fail(f"tokenizers 1.0 cannot be installed: {pip.stderr[-300:]}")
    return python


@pytest.mark.parametrize(("corpus", "options"), TRAININGS)
@pytest.mark.slow
def test_tokenizers_1_gives_the_same_ids_or_the_card_says_so(new_python, tmp_path, corpus, options):
    options = TokenizerOptions(vocab_size=560, **options)
    trained = subwordlab.train_tokenizers(corpus, out=tmp_path, options=options).tokenizers
    paths = [str(tmp_path / row.tokenizer / "tokenizer.json") for row in trained]
    request = json.dumps([paths, TEXTS])
    reply = subprocess.check_output([new_python, "-I", "-c", ENCODE], input=request, text=True)
    results = json.loads(reply)
    for row, path in zip(trained, paths, strict=True):
        card = (tmp_path / row.tokenizer / "README.md").read_text(encoding="utf-8")
        is_refused = (row.algorithm, row.style) == ("wordpiece", "lossless")
        assert (path not in results) == ("tokenizers<1" in card) == is_refused, row.tokenizer
        if not is_refused:
            tokenizer, (ids, decoded) = Tokenizer.from_file(path), results[path]
            tokenizer.encode_special_tokens = True
            for text, new_ids in zip(TEXTS, ids, strict=True):
                assert new_ids == tokenizer.encode(text).ids, (row.tokenizer, text)
            assert row.lossy or decoded == TEXTS
