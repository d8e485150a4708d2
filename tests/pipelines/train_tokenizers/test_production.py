"""These tests cover reserved tokens, several runtimes with digit rules, and a mix's profile."""

import json
from itertools import product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tiktoken import Encoding
from tokenizers import Regex, pre_tokenizers
from transformers import AutoTokenizer

import subwordlab
from pipelines.choosing.candidates import Candidate
from pipelines.choosing.pre_tokenizers import other_pre_tokenizers
from pipelines.outputs import OutputFolder
from pipelines.train_tokenizers.api import train_unsaved
from subwordlab import TokenizerOptions, UserError
from tests.support.texts import clauses, modules, molecules, sentences
from tokenizer_training.byte_alphabet import from_byte_level
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent
from tokenizer_training.runtimes.portability import RUNTIMES
from tokenizer_training.training import profiles
from tokenizer_training.training.algorithms.bpe import BPE

NUMBERS = [f"{text} {7919 * n} {104729 * n}" for n, text in enumerate(sentences(300))]
MIX = {"prose": sentences(300), "code": modules(100), "chinese": clauses(100)}
BOTH = "llama.cpp,tiktoken"


def train(out, corpus=MIX, **options):
    options = {"algorithm": "bpe", "vocab_size": 500, "holdout": 0} | options
    (row,) = subwordlab.train_tokenizers(corpus, out=out, **options).tokenizers
    return row


@pytest.mark.parametrize("kind", [{}, {"algorithm": "wordpiece", "style": "classic"}])
def test_reserved_tokens_are_special_and_count_toward_the_size(tmp_path, kind):
    folder = tmp_path / train(tmp_path, reserved=12, **kind).tokenizer
    tokenizer, spare = AutoTokenizer.from_pretrained(folder), "<|reserved_11|>"
    assert len(tokenizer) == 500 and str(tokenizer.all_special_tokens).count("reserved") == 12
    ids = tokenizer(f"ka{spare}").input_ids
    assert tokenizer.convert_tokens_to_ids(spare) in ids
    assert tokenizer.decode(ids, skip_special_tokens=True) == "ka"
    assert "| Reserved tokens | 12 |" in (folder / "README.md").read_text()
    with pytest.raises(UserError, match=r"\(12 there, not given now\)"):
        train(tmp_path, **kind)


@pytest.mark.parametrize("count", [-1, 1.5, "3", True, 10**9])
def test_reserved_takes_a_count(count):
    with pytest.raises(UserError, match="takes a count from 0"):
        TokenizerOptions(reserved=count)


def test_reserved_tokens_must_fit(tmp_path):
    with pytest.raises(UserError, match="the minimum is 558, for 256 bytes and 302 special"):
        train(tmp_path, reserved=300)


def test_options_that_are_not_given_are_not_stored_and_runtimes_have_one_form():
    assert not {"reserved", "parity"} & TokenizerOptions().settings.keys()
    given = None, "tiktoken", ["tiktoken", "llama.cpp"], "tiktoken, llama.cpp"
    stored = [TokenizerOptions(runtime=runtime).settings["runtime"] for runtime in given]
    assert stored == [None, "tiktoken", BOTH, BOTH]


def test_one_command_gives_a_tokenizer_for_both_runtimes(llama_cpp, cli, write, tmp_path):
    files = [write(f"{name}.json", json.dumps(texts)) for name, texts in MIX.items()]
    flags = "--mix 60,30,10 --vocab-size 700 --chat-template chatml --reserved 64 --digits single"
    runtimes = "--runtime", "llama.cpp", "--runtime", "tiktoken"
    cli("train-tokenizers", *files, *flags.split(), *runtimes, "--out", tmp_path / "out")
    folder = tmp_path / "out/bpe-700-digits-single"
    for to in ("gguf", "tiktoken"):
        assert subwordlab.export(folder, to=to, out=tmp_path / to, verify_on=NUMBERS).verification
    assert (
        json.loads((tmp_path / "tiktoken.json").read_text())["special_tokens"]["<|reserved_63|>"]
        == 699
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus", "options", "profile"),
    [
        (NUMBERS, {"digits": "single"}, "text"),
        (modules(100), {"digits": "single"}, "qwen35"),
        (molecules(200), {}, "bloom"),
    ],
)
def test_both_runtimes_take_the_nearest_profile(llama_cpp, tmp_path, corpus, options, profile):
    row = train(tmp_path / "out", corpus, runtime=BOTH, **options)
    assert row.profile == profile
    for to in ("gguf", "tiktoken"):
        folder = tmp_path / "out" / row.tokenizer
        assert subwordlab.export(folder, to=to, out=tmp_path / to, verify_on=NUMBERS).verification


