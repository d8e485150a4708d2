import json

import pytest
from hypothesis import given
from transformers import AutoTokenizer

import subwordlab
from subwordlab import TokenizerOptions
from tests.support.commands import in_new_process
from tests.support.texts import DOMAINS, HARD_STRINGS, any_text, sentences
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.training.options import DEFAULT_ALGORITHMS

VARIANTS = {
    **{profile: (profile, {"profile": profile}) for profile in DOMAINS},
    "chemistry": ("smiles", {"profile": "chemistry"}),
    "digits": ("text", {"digits": "groups", "pad_token": "<|pad|>"}),
    "smiles-digits": ("smiles", {"digits": "single"}),
    # It leaves most text unmatched, and lets a word spell the special token.
    "pattern": ("text", {"split_pattern": r"\s"}),
}


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, tmp_path_factory):
    domain, options = VARIANTS[request.param]
    folder = tmp_path_factory.mktemp("lossless")
    corpus = DOMAINS[domain]() + ["<|endoftext|>"] * 50
    result = subwordlab.train_tokenizers(corpus, out=folder, vocab_size=[560], **options)
    folders = [folder / tokenizer.tokenizer for tokenizer in result.tokenizers]
    return [(load_hf_tokenizer(path), AutoTokenizer.from_pretrained(path)) for path in folders]


@given(text=any_text)
def test_any_text_comes_back_with_the_same_ids_from_auto_tokenizer(trained, text):
    assert len(trained) == 3
    for tokenizer, auto_tokenizer in trained:
        (ids,) = tokenizer.encode([text])
        assert auto_tokenizer(text).input_ids == ids
        assert (
            tokenizer.decode([ids])
            == [text]
            == [auto_tokenizer.decode(ids, skip_special_tokens=True)]
        )


def test_hard_strings_come_back_and_hold_no_special_id(trained):
    for tokenizer, auto_tokenizer in trained:
        ids = tokenizer.encode(HARD_STRINGS)
        assert tokenizer.decode(ids) == HARD_STRINGS
        assert not {token for row in ids for token in row} & {*auto_tokenizer.all_special_ids}
        assert len(auto_tokenizer) == tokenizer.vocab_size <= 560
        assert auto_tokenizer.eos_token == "<|endoftext|>"


def test_every_character_of_unicode_is_spelled(trained):
    text = "".join(chr(code) for code in [*range(0x900), *range(0xE000, 0x110000, 997)])
    assert all(tokenizer.round_trips(text) for tokenizer, _ in trained)


@pytest.mark.parametrize(
    ("domain", "style"),
    [
        *((domain, "lossless") for domain in ("text", "cjk", "smiles", "selfies")),
        ("text", "classic"),
    ],
)
@pytest.mark.slow
def test_files_are_identical_across_runs_and_thread_counts(tmp_path, write, domain, style):
    corpus = write("c.jsonl", "\n".join(map(json.dumps, DOMAINS[domain]())))
    saved = []
    for threads in ("1", "4"):
        out = tmp_path / threads
        arguments = [
            "train-tokenizers",
            corpus,
            "--out",
            out,
            "--vocab-size",
            560,
            "--style",
            style,
        ]
        assert (
            in_new_process(*arguments, RAYON_NUM_THREADS=threads, PYTHONHASHSEED=threads).status
            == 0
        )
        saved.append([path.read_bytes() for path in sorted(out.glob("*/tokenizer.json"))])
    assert len(saved[0]) == 3
    assert saved[0] == saved[1]


@pytest.mark.parametrize("algorithm", DEFAULT_ALGORITHMS)
def test_a_size_trained_beside_others_is_the_size_trained_alone(tmp_path, algorithm):
    for name, sizes in {"alone": [500], "beside": [500, 600]}.items():
        options = TokenizerOptions(algorithm=algorithm, vocab_size=sizes)
        result = subwordlab.train_tokenizers(sentences(400), out=tmp_path / name, options=options)
        assert [tokenizer.vocab_size for tokenizer in result.tokenizers] == sizes
    alone, beside = tmp_path.glob(f"*/{algorithm}-500/tokenizer.json")
    assert alone.read_bytes() == beside.read_bytes()
