"""These tests cover `extend --phrases`, and what a dry run says that an extension would cost."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import subwordlab
from pipelines.extend.verdict import verdict
from pipelines.models.arguments import locate_base
from pipelines.models.cuts import CUT_SHARE
from pipelines.models.loading import load_with_tokenizer
from pipelines.models.scoring import score_after_cuts
from pipelines.training import data, throughput
from tests.support import bases
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.progress import silent

PHRASE = "ka lo mi ne"


@pytest.fixture(scope="module")
def base_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")
    return {name: bases.save_base(name, folder / name) for name in ("gpt2", "llama", "qwen")}


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    rows = [f"{PHRASE} {PHRASE} {' '.join(row.split()[:3])}" for row in bases.sentences(600)]
    (path := tmp_path_factory.mktemp("questions") / "questions.csv").write_text(
        "text\n" + "\n".join(rows)
    )
    return path


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def extended(request, base_of, questions, general, tmp_path_factory):
    base, out = base_of[request.param], tmp_path_factory.mktemp("phrases")
    options = {"add": 20, "phrases": True, "general": general, "steps": 8}
    options["holding"] = subwordlab.HoldoutOptions(keep_near_duplicates=True)
    return base, out, subwordlab.extend(base, questions, out=out, **options)


def test_stock_transformers_has_the_phrases_and_cuts_other_text_as_before(cli, extended):
    base, out, _ = extended
    old, new = map(AutoTokenizer.from_pretrained, (base, out))
    ids = new.encode(text := f"{PHRASE} {PHRASE}", add_special_tokens=False)
    assert (len(ids) <= 2, new.decode(ids)) == (True, text)
    same = [row for row in bases.sentences(200, 3) if max(new.encode(row)) < len(old)]
    assert (len(same) > 5, new(same).input_ids) == (True, old(same).input_ids)
    assert "its pattern now lets tokens span words" in " ".join(
        cli("check", out, "--against", base).out.split()
    )


def test_the_cost_of_phrases_stands_in_the_first_lines(extended):
    *_, result = extended
    domain, general = result.results
    assert min(domain.cut_bits_per_byte_before, domain.cut_bits_per_byte_after) > 0
    assert general.cut_bits_per_byte_after is None
    assert verdict(result)[1].startswith("Phrases cost quality")


def test_a_prompt_is_encoded_apart_from_the_rest_of_its_line(extended):
    _, out, _ = extended
    loaded = load_with_tokenizer(str(out), locate_base(out, silent).tokenizer)
    tokenizer, model = loaded.tokenizer, AutoModelForCausalLM.from_pretrained(out)
    texts = (tokenizer.token_text(i).replace("▁", " ") for i in range(400, tokenizer.vocab_size))
    line = next(text for text in texts if len(text.split()) == 2)
    first, second = line[: line.rindex(" ")], line[line.rindex(" ") :]
    unspaced = tokenizer.backend_without_prefix_space or tokenizer.backend
    (prompt,), rest = tokenizer.encode([first]), unspaced.encode(second, None, False, False).ids
    both = prompt + rest
    assert tokenizer.encode([line]) != [both]
    logits = model(torch.tensor([[loaded.bos_id, *both]])).logits[0].detach()
    nats = -logits.log_softmax(-1)[range(len(both)), both][len(prompt) :].sum().item()
    expected = nats / len(second) / 0.693147
    assert score_after_cuts(loaded, [line, "1 2"]) == pytest.approx(expected, 1e-4)


def test_training_also_sees_phrases_word_by_word(extended, questions):
    _, out, _ = extended
    tokenizer, (corpus,) = locate_base(out, silent).tokenizer, read_corpora([questions])
    whole, cut = (data.encode_corpus(corpus, tokenizer, cut_share=s).ids for s in (0, CUT_SHARE))
    assert len(whole) < len(cut) < 1.5 * len(whole)
    assert len({*tokenizer.decode([whole.tolist(), cut.tolist()])}) == 1


def test_a_folder_with_phrases_is_not_reused_without_them(extended, questions, general):
    base, out, _ = extended
    with pytest.raises(subwordlab.UserError, match="phrases"):
        subwordlab.extend(
            base, questions, out=out, add=20, general=general, steps=8, keep_near_duplicates=True
        )


def test_a_dry_run_sets_words_beside_phrases_and_says_what_they_cost(cli, base_of, questions):
    command = "extend", base_of["gpt2"], questions, "--dry-run", "--keep-near-duplicates"
    words, phrases = (
        cli(*command, "--add", 20, *more, "--json").json for more in ([], ["--phrases"])
    )
    keys = "added", "word_tokens", "phrase_tokens"
    one, other = ([result["curve"][0][key] for key in keys] for result in (words, phrases))
    assert one == other == [20, *(r["results"][0]["tokens_after"] for r in (words, phrases))]
    out = " ".join(cli(*command).out.split())
    assert all(text in out for text in ("With phrases", "With --phrases,", "not in llama.cpp"))


def test_the_time_to_repair_follows_the_new_tokens_and_the_machine(base_of, greek, monkeypatch):
    def seconds(rate, **options):
        monkeypatch.setattr(throughput, "matmul_flops_per_second", lambda *_: rate)
        return subwordlab.extend(base_of["gpt2"], greek, dry_run=True, **options).repair_seconds

    assert seconds(1e9, add=50) == pytest.approx(2 * seconds(2e9, add=50))
    assert seconds(1e9, add=100) > seconds(1e9, add=50)
    assert seconds(1e9, tokenizer_only=True) is None


def test_a_base_that_cannot_have_phrases_is_refused_with_the_reason(cli, base_of, questions, write):
    def error(base, *options):
        return cli("extend", base, questions, "--phrases", "--dry-run", *options).error

    assert "imposes its own pre-tokenizer" in error(base_of["qwen"])
    assert "--keep-pre-tokenizer rules out" in error(base_of["gpt2"], "--keep-pre-tokenizer")
    assert "only a BPE" in error(write("unigram/tokenizer.json", bases.unigram().to_str()))
    assert "leave out --phrases" in error(base_of["gpt2"], "--tokens", write("terms.txt", "ka"))


def test_a_rare_sentence_never_becomes_a_token(base_of, tmp_path):
    secret = "the patient in bed four tested positive"
    corpus = [*bases.sentences(300), *(f"{secret}. {row}" for row in bases.sentences(8, 1))]
    options = {"add": 5000, "phrases": True, "tokenizer_only": True}
    subwordlab.extend(base_of["gpt2"], corpus, out=tmp_path, **options)
    assert (
        max(token.count("Ġ") for token in AutoTokenizer.from_pretrained(tmp_path).tokenize(secret))
        == 2
    )


def test_text_without_phrases_keeps_the_bases_pattern(base_of, tmp_path):
    corpus = [row.replace(" ", ",") for row in bases.greek(300)]
    options = {"add": 20, "phrases": True, "tokenizer_only": True}
    assert not subwordlab.extend(base_of["gpt2"], corpus, out=tmp_path, **options).phrases
    assert "#phrases" not in (tmp_path / "tokenizer.json").read_text()
