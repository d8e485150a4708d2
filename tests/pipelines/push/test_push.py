"""What is pushed comes back as it was."""

import json

import pytest

import subwordlab
from tests.support import texts
from tests.support.commands import LOOPBACK_ONLY, in_new_process, python
from tests.support.hub import Answer
from tests.support.pushing import (
    INDEX_FILE,
    MODEL_FILES,
    TOKENIZER_FILES,
    files_of,
    record_files,
)

SAME_AS_LOCAL = """
import json, re, torch
from huggingface_hub import ModelCard
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
folders, texts = json.loads(sys.argv[1]), json.loads(sys.argv[2])
for pair in folders.items():
    remote, local = (AutoTokenizer.from_pretrained(name) for name in pair)
    assert remote(texts).input_ids == local(texts).input_ids
    assert [remote.decode(ids) for ids in remote(texts).input_ids] == texts
    exec(re.search(r"```python\\n(.*?)```", ModelCard.load(pair[0]).text, re.DOTALL)[1], {})
pair = "user/model", folders["user/model"]
remote, local = (AutoModelForCausalLM.from_pretrained(name) for name in pair)
torch.testing.assert_close(remote.state_dict(), local.state_dict(), rtol=0, atol=0)
for preset in "precise", "balanced", "creative":
    drawn = []
    for name, model in zip(pair, (remote, local)):
        torch.manual_seed(0)
        config = GenerationConfig.from_pretrained(name, f"{preset}.json")
        drawn.append(model.generate(generation_config=config).tolist())
    assert drawn[0] == drawn[1] and len(drawn[0][0]) > 2
assert not BLOCKED and "subwordlab" not in sys.modules
"""
LOADS_SHARDS_AND_TEMPLATES = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
remote, local = (AutoModelForCausalLM.from_pretrained(name) for name in ("user/m", sys.argv[1]))
torch.testing.assert_close(remote.state_dict(), local.state_dict(), rtol=0, atol=0)
templates = AutoTokenizer.from_pretrained("user/m").chat_template
assert templates == {"default": "default", "tool_use": "tools"}, templates
"""


@pytest.mark.slow
def test_everything_comes_back_as_it_was(hub, push, small_run, rows):
    folders = {
        f"lab/{a}": small_run / f"tokenizers/{a}-600" for a in ("bpe", "wordpiece", "unigram")
    }
    for name, folder in folders.items():
        assert push(folder, name, "--json").json["kind"] == "tokenizer"
        assert files_of(hub, name) == TOKENIZER_FILES
    pushed = push(small_run, "model", "--json")
    assert (pushed.json["repo_id"], pushed.err) == ("user/model", "")
    assert (
        files_of(hub, "user/model")
        == {file["name"] for file in pushed.json["files"]}
        == MODEL_FILES
    )
    assert hub.commits == [*folders, "user/model"] and hub.private == {*hub.commits}

    folders = {
        name: str(path) for name, path in (folders | {"user/model": small_run / "model"}).items()
    }
    samples = json.dumps([*texts.HARD_STRINGS, *texts.sentences(5)])
    loaded = python(LOOPBACK_ONLY + SAME_AS_LOCAL, json.dumps(folders), samples, **hub.environment)
    assert (loaded.status, "generation flags" in loaded.err) == (0, False), loaded.err

    # Even the held-out text is the same, though the record of training text stays at home.
    remote = in_new_process("compare", rows, "-t", "lab/bpe", "--json", **hub.environment).json
    (local,) = subwordlab.compare(rows, tokenizers=folders["lab/bpe"]).results
    assert [(r["split"], r["tokens"]) for r in remote["results"]] == [("validation", local.tokens)]
    remote = in_new_process("generate", "user/model", "--seed", 1, "--json", **hub.environment).json
    assert remote["samples"][0]["ids"] == subwordlab.generate(small_run, seed=1).samples[0].ids


@pytest.mark.slow
def test_shards_and_chat_templates_are_sent_and_replace_an_earlier_push(
    hub, push, small_run, sharded
):
    folder, added = sharded
    assert INDEX_FILE in added and len(added) >= 5
    unknown = ".work/model.safetensors", "additional_chat_templates/notes.txt", "other.jinja"
    unrecorded = "model-00009-of-00009.safetensors", "additional_chat_templates/mine.jinja"
    for name in (*unknown, *unrecorded):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("private")
    record_files(folder, unknown)

    push(small_run, "user/m")
    assert "Removed the earlier model.safetensors" in push(folder, "user/m").err
    assert files_of(hub, "user/m") == MODEL_FILES - {"model.safetensors"} | added
    loaded = python(LOOPBACK_ONLY + LOADS_SHARDS_AND_TEMPLATES, folder, **hub.environment)
    assert loaded.status == 0, loaded.err
    assert "has all of this already" in push(folder, "user/m").out
    assert "holds another model" in push(small_run / "tokenizers/bpe-600", "user/m").error

    hub.repositories["user/m"]["additional_chat_templates/theirs.jinja"] = b"added on the Hub"
    assert push(small_run, "user/m").status == 0
    assert files_of(hub, "user/m") == MODEL_FILES | {"additional_chat_templates/theirs.jinja"}
    assert len(hub.commits) == 3


def test_a_dry_run_needs_no_login_and_sends_nothing(hub, push, small_run):
    outcome = push(small_run, "user/m", "--dry-run", HF_TOKEN="")
    assert all(name in outcome.out for name in (*MODEL_FILES, 'name = "user/m"', "## Limits"))
    assert (outcome.status, hub.requests) == (0, [])


def test_pushing_again_changes_nothing(hub, push, small_run):
    assert push(small_run, "user/m", "--json").json["commit"] == hub.head("user/m")
    again = push(small_run, "user/m")
    assert ("has all of this already" in again.out, again.err, len(hub.commits)) == (True, "", 1)


@pytest.mark.slow
def test_run_pushes_its_model_and_its_report(hub, copy, rows):
    arguments = "run", rows, "--out", copy, "--vocab-size", 600, "--steps", 80, "--size", "nano"
    pushing = "--push-to", "m", "--with-report", "--json"
    hub.faults["commit"] = [Answer(413)]
    assert "The run is finished" in in_new_process(*arguments, *pushing, **hub.environment).error
    result = in_new_process(*arguments, *pushing, **hub.environment).json
    assert result["push"]["url"] == f"{hub.endpoint}/user/m"
    assert files_of(hub, "user/m") == MODEL_FILES | {"report.html"}


@pytest.mark.parametrize(("flags", "visibility"), [([], "private"), (["--public"], "public")])
def test_a_dry_run_says_who_will_see_the_repository(cli, small_run, flags, visibility):
    command = "push", small_run, "user/m", "--dry-run", *flags
    assert f"The repository will be {visibility}" in cli(*command).out
    assert cli(*command, "--json").json["private"] == (visibility == "private")
