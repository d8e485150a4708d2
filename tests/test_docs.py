"""The examples in the manual run as they are written."""

import re
import shlex
from pathlib import Path

import pytest

PAGES = sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
EXAMPLE = re.compile(r"^```(bash|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{language}")
    for page in PAGES
    for language, code in EXAMPLE.findall(page.read_text())
    if "subwordlab" in code
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(cli, tmp_path, monkeypatch, language, code):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        exec(code, {})
        assert list(tmp_path.glob("*.html"))
        return
    for line in code.replace("\\\n", "").splitlines():
        outcome = cli(*shlex.split(line)[1:])
        assert (outcome.status, bool(outcome.out)) == (0, True), outcome.err
