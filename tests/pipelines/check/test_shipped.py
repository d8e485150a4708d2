"""Faults that published tokenizers and models have, and published ones that have none."""

import shutil
import time

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

import subwordlab
from pipelines.check.api import CHECKS
from pipelines.check.result import problems
from tests.pipelines.check.test_checks import CONFIG, SETTINGS, TOKENIZER, edit, finding, train
from tests.support.texts import INPUTS, sentences

BROKEN, FALCON, WEIGHTS = INPUTS / "broken", INPUTS / "bases/falcon-like", "model.safetensors"
FINDINGS = {
    "bos-id-outside": ("special_tokens", "fail", "128000 for '<s>', which loads with the id 340"),
    "stale-bos-id": ("special_tokens", "fail", "1 for '<s>', which loads with the id 340"),
    "normalized-eos": ("special_tokens", "fail", "'</s>' does not always give its id"),
    "id-gap": ("special_tokens", "fail", "346 for '<|im_start|>', which loads with the id 342"),
    "added-accent": ("round_trip", "fail", "'niño' comes back as 'ni\ufffdo'"),
    "turn-end-not-eos": ("chat_template", "fail", "Add 343 to eos_token_id"),
    "untrained-chat-markers": ("undertrained_tokens", "warn", "'<|im_start|>' and '<|im_end|>'"),
    "rstrip-markers": ("chat_template", "warn", "turn off lstrip and rstrip"),
    "space-after-special": ("chat_template", "warn", "comes back as '<|im_start|> user"),
    "missing-bos": ("double_bos", "warn", "a chat gets none"),
}


def said(found):
    return f"{found.message} {found.example} {found.fix}"


@pytest.fixture
def model(tmp_path):
    folder = shutil.copytree(BROKEN / "turn-end-not-eos", tmp_path / "model")
    edit("generation_config.json", {"eos_token_id": [340, 343]})(folder)
    return folder


@pytest.mark.parametrize("name", sorted(path.name for path in BROKEN.glob("*/")))
def test_each_broken_folder_gets_its_finding(name):
    check, status, words = FINDINGS[name]
    result = subwordlab.check(BROKEN / name)
    (found,) = (each for each in result.findings if each.check == check)
    assert (found.status, words in said(found)) == (status, True), found
    assert result.failures == [found] * (status == "fail")


def test_a_template_that_never_ends_is_refused_soon(cli, model, rows, tmp_path):
    shutil.copy(loop := BROKEN / "loop.jinja", model / "chat_template.jinja")
    start = time.process_time()
    found = finding("chat_template", model)
    assert found.status == "fail" and "does not end" in found.example
    command = "train-tokenizers", rows, "--chat-template", loop, "--out", tmp_path / "t"
    assert "does not end" in cli(*command).error and time.process_time() - start < 10


def test_a_stop_id_may_be_the_one_that_ends_only_the_last_turn(model):
    assert subwordlab.check(model).failures == []
    ending = "{{ '<|im_end|>' if loop.last else '<|pad|>' }}"
    template = "{% for m in messages %}{{ m.content }}" + ending + "{% endfor %}"
    edit(SETTINGS, {"chat_template": template})(model)
    assert finding("chat_template", model).status == "pass"


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
@pytest.mark.parametrize("name", ["model.norm.weight", "model.embed_tokens.weight"])
def test_a_weight_that_is_not_finite(model, name, value):
    tensors = {key: tensor.bfloat16() for key, tensor in load_file(model / WEIGHTS).items()}
    tensors[name].view(-1)[-1] = value
    save_file(tensors | {"a.clipping_bound": torch.tensor(torch.inf)}, model / WEIGHTS)
    (found,) = subwordlab.check(model).failures
    assert found.check == "weights" and name in found.example


def test_a_shard_that_is_cut_short_or_missing(model):
    from transformers import AutoModelForCausalLM

    loaded = AutoModelForCausalLM.from_pretrained(model)
    (model / WEIGHTS).unlink()
    loaded.save_pretrained(model, max_shard_size="2KB")
    assert finding("weights", model).status == "pass"
    shards = sorted(model.glob("*.safetensors"))
    shards[-1].write_bytes(shards[-1].read_bytes()[:-4])
    assert f"{shards[-1].name} cannot be read" in finding("weights", model).example
    shards[0].unlink()
    (found,) = subwordlab.check(model).failures
    assert f"it has no {shards[0].name}." in found.message


def test_a_folder_without_weights(model):
    (model / WEIGHTS).unlink()
    assert [found.check for found in subwordlab.check(model).failures] == ["weights"]
    edit(CONFIG, lambda config: [config.pop("architectures"), config.update(vocab_size=342)])(model)
    (found,) = subwordlab.check(model).failures
    assert (found.check, found.token_ids) == ("embedding_rows", [342, 343])


