"""These tests push to the stand-in Hub, from processes that can reach nothing else."""

import json
import re
import shutil

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModelForCausalLM

import subwordlab
from pipelines.push import retries
from pipelines.push.retries import with_retries
from tests.support import texts
from tests.support.commands import LOOPBACK_ONLY, MAIN, in_new_process, python
from tests.support.hub import READ_TOKEN, TOKEN, Answer
from tokenizer_training.store.fingerprints import file_fingerprint

TOKENIZER_FILES = {"tokenizer.json", "tokenizer_config.json", "provenance.json", "README.md"}
MODEL_FILES = TOKENIZER_FILES | {
    *("model.safetensors", "config.json", "generation_config.json"),
    *("precise.json", "balanced.json", "creative.json"),
}
NO_WAITING = "import time\ntime.sleep = lambda seconds: None\n"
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
INDEX_FILE = "model.safetensors.index.json"
TEMPLATES = {"chat_template.jinja": "default", "additional_chat_templates/tool_use.jinja": "tools"}
LOADS_SHARDS_AND_TEMPLATES = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
remote, local = (AutoModelForCausalLM.from_pretrained(name) for name in ("user/m", sys.argv[1]))
torch.testing.assert_close(remote.state_dict(), local.state_dict(), rtol=0, atol=0)
templates = AutoTokenizer.from_pretrained("user/m").chat_template
assert templates == {"default": "default", "tool_use": "tools"}, templates
"""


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


def record_files(folder, names):
    """List these files in the folder's provenance, and drop the files that are gone."""
    provenance = json.loads((folder / "provenance.json").read_text())
    names = [name for name in (*provenance["files"], *names) if (folder / name).is_file()]
    provenance["files"] = {name: file_fingerprint(folder / name) for name in names}
    (folder / "provenance.json").write_text(json.dumps(provenance))


def files_of(hub, name):
    return hub.repositories[name].keys() - {".gitattributes"}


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


def test_shards_and_chat_templates_are_checked(cli, sharded):
    def dry_run():
        return cli("push", folder, "user/m", "--dry-run")

    folder, added = sharded
    shard, template = max(name for name in added if "-of-" in name), min(TEMPLATES)
    (folder / shard).write_text(f" {READ_TOKEN} ")
    record_files(folder, [])
    assert dry_run().status == 0, "weights are not searched as text"
    (folder / template).write_text("{{ edited }}")
    assert f"your edits to {template}" in dry_run().err
    (folder / template).write_text(READ_TOKEN)
    assert "a Hub token" in dry_run().error
    (folder / template).write_text(str(folder))
    assert "a path of this machine" in dry_run().error
    for name in (INDEX_FILE, shard):
        record_files(folder, [])
        (folder / name).write_text("{}")
        assert f"{name} has been edited" in dry_run().error
    (folder / shard).unlink()
    assert f"lacks {shard}" in dry_run().error


