import pytest

import subwordlab
from tests.support import bases

FAMILIES = "llama", "qwen", "gpt2"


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


@pytest.fixture(scope="module")
def base_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bases")
    return {family: bases.save_base(family, folder / family) for family in FAMILIES}


@pytest.fixture(scope="module")
def extend(base_of, greek, general, tmp_path_factory):
    def extend(family, weights="lora", **options):
        out = tmp_path_factory.mktemp("extended")
        options = {"add": 70, "continuing": subwordlab.ContinueOptions(weights=weights)} | options
        base = base_of.get(family, family)
        return out, subwordlab.extend(base, greek, out=out, **{"general": general, **options})

    return extend


@pytest.fixture(scope="module")
def trained(extend):
    return extend("qwen", steps=20)
