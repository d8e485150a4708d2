"""A model of each family runs in llama.cpp as it does in transformers, or it is refused."""

import json
import subprocess
from dataclasses import replace
from unicodedata import normalize

import gguf
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import AddedToken, Tokenizer, pre_tokenizers

import subwordlab as lab
from pipelines.models.gguf_families import FAMILIES
from pipelines.models.on_disk import ModelOnDisk
from tests.support import bases, families
from tests.support.runtimes import ids_in_llama_cpp, ids_in_transformers
from tests.support.texts import sentences
from tokenizer_training.analysis.varied_text import EXAMPLES

# Large weights make each token depend on the positions of the others, and on every bias and norm.
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "head_dim": 16,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": None,
}
SCALED = {"rope_theta": 100.0, "factor": 4.0}
ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {
    "rope_type": "llama3",
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    **SCALED,
    **ORIGINAL,
}
MODELS = {
    "llama": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 32}),
    "llama 3": ("llama", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", **SCALED}}),
    "mistral": ("mistral", {"sliding_window": None}),
    "smollm3": ("smollm3", {}),
    "qwen2": ("qwen2", {}),
    "yarn": ("qwen2", {"rope_parameters": {"rope_type": "yarn", **SCALED, **ORIGINAL}}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gemma": ("gemma", {}),
}
HINDI = [f"{EXAMPLES['Devanagari']} {number}। कितनी अच्छी बात है।" for number in range(100)]
TEXT = normalize("NFC", "\n".join([*EXAMPLES.values(), *sentences(20), *bases.greek(20), HINDI[0]]))


def save(folder, kind, dtype=torch.float32, shard_size="1GB", **changes):
    is_byte_level = kind in ("qwen2", "qwen3", "smollm3")
    base = bases.save_base("qwen" if is_byte_level else "llama", folder)
    old = transformers.AutoConfig.from_pretrained(base)
    ids = {key: getattr(old, key) for key in ("vocab_size", "bos_token_id", "eos_token_id")}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SHAPE | ids | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        weight.data += 0.15 * torch.randn_like(weight)
    (base / "model.safetensors").unlink()
    model.to(dtype).save_pretrained(base, max_shard_size=shard_size)
    return base


def export(folder):
    return lab.export(folder, to="gguf", out=folder.with_suffix(".gguf"))


def field(path, name):
    return gguf.GGUFReader(path).fields[name].contents()


@pytest.mark.parametrize("name", MODELS)
def test_each_family_has_the_same_ids_and_continuation(llama_cpp, tmp_path, name):
    base = save(tmp_path / "base", MODELS[name][0], **MODELS[name][1])
    verified = export(base).verification
    assert verified.generated_tokens == 20 and verified.same_generated_tokens >= 19
    assert ids_in_llama_cpp(tmp_path / "base.gguf", TEXT) == ids_in_transformers(base, TEXT)
    assert_read_as_in_transformers(base)


def assert_read_as_in_transformers(folder):
    ids, model = [1, 300, 17, 388, 5], transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert torch.allclose(
        ModelOnDisk(str(folder)).logits(ids), model(torch.tensor([ids])).logits[0]
    )


@pytest.mark.parametrize("differs", [True, False])
def test_a_stored_head_is_used_if_it_differs_whatever_the_config_says(llama_cpp, tmp_path, differs):
    base = save(tmp_path / "base", "llama", tie_word_embeddings=True)
    tensors = load_file(base / "model.safetensors")
    head = tensors["model.embed_tokens.weight"].roll(int(differs), 0)
    save_file(tensors | {"lm_head.weight": head}, base / "new", {"format": "pt"})
    (base / "new").replace(base / "model.safetensors")
    assert_read_as_in_transformers(base)
    names = [each.name for each in gguf.GGUFReader(export(base).files[0]).tensors]
    assert ("output.weight" in names) == differs


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pickled_gpt2_without_its_head(llama_cpp, tmp_path, is_zip):
    body = transformers.AutoModel.from_pretrained(
        base := bases.save_base("gpt2", tmp_path / "base")
    )
    body.save_pretrained(base)
    torch.save(body.state_dict(), base / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    (base / "model.safetensors").unlink()
    assert export(base).verification.generated_tokens == 20
    assert_read_as_in_transformers(base)


def test_added_runs_of_spaces_are_printed_as_spaces(llama_cpp, tmp_path):
    config = json.loads(bases.sentencepiece_style().to_str())
    config["model"]["vocab"]["▁▁"] = 420
    config["model"]["merges"].append(["▁", "▁"])
    (backend := Tokenizer.from_str(json.dumps(config))).add_tokens(
        [AddedToken("▁▁", normalized=False)]
    )
    lab.export(backend, to="gguf", out=(out := tmp_path / "t.gguf"))
    shown = subprocess.check_output(["llama-tokenize", "-m", out, "-p", "1  2", "--log-disable"])
    assert b"420 -> '  '" in shown


@pytest.mark.parametrize(
    ("name", "fault"), [("llama", {"rotates_neighbours": False}), ("gemma", {"norm_offset": 0})]
)
def test_wrong_weights_are_refused(llama_cpp, tmp_path, monkeypatch, name, fault):
    monkeypatch.setitem(FAMILIES, name, replace(FAMILIES[name], **fault))
    with pytest.raises(lab.UserError, match="continues a text otherwise"):
        export(save(tmp_path / "base", name, torch.bfloat16))
    assert not (tmp_path / "base.gguf").exists()


@pytest.mark.parametrize(("dtype", "kind"), [(torch.bfloat16, "BF16"), (torch.float16, "F16")])
def test_shards_keep_their_precision(llama_cpp, tmp_path, dtype, kind):
    base = save(tmp_path / "base", "qwen3", dtype, "100KB")
    assert export(base).verification.generated_tokens == 20
    tensors = {each.name: each for each in gguf.GGUFReader(tmp_path / "base.gguf").tensors}
    assert {(len(t.shape), t.tensor_type.name) for t in tensors.values()} == {(1, "F32"), (2, kind)}
    weight = transformers.AutoModel.from_pretrained(base).layers[3].mlp.up_proj.weight.data
    assert (
        tensors["blk.3.ffn_up.weight"].data.tobytes() == weight.view(torch.uint8).numpy().tobytes()
    )


def test_the_template_and_every_stop_id_are_carried(tmp_path):
    base = save(tmp_path / "base", "qwen2")
    (base / "generation_config.json").write_text(json.dumps({"eos_token_id": [402, 400, 7]}))
    assert "--jinja" in export(base).usage
    path = tmp_path / "base.gguf"
    assert field(path, "tokenizer.chat_template") == bases.CHAT_TEMPLATE
    assert [field(path, f"tokenizer.ggml.{role}_token_id") for role in ("eos", "eot")] == [402, 400]


def test_a_sliding_window_limits_the_context(tmp_path):
    result = export(save(tmp_path / "base", "mistral", sliding_window=128))
    assert field(tmp_path / "base.gguf", "llama.context_length") == 128
    assert any("its context is 128 tokens" in caveat for caveat in result.caveats)


def test_a_space_that_only_llama_cpp_adds_is_stated(llama_cpp, tmp_path):
    backend, out = bases.sentencepiece_style(), tmp_path / "t.gguf"
    backend.normalizer = None
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    assert "after each special token" in lab.export(backend, to="gguf", out=out).caveats[0]
    assert ids_in_llama_cpp(out, TEXT) == backend.encode(TEXT).ids
    assert ids_in_llama_cpp(out, "ka</s>lo") == backend.encode("ka</s> lo").ids
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
    assert lab.export(backend, to="gguf", out=out, overwrite=True).caveats == []
    assert ids_in_llama_cpp(out, "ka</s>lo") == backend.encode("ka</s>lo").ids


@pytest.mark.parametrize(
    ("kind", "changes", "problem"),
    [
        ("llama", {"hidden_act": "relu"}, "an activation"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", **SCALED}}, "scales RoPE"),
        ("qwen2", {"rope_parameters": LLAMA3}, "scales RoPE"),
        ("smollm3", {"no_rope_layer_interval": 2}, "leaves RoPE out"),
    ],
)
def test_settings_that_a_short_text_might_not_show_are_refused(tmp_path, kind, changes, problem):
    with pytest.raises(lab.UserError, match=problem):
        export(save(tmp_path / "base", kind, **changes))


def test_another_architecture_is_refused_without_advice_that_was_never_run(cli, tmp_path):
    base = families.save_family("MixtralForCausalLM", tmp_path / "base")
    command = "export", base, "--to", "gguf", "--out", tmp_path / "m.gguf"
    error = cli(*command).error
    assert "is a mixtral model" in error and "qwen3" in error and ".py" not in error
    assert cli(*command, "--tokenizer-only").status == 0
    with pytest.raises(lab.UserError, match="is a mixtral model"):
        lab.extend(base, sentences(300), runtime="llama.cpp", dry_run=True)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mistral", "qwen3"])
def test_a_trimmed_and_extended_model(llama_cpp, tmp_path, kind):
    base = save(tmp_path / "base", kind, sliding_window=None)
    trimmed = lab.trim(base, sentences(500), keep=350, out=tmp_path / "trimmed").folder
    settings = {"add": 80, "minutes": 0, "runtime": "llama.cpp", "general": sentences(20, 3)}
    extended = lab.extend(trimmed, bases.greek(300), out=tmp_path / "extended", **settings).folder
    for folder in (trimmed, extended):
        assert export(folder).verification.generated_tokens == 20
        assert ids_in_llama_cpp(folder.with_suffix(".gguf"), TEXT) == ids_in_transformers(
            folder, TEXT
        )


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "name"), [(bases.QWEN_PATTERN, "qwen35"), (None, "gpt-2")])
def test_extend_keeps_marks_only_with_a_pattern_that_changes_nothing_else(
    llama_cpp, tmp_path, pattern, name
):
    base, notes = bases.byte_level(pattern), []
    if not pattern:  # Qwen's pattern would cut this token.
        base = lab.extend(base, [f"{i} 2024" for i in range(300)], add=3, out=tmp_path / "b").folder
    settings = {"add": 20, "general": sentences(20), "progress": notes.append}
    with pytest.raises(lab.UserError, match="extend --runtime llama"):
        export(lab.extend(base, HINDI, out=tmp_path / "widened", **settings).folder)
    result = lab.extend(base, HINDI, out=tmp_path / "kept", runtime="llama.cpp", **settings)
    assert export(result.folder).verification and result.keeps_marks == bool(pattern)
    assert field(tmp_path / "kept.gguf", "tokenizer.ggml.pre") == name
    assert ids_in_llama_cpp(tmp_path / "kept.gguf", TEXT) == ids_in_transformers(
        result.folder, TEXT
    )
    assert any("llama.cpp has no pattern" in getattr(n, "text", "") for n in notes) != bool(pattern)


def test_extend_for_llama_cpp_makes_terms_by_merges_and_refuses_the_rest(llama_cpp, tmp_path):
    settings = {"runtime": "llama.cpp", "general": sentences(20), "out": tmp_path / "out"}
    with pytest.raises(lab.UserError, match="no pattern that lets tokens span words"):
        lab.extend(bases.byte_level(), sentences(300), phrases=True, **settings)
    with pytest.raises(lab.UserError, match="it is Unigram"):
        lab.extend(bases.unigram(), sentences(300), **settings)
    result = lab.extend(bases.byte_level(), tokens=["metformin", "heart attack"], **settings)
    assert [each.term for each in result.terms.skipped_terms] == ["heart attack"]
    assert len(ids_in_llama_cpp(export(result.folder).files[0], "metformin metformin")) == 2


def test_a_published_chat_model_answers_and_stops(llama_cpp, hub_tokenizer, tmp_path):
    name, out = hub_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct"), tmp_path / "m.gguf"
    assert lab.export(name, to="gguf", out=out).verification.generated_tokens == 20
    cache, question = tmp_path / "cache", "What is the capital of France?"
    flags = ["--jinja", "-st", "-p", question, "-n", "200", "--temp", "0", "-c", "512", "-t", "1"]
    flags += ["--prompt-cache", cache, "--prompt-cache-all"]
    subprocess.run(["llama-completion", "-m", out, *flags], capture_output=True, check=True)
    content = cache.read_bytes()
    ids = memoryview(content[12 : 12 + 4 * int.from_bytes(content[8:12], "little")]).cast("i")
    chat = transformers.AutoTokenizer.from_pretrained(name).decode(ids.tolist())
    assert "Paris" in chat.partition("<|im_start|>assistant\n")[2] and len(ids) < 100
