"""Child processes that run one of our modules, and never outlive their parent."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from threading import Thread

_PARENT = "SUBWORDLAB_PARENT"


def start_child(
    module: str,
    *arguments: str,
    environment: Mapping[str, str] | None = None,
    stderr: int | None = None,
) -> subprocess.Popen[bytes]:
    """With pipes for its stdin and stdout. The module must call `end_with_parent`.

    Unlike `multiprocessing`, this does not run the user's script again.
    """
    inherited = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), _PARENT: str(os.getpid())}
    return subprocess.Popen(
        # -P keeps a `random.py` in the user's folder from standing in for the real one.
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env={**os.environ, **(environment or {}), **inherited},
        start_new_session=True,  # Ctrl-C is for the parent, which knows what to save.
    )


def end_with_parent() -> None:
    """A parent that is killed outright cannot stop its children, so they watch for that."""

    def watch() -> None:
        while os.getppid() == int(os.environ[_PARENT]):
            time.sleep(0.3)
        os._exit(1)

    Thread(target=watch, daemon=True).start()
