"""SuperBPE saves tokens, and is otherwise like our other tokenizers in every command."""

import json

import pytest
import regex
from transformers import AutoTokenizer

import subwordlab
from tests.support import texts
from tests.support.texts import DOMAINS, HARD_STRINGS, INPUTS, phrases
from tokenizer_training.editing.patterns import has_phrases
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.runtimes.fast_encoding import encode_fast
from tokenizer_training.training.profiles import BRACKET_ATOM

HINDI = (INPUTS / "hindi.txt").read_text(encoding="utf-8").splitlines()
CORPUS = [*phrases(400), *texts.sentences(100, 2)]
NUMBERED = [f"{row} {7919 * n} ka lo{n} mi" for n, row in enumerate(phrases(300))]


def train(folder, *corpora, size=500, **options):
    """Return a BPE and a SuperBPE with the same options."""
    options |= {"algorithm": "bpe,superbpe", "vocab_size": size, "holdout": 0}
    result = subwordlab.train_tokenizers(*corpora, out=folder, **options)
    return [load_hf_tokenizer(folder / row.tokenizer) for row in result.tokenizers]


def token_texts(tokenizer):
    return [*map(tokenizer.token_text, range(tokenizer.vocab_size))]


def spanning(tokenizer):
    return [text for text in token_texts(tokenizer) if regex.search(r"\S \S", text)]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("superbpe")
    return folder, *train(folder, CORPUS, reserved=2, chat_template="chatml")


def test_it_saves_tokens_and_has_the_size_and_special_tokens_of_bpe(pair):
    folder, bpe, ours = pair
    loaded, held_out = AutoTokenizer.from_pretrained(folder / "superbpe-500"), phrases(50, 1)
    assert (len(loaded), has_phrases(ours), has_phrases(bpe)) == (500, True, False)
    assert ours.backend.get_added_tokens_decoder() == bpe.backend.get_added_tokens_decoder()
    assert (ours.roles, ours.chat_template) == (bpe.roles, bpe.chat_template)
    assert ours.merges[:190] == bpe.merges[:190] and len(ours.merges) == len(bpe.merges)
    assert loaded(held_out).input_ids == ours.encode(held_out)
    assert sum(map(len, ours.encode(held_out))) < 0.8 * sum(map(len, bpe.encode(held_out)))
    assert loaded.batch_decode(loaded(HARD_STRINGS).input_ids) == HARD_STRINGS


def test_a_size_is_the_same_beside_other_sizes(pair, tmp_path):
    trained = train(tmp_path, CORPUS, size=[262, 500], reserved=2, chat_template="chatml")
    assert [each.vocab_size for each in trained] == [262, 500, 262, 500]
    assert trained[-1].backend.to_str() == pair[2].backend.to_str()


@pytest.mark.parametrize(
    ("corpus", "options"),
    [
        (HINDI, {}),
        (DOMAINS["code"](), {}),
        (NUMBERED, {"digits": "single"}),
        (NUMBERED, {"digits": "groups", "profile": "code"}),
        (NUMBERED, {"digits": "pairs", "profile": "qwen35"}),
        (NUMBERED, {"split_pattern": r" ?\w+"}),
        ([*phrases(200), *texts.molecules(200)], {"profile": "chemistry"}),
    ],
)
def test_it_keeps_the_rules_of_a_profile_and_exports_to_tiktoken(tmp_path, corpus, options):
    bpe, ours = train(tmp_path, corpus, runtime="tiktoken", **options)
    assert spanning(ours)
    assert ours.vocab_size == 500 or bpe.vocab_size < ours.vocab_size  # Both may run out.
    assert ours.decode(ours.encode([*corpus, *HARD_STRINGS])) == [*corpus, *HARD_STRINGS]
    if "digits" in options:
        assert ours.pre_tokenize("a 1234567") == bpe.pre_tokenize("a 1234567")
    out = tmp_path / "ranks.tiktoken"
    assert subwordlab.export(ours.location, to="tiktoken", out=out, verify_on=corpus).verification


def test_no_phrase_ends_inside_an_atom(tmp_path):
    molecules = [f"{row}[{n}Xe]CC" for n, row in enumerate(texts.molecules(300))]
    bpe, ours = train(tmp_path, [*phrases(300), *molecules], profile="chemistry")
    new = {*token_texts(ours)} - {*token_texts(bpe)}
    assert new and [t for t in new if {*"[]"} & {*regex.sub(BRACKET_ATOM, "", t)}] == []


def test_the_shares_of_a_mix_decide_its_phrases(tmp_path):
    small = [f"Zug qua {row.split()[0].lower()}." for row in texts.sentences(6)]
    for mix, is_learned in [("99,1", False), ("50,50", True)]:
        _, ours = train(tmp_path / mix, phrases(400), small, mix=mix, size=400)
        assert any("Zug qua" in text for text in spanning(ours)) == is_learned


def test_words_fill_the_size_if_few_phrases_repeat(tmp_path):
    bpe, ours = train(tmp_path, texts.sentences(60), size=550)
    assert (bpe.vocab_size, ours.vocab_size, has_phrases(ours)) == (550, 550, True)


@pytest.mark.parametrize(
    ("corpus", "options"),
    [
        *((DOMAINS[domain](), {}) for domain in ("dna", "smiles", "cjk")),
        (phrases(200), {"split_pattern": r"\S+|\s+"}),
    ],
)
def test_without_words_to_join_it_is_plain_bpe_and_says_so(tmp_path, corpus, options):
    events = []
    bpe, ours = train(tmp_path, corpus, size=320, progress=events.append, **options)
    assert ours.backend.to_str() == bpe.backend.to_str()
    assert sum("so it is plain BPE" in getattr(event, "text", "") for event in events) == 1
    assert "so it is plain BPE" in (ours.folder / "README.md").read_text()


def test_llama_cpp_and_parity_are_refused(cli, pair, rows, tmp_path):
    command = "train-tokenizers", rows, "--out", tmp_path, "--algorithm", "superbpe"
    exported = cli("export", pair[2].location, "--to", "gguf", "--out", tmp_path / "a.gguf")
    for outcome in (cli(*command, "--runtime", "llama.cpp"), exported):
        assert "its tokens span words" in " ".join(outcome.error.split())
    assert "needs lossless BPE" in cli(*command, "--parity", tmp_path).error


def test_other_commands_count_its_tokens_rightly(pair):
    folder, _, ours = pair
    held_out = [row.rstrip(".") for row in phrases(100, 1)]
    _, row = subwordlab.compare(held_out, tokenizers=folder, split="all").results
    words = sum(len(text.split()) for text in held_out)
    assert row.tokens == sum(map(len, ours.encode(held_out))) and not row.lossy
    assert row.fertility == pytest.approx(row.tokens / words, rel=0.02)
    assert encode_fast(ours, [" ".join(held_out) * 10], with_spans=False) == [None]
    explained = subwordlab.explain_merges(held_out, text=held_out[0], tokenizer=ours.location)
    assert explained.steps[-1].tokens == explained.tokens
    findings = subwordlab.check(ours.location, held_out).findings
    statuses = {finding.check: finding.status for finding in findings}
    assert statuses["unreachable_tokens"] == "pass" and "fail" not in statuses.values()


@pytest.mark.slow
def test_run_lists_it_without_a_score_and_never_chooses_it(cli, write, tmp_path):
    corpus = write("rows.csv", "\n".join(["text", *phrases(600)]))
    command = "run", corpus, "--out", tmp_path / "run", "--steps", 1, "--size", "nano"
    outcome = cli(*command, "--vocab-size", 500)
    result = json.loads((tmp_path / "run/results.json").read_bytes())
    rows = {row["tokenizer"]: row for row in result["search"]["candidates"]}
    ours, chosen = rows["superbpe-500"], rows[result["chosen_tokenizer"]]
    assert (ours["behind"], ours["bits_per_byte"], ours["measured_by"]) == (None, None, None)
    saved = result["search"]["saved_by_superbpe"]
    assert saved == pytest.approx(1 - chosen["bytes_per_token"] / ours["bytes_per_token"])
    assert f"superbpe: {saved:.0%} fewer tokens" in outcome.out and "not measured" in outcome.out
    assert "Only that was measured" in (tmp_path / "run/report.html").read_text()
    assert not [*tmp_path.glob("run/tokenizers/superbpe*")]


@pytest.mark.slow
def test_run_leaves_it_out_where_it_saves_little(tmp_path):
    lines = [" ".join(texts.letters("abcdef", 5, 9 * i + j) for j in range(9)) for i in range(300)]
    result = subwordlab.run(lines, out=tmp_path, vocab_size=450, steps=1, size="nano")
    assert any("(?#phrases)" in path.read_text() for path in tmp_path.rglob("tokenizer-*.json"))
    assert "superbpe" not in {row.algorithm for row in result.search.candidates}
    assert result.search.saved_by_superbpe is None


@pytest.mark.slow
def test_on_request_run_searches_its_sizes_and_trains_a_model_with_it(tmp_path):
    result = subwordlab.run(CORPUS, out=tmp_path, algorithm="superbpe", steps=2, size="nano")
    assert {row.algorithm for row in result.search.candidates} == {"superbpe"}
    assert result.search.saved_by_superbpe is None and result.score.results[0].bits_per_byte
    assert [finding.check for finding in result.findings if finding.status == "fail"] == []


@pytest.mark.slow
def test_it_saves_15_percent_on_the_novels(corpora, tmp_path):
    novels = corpora / "english/books"
    subwordlab.train_tokenizers(novels, out=tmp_path, algorithm="bpe,superbpe", vocab_size=16_384)
    bpe, ours = subwordlab.compare(novels, tokenizers=tmp_path).results
    assert ours.tokens <= 0.85 * bpe.tokens and not ours.lossy
