"""This module runs either today's code or that of release 1."""

import os
import subprocess
from pathlib import Path

_RELEASE_1, _REPOSITORY = "58f0edd", Path(__file__).parents[2]


def code_environment(release_1: bool, scratch: Path) -> dict[str, str]:
    """Return the environment in which `python -m subwordlab` is the version that is asked for."""
    folder = _REPOSITORY
    if release_1:
        (folder := scratch / "release-1").mkdir()
        archive = subprocess.check_output(["git", "archive", _RELEASE_1], cwd=_REPOSITORY)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Without the safe path, a checkout in the working directory would come first.
    return {**os.environ, "PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
