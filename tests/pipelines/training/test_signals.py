"""A signal stops training soon, wherever it arrives, and loses no step."""

import os
import signal

import pytest

from pipelines.training import monitor
from pipelines.training.distributed import delayed_signals
from tests.support.commands import needs_unix_signals

pytestmark = needs_unix_signals


@pytest.mark.slow
def test_sigterm_stops_a_validation_which_resuming_makes_up(cli, rows, tmp_path, monkeypatch):
    command = "pretrain", rows, "-t", "bytes", "--size", "nano", "--steps", 4, "--json", "--out"
    unbroken = cli(*command, tmp_path / "unbroken").json
    validate, finished = monitor.validation_loss, []

    def validate_with_signal(*arguments):
        if len(finished) == count:
            os.kill(os.getpid(), signal.SIGTERM)
        finished.append(loss := validate(*arguments))
        return loss

    with monkeypatch.context() as patch:
        patch.setattr(monitor, "validation_loss", validate_with_signal)
        for count in (0, len(unbroken["curve"]) - 1):  # These are the first one and the last.
            assert (cli(*command, tmp_path / "broken").status, len(finished)) == (130, count)
    resumed = cli(*command, tmp_path / "broken")
    assert "Resuming from step 4 of 4" in resumed.err
    assert resumed.json["curve"] == unbroken["curve"]
    assert len({path.read_bytes() for path in tmp_path.glob("*/model.safetensors")}) == 1


def test_a_signal_that_nothing_acted_on_is_not_lost():
    with pytest.raises(KeyboardInterrupt), delayed_signals():
        os.kill(os.getpid(), signal.SIGTERM)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
