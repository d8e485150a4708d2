"""A push needs a login, and neither exposes nor overwrites a repository unasked."""

import pytest

from tests.support.commands import in_new_process
from tests.support.hub import READ_TOKEN, TOKEN
from tests.support.pushing import INDEX_FILE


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
@pytest.mark.slow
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


def test_run_refuses_a_public_repository_before_training(hub, cli, rows, tmp_path):
    hub.repositories["user/m"] = {}
    arguments = "run", rows, "--out", tmp_path / "new"
    assert "--public" in in_new_process(*arguments, "--push-to", "m", **hub.environment).error
    assert "need --push-to" in cli(*arguments, "--public").error
    assert not (tmp_path / "new").exists()