@pytest.mark.parametrize("digits", ["pairs", "groups"])
def test_llama_cpp_has_only_single_digits(digits):
    with pytest.raises(UserError, match=r"^llama\.cpp could not .* or make it single"):
        TokenizerOptions(runtime=BOTH, digits=digits)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("profile", "digits"),
    [("cjk", "single"), *product(["text", "code", "dna", "qwen35"], ["pairs", "groups"])],
)
def test_tiktoken_gives_the_same_ids_with_a_digit_rule(tmp_path, profile, digits):
    corpus = [f"{text} 1000000 二〇二四年" for text in NUMBERS]
    row = train(tmp_path / "out", corpus, runtime="tiktoken", profile=profile, digits=digits)
    folder = tmp_path / "out" / row.tokenizer
    exported = subwordlab.export(folder, to="tiktoken", out=tmp_path / "t", verify_on=corpus)
    exec(exported.usage, names := {})
    encoding: Encoding = names["encoding"]
    lengths = {len(token) for token in encoding.token_byte_values() if token.isdigit()}
    assert max(lengths) == {"single": 1, "pairs": 2, "groups": 3}[digits]


@settings(max_examples=60)
@given(st.text("12٣²〇 \n\t'sA_.(天のカ\u0301", max_size=40))
@example(f"x  {'1' * 601}  \n 1 二〇二四年 a_1.b2")
def test_a_folded_digit_rule_cuts_exactly_as_its_own_step_does(text):
    for profile in ("text", "code", "cjk", "dna"):
        for digits in ["single"] if profile == "cjk" else profiles.DIGIT_RULES:
            steps = BPE("lossless", profile, digits=digits, has_marks=True).pre_tokenizer()
            folded = RUNTIMES["tiktoken"].express_pre_tokenizer(steps)
            matches = pre_tokenizers.Split(Regex(folded), "removed", invert=True)
            words = [from_byte_level(word).decode() for word, _ in steps.pre_tokenize_str(text)]
            assert [word for word, _ in matches.pre_tokenize_str(text)] == words


@pytest.mark.parametrize(
    ("corpus", "profile", "other"),
    [(MIX, "qwen35", "text"), (MIX | {"prose": NUMBERS}, "text", "qwen35")],
)
def test_a_mix_gets_the_general_profile_that_compresses_it_better(tmp_path, corpus, profile, other):
    def tokens_per_byte(**options):
        row = train(tmp_path, corpus, mix=[2, 1, 1], holdout=0.2, vocab_size=2000, **options)
        return row.profile, sum(part.share / part.bytes_per_token for part in row.mix)

    chosen, cost = tokens_per_byte()
    assert chosen == profile and cost < tokens_per_byte(profile=other)[1]


@pytest.mark.slow
def test_a_mix_that_was_stored_with_text_keeps_it_and_its_search(tmp_path, monkeypatch):
    def candidates(folder):
        requests = [{"profile": "qwen35"}, {"digits": "pairs"}, {"digits": "single"}]
        options = [TokenizerOptions(algorithm="bpe", vocab_size=300, **r) for r in requests]
        splits, output = read_splits([MIX], None, None, silent), OutputFolder(folder, "tokenizers")
        found = train_unsaved(splits, output, options, [], 0, tmp_path / "cache", silent)
        return [tokenizer.name for tokenizer, _ in found]

    with monkeypatch.context() as patch:
        patch.setattr(profiles, "general_profile", lambda *_: "text")
        train(out := tmp_path / "out", mix=[2, 1, 1])
    assert len(candidates(out)) == 3
    stored = json.loads((path := out / "bpe-500/provenance.json").read_text())
    del stored["result"]["parity"]
    path.write_text(json.dumps(stored))
    (out / "bpe-500/.work/result.json").unlink()
    assert candidates(out) == ["bpe-300-digits-single"]
    for size in (500, 400, 500):
        assert train(out, mix=[2, 1, 1], vocab_size=size).profile == "text"
    for overwrite in (True, False):
        assert train(out, mix=[2, 1, 1], vocab_size=400, overwrite=overwrite).profile == "qwen35"


@pytest.mark.parametrize(
    ("corpora", "profile", "runtime", "expected"),
    [
        ([sentences(300)], "text", None, set()),
        ([sentences(300), sentences(300, seed=1)], "text", None, {"qwen35"}),
        ([MIX], "qwen35", None, {"text", "code", "cjk"}),
        ([MIX], "qwen35", BOTH, {"text"}),
        ([NUMBERS], "text", BOTH, {"qwen35", "single"}),
        ([NUMBERS], "text", "tiktoken", {"qwen35", "single", "pairs", "groups"}),
    ],
)
def test_a_search_tries_what_suits_the_text_and_the_runtimes(corpora, profile, runtime, expected):
    base = Candidate(None, TokenizerOptions(algorithm="bpe", runtime=runtime), profile)
    others = other_pre_tokenizers(base, read_splits(corpora, None, None, silent).train)
    assert {options.profile or options.digits for options in others} == expected
