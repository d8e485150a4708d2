import os

import loky
import pytest
import torch
from safetensors.torch import load_file

import subwordlab
from pipelines.training import hardware
from tests.support.commands import MAIN, python
from tests.support.plans import plan_for


@pytest.mark.parametrize(
    ("size", "host_cores", "quota", "threads"),
    [
        ("tiny", 1, 1, 1),
        ("tiny", 2, 2, 1),
        ("tiny", 64, 64, 4),
        ("mini", 2, 2, 2),
        ("small", 64, 64, 64),
        ("small", 64, 3, 3),
    ],
)
def test_threads_follow_the_model_and_a_containers_quota(
    monkeypatch, size, host_cores, quota, threads
):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: host_cores)
    monkeypatch.setattr(loky, "cpu_count", lambda: quota)
    assert hardware.training_threads(plan_for(size=size)) == threads
    monkeypatch.setenv("OMP_NUM_THREADS", str(host_cores))
    assert hardware.training_threads(plan_for(size=size)) == quota


def test_a_command_stops_threads_from_spinning_unless_the_user_has_chosen(monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "GOMP" not in k})
    code = MAIN + "import os; print(os.environ.get('GOMP_SPINCOUNT'), 'torch' in sys.modules)"
    assert python(code, "--version").out.endswith("300 False\n")
    assert python(code, "--version", OMP_WAIT_POLICY="ACTIVE").out.endswith("None False\n")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this is about the CPU")
@pytest.mark.slow
def test_bf16_learns_what_float32_does_and_validates_in_float32(rows, tmp_path, monkeypatch):
    def pretrain(has_bf16):
        monkeypatch.setattr(hardware, "has_bf16_instructions", lambda: has_bf16)
        return subwordlab.pretrain(
            rows,
            tokenizer="bytes",
            out=tmp_path / str(has_bf16),
            model=subwordlab.ModelOptions(size="tiny", layers=1, context=32, batch_size=8),
            budget=subwordlab.Budget(steps=15),
        ).validation_bits_per_byte

    in_bf16, in_float32 = pretrain(True), pretrain(False)
    assert in_bf16 != in_float32 == pytest.approx(in_bf16, rel=0.01)
    (rescored,) = subwordlab.score(tmp_path / "True", rows, split="validation", stride=32).results
    assert rescored.bits_per_byte == pytest.approx(in_bf16, rel=1e-5)
    weights = load_file(tmp_path / "True/model.safetensors").values()
    assert {weight.dtype for weight in weights} == {torch.float32}
    assert "eager" not in (tmp_path / "True/config.json").read_text()