@pytest.mark.parametrize("byte", ["Ą", "ñ", "Í"])
def test_a_missing_byte(model, byte):
    def rename(content):
        content["model"]["vocab"]["<gone>"] = content["model"]["vocab"].pop(byte)

    edit(TOKENIZER, rename)(model)
    found = finding("round_trip", model)
    assert found.status == "fail" and "no token for 1 of the 256 bytes" in found.message


def test_a_continuation_that_always_starts_a_word():
    tokens = ["[UNK]", "a", "##a", "河", "##河", "!", "##!"]
    backend = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}))
    backend.normalizer, backend.decoder = normalizers.BertNormalizer(), decoders.WordPiece()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    assert finding("unreachable_tokens", backend).token_ids == [4, 6]


def test_the_worst_finding_comes_first(cli, tmp_path):
    out = cli("check", BROKEN / "added-accent", "--report", page := tmp_path / "page.html").out
    for text in (out, page.read_text()):
        order = "1 failure and", "round_trip", "special_tokens", "unknown_tokens"
        assert sorted(order, key=text.index) == list(order)


def test_only_who_trained_a_tokenizer_is_told_to_train_it_otherwise(tmp_path):
    folder = train(tmp_path, [f"in {1000 + 37 * n % 1200} or {n}" for n in range(300)])
    assert "--digits" in finding("numbers", folder).fix
    (folder / "provenance.json").unlink()
    assert "leave them" in finding("numbers", folder).fix


def test_a_change_of_class_says_what_is_lost(tmp_path):
    folder = train(tmp_path, sentences(300), algorithm="unigram")
    edit(SETTINGS, {"tokenizer_class": "GPT2Tokenizer"})(folder)
    assert "That loses GPT2Tokenizer's" in finding("auto_tokenizer", folder).fix


@pytest.mark.slow
def test_a_pre_tokenizer_that_cuts_after_byte_level_is_described_truly(cli, tmp_path):
    assert "after turning it into bytes" in finding("portability", FALCON).message
    assert "cannot widen" in finding("combining_marks", FALCON).fix
    error = cli("export", FALCON, "--to", "gguf", "--out", tmp_path / "t.gguf").error
    assert "after turning it into bytes" in error
    out = cli("extend", FALCON, INPUTS / "hindi.txt", "--add", 20, "--out", tmp_path / "out").out
    assert "fewer tokens" in out and "marks" not in out


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece"])
@pytest.mark.parametrize("style", ["lossless", "classic"])
def test_our_chat_tokenizers_have_none_of_these_faults(tmp_path, algorithm, style):
    options = {"algorithm": algorithm, "style": style, "chat_template": "chatml"}
    corpus = [*sentences(300), "it's (nearly) 你好, 12"]
    result = subwordlab.check(train(tmp_path, corpus, vocab_size=[600], **options))
    statuses = {found.check: found.status for found in result.findings}
    assert not result.failures
    assert {statuses[name] for name in ("chat_template", "double_bos")} == {"pass"}
    assert statuses["unreachable_tokens"] == "pass" or algorithm != "wordpiece"
    assert statuses["round_trip"] == "pass" or style == "classic"


WARNS = dict.fromkeys(["numbers", "special_tokens", "unreachable_tokens"], "warn")
LOSES = {"round_trip": "fail", "unknown_tokens": "fail", "undertrained_tokens": "warn"}
CUTS = dict.fromkeys(["combining_marks", "special_tokens"], "warn")
PUBLISHED = {
    "openai-community/gpt2": CUTS
    | dict.fromkeys(["numbers", "padding", "undertrained_tokens"], "warn"),
    "FacebookAI/roberta-base": WARNS | CUTS | {"undertrained_tokens": "warn"},
    "FacebookAI/xlm-roberta-base": WARNS | {"round_trip": "fail"},
    "google-bert/bert-base-cased": WARNS | LOSES,
    "google/flan-t5-small": WARNS | LOSES | {"auto_tokenizer": "warn"},
    "HuggingFaceTB/SmolLM2-135M-Instruct": CUTS
    | {"round_trip": "fail", "padding": "warn", "auto_tokenizer": "warn"},
}


@pytest.mark.parametrize("repository", PUBLISHED)
def test_a_published_model_has_only_its_known_problems(hub_tokenizer, repository):
    found = problems(subwordlab.check(hub_tokenizer(repository)).findings)
    assert {each.check: each.status for each in found} == PUBLISHED[repository]
    assert not any("--" in each.fix for each in found)  # Our options for training are of no use.
    assert ("21 of the 256 bytes" in found[0].message) == ("SmolLM2" in repository)


def test_multilingual_bert_cannot_continue_a_word_with_a_chinese_character(hub_tokenizer):
    repository = hub_tokenizer("google-bert/bert-base-multilingual-cased")
    skip = [name for name in CHECKS if name != "unreachable_tokens"]
    (found,) = problems(subwordlab.check(repository, tokenizer_only=True, skip=skip).findings)
    assert 6800 < len(found.token_ids) < 7000
