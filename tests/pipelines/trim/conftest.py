import pytest

import subwordlab as lab
from tests.support.texts import sentences


@pytest.fixture
def trim(tmp_path):
    def trim(base, *corpora, **settings):
        settings = {"keep": 330, "out": tmp_path / "out"} | settings
        return lab.trim(base, *corpora or [sentences(500, 1)], **settings)

    return trim