def test_nothing_that_was_planted_is_sent(hub, push, copy, rows):
    secret = b"hf_" + b"s" * 34
    planted = ".env", "token", "training_args.bin", "notes.json", "checkpoint-5/model.safetensors"
    for folder in (copy, copy / "model"):
        for name in (*planted, ".work/checkpoint.safetensors"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(secret)
    assert push(copy, "user/m").status == 0
    assert files_of(hub, "user/m") == MODEL_FILES
    received = b"".join(hub.received)
    assert b"model_type" in received, "the search must see inside the files"
    assert not [token for token in (secret, TOKEN.encode()) if token in received]
    assert not [path for path in (copy.parent, rows.parent) if bytes(path) in received]
    assert not [line for line in rows.read_bytes().splitlines()[1:] if line in received]


@pytest.mark.parametrize("name", ["README.md", "tokenizer_config.json"])
@pytest.mark.parametrize("is_path", [False, True])
def test_a_secret_in_a_known_file_stops_the_push(cli, bpe, name, is_path):
    note = str(bpe) if is_path else READ_TOKEN
    (bpe / name).write_text(re.sub("Limits|input_ids", note, (bpe / name).read_text()))
    message = cli("push", bpe, "user/t", "--dry-run").error
    assert name in message and READ_TOKEN not in message
    assert ("a path of this machine" if is_path else "a Hub token") in message


def test_a_dry_run_needs_no_login_and_sends_nothing(hub, push, small_run):
    outcome = push(small_run, "user/m", "--dry-run", HF_TOKEN="")
    assert all(name in outcome.out for name in (*MODEL_FILES, 'name = "user/m"', "## Limits"))
    assert (outcome.status, hub.requests) == (0, [])


def test_pushing_again_changes_nothing(hub, push, small_run):
    assert push(small_run, "user/m", "--json").json["commit"] == hub.head("user/m")
    again = push(small_run, "user/m")
    assert ("has all of this already" in again.out, again.err, len(hub.commits)) == (True, "", 1)


def test_a_public_repository_needs_the_flag(hub, push, bpe):
    assert push(bpe, "user/t", "--public", "--json").json["private"] is False
    assert "--public" in push(bpe, "user/t").error
    assert (hub.private, len(hub.commits)) == (set(), 1)


def test_a_repository_that_appears_meanwhile_and_is_public_needs_it_too(hub, push, bpe):
    hub.faults["create"] = [lambda: hub.repositories.update({"user/t": {}})]
    assert "--public" in push(bpe, "user/t").error
    assert not hub.commits


def test_a_private_repository_is_never_made_public(hub, push, bpe):
    hub.repositories["user/t"], hub.private = {}, {"user/t"}
    outcome = push(bpe, "user/t", "--public", "--json")
    assert outcome.json["private"] and "stays private" in outcome.err


def test_a_card_edited_on_the_hub_is_not_replaced_unasked(hub, push, bpe, copy):
    other = copy / "tokenizers/unigram-600"
    push(bpe, "user/t")
    edited = hub.repositories["user/t"]["README.md"].replace(b"## Limits", b"Mine\n\n## Limits")
    # Even if that happens between the look at the card and the commit.
    hub.faults["commit"] = [lambda: hub.repositories["user/t"].update({"README.md": edited})]
    assert "--card keep" in push(other, "user/t").error
    assert len(hub.commits) == 1
    assert push(other, "user/t", "--card", "keep", "--json").json["card"] is None
    files = hub.repositories["user/t"]
    assert files["README.md"] == edited and b"Unigram" in files["tokenizer.json"]
    assert push(other, "user/t", "--card", "replace").status == 0
    assert b"Mine" not in hub.repositories["user/t"]["README.md"]


def test_a_licence_is_the_users_and_is_kept(hub, push, bpe):
    def licence():
        return ModelCard(hub.repositories["user/t"]["README.md"].decode()).data.license

    assert "must be one of" in push(bpe, "user/t", "--license", "mine").error
    assert not hub.repositories
    hub.repositories["user/t"], hub.private = {"README.md": b"---\nlicense: mit\n---\n"}, {"user/t"}
    assert (push(bpe, "user/t").status, licence()) == (0, "mit")
    assert (push(bpe, "user/t", "--license", "Apache-2.0").status, licence()) == (0, "apache-2.0")


def test_the_report_goes_only_when_asked_for(hub, push, copy):
    assert "has no report.html" in push(copy, "user/m", "--with-report").error
    page = '<meta name="generator" content="subwordlab">'
    (copy / "report.html").write_text(page)
    push(copy, "user/m", "--with-report")
    assert hub.repositories["user/m"]["report.html"] == page.encode()
    assert "Removed the earlier report.html" in push(copy, "user/m").err
    assert files_of(hub, "user/m") == MODEL_FILES


@pytest.mark.parametrize(
    ("folder", "files"),
    [
        ("tokenizers/bpe-600", ["provenance.json", "model.safetensors"]),
        ("model", ["model.safetensors"]),
        ("model", ["provenance.json", "model.safetensors", "onnx/model.onnx"]),
        ("model", ["added_tokens.json"]),
        ("model", ["provenance.json", "model-00001-of-00002.safetensors"]),
        ("model", [INDEX_FILE]),
    ],
)
def test_another_model_is_neither_replaced_nor_broken(hub, push, small_run, folder, files):
    hub.repositories["user/m"], hub.private = dict.fromkeys(files, b"x"), {"user/m"}
    assert f"tokenizer ({files[-1]})" in push(small_run / folder, "user/m").error


def test_a_card_edited_here_stays_the_users_there(hub, push, bpe, copy):
    front = "---\nlicense: other\nlicense_name: ours\n"
    (bpe / "README.md").write_text(front + (bpe / "README.md").read_text()[4:] + "Cite us.\n")
    assert [push(bpe, "user/t", "--license", "other").status for _ in range(2)] == [0, 0]
    assert "--card keep" in push(copy / "tokenizers/unigram-600", "user/t").error
    card = hub.repositories["user/t"]["README.md"].decode()
    assert card.startswith(front) and "Cite us." in card


def test_a_card_there_with_broken_metadata_can_be_replaced(hub, push, bpe):
    hub.repositories["user/t"], hub.private = {"README.md": b"---\n- 1\n---\n"}, {"user/t"}
    assert "--card replace" in push(bpe, "user/t").error
    hub.faults["validate"] = [None, Answer(200, {"warnings": [{"message": "A tag is odd"}]})]
    outcome = push(bpe, "user/t", "--card", "replace")
    assert outcome.status == 0 and "A tag is odd" in outcome.err and ".py" not in outcome.err


def test_words_that_are_the_corpus_are_not_sent(cli, rows, write, tmp_path):
    genes = write("a.fa", "".join(f">\n{texts.letters('ACGT', 99, n)}\n" for n in range(99)))
    outcomes = []
    for corpus in (rows, genes):
        cli("train-tokenizers", corpus, "--out", tmp_path / corpus.stem, "--algorithm", "word")
        outcomes.append(cli("push", tmp_path / corpus.stem, "user/t", "--dry-run"))
    assert outcomes[0].status == 0 and "of the corpus verbatim" in outcomes[1].error


@pytest.mark.parametrize(
    ("error_type", "message"),
    [
        (PermissionError, "no permission"),
        (FileNotFoundError, "upload failed"),
        (TimeoutError, "connection"),
    ],
)
def test_the_errors_that_xet_raises(monkeypatch, error_type, message):
    def attempt():
        raise error_type("from the storage")

    monkeypatch.setattr(retries, "_BACKOFF_SECONDS", (0,))
    with pytest.raises(subwordlab.UserError, match=message):
        with_retries(attempt, "user/m", lambda event: None)


@pytest.mark.parametrize(
    ("name", "environment", "message"),
    [
        ("user/t", {"HF_TOKEN": ""}, "not logged in"),
        ("user/t", {"HF_TOKEN": "expired"}, "does not accept your login"),
        ("user/t", {"HF_TOKEN": READ_TOKEN}, "no permission"),
        ("other/t", {}, "no permission"),
        ("user/t", {"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE"),
        ("user/my model", {}, "not a name"),
    ],
)
def test_refusals_come_at_once_and_before_training(
    hub, push, bpe, rows, tmp_path, name, environment, message
):
    outcome = push(bpe, name, **environment)
    assert message in outcome.error and len(outcome.err.splitlines()) == 1
    arguments = "run", rows, "--out", tmp_path / "new", "--push-to", name
    assert message in in_new_process(*arguments, **hub.environment | environment).error
    assert not hub.repositories and not (tmp_path / "new").exists()


def test_the_stored_login_is_used(hub, push, bpe, write):
    write("hf/token", TOKEN)
    assert push(bpe, "user/t", HF_TOKEN="", HF_HUB_DISABLE_IMPLICIT_TOKEN="1").status == 0


def test_transient_failures_end_in_one_commit(hub, push, small_run):
    hub.faults = {
        "create": [Answer(429, b"", {"Retry-After": 7})],
        "preupload": [Answer(503)],
        "store": ["drop"],
        "commit": ["drop", "lose"],
    }
    outcome = push(small_run, "user/m", "--json")
    assert (outcome.json["commit"], hub.commits) == (hub.head("user/m"), ["user/m"])
    assert "Trying again in 7 s" in outcome.err and not any(hub.faults.values())


@pytest.mark.parametrize(
    ("route", "fault", "message", "requests"),
    [
        ("commit", "drop", "connection", 4),
        ("store", "drop", "connection", 24),
        ("commit", Answer(429), "rate limit", 4),
        ("info", Answer(429, b"", {"RateLimit": '"api";r=0;t=280'}), "in 280 s", 1),
        ("info", Answer(200, b"<html>Sign in to the network"), "is not the Hub's", 4),
        ("commit", Answer(413, {"error": "Quota exceeded"}), "Quota exceeded", 1),
    ],
)
def test_lasting_failures_end_in_one_message(hub, push, small_run, route, fault, message, requests):
    hub.faults[route] = [fault] * 50
    assert message in push(small_run, "user/m").error
    assert (hub.requests.count(route), hub.commits) == (requests, [])


def test_run_pushes_its_model_and_its_report(hub, copy, rows):
    arguments = "run", rows, "--out", copy, "--vocab-size", 600, "--steps", 80, "--size", "nano"
    pushing = "--push-to", "m", "--with-report", "--json"
    hub.faults["commit"] = [Answer(413)]
    assert "The run is finished" in in_new_process(*arguments, *pushing, **hub.environment).error
    result = in_new_process(*arguments, *pushing, **hub.environment).json
    assert result["push"]["url"] == f"{hub.endpoint}/user/m"
    assert files_of(hub, "user/m") == MODEL_FILES | {"report.html"}


def test_run_refuses_a_public_repository_before_training(hub, cli, rows, tmp_path):
    hub.repositories["user/m"] = {}
    arguments = "run", rows, "--out", tmp_path / "new"
    assert "--public" in in_new_process(*arguments, "--push-to", "m", **hub.environment).error
    assert "need --push-to" in cli(*arguments, "--public").error
    assert not (tmp_path / "new").exists()


def test_folders_that_cannot_be_pushed(cli, copy, bpe, tmp_path):
    def refusal(folder, *more):
        return cli("push", folder, "user/x", "--dry-run", *more).error

    assert "no such file" in refusal(tmp_path / "absent")
    assert "not a folder that subwordlab made" in refusal(tmp_path)
    assert re.search("several tokenizers .* such as .*bpe-600", refusal(copy / "tokenizers"))
    assert "not part of a run" in refusal(shutil.copytree(bpe, tmp_path / "alone"), "--with-report")
    (copy / "model/README.md").write_text("# Notes on something else\n")
    assert "does not look like a card" in refusal(copy)
    (copy / "model/README.md").write_text("---\ndate: 2025-13-45\n---\n")
    assert "not a valid YAML mapping" in refusal(copy)
    (copy / "model/creative.json").write_text("{")
    assert "no longer JSON" in refusal(copy)
    (copy / "model/model.safetensors").write_bytes(b"other weights")
    assert "model.safetensors has been edited" in refusal(copy)
    (bpe / "provenance.json").write_text(
        (bpe / "provenance.json").read_text().replace("lossy", "x")
    )
    assert "provenance.json is damaged" in refusal(bpe)
    (bpe / "tokenizer_config.json").unlink()
    assert "lacks tokenizer_config.json" in refusal(bpe)
