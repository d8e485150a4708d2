"""This module runs `subwordlab` in a new process, and holds the outcome of a command."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass

import psutil
import pytest

from pipelines.models.templates import _renderer

needs_unix_signals = pytest.mark.skipif(sys.platform == "win32", reason="it sends Unix signals")
# Fails any look-up of, or connection to, a host other than this machine, before it is made.
LOOPBACK_ONLY = """
import sys
def loopback_only(event, args):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(args[1], tuple)):
        host = args[0] if event == "socket.getaddrinfo" else args[1][0]
        if host != "127.0.0.1":
            BLOCKED.append(host)
            raise ConnectionError(f"the test does not allow {host}")
BLOCKED = []
sys.addaudithook(loopback_only)
"""
MAIN = LOOPBACK_ONLY + "from subwordlab.__main__ import main\nmain(sys.argv[1:])\n"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def documents(self):
        assert self.status == 0, self.err
        return [json.loads(line)["text"] for line in self.out.splitlines()]

    @property
    def error(self):
        """Return the single message of an error that the user can fix."""
        assert (self.status, self.out) == (2, ""), self.err
        assert "Traceback" not in self.err
        (message,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        return message


def python(code, *arguments, stdin=b"", cwd=None, **environment):
    process = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=300,
    )
    return Outcome(process.returncode, process.stdout.decode(), process.stderr.decode())


def restore_sigint():
    """Restore SIGINT, which a child would ignore if the test runner is a background job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def in_new_process(*arguments, **options):
    return python(MAIN, *arguments, **options)


def pool_workers(parent=None):
    """Return a process's workers, without the helper processes that the pool also starts."""
    _renderer(os.getpid()).stop()  # An earlier test may have left it waiting for templates.
    workers = []
    for child in psutil.Process(parent).children():
        with suppress(psutil.Error):
            if "--process-name" in child.cmdline():
                workers.append(child)
    return workers


def skip_or_fail(reason):
    """Skip the test, except in CI, where a skip would hide that it never runs."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
