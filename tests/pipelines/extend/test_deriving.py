"""What `extend` makes of other people's models works as they did, or it is refused."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

import subwordlab as lab
from pipelines.check.result import problems
from pipelines.extend import model as extending
from pipelines.models import derived
from tests.support import bases, families
from tests.support.texts import INPUTS, molecules

CHAT = [{"role": "user", "content": "the old gate"}, {"role": "assistant", "content": "is shut"}]


@pytest.fixture
def extend(general, tmp_path):
    def extend(base, **settings):
        settings = {"add": 60, "general": general, "out": tmp_path / "out"} | settings
        return lab.extend(base, bases.greek(200), **settings)

    return extend


@pytest.fixture
def unmeasured(monkeypatch):
    monkeypatch.setattr(extending, "measure_models", lambda counted, *_: counted)


def statuses(result):
    return {f.check: f.status for f in result.findings if f.check.startswith("same_")}


@pytest.mark.parametrize("architecture", [*families.CAUSAL, *families.OTHERS])
def test_every_family_keeps_its_tensors_and_takes_new_tokens(
    extend, unmeasured, tmp_path, architecture
):
    base = families.save_family(architecture, tmp_path / "base")
    result = extend(base, minutes=0)
    assert {*statuses(result).values()} == {"pass"}
    assert result.model.is_causal == (architecture in families.CAUSAL)
    before, after = (load_file(f / "model.safetensors") for f in (base, result.folder))
    assert before.keys() == after.keys()
    for name, tensor in before.items():
        old_part = [slice(404 if size in (404, 448) else None) for size in tensor.shape]
        assert after[name].dtype == tensor.dtype
        assert torch.equal(after[name][*old_part], tensor[*old_part]), name
        assert 404 not in after[name].shape, f"{name} has not grown"
    ids = result.load_tokenizer()(bases.greek(1)[0][:20]).input_ids
    assert (
        max(ids) >= 404 and derived.loading.run_on_text(result.load_model(), ids).isfinite().all()
    )


@pytest.mark.parametrize(
    ("architecture", "weights"),
    [(name, "lora") for name in [*families.CAUSAL][5:]] + [("MixtralForCausalLM", "all")],
)
@pytest.mark.slow
def test_what_was_trained_is_what_is_saved(extend, unmeasured, tmp_path, architecture, weights):
    base = families.save_family(architecture, tmp_path / "base")
    result = extend(base, steps=2, weights=weights, kl_weight=0, context=16, batch_size=2)
    before, after = (load_file(f / "model.safetensors") for f in (base, result.folder))
    trained = [n for n, t in before.items() if t.shape == after[n].shape and not t.equal(after[n])]
    assert trained and not [name for name in trained if "vision" in name or "projector" in name]
    assert weights == "lora" or any("experts" in name for name in trained)
    assert {n: t.dtype for n, t in after.items()} == {n: t.dtype for n, t in before.items()}


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["lora", "all"])
def test_a_model_with_a_vision_tower_trains_in_two_processes(extend, unmeasured, tmp_path, weights):
    base = families.save_family("Gemma3ForConditionalGeneration", tmp_path / "base")
    result = extend(base, steps=3, weights=weights, context=16, processes=2)
    assert (result.training.processes, result.training.plan.steps) == (2, 3)


def test_a_model_that_reads_meaning_into_high_ids_is_refused(extend, tmp_path):
    older = {**families.TEXT, "eos_token_id": 2}  # It takes the highest id for a text's end.
    base = families.save_family("CLIPModel", tmp_path / "base", text_config=older)
    tokenizer = AutoTokenizer.from_pretrained(base, add_eos_token=True)
    tokenizer.save_pretrained(base)
    with pytest.raises(lab.UserError, match="cannot take new tokens"):
        extend(base)
    assert not (tmp_path / "out").exists()


def test_gemma_3n_is_refused_before_its_weights_are_read(extend, tmp_path):
    base = families.save_family("LlamaForCausalLM", tmp_path / "base")
    transformers.Gemma3nConfig(architectures=["Gemma3nForConditionalGeneration"]).save_pretrained(
        base
    )
    with pytest.raises(lab.UserError, match=r"cannot take new tokens|requires the timm"):
        extend(base)


@pytest.mark.parametrize("is_beside_a_model", [True, False])
def test_an_adapter_is_refused_before_any_work(cli, greek, tmp_path, is_beside_a_model):
    from peft import LoraConfig, get_peft_model

    base = bases.save_base("llama", tmp_path / "base")
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    get_peft_model(model, LoraConfig(target_modules=["q_proj"])).save_pretrained(base)
    for name in [] if is_beside_a_model else ["config.json", "model.safetensors"]:
        (base / name).unlink()
    for command in (["extend", base, greek], ["pretrain", greek, "--from", base]):
        outcome = cli(*command, "--out", tmp_path / "out")
        assert "holds a PEFT adapter. Merge it" in outcome.error and "Read" not in outcome.err


@pytest.mark.parametrize("name", ["spm-added-tokens", "bos-model"])
def test_a_sentencepiece_folder_keeps_what_its_configuration_adds(extend, name):
    base = INPUTS / "bases" / name
    result = extend(base, minutes=0)
    before, after = AutoTokenizer.from_pretrained(base), result.load_tokenizer()
    assert (result.base_vocab_size, lab.check(base).vocab_size) == (362, 362)
    assert after.convert_ids_to_tokens([360, 361]) == ["<|im_end|>", "<|im_start|>"]
    assert (type(after), after.eos_token_id, after("the")) == (type(before), 360, before("the"))
    assert after("the").input_ids[0] == after.bos_token_id
    assert after.apply_chat_template(CHAT) == before.apply_chat_template(CHAT)
    assert lab.show("<|im_end|>", tokenizers=base, allow_special=True).results[0].ids == [360]


@pytest.mark.parametrize("as_object", [False, True])
def test_a_class_that_decodes_in_its_own_way_is_kept(extend, as_object):
    before = AutoTokenizer.from_pretrained(base := INPUTS / "bases/clip-like")
    after = extend(before if as_object else base).load_tokenizer()
    ids = before("the old gate").input_ids
    assert after.decode(ids, skip_special_tokens=True) == "the old gate"
    assert type(after) is type(before) and len(after) > len(before)


def test_t5gemma_loads(extend):
    result = extend(INPUTS / "bases/t5gemma")
    ids = result.load_tokenizer()(bases.greek(1), return_tensors="pt").input_ids
    assert result.load_model()(ids, decoder_input_ids=ids).logits.shape[-1] > ids.max() >= 342


def test_the_whole_folder_is_carried_and_pushed_but_nothing_stray(
    extend, unmeasured, write, tmp_path
):
    base = bases.save_base("llama", tmp_path / "base")
    write(
        "base/README.md",
        "---\nlicense: other\nlicense_name: x\nlicense_link: terms/Terms.pdf\n---\n",
    )
    needed = ["USE_POLICY.md", "terms/Terms.pdf", "preprocessor_config.json", "LICENSE"]
    stray = [".env", "training_args.bin", "onnx/model.onnx", "tokenizer.model", "notes.txt"]
    for name in (*needed, *stray):
        write(f"base/{name}", "{}")
    out = extend(base, minutes=0).folder
    write("out/notes.txt", "mine")
    sent = {file.name for file in lab.push(out, "me/it", dry_run=True).files}
    assert {*needed} <= sent and not sent & {*stray}
    assert [name for name in stray if (out / name).exists()] == ["notes.txt"]


@pytest.mark.parametrize("layout", ["shards", "pickle"])
def test_tensors_that_the_class_does_not_use_stay(extend, tmp_path, layout):
    base = families.save_family("BertForPreTraining", tmp_path / "base")
    model = transformers.BertForPreTraining.from_pretrained(base)
    (base / "model.safetensors").unlink()
    if layout == "shards":
        model.save_pretrained(base, max_shard_size="8KB")
    else:
        torch.save(model.state_dict(), base / "pytorch_model.bin")
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps(config | {"architectures": ["BertModel"]}))
    after = transformers.BertForPreTraining.from_pretrained(extend(base).folder)
    assert torch.equal(after.cls.seq_relationship.weight, model.cls.seq_relationship.weight)
    assert len(after.cls.predictions.bias) == after.config.vocab_size > 404


@pytest.mark.parametrize("damage", ["weights", "tokenizer"])
def test_a_regression_stops_the_command_with_its_cause(extend, monkeypatch, tmp_path, damage):
    def save_badly(model, tokenizer, base, folder):
        derived.save_derived(model, tokenizer, base, folder)
        if damage == "tokenizer":
            (folder / "chat_template.jinja").unlink()
            return
        tensors = load_file(folder / "model.safetensors")
        save_file(tensors | {"model.norm.weight": -tensors["model.norm.weight"]}, folder / "x")
        (folder / "x").replace(folder / "model.safetensors")

    monkeypatch.setattr(extending, "save_derived", save_badly)
    cause = "same_outputs" if damage == "weights" else "same_settings: Its chat_template changed"
    with pytest.raises(lab.UserError, match=f"it was not saved. It fails {cause}"):
        extend(bases.save_base("qwen", tmp_path / "base"), minutes=0)
    assert not (tmp_path / "out").exists()


def edit_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.mark.parametrize("has_pooler", [True, False])
@pytest.mark.parametrize("architectures", [["BertForMaskedLM"], ["BertForMultipleChoice"], None])
def test_an_encoder_that_ships_no_head(extend, tmp_path, architectures, has_pooler):
    base = families.save_family("BertForPreTraining", tmp_path / "base")
    model = transformers.BertModel.from_pretrained(base, add_pooling_layer=has_pooler)
    model.save_pretrained(base)
    edit_json(base / "config.json", architectures=architectures)
    result = extend(base)
    assert not result.model.is_causal and {*statuses(result).values()} == {"pass"}
    assert load_file(result.folder / "model.safetensors").keys() == model.state_dict().keys()


def test_code_is_carried_and_a_local_path_is_not(extend, unmeasured, write, tmp_path):
    base = bases.save_base("llama", tmp_path / "base")
    code = {"modeling_x.py": "from .layers import A", "layers.py": "A = 1", "train.py": "key = 1"}
    for name, content in code.items():
        write(f"base/{name}", content)
    auto_map = {"AutoModelForCausalLM": "modeling_x.X"}
    edit_json(base / "config.json", auto_map=auto_map, _name_or_path="/home/me/acme")
    edit_json(base / "tokenizer_config.json", special_tokens_map_file="/home/me/acme/map.json")
    model = json.loads((base / "tokenizer.json").read_text())["model"]
    edit_json(base / "tokenizer.json", model=model | {"dropout": 0.3})  # This must not refuse it.
    out = extend(base, minutes=0).folder
    assert sorted(path.name for path in out.glob("*.py")) == ["layers.py", "modeling_x.py"]
    assert not [path for path in out.glob("*.json") if "acme" in path.read_text()]
    (out / "layers.py").unlink()
    assert "layers.py went missing" in lab.check(out, against=base).verdict


def test_faults_of_the_base_are_not_shown_as_ours(extend, tmp_path):
    result = extend(INPUTS / "bases/clip-like")
    (round_trip,) = [finding for finding in result.findings if finding.check == "round_trip"]
    assert (round_trip.status, round_trip.is_inherited) == ("fail", True)
    assert round_trip not in problems(result.findings)


@pytest.mark.slow
def test_stopping_the_measurements_loses_nothing(extend, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    base, out = bases.save_base("gpt2", tmp_path / "base"), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(extending, "measure_models", interrupt)
        extend(base, steps=2)
    weights = (out / "model.safetensors").read_bytes()
    assert "not been measured yet" in (out / "README.md").read_text()
    monkeypatch.setattr(extending, "train", None)
    assert extend(base, steps=2).results[0].bits_per_byte_after > 0
    assert (out / "model.safetensors").read_bytes() == weights
    assert "In bits per byte" in (out / "README.md").read_text()


@pytest.mark.slow
def test_an_embedding_model_gives_the_same_vectors(extend, hub_tokenizer, tmp_path):
    from sentence_transformers import SentenceTransformer

    name = hub_tokenizer("sentence-transformers/all-MiniLM-L6-v2")
    out, texts = extend(name).folder, ["The river is wide.", "a long text " * 200]
    before, after = (SentenceTransformer(str(each), device="cpu") for each in (name, out))
    assert np.abs(before.encode(texts) - after.encode(texts)).max() <= 1e-6
    assert after.max_seq_length == before.max_seq_length == 256
    assert "1_Pooling/config.json" in {f.name for f in lab.push(out, "me/it", dry_run=True).files}
    before.save(str(tmp_path / "again"))
    assert not lab.check(tmp_path / "again", against=name).failures
    bare = shutil.copytree(out, tmp_path / "bare", ignore=shutil.ignore_patterns("modules.json"))
    assert lab.check(bare, against=name).verdict.startswith("incompatible: modules.json and")


@pytest.mark.slow
def test_whisper_obeys_its_language(extend, hub_tokenizer):
    name = hub_tokenizer("openai/whisper-tiny")
    result = extend(name)
    sound = np.sin(np.arange(32_000) * np.linspace(0.02, 0.2, 32_000)).astype(np.float32)
    heard = []
    for model in (name, str(result.folder)):
        pipeline = transformers.pipeline("automatic-speech-recognition", model, device="cpu")
        settings = ({"language": code, "max_new_tokens": 6} for code in ("el", "ja"))
        heard.append([pipeline(sound, generate_kwargs=each)["text"] for each in settings])
    assert heard[0] == heard[1] and heard[0][0] != heard[0][1]
    tokenizer = AutoTokenizer.from_pretrained(result.folder, language="el", task="translate")
    assert tokenizer.decode(tokenizer("a").input_ids[1:3]) == "<|el|><|translate|>"


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece", "unigram"])
def test_text_still_cannot_forge_a_special_token(extend, tmp_path, algorithm):
    # The pattern for molecules leaves <|pad|> in one piece.
    settings = {"algorithm": algorithm, "vocab_size": 600, "out": tmp_path / "base"}
    lab.train_tokenizers(molecules(300), **settings)
    result = extend(tmp_path / "base" / f"{algorithm}-600")
    assert {*statuses(result).values()} == {"pass", "skipped"}
    tokenizer = result.load_tokenizer()
    ids = tokenizer(text := "C <|pad|> <|endoftext|>C").input_ids
    assert tokenizer.decode(ids) == text and not {*ids} & {*tokenizer.all_special_ids}


def test_a_wordpiece_of_ours_is_widened(general, tmp_path):
    trained = lab.train_tokenizers(general, out=tmp_path / "base", algorithm="wordpiece")
    hindi = (INPUTS / "hindi.txt").read_text().splitlines()
    assert lab.extend(trained.folder, hindi, out=tmp_path / "out", general=general).keeps_marks


def test_whisper_transcribes_the_language_of_its_new_tokens_as_before(
    corpora, general, hub_tokenizer, tmp_path
):
    name, settings = hub_tokenizer("openai/whisper-tiny"), {"add": 200, "max_bytes": "100kB"}
    lab.extend(name, corpora / "parallel/ell.txt", out=tmp_path, general=general, **settings)
    sweeps = (0.02, 0.2), (0.05, 0.1), (0.3, 0.01)
    sounds = [np.sin(np.arange(32_000) * np.linspace(*ends, 32_000)) for ends in sweeps]
    heard, options = [], {"language": "el", "max_new_tokens": 6}
    for model in (name, str(tmp_path)):
        pipeline = transformers.pipeline("automatic-speech-recognition", model, device="cpu")
        heard.append([pipeline(s.astype(np.float32), generate_kwargs=options) for s in sounds])
    assert heard[0] == heard[1]
