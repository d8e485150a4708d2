"""Pushes go to the stand-in Hub, from processes that can reach nothing else."""

import shutil

import pytest
from transformers import AutoModelForCausalLM

from tests.support.commands import MAIN, python
from tests.support.pushing import TEMPLATES, record_files

NO_WAITING = "import time\ntime.sleep = lambda seconds: None\n"


@pytest.fixture
def push(hub):
    def run(*arguments, **environment):
        return python(NO_WAITING + MAIN, "push", *arguments, **hub.environment | environment)

    return run


@pytest.fixture
def copy(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "copy")


@pytest.fixture
def bpe(copy):
    return copy / "tokenizers/bpe-600"


@pytest.fixture
def sharded(copy, tmp_path):
    """Return a model folder with sharded weights and chat templates, and the names of those."""
    folder, saved = copy / "model", tmp_path / "saved"
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.save_pretrained(saved, max_shard_size=2 * model.num_parameters())
    (folder / "model.safetensors").unlink()
    weights = [path.name for path in saved.glob("model*")]
    for name in weights:
        shutil.copy(saved / name, folder)
    for name, template in TEMPLATES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(template)
    record_files(folder, [*weights, *TEMPLATES])
    return folder, {*weights, *TEMPLATES}
