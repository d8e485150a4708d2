"""Each check is tried on a folder that was broken on purpose, and on a sound one."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import subwordlab
from pipelines.check.api import CHECKS
from tests.support import bases
from tests.support.texts import sentences

HINDI = ["नदी चौड़ी है और पुल पुराना है"] * 5
NUMBERS = [f"in {1000 + 37 * n % 1200} or {n}" for n in range(300)]
TOKENIZER, SETTINGS, CONFIG = "tokenizer.json", "tokenizer_config.json", "config.json"


def train(folder, corpus, **options):
    options = subwordlab.TokenizerOptions(**{"algorithm": "bpe", "vocab_size": [400], **options})
    holding = subwordlab.HoldoutOptions(holdout=0)
    result = subwordlab.train_tokenizers(corpus, out=folder, options=options, holding=holding)
    return folder / result.tokenizers[0].tokenizer


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Return a chat model that passes every check but the one for forged special tokens."""
    folder, corpus = tmp_path_factory.mktemp("sound"), [*sentences(300), *HINDI * 20]
    tokenizer = train(folder / "t", corpus, digits="single", chat_template="chatml")
    budget, model = subwordlab.Budget(steps=1), subwordlab.ModelOptions(size="nano")
    subwordlab.pretrain(corpus, tokenizer=tokenizer, out=folder / "m", budget=budget, model=model)
    return folder / "m"


def finding(name, source, *corpora):
    others = [other for other in CHECKS if other != name]
    findings = subwordlab.check(source, *corpora, skip=others).findings
    return next(finding for finding in findings if finding.check == name)


def edit(file, change):
    def apply(folder):
        content = json.loads((folder / file).read_text())
        content.update(change) if isinstance(change, dict) else change(content)
        (folder / file).write_text(json.dumps(content))

    return apply


def template(text):
    return lambda folder: (folder / "chat_template.jinja").write_text(text)


def weights(change):
    def apply(folder):
        tensors = load_file(folder / "model.safetensors")
        for name in ("transformer.wte.weight", "lm_head.weight"):
            tensors[name] = change(tensors[name]).contiguous()
        save_file(tensors, folder / "model.safetensors")

    return apply


def adding_bos(count):
    bos = "<|endoftext|>"
    single = [*[{"SpecialToken": {"id": bos, "type_id": 0}}] * count]
    single.append({"Sequence": {"id": "A", "type_id": 0}})
    tokens = {bos: {"id": bos, "ids": [396], "tokens": [bos]}}
    processor = {"type": "TemplateProcessing", "single": single, "pair": single}
    return edit(TOKENIZER, {"post_processor": processor | {"special_tokens": tokens}})


def without_the_letter_z(content):
    content["model"]["vocab"]["<unk>"] = content["model"]["vocab"].pop("z")
    content["model"]["unk_token"] = "<unk>"


def like_unused_bytes(rows):
    rows[[*range(177, 188), 300]] = rows[177].clone()
    return rows


GPT2_PRE_TOKENIZER = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
TRUNCATION = {"max_length": 8, "strategy": "LongestFirst", "stride": 0}
EACH_MESSAGE = "{% for m in messages %}{{ m.content }}{% endfor %}"
BREAKS = [
    ("round_trip", "fail", "'the nile is", edit(TOKENIZER, {"normalizer": {"type": "Lowercase"}})),
    ("round_trip", "warn", "decomposed", edit(TOKENIZER, {"normalizer": {"type": "NFC"}})),
    ("unknown_tokens", "fail", "'z' becomes <unk>", edit(TOKENIZER, without_the_letter_z)),
    ("combining_marks", "warn", "नदी", edit(TOKENIZER, {"pre_tokenizer": GPT2_PRE_TOKENIZER})),
    ("special_tokens", "fail", "<mask>, which", edit(SETTINGS, {"mask_token": "<mask>"})),
    (
        "special_tokens",
        "fail",
        "does not always give its id",
        edit(TOKENIZER, lambda content: content["added_tokens"][0].update(single_word=True)),
    ),
    ("padding", "warn", "no pad token", edit(SETTINGS, {"pad_token": None})),
    ("padding", "warn", "its EOS token", edit(SETTINGS, {"pad_token": "<|endoftext|>"})),
    ("chat_template", "fail", "<|user|> will be", template(f"<|user|>{EACH_MESSAGE}")),
    ("chat_template", "warn", "[INST] will be", template(f"[INST]{EACH_MESSAGE}")),
    ("chat_template", "fail", "not valid Jinja", template("{% for %}")),
    ("chat_template", "fail", "<|im_end|> will be", edit(SETTINGS, {"split_special_tokens": True})),
    ("double_bos", "fail", "twice", adding_bos(2)),
    (
        "double_bos",
        "warn",
        "<|endoftext|> <|endoftext|>",
        lambda folder: [adding_bos(1)(folder), template("{{ bos_token }}" + EACH_MESSAGE)(folder)],
    ),
    (
        "unreachable_tokens",
        "warn",
        "1 token of",
        edit(TOKENIZER, lambda content: content["model"]["merges"].pop()),
    ),
    (
        "unreachable_tokens",
        "warn",
        "No text reaches",
        edit(TOKENIZER, {"pre_tokenizer": GPT2_PRE_TOKENIZER}),
    ),
    (
        "deterministic",
        "fail",
        '"dropout": 0.5',
        edit(TOKENIZER, lambda content: content["model"].update(dropout=0.5)),
    ),
    ("deterministic", "warn", "cut without notice", edit(TOKENIZER, {"truncation": TRUNCATION})),
    ("auto_tokenizer", "warn", "GPT2Tokenizer", edit(SETTINGS, {"tokenizer_class": None})),
    ("auto_tokenizer", "fail", "cannot load", edit(SETTINGS, {"padding_side": "middle"})),
    ("embedding_rows", "fail", "only 398 embeddings", weights(lambda rows: rows[:-2])),
    ("embedding_rows", "fail", "vocab_size is 300", edit(CONFIG, {"vocab_size": 300})),
    ("special_ids", "fail", "eos_token_id -5", edit(CONFIG, {"eos_token_id": -5})),
    ("round_trip", "fail", "comes back as", edit(TOKENIZER, {"decoder": None})),
    ("special_ids", "fail", "eos_token_id 50256", edit(CONFIG, {"eos_token_id": 50256})),
    (
        "special_ids",
        "warn",
        "generation_config.json has eos_token_id 5,",
        edit("generation_config.json", {"eos_token_id": 5}),
    ),
    ("undertrained_tokens", "warn", "of 1 token", weights(like_unused_bytes)),
]


