"""These tests simulate on a CPU what GPUs and Apple's MPS do differently."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.overrides import TorchFunctionMode
from transformers.generation import utils as generation

import subwordlab
from pipelines.gpt.gpt2 import build_gpt2
from pipelines.models import loading
from pipelines.training import adapting, hardware
from pipelines.training.trainer import PooledDropout
from tests.support.bases import greek, save_base
from tests.support.models import always_predicting
from tests.support.plans import plan_for
from tests.support.texts import sentences


@pytest.fixture(scope="module")
def bf16_base(tmp_path_factory):
    folder = save_base("qwen", tmp_path_factory.mktemp("base"))
    transformers.AutoModelForCausalLM.from_pretrained(folder).bfloat16().save_pretrained(folder)
    return folder


@pytest.fixture
def dtypes_on_a_gpu(monkeypatch):
    """Load models as on a GPU with bf16, and return the dtype that each one gets."""
    dtypes, load_weights = [], loading.load_weights

    def load_and_record(*arguments, **options):
        dtypes.append((model := load_weights(*arguments, **options)).dtype)
        return model

    monkeypatch.setattr(loading, "inference_dtype", lambda: "auto")
    monkeypatch.setattr(hardware, "uses_bf16", lambda: True)
    monkeypatch.setattr(loading, "load_weights", load_and_record)
    return dtypes


def test_a_late_stop_check_cuts_no_sample_short(tmp_path, monkeypatch):
    model = always_predicting({"a": 0.9, "<|endoftext|>": 0.1}, tmp_path)
    event = SimpleNamespace(record=lambda: None, synchronize=lambda: None)
    monkeypatch.setattr(torch, "Event", lambda **_: event)
    monkeypatch.setattr(generation.DeferredStopCheck, "is_supported", lambda *_, **__: True)
    options = subwordlab.SamplingOptions(temperature=1, top_k=0, top_p=1, repetition_penalty=1)
    result = subwordlab.generate(model, num_samples=300, max_new_tokens=50, sampling=options)
    lengths = [len(sample.text) for sample in result.samples]
    assert sum(lengths) / len(lengths) == pytest.approx(9, abs=1.5)


def test_dropout_makes_no_tensor_that_mps_cannot_index():
    sizes = []

    class RecordSizes(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **keywords or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    plan = replace(plan_for(size="tiny"), dropout=0.1)
    model = build_gpt2(plan, 50, 0)
    with RecordSizes(), PooledDropout(model, plan, 0).applied(0, 0):
        model(torch.zeros(plan.batch_size, plan.context, dtype=torch.long), use_cache=False)
    assert 0 < max(sizes) < 2**31


def test_a_gpu_scores_generates_and_explains_in_the_models_own_dtype(bf16_base, request):
    (in_float32,) = subwordlab.score(bf16_base, sentences(30)).results
    dtypes = request.getfixturevalue("dtypes_on_a_gpu")
    (in_bf16,) = subwordlab.score(bf16_base, sentences(30)).results
    assert in_bf16.bits_per_byte == pytest.approx(in_float32.bits_per_byte, rel=0.005)
    (sample,) = subwordlab.generate(bf16_base, max_new_tokens=5).samples
    assert -7 < sample.mean_log_probability < -5
    for explain in ("explain_next", "explain_attention", "explain_embeddings"):
        getattr(subwordlab, explain)(bf16_base, "The cat sat")
    assert dtypes == [torch.bfloat16] * 5


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["lora", "all"])
def test_a_gpu_keeps_frozen_weights_in_bf16_and_trains_in_float32(
    bf16_base, dtypes_on_a_gpu, weights, tmp_path, monkeypatch
):
    merge, dtypes = adapting.Adaptation.merge, set()

    def record_and_merge(adaptation):
        dtypes.update((p.requires_grad, p.dtype) for p in adaptation._model.parameters())
        merge(adaptation)

    monkeypatch.setattr(adapting.Adaptation, "merge", record_and_merge)
    result = subwordlab.extend(
        bf16_base, greek(300), out=tmp_path, add=20, steps=9, weights=weights
    )
    frozen = {(False, torch.bfloat16)} if weights == "lora" else set()
    assert (dtypes, dtypes_on_a_gpu[0]) == ({(True, torch.float32), *frozen}, torch.bfloat16)
    assert result.results[0].bits_per_byte_after < result.results[0].bits_per_byte_before
    assert {w.dtype for w in load_file(tmp_path / "model.safetensors").values()} == {torch.bfloat16}


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("score", torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")),
        ("generate", RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)")),
        ("extend", torch.OutOfMemoryError("CUDA out of memory.")),
        ("pretrain", RuntimeError("MPS backend out of memory")),
    ],
)
def test_running_out_of_memory_is_explained(
    cli, bf16_base, write, tmp_path, monkeypatch, command, error
):
    def fail(*_):
        raise error

    monkeypatch.setattr(torch.nn.Embedding, "forward", fail)
    corpus, training = write("greek.txt", "\n".join(greek(400))), ("--out", tmp_path / "out")
    arguments = {
        "score": (bf16_base, corpus),
        "generate": (bf16_base,),
        "extend": (bf16_base, corpus, "--add", 20, *training),
        "pretrain": (corpus, "-t", "bytes", "--steps", 2, *training),
    }
    assert "The GPU ran out of memory" in cli(command, *arguments[command]).error


@pytest.mark.parametrize("method", ["gptq", "awq", "bitsandbytes"])
def test_a_quantized_model_is_refused_by_name(cli, bf16_base, rows, tmp_path, method):
    config = shutil.copytree(bf16_base, tmp_path / "model") / "config.json"
    quantized = {"quantization_config": {"quant_method": method, "bits": 4, "load_in_4bit": True}}
    config.write_text(json.dumps(json.loads(config.read_text()) | quantized))
    for arguments in (("score", config.parent, rows), ("generate", config.parent)):
        assert "is quantized. Give the model that it was made from" in cli(*arguments).error


def test_a_model_with_only_a_sentencepiece_file_names_the_package(cli, tmp_path, monkeypatch):
    folder = save_base("llama", tmp_path)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()
    shutil.copy(Path(__file__).parents[2] / "inputs/tokenizers/spm/tokenizer.model", folder)
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    assert "needs the [sentencepiece] extra" in cli("generate", folder).error
