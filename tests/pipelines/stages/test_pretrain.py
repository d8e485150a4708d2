import pytest

import subwordlab
from pipelines.gpt import training
from subwordlab import Budget, HoldoutOptions
from tests.support.texts import sentences


@pytest.fixture
def pretrain(cli, rows, tmp_path):
    return lambda *options: cli("pretrain", rows, "--out", tmp_path / "model", *options)


def test_finished_model_is_kept_and_changed_settings_are_refused_by_name(pretrain):
    assert "Validation:" in pretrain("-t", "bytes", "--steps", 2).out
    assert "already trained" in pretrain("-t", "bytes", "--steps", 2).err
    assert "--steps (2 there, 3 now)" in pretrain("-t", "bytes", "--steps", 3).error


def test_a_time_budget_is_resolved_once(pretrain, tmp_path, monkeypatch):
    plans = []
    for seconds in (0.1, 0.001):
        monkeypatch.setattr(training, "seconds_a_step", lambda *_, seconds=seconds: seconds)
        plans.append(pretrain("-t", "bytes", "--minutes", 0.01, "--json").json["plan"])
        (tmp_path / "model/model.safetensors").unlink()
    assert plans[0] == plans[1]


def test_epochs_are_passes_over_the_text(pretrain):
    result = pretrain("-t", "bytes", "--epochs", 0.5, "--json").json
    assert result["epochs"] == pytest.approx(0.5, abs=0.03)
    assert result["tokens"] == pytest.approx(result["corpus"]["train_bytes"] / 2, rel=0.05)


def test_the_weights_that_validate_best_are_kept(tmp_path):
    rows = sentences(30)
    result = subwordlab.pretrain(
        rows, tokenizer="bytes", out=tmp_path, budget=Budget(steps=150, size="nano")
    )
    figures = [point.validation_bits_per_byte for point in result.curve]
    assert result.validation_bits_per_byte == min(figures) < figures[-1]
    (again,) = subwordlab.score(
        tmp_path, rows, split="validation", stride=result.plan.model.n_positions
    ).results
    assert again.bits_per_byte == pytest.approx(min(figures))


def test_eos_is_learned(tmp_path):
    rows = [f"item {n}." for n in range(300)]
    subwordlab.pretrain(
        rows,
        tokenizer="bytes",
        out=tmp_path,
        budget=Budget(steps=80),
        holding=HoldoutOptions(holdout=0),
    )
    (sample,) = subwordlab.generate(tmp_path, preset="precise").samples
    assert (sample.stop_reason, sample.text[:5], sample.text[-1]) == ("eos", "item ", ".")


def test_faulty_arguments(pretrain, small_run):
    assert "several tokenizers" in pretrain("-t", small_run).error
    assert "show and compare only" in pretrain("-t", "tiktoken:cl100k_base").error
    assert "--minutes and --steps" in pretrain("-t", "bytes", "--minutes", 1, "--steps", 1).error
    assert "--minutes" in pretrain("-t", "bytes", "--minutes", "nan").error
    assert "--size" in pretrain("-t", "bytes", "--size", "huge").error
