"""These tests continue a model as on a CPU with bf16 instructions, which torch can emulate."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

import subwordlab
from pipelines.training import hardware, plan
from pipelines.training.monitor import Monitor
from pipelines.training.trainer import PlanTrainer
from tests.support import bases

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="this is about the CPU"),
]
GREEK, aten = bases.greek(300), torch.ops.aten


@pytest.fixture(autouse=True)
def bf16_instructions(monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16_instructions", lambda: True)
    monkeypatch.setattr(hardware, "_MIN_BF16_WIDTH", bases.SHAPE["hidden_size"])


def save_base(folder, dtype):
    bases.save_base("qwen", folder)
    transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).save_pretrained(folder)
    return folder


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.product_dtypes, self.widened_shapes = set(), set()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if function in (aten.mm.default, aten.addmm.default):
            self.product_dtypes.add(result.dtype)
        if function is aten._to_copy.default and result.dtype == torch.float32:
            self.widened_shapes.add(result.shape)
        return result


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_steps_and_penalties_multiply_only_in_bf16(tmp_path, monkeypatch, dtype):
    recorder, frozen, training_step = Recorder(), set(), PlanTrainer.training_step

    def record(trainer, model, *arguments):
        frozen.update(weight.dtype for weight in model.parameters() if not weight.requires_grad)
        with recorder:
            return training_step(trainer, model, *arguments)

    monkeypatch.setattr(PlanTrainer, "training_step", record)
    base = save_base(tmp_path / "base", dtype)
    result = subwordlab.continue_pretraining(
        base, GREEK, out=tmp_path / "out", steps=8, weights="lora"
    )
    assert (result.plan.tokens_per_step, result.continued.kl_weight) == (512, 2)
    assert (recorder.product_dtypes, frozen) == ({torch.bfloat16}, {dtype})
    # Only LoRA's cast would widen the activations inside an MLP.
    inner = result.plan.batch_size, result.plan.context, bases.GATED["intermediate_size"]
    assert inner not in recorder.widened_shapes


@pytest.mark.parametrize("named_dtype", ["float32", "bfloat16"])
def test_untrained_float32_weights_are_not_rounded(tmp_path, named_dtype):
    base = save_base(tmp_path / "base", torch.float32)
    config = json.loads((base / "config.json").read_text())
    (base / "config.json").write_text(json.dumps(config | {"dtype": named_dtype}))
    settings = {"add": 70, "steps": 2, "weights": "new-tokens", "general": bases.sentences(20)}
    result = subwordlab.extend(base, GREEK, out=tmp_path / "out", **settings)
    before, after = (load_file(folder / "model.safetensors") for folder in (base, result.folder))
    assert len(after["model.embed_tokens.weight"]) > len(before["model.embed_tokens.weight"])
    for name, weight in before.items():
        assert torch.equal(after[name][: len(weight)][:403], weight[:403]), name


def test_the_saved_model_scores_as_it_validated_and_learns_as_in_float32(tmp_path, monkeypatch):
    def train(out):
        return subwordlab.continue_pretraining(
            base, GREEK, out=tmp_path / out, steps=16, weights="lora", batch_size=4
        )

    base = save_base(tmp_path / "base", torch.bfloat16)
    result = train("bf16")
    (saved,) = subwordlab.score(result.folder, GREEK, split="validation", stride=64).results
    monkeypatch.setattr(hardware, "has_bf16_instructions", lambda: False)
    before, after = result.continued.validation_bits_per_byte_before, saved.bits_per_byte
    for other in (result, train("float32")):
        assert before - other.validation_bits_per_byte == pytest.approx(before - after, rel=0.1)


@pytest.mark.parametrize("starts_in_bf16", [True, False])
def test_a_run_resumes_on_the_other_kind_of_cpu(cli, write, tmp_path, monkeypatch, starts_in_bf16):
    def interrupt(monitor, loss):
        if monitor.record.step == 3:
            raise KeyboardInterrupt

    base, corpus = save_base(tmp_path / "base", torch.bfloat16), write("el.txt", "\n".join(GREEK))
    options = "--steps", 8, "--weights", "lora", "--checkpoint-steps", 2, "--json"
    command = "pretrain", corpus, "--from", base, "--out", tmp_path / "out", *options
    with monkeypatch.context() as patch:
        patch.setattr(hardware, "has_bf16_instructions", lambda: starts_in_bf16)
        patch.setattr(Monitor, "_check_loss", interrupt)
        assert cli(*command).status == 130
    monkeypatch.setattr(hardware, "has_bf16_instructions", lambda: not starts_in_bf16)
    resumed = cli(*command)
    assert "Resuming from step 2 of 8" in resumed.err
    assert resumed.json["plan"]["batch_size"] == (8 if starts_in_bf16 else 4)


def test_a_long_run_gets_the_batch_that_it_has_in_float32(tmp_path, monkeypatch):
    def dry_run():
        return subwordlab.plan_continued_pretraining(base, GREEK, epochs=30, weights="lora").plan

    base = save_base(tmp_path, torch.bfloat16)
    in_bf16 = dry_run()
    monkeypatch.setattr(hardware, "has_bf16_instructions", lambda: False)
    assert 512 < in_bf16.tokens_per_step == dry_run().tokens_per_step


def test_a_large_model_takes_512_tokens_in_one_pass(tmp_path, monkeypatch):
    shapes, compute_loss = set(), PlanTrainer.compute_loss

    def record(trainer, model, inputs, **keywords):
        shapes.add(inputs["input_ids"].shape)
        return compute_loss(trainer, model, inputs, **keywords)

    monkeypatch.setattr(plan, "_MAX_CPU_ACTIVATION_BYTES", 1)
    monkeypatch.setattr(PlanTrainer, "compute_loss", record)
    base = save_base(tmp_path / "base", torch.bfloat16)
    subwordlab.continue_pretraining(base, GREEK, out=tmp_path / "out", steps=1, weights="lora")
    assert shapes == {(8, 64)}


def test_with_all_weights_the_base_is_validated_in_float32(tmp_path):
    base, validation = save_base(tmp_path / "base", torch.bfloat16), bases.greek(20, seed=3)
    result = subwordlab.continue_pretraining(
        base, GREEK, out=tmp_path / "out", steps=1, weights="all", validation=validation
    )
    (score,) = subwordlab.score(base, validation, stride=64).results
    before = result.continued.validation_bits_per_byte_before
    assert before == pytest.approx(score.bits_per_byte, rel=1e-7)
