"""These tests check that an interrupted run resumes to the weights of an uninterrupted one."""

import os
import shutil
import signal

import pytest

import subwordlab
from pipelines.training import plan
from pipelines.training.monitor import Monitor
from tests.support.commands import MAIN, needs_unix_signals, python
from tests.support.texts import sentences

OPTIONS = "-t", "bytes", "--size", "nano", "--steps", 40, "--checkpoint-steps", 9
OPTIONS += "--dropout", 0.05, "--input-noise", 0.02, "--weight-decay", 0.01
FAIL_AT_THE_THIRD_SAVE = """
import os, resource, signal
from pipelines.training import checkpoints
save_file, saves = checkpoints.save_file, []
def failing_save(tensors, path, metadata):
    saves.append(path)
    if len(saves) == 3 and os.environ["FAILURE"] == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    save_file(tensors, path, metadata)
    if len(saves) == 3:
        os.truncate(path, 100_000)
        os.kill(os.getpid(), signal.SIGKILL)
checkpoints.save_file = failing_save
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Return a corpus so small that a run takes many epochs and its best step is not its last."""
    path = tmp_path_factory.mktemp("resuming") / "few.csv"
    path.write_text("text\n" + "\n".join(sentences(14)) + "\n")
    return path


@pytest.fixture(scope="module")
def unbroken(corpus):
    out = corpus.parent / "unbroken"
    model = subwordlab.ModelOptions(size="nano", dropout=0.05, input_noise=0.02, weight_decay=0.01)
    budget = subwordlab.Budget(steps=40)
    result = subwordlab.pretrain(corpus, tokenizer="bytes", out=out, model=model, budget=budget)
    return (out / "model.safetensors").read_bytes(), result


@pytest.fixture
def command(corpus, tmp_path):
    return "pretrain", corpus, "--out", tmp_path / "model", *OPTIONS


@pytest.fixture
def finish(cli, command, unbroken, tmp_path):
    def finish():
        outcome, (weights, result) = cli(*command, "--json"), unbroken
        assert outcome.json["curve"] == [vars(point) for point in result.curve]
        assert outcome.json["tokens"] == result.tokens
        assert (tmp_path / "model/model.safetensors").read_bytes() == weights
        work_files = {path.name for path in (tmp_path / "model/.work").iterdir()}
        assert work_files <= {"lock", "plan.json", "result.json", "seen.npz"}
        return outcome.err

    return finish


@pytest.fixture
def interrupt(cli, command, monkeypatch):
    def interrupt(step, signal_number=signal.SIGINT):
        check = Monitor._check_loss

        def send_signal(monitor, loss):
            if monitor.record.step == step:
                os.kill(os.getpid(), signal_number)
            check(monitor, loss)

        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        with monkeypatch.context() as patch:
            patch.setattr(Monitor, "_check_loss", send_signal)
            assert cli(*command).status == 130
        assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler

    return interrupt


@needs_unix_signals
@pytest.mark.slow
def test_a_kill_during_a_save(command, finish):
    assert python(FAIL_AT_THE_THIRD_SAVE + MAIN, *command, FAILURE="kill").status == -signal.SIGKILL
    assert "Resuming from step 18 of 40" in finish()


@pytest.mark.slow
def test_a_full_disk(command, finish, tmp_path):
    message = python(FAIL_AT_THE_THIRD_SAVE + MAIN, *command, FAILURE="full disk").error
    assert f"{tmp_path / 'model'} is full (File too large)" in message
    assert "Resuming from step 18 of 40" in finish()


@needs_unix_signals
@pytest.mark.slow
def test_ctrl_c_and_sigterm_lose_no_step(interrupt, finish, unbroken):
    assert unbroken[1].kept_step < 39
    for step, signal_number in ((1, signal.SIGINT), (14, signal.SIGTERM), (39, signal.SIGINT)):
        interrupt(step, signal_number)
    assert "Resuming from step 39 of 40" in finish()


@needs_unix_signals
@pytest.mark.slow
def test_a_damaged_checkpoint_is_not_trusted(interrupt, finish, tmp_path):
    interrupt(5)
    os.truncate(tmp_path / "model/.work/checkpoint.safetensors", 200_000)
    assert "is damaged, so training starts from the first step" in finish()


@needs_unix_signals
@pytest.mark.slow
def test_changed_settings_are_refused_by_name_and_nothing_is_lost(
    cli, command, interrupt, finish, rows, tmp_path
):
    interrupt(5)
    assert (
        "unfinished model that differs in --seed (0 there, 1 now)"
        in cli(*command, "--seed", 1).error
    )
    assert "--layers (not given there, 2 now)" in cli(*command, "--layers", 2).error
    assert "the corpus" in cli(*command, rows).error
    assert "is unfinished" in cli("generate", tmp_path / "model").error
    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy")
    restarted = cli(*command[:3], copy, *OPTIONS, "--seed", 1, "--overwrite")
    assert (restarted.status, "Resuming" in restarted.err) == (0, False)
    assert "Resuming from step 5" in finish()


@pytest.mark.slow
def test_a_share_of_an_epoch_resumes_on_the_same_sample(tmp_path, monkeypatch):
    def pretrain(out, progress=lambda event: None):
        subwordlab.pretrain(
            sentences(9000),
            tokenizer="bytes",
            out=tmp_path / out,
            model=subwordlab.ModelOptions(size="nano", train_stride=32),
            budget=subwordlab.Budget(epochs=0.01),
            launch=subwordlab.LaunchOptions(checkpoint_steps=2),
            progress=progress,
        )
        return (tmp_path / out / "model.safetensors").read_bytes()

    def interrupt_at_step_5(monitor, now):
        if monitor.record.step == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(plan, "_ESTIMATE_BYTES", 1000)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Monitor, "_report_progress", interrupt_at_step_5)
        pretrain("broken")
    events = []
    assert pretrain("broken", events.append) == pretrain("unbroken")
    assert "needs only a random" in str(events) and "Resuming from step 4" in str(events)
