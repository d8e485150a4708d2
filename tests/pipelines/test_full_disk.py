"""A full disk gets one message, which names the folder that is full."""

import errno
import tempfile
from pathlib import Path

import pytest

from tests.support.commands import MAIN, needs_unix_signals, python
from tokenizer_training.errors import FullDiskError, explain_full_disk
from tokenizer_training.store.folders import temporary_folder

STORED_MODEL = "released/format-1-searched/run/model"
# No file can grow beyond this, which libraries meet as they do a full disk.
FULL = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"


@needs_unix_signals
@pytest.mark.parametrize("to", ["gguf", "tiktoken"])
@pytest.mark.slow
def test_export(tmp_path, to):
    out, model = tmp_path / "exports/file", Path(__file__).parents[1] / STORED_MODEL
    error = python(FULL + MAIN, "export", model, "--to", to, "--out", out).error
    assert error.startswith(f"Error: {out.parent} is full")
    assert not any(tmp_path.iterdir())


@needs_unix_signals
def test_the_cache(rows, tmp_path):
    error = python(FULL + MAIN, "stats", rows, SUBWORDLAB_CACHE=str(tmp_path)).error
    assert error.startswith(f"Error: {tmp_path} is full") and "set SUBWORDLAB_CACHE" in error


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it writes to /dev/full")
def test_standard_output():
    redirect = "import os\nos.dup2(os.open('/dev/full', os.O_WRONLY), 1)\n"
    outcome = python(redirect + MAIN, "show", "text", "-t", "bytes", "--json")
    assert "standard output's disk is full" in outcome.error


def test_a_full_temporary_folder_is_not_blamed_on_the_output(tmp_path):
    with (
        pytest.raises(FullDiskError, match="set TMPDIR") as caught,
        explain_full_disk(tmp_path),
        temporary_folder(),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(caught.value).startswith(f"{tempfile.gettempdir()} is full")


def test_other_errors_pass(tmp_path):
    with pytest.raises(FileNotFoundError), explain_full_disk(tmp_path):
        (tmp_path / "absent").read_bytes()