def test_a_sound_model_passes(sound):
    statuses = {f.check: f.status for f in subwordlab.check(sound, HINDI, NUMBERS).findings}
    assert statuses == dict.fromkeys(CHECKS, "pass") | {"special_tokens": "warn"}


@pytest.mark.parametrize(("name", "status", "said", "damage"), BREAKS)
def test_a_broken_folder(sound, tmp_path, name, status, said, damage):
    damage(folder := shutil.copytree(sound, tmp_path / "broken"))
    found = finding(name, folder)
    assert (found.status, said in f"{found.message} {found.example}") == (status, True), found
    assert found.example and found.why and found.fix


def test_special_tokens_that_text_can_forge(sound, tmp_path):
    assert finding("special_tokens", sound).token_ids == [396, 397, 398, 399]
    assert finding("special_tokens", train(tmp_path, sentences(300))).status == "pass"


def test_numbers_that_are_cut_irregularly(tmp_path):
    tokenizer = train(tmp_path, NUMBERS)
    assert finding("numbers", tokenizer).status == "warn"
    assert finding("numbers", tokenizer, sentences(50)).status == "skipped"


def test_the_scripts_that_cost_most():
    found = finding("script_costs", "bytes", [*HINDI, "река", "a river"] * 3)
    assert found.status == "warn" and "नदी takes 9 tokens" in found.example
    assert "3.00 for Devanagari, 2.00 for Cyrillic and 1.00 for Latin" in found.message


def test_a_corpus_shows_how_much_text_is_lost(tmp_path):
    tokenizer = train(tmp_path, sentences(300), style="classic")
    found = finding("unknown_tokens", tokenizer, ["ka ka", "ka 你好"])
    assert (found.status, found.message[:5], "Han" in found.message) == ("warn", "20.0%", True)


def test_where_it_loads(tmp_path):
    wordpiece = train(tmp_path, sentences(300), algorithm="wordpiece", vocab_size=[600])
    assert finding("portability", wordpiece).status == "warn"
    unigram = finding("portability", train(tmp_path, sentences(300), algorithm="unigram"))
    assert unigram.status == "pass" and "because it is Unigram" in unigram.message


def test_a_tokenizer_that_auto_tokenizer_rebuilds_as_gpt2s(small_run, tmp_path):
    folder = shutil.copytree(small_run / "tokenizers/unigram-600", tmp_path / "t")
    edit(SETTINGS, {"tokenizer_class": "GPT2Tokenizer"})(folder)
    assert finding("auto_tokenizer", folder).status == "fail"


def test_an_untied_model_in_shards_with_an_input_embedding_that_has_decayed(tmp_path):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(bases.save_base("llama", tmp_path))
    with torch.no_grad():
        model.get_input_embeddings().weight[400] *= 0.01
    (tmp_path / "model.safetensors").unlink()
    model.to(torch.bfloat16).save_pretrained(tmp_path, max_shard_size="30KB")
    assert finding("undertrained_tokens", tmp_path).token_ids == [400]
