import shutil

import pytest

from tests.support.commands import skip_or_fail


@pytest.fixture
def llama_cpp():
    if not shutil.which("llama-tokenize"):
        skip_or_fail("llama.cpp is not on the PATH")
