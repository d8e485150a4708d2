"""This module gives the folder from which to run today's code, or that of release 1."""

import subprocess
from pathlib import Path

_RELEASE_1, _REPOSITORY = "58f0edd", Path(__file__).parents[2]


def code_folder(release_1: bool, scratch: Path) -> Path:
    """Return the working directory for `python -m subwordlab`. Release 1 is unpacked from git."""
    if not release_1:
        return _REPOSITORY
    (folder := scratch / "release-1").mkdir()
    archive = subprocess.check_output(["git", "archive", _RELEASE_1], cwd=_REPOSITORY)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder
