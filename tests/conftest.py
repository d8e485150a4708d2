import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import subwordlab
from subwordlab.__main__ import main
from tests.support import texts
from tests.support.commands import Outcome, skip_or_fail
from tests.support.hub import StandInHub

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers fill the cores already, and torch's threads would spin against one another.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# With torch loaded, each full collection walks millions of objects that never die.
gc.set_threshold(100_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# These need real corpora, a browser or a download.
SLOW_FIXTURES = {"corpora", "browser", "gpt2", "distilgpt2", "hub_tokenizer"}


def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & {*item.fixturenames}:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUBWORDLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("COLUMNS", "80")
        yield


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("SUBWORDLAB_CORPORA"):
        pytest.skip("SUBWORDLAB_CORPORA does not name the folder of real corpora")
    return Path(os.environ["SUBWORDLAB_CORPORA"]).absolute()


def _download(repository, *files):
    from huggingface_hub import hf_hub_download

    try:
        for file in files:
            hf_hub_download(repository, file)
    except Exception as error:
        skip_or_fail(f"{repository} cannot be downloaded: {type(error).__name__}")
    return repository


@pytest.fixture(scope="session")
def gpt2():
    return _download("openai-community/gpt2", "tokenizer.json")


@pytest.fixture(scope="session")
def gpt2_model(gpt2):
    return _download(gpt2, "model.safetensors")


@pytest.fixture(scope="session")
def distilgpt2():
    return _download("distilbert/distilgpt2", "tokenizer.json", "model.safetensors")


@pytest.fixture(scope="session")
def hub_tokenizer():
    """Return a function that downloads a repository's tokenizer, and returns its name."""
    return lambda repository: _download(repository, "tokenizer.json")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = "chromium", "chromium-browser", "google-chrome"
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        skip_or_fail("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def hub(tmp_path):
    with StandInHub(tmp_path / "hf") as server:
        yield server


@pytest.fixture(scope="session")
def rows(tmp_path_factory):
    """Return a CSV corpus of short documents."""
    path = tmp_path_factory.mktemp("corpus") / "rows.csv"
    path.write_text("text\n" + "\n".join(texts.sentences(1500)) + "\n")
    return path


@pytest.fixture(scope="session")
def small_run(rows, tmp_path_factory):
    """Return the folder of a finished run, which tests may read but not change."""
    folder = tmp_path_factory.mktemp("run") / "run"
    options = subwordlab.TokenizerOptions(vocab_size=[600])
    subwordlab.run(
        rows,
        out=folder,
        options=options,
        model=subwordlab.ModelOptions(size="nano"),
        budget=subwordlab.Budget(steps=80),
    )
    return folder


@pytest.fixture
def llama_cpp():
    if not shutil.which("llama-tokenize"):
        skip_or_fail("llama.cpp is not on the PATH")
