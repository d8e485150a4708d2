import json
import math

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import subwordlab
from pipelines.training import throughput, trainer
from subwordlab import Budget, ModelOptions
from tests.support.texts import sentences


@pytest.fixture
def pretrain(cli, rows, tmp_path):
    return lambda *options: cli("pretrain", rows, "--out", tmp_path / "model", *options)


def test_finished_model_is_kept_and_changed_settings_are_refused_by_name(pretrain):
    assert "on the same text" in pretrain("-t", "bytes", "--steps", 2).out
    assert "already trained" in pretrain("-t", "bytes", "--steps", 2).err
    assert "--steps (2 there, 3 now)" in pretrain("-t", "bytes", "--steps", 3).error


@pytest.mark.slow
def test_a_time_budget_is_resolved_once_and_can_be_repeated(
    cli, rows, pretrain, tmp_path, monkeypatch
):
    weights, model = [], tmp_path / "model"
    for seconds in (0.1, 0.001):
        monkeypatch.setattr(throughput, "seconds_per_step", lambda *_, seconds=seconds: seconds)
        pretrain("-t", "bytes", "--minutes", 0.01, "--seed", 3, "--width", 32, "--holdout", 0)
        weights.append((model / "model.safetensors").read_bytes())
        (model / "model.safetensors").unlink()
    cli("pretrain", rows, "-t", "bytes", "--out", tmp_path / "2", "--config", model / "plan.yaml")
    assert weights[0] == weights[1] == (tmp_path / "2/model.safetensors").read_bytes()


@pytest.mark.parametrize("stride", [64, 32])
def test_epochs_are_passes_over_the_windows(pretrain, stride):
    options = "--epochs", 0.25, "--size", "nano", "--train-stride", stride, "--json"
    result = pretrain("-t", "bytes", *options).json
    assert result["epochs"] == pytest.approx(0.25, abs=0.02)
    expected = result["corpus"]["train_bytes"] / 4 * 64 / stride
    assert result["tokens"] == pytest.approx(expected, rel=0.1)


def test_a_dry_run_reports_what_training_then_does_and_writes_nothing(
    cli, rows, pretrain, tmp_path
):
    options = "-t", "bytes", "--steps", 3
    planned = pretrain(*options, "--dry-run", "--json").json
    assert not (tmp_path / "model").exists()
    trained = pretrain(*options, "--json").json
    for key in ("plan", "parameters", "flops", "tokens"):
        assert planned[key] == trained[key]
    assert (planned["warnings"], planned["seconds"] > 0) == ([], True)
    printed = cli("pretrain", rows, *options, "--dry-run").out
    assert all(word in printed for word in ("Parameters", "embedding", "FLOPs", "Memory", "Time"))


def test_an_embedding_table_that_dominates_the_model_gets_a_warning(pretrain, gpt2):
    assert "The embedding table is 99%" in pretrain("-t", gpt2, "--steps", 1, "--dry-run").out


def test_a_model_that_cannot_fit_is_refused_before_training(pretrain, tmp_path):
    options = "--layers", 400, "--width", 16_384, "--steps", 1
    assert "of memory to train" in pretrain("-t", "bytes", *options).error
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_a_short_run_encodes_only_a_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "cache"))
    out = tmp_path / "model"
    subwordlab.pretrain("builtin:python-docs", tokenizer="bytes", out=out, budget=Budget(steps=2))
    (ids,) = tmp_path.glob("cache/tokens/*/ids")
    assert ids.stat().st_size / 2 < 320_000


@pytest.mark.slow
def test_the_weights_that_validate_best_are_kept(tmp_path):
    rows, model = sentences(30), ModelOptions(size="nano", dropout=0, input_noise=0, weight_decay=0)
    result = subwordlab.pretrain(
        rows, tokenizer="bytes", out=tmp_path, model=model, budget=Budget(steps=150)
    )
    scores = [point.validation_bits_per_byte for point in result.curve]
    assert result.validation_bits_per_byte == min(scores) < scores[-1]
    (rescored,) = subwordlab.score(tmp_path, rows, split="validation", stride=64).results
    assert rescored.bits_per_byte == pytest.approx(
        min(scores), rel=1e-6 if result.device == "cpu" else 1e-2
    )
    assert rescored.compressor.name == result.compressor.name


