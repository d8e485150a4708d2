import pytest

from tests.support import bases


@pytest.fixture(scope="session")
def greek(tmp_path_factory):
    path = tmp_path_factory.mktemp("greek") / "greek.csv"
    path.write_text("text\n" + "\n".join(bases.greek(900)) + "\n")
    return path


@pytest.fixture(scope="session")
def general(tmp_path_factory):
    path = tmp_path_factory.mktemp("general") / "general.csv"
    path.write_text("text\n" + "\n".join(bases.sentences(120, 5)) + "\n")
    return path
