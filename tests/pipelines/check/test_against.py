"""`check --against` fails each kind of damage, and passes a copy and an honest extension."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import subwordlab as lab
from pipelines.models import snapshot
from tests.support import bases, families

EMBEDDINGS, OUTPUTS = "model.embed_tokens.weight", "lm_head.weight"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = bases.save_base("llama", tmp_path_factory.mktemp("against") / "old")
    (folder / "chat_template.jinja").write_text(bases.CHAT_TEMPLATE)
    (folder / "preprocessor_config.json").write_text('{"size": 224}')
    return folder


@pytest.fixture
def new(old, tmp_path):
    return shutil.copytree(old, tmp_path / "new")


def check(new, old, **settings):
    return lab.check(new, bases.sentences(40), against=old, **settings)


def in_json(name, change):
    def edit(folder):
        change(content := json.loads((folder / name).read_text()))
        (folder / name).write_text(json.dumps(content))

    return edit


def setting(name, **values):
    return in_json(name, lambda content: content.update(values))


def in_weights(change):
    def edit(folder):
        change(
            tensors := {n: t.clone() for n, t in load_file(folder / "model.safetensors").items()}
        )
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    return edit


def swap_ids(content):
    vocab = content["model"]["vocab"]
    first, second = sorted(vocab, key=vocab.get)[-2:]
    vocab[first], vocab[second] = vocab[second], vocab[first]


def swap_rows(tensors):
    for name in (EMBEDDINGS, OUTPUTS):
        tensors[name][[-1, -2]] = tensors[name][[-2, -1]]


def drop_last_token(content):
    token = "".join(content["model"]["merges"].pop())
    del content["model"]["vocab"][token]


def add_a_token(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["qzx"])
    tokenizer.save_pretrained(folder)


def without(name):
    return lambda folder: (folder / name).unlink()


TOKENIZER, CONFIG = "tokenizer.json", "tokenizer_config.json"
LOWERCASE = {"type": "Lowercase"}
DAMAGE = {
    "two swapped ids": ("same_ids", in_json(TOKENIZER, swap_ids)),
    "two swapped rows": ("same_ids", in_weights(swap_rows)),
    "a removed token": ("same_ids", in_json(TOKENIZER, drop_last_token)),
    "a token without a row": ("same_ids", add_a_token),
    "lowercasing": (
        "same_encoding",
        in_json(TOKENIZER, lambda c: c["normalizer"]["normalizers"].append(LOWERCASE)),
    ),
    "another pattern": (
        "same_encoding",
        setting(TOKENIZER, pre_tokenizer={"type": "Punctuation", "behavior": "Removed"}),
    ),
    "no BOS": ("same_encoding", setting(TOKENIZER, post_processor=None)),
    "one merge less": ("same_settings", in_json(TOKENIZER, lambda c: c["model"]["merges"].pop())),
    "no decoder": ("same_decoding", setting(TOKENIZER, decoder=None)),
    "another EOS": ("same_settings", setting(CONFIG, eos_token="<unk>")),
    "a shorter limit": ("same_settings", setting(CONFIG, model_max_length=32)),
    "another padding side": ("same_settings", setting(CONFIG, padding_side="left")),
    "no template": ("same_settings", without("chat_template.jinja")),
    "another stop id": ("same_settings", setting("generation_config.json", eos_token_id=1)),
    "another architecture": ("same_settings", setting("config.json", rms_norm_eps=0.1)),
    "another processor": ("same_settings", setting("preprocessor_config.json", size=112)),
    "no processor": ("same_files", without("preprocessor_config.json")),
    "no configuration": ("same_files", without("config.json")),
    "dropout": ("same_settings", in_json(TOKENIZER, lambda c: c["model"].update(dropout=0.5))),
    "no weights": ("same_files", without("model.safetensors")),
    "a changed weight": ("same_outputs", in_weights(lambda t: t["model.norm.weight"].mul_(1.01))),
    "a rare token's row": ("same_outputs", in_weights(lambda t: t[EMBEDDINGS][5].zero_())),
    "NaN": ("same_outputs", in_weights(lambda t: t[OUTPUTS][0].fill_(torch.nan))),
    "a lost tensor": ("same_outputs", in_weights(lambda t: t.pop("model.norm.weight"))),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_fails(old, new, kind):
    expected, damage = DAMAGE[kind]
    damage(new)
    result = check(new, old)
    assert expected in [finding.check for finding in result.failures]
    assert result.verdict.startswith("incompatible: ")


def test_a_copy_that_was_saved_again_passes(cli, old, new):
    for name in ("model.safetensors", "config.json", TOKENIZER, CONFIG):
        (new / name).unlink()
    AutoTokenizer.from_pretrained(old).save_pretrained(new)
    AutoModelForCausalLM.from_pretrained(old).save_pretrained(new, max_shard_size="40KB")
    outcome = cli("check", new, "--against", old, "--strict")
    assert (outcome.status, outcome.out.splitlines()[0]) == (0, "compatible: nothing changed")
    assert [(f.check, f.status) for f in check(new, old).findings] == [
        (f"same_{name}", "pass")
        for name in ("ids", "encoding", "decoding", "settings", "files", "outputs")
    ]


def test_a_model_too_large_for_float32_is_compared_at_its_own_precision(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "fits_in_float32", lambda _: False)
    old = families.save_family("LlamaForCausalLM", tmp_path / "old")
    new = shutil.copytree(old, tmp_path / "new")
    assert check(new, old).verdict == "compatible: nothing changed"
    in_weights(lambda tensors: tensors["model.norm.weight"][0].mul_(1.01))(new)
    assert "some weights changed" in check(new, old).verdict


@pytest.mark.parametrize("subject", ["truncation in tokenizer.json", "dtype of config.json"])
def test_settings_that_only_some_loaders_follow_get_a_warning(old, new, subject):
    limit = {"max_length": 8, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    edits = setting(TOKENIZER, truncation=limit), setting("config.json", dtype="float16")
    edits["dtype" in subject](new)
    assert check(new, old).verdict == f"compatible, with warnings: the {subject} changed"


def test_an_old_model_that_does_not_load_proves_nothing(old, new):
    in_weights(lambda tensors: tensors.pop("model.norm.weight"))(new)
    with pytest.raises(lab.UserError, match="the models cannot be compared"):
        check(old, new)


def test_strict_fails_a_command(cli, old, new):
    in_json(TOKENIZER, swap_ids)(new)
    outcome = cli("check", new, "--against", old, "--strict", "--tokenizer-only")
    assert (outcome.status, outcome.out.splitlines()[0]) == (
        1,
        "incompatible: 2 tokens moved to other ids",
    )
    assert check(new / TOKENIZER, old / TOKENIZER).failures[0].token_ids == [419, 418]


def test_ids_that_moved_with_their_rows_only_warn(old, new):
    in_json(TOKENIZER, swap_ids)(new)
    in_weights(swap_rows)(new)
    verdict = "compatible, with warnings: 2 tokens moved to other ids with their embeddings"
    assert check(new, old).verdict == verdict


def test_an_honest_extension_passes(old, new, tmp_path):
    add_a_token(new)
    model = AutoModelForCausalLM.from_pretrained(old)
    model.resize_token_embeddings(421)
    model.save_pretrained(new)
    assert check(new, old).verdict == "compatible: 1 token was added, and nothing else changed"
    in_weights(lambda tensors: tensors[OUTPUTS][420].fill_(torch.nan))(new)
    assert "no longer finite" in check(new, old).verdict

    settings = {"add": 60, "general": bases.sentences(60, 5), "steps": 2, "weights": "lora"}
    out = lab.extend(old, bases.greek(200), out=tmp_path / "out", **settings).folder
    result = lab.check(out, bases.greek(20, seed=1), against=old)
    assert not result.failures and "trained further" in result.verdict
    assert "100% of the text encodes differently" in result.findings[1].message.replace(".0%", "%")
    in_weights(lambda tensors: tensors["model.norm.weight"].neg_())(out)
    assert [finding.check for finding in check(out, old).failures] == ["same_outputs"]