def test_eos_is_learned(tmp_path):
    items = [f"item {n:03}." for n in range(300)]
    subwordlab.pretrain(items, tokenizer="bytes", out=tmp_path, size="nano", steps=80, holdout=0)
    (sample,) = subwordlab.generate(tmp_path, preset="precise").samples
    assert (sample.stop_reason, sample.text[:5], sample.text[-1]) == ("eos", "item ", ".")


@pytest.mark.parametrize("rate", [50, 1e11])
@pytest.mark.slow
def test_divergence_stops_the_run_with_advice_that_can_be_followed(pretrain, rate):
    options = "-t", "bytes", "--steps", 20, "--size", "nano"
    message = pretrain(*options, "--adamw-learning-rate", rate, "--checkpoint-steps", 1).error
    assert "diverged" in message
    advice = message.partition("as in ")[2].partition(",")[0].split()
    assert pretrain(*options, *advice).status == 0


def test_late_divergence_keeps_the_best_model_until_then(cli, pretrain, tmp_path, monkeypatch):
    monkeypatch.setattr(
        trainer, "learning_rate_factor", lambda step, steps: 1 if step < 12 else math.nan
    )
    rescued = tmp_path / "model/.work/before-divergence"
    assert str(rescued) in pretrain("-t", "bytes", "--steps", 20).error
    assert subwordlab.score(rescued, sentences(20)).results[0].bits_per_byte < 6


def test_a_last_step_that_diverges_is_an_error(pretrain):
    assert (
        "validation loss"
        in pretrain("-t", "bytes", "--steps", 1, "--adamw-learning-rate", 500).error
    )


def test_progress_and_tensorboard_get_the_metrics(rows, tmp_path):
    events = []
    result = subwordlab.pretrain(
        rows,
        tokenizer="bytes",
        out=tmp_path,
        budget=Budget(steps=20),
        launch=subwordlab.LaunchOptions(report_to="tensorboard"),
        progress=events.append,
    )
    last = [event for event in events if getattr(event, "task", "") == "Pretraining"][-1]
    assert (last.done, last.total) == (20, 20)
    assert all(word in last.detail for word in ("loss", "bits/byte", "tokens/s"))
    (log,) = tmp_path.glob(".work/runs/*")
    scalars = EventAccumulator(str(log)).Reload().Scalars
    assert [(point.step, point.value) for point in scalars("eval/bits_per_byte")] == [
        (point.step, pytest.approx(point.validation_bits_per_byte)) for point in result.curve
    ]
    logged = [point.value for point in scalars("train/loss")]
    assert sum(logged) / 2 == pytest.approx(sum(point.loss for point in result.curve) / 4)


def test_a_tokenizer_without_eos_gets_one(small_run, rows, tmp_path):
    saved = json.loads((small_run / "tokenizers/bpe-600/tokenizer.json").read_text())
    (tmp_path / "bare.json").write_text(json.dumps(saved | {"added_tokens": []}))
    out = tmp_path / "model"
    subwordlab.pretrain(rows, tokenizer=tmp_path / "bare.json", out=out, budget=Budget(steps=1))
    config = json.loads((out / "config.json").read_text())
    assert config["eos_token_id"] == config["vocab_size"] - 1 == len(saved["model"]["vocab"])


def test_faulty_arguments(cli, rows, pretrain, small_run):
    assert "several tokenizers" in pretrain("-t", small_run).error
    assert "show and compare only" in pretrain("-t", "tiktoken:cl100k_base").error
    assert "--minutes and --steps" in pretrain("-t", "bytes", "--minutes", 1, "--steps", 1).error
    assert "--minutes" in pretrain("-t", "bytes", "--minutes", "nan").error
    assert "--size" in pretrain("-t", "bytes", "--size", "huge").error
    assert "absent.yaml cannot be read" in pretrain("-t", "bytes", "--size", "absent.yaml").error
    assert "Did you mean tensorboard" in pretrain("-t", "bytes", "--report-to", "tensorbord").error
    assert "pip install swanlab" in pretrain("-t", "bytes", "--report-to", "swanlab").error
    assert "Give --out" in cli("pretrain", rows, "-t", "bytes").error


def test_a_timing_on_a_busy_machine_is_reported(pretrain, monkeypatch):
    monkeypatch.setattr(throughput, "seconds_per_step", lambda *_: 20_000)
    stderr = pretrain("-t", "bytes", "--minutes", 1000).err
    assert "s of the 60,000 s allowed" in stderr and "To plan again" in stderr
