"""Nothing that is pushed quotes the corpus or names its files, unless the user asks."""

import json
import shutil
from pathlib import Path

import pytest

import subwordlab
from tests.support.texts import INPUTS, sentences

NAME, PHRASE = "secretname", "Secret phrase"
TINY = "--layers 1 --width 8 --context 16 --batch-size 4 --steps 2"
CORPORA = f"notes={NAME}-labelled {NAME}-folder {NAME}.csv --max-bytes 20kB"
COMMANDS = {
    "tokenizers": f"train-tokenizers {CORPORA} --mix 1,1,1 --algorithm bpe --vocab-size 300",
    "model": f"pretrain {CORPORA} -t bytes --mix 1,1,1 {TINY}",
    "run": f"run {CORPORA} --mix 1,1,1 --also {NAME}-also.txt --algorithm bpe --vocab-size 300 "
    f"--validation {NAME}-also.txt --holdout 0.1 {TINY}",
    "continued": f"pretrain {CORPORA} --from model --steps 2",
    "extended": f"extend model {CORPORA} --general {NAME}-also.txt --add 5 --steps 2",
    "extended-tokenizer": f"extend lossy {CORPORA} --add 5",
}


def sent_files(folder, monkeypatch):
    """Return the content of each file that a push would send, by the manifest that it commits."""
    from pipelines.push import api

    manifests = []
    with monkeypatch.context() as patch:
        build = api.build_manifest
        patch.setattr(api, "build_manifest", lambda *a: manifests.append(build(*a)) or manifests[0])
        card = subwordlab.push(folder, "user/name", dry_run=True).card
    files = manifests[0].with_card(card).items()
    return {name: f if isinstance(f, bytes) else f.read_bytes() for name, f in files}


def leaks(files, *planted):
    return [(name, text) for name in files for text in planted if text.encode() in files[name]]


@pytest.mark.slow
def test_no_command_publishes_the_planted_strings(cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(INPUTS / "tokenizers/vocab-txt", "lossy")
    texts = ["\n\n".join(f"{PHRASE} {s}" for s in sentences(400, seed)) for seed in range(4)]
    for folder, text in zip(("labelled", "folder"), texts, strict=False):
        write(f"{NAME}-{folder}/a-{NAME}.txt", text)
        write(f"{NAME}-{folder}/unread-{NAME}.txt", "More.")
    write(f"{NAME}.csv", "text\n" + texts[2])
    write(f"{NAME}-also.txt", texts[3])
    for out, command in COMMANDS.items():
        made = cli(*command.split(), "--out", out, "--json")
        assert f"unread-{NAME}.txt" in made.out, made.err
        for folder in [out, *(["run/tokenizers/bpe-300"] if out == "run" else [])]:
            files = sent_files(folder, monkeypatch)
            assert leaks(files, NAME, PHRASE) == [], out
            assert b"notes + custom text + custom text 2" in files["README.md"]
            assert b"That never reached 1 of its files." in files["README.md"]
    # The same holds for the files as they lie there, and for a card that is made again.
    cards = {path: path.read_text() for path in Path().rglob("README.md")}
    for path in cards:
        local = {file.name: file.read_bytes() for file in path.parent.glob("[!.]*")}
        assert {name for name, _ in leaks(local, NAME, PHRASE)} <= {"report.html"}
        before = sent_files(path.parent, monkeypatch)
        path.unlink()
        assert sent_files(path.parent, monkeypatch) == before
    # The user still sees it all.
    again = cli(*COMMANDS["extended-tokenizer"].split(), "--out", "extended-tokenizer", "--json")
    assert "already extended" in again.err and again.json == made.json and PHRASE in again.out


def test_a_label_can_be_given_and_withdrawn_without_training_again(
    cli, rows, tmp_path, monkeypatch
):
    options = "--out", tmp_path, "--algorithm", "bpe", "--vocab-size", 300
    for number, label in enumerate(["", "Mine=", ""]):
        assert ("Already" in cli("train-tokenizers", f"{label}{rows}", *options).err) == bool(
            number
        )
        named = {name for name, _ in leaks(sent_files(tmp_path, monkeypatch), "Mine", rows.name)}
        assert named == ({"README.md", "provenance.json"} if label else set())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(INPUTS.parent / "released/format-1-searched", tmp_path / "stored")


STORED_SECRETS = "unread-merger-plan", "ACME Wardor", "corpus.csv", "private"


@pytest.mark.parametrize("name", ["extended", "run", "run/tokenizers/bpe-384"])
def test_a_stored_folder_is_pushed_without_them(stored, monkeypatch, name):
    files = sent_files(stored / name, monkeypatch)
    assert leaks(files, *STORED_SECRETS) == []
    assert (b"### Compared on custom text" in files["README.md"]) == name.startswith("run")


def test_the_hub_receives_none_of_a_stored_extension(push, hub, stored):
    folder = stored / "extended-tokenizer"
    before = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
    assert len({text for _, text in leaks(before, *STORED_SECRETS)}) == 3
    assert push(folder, "user/name").status == 0
    files = hub.repositories["user/name"]
    assert leaks(files, *STORED_SECRETS) == []
    assert json.loads(files["provenance.json"])["result"]["added"] == 20
    assert {path.name: path.read_bytes() for path in folder.glob("[!.]*")} == before


def test_an_edited_stored_card_keeps_the_edits_and_loses_the_unread_files(stored, monkeypatch):
    card = stored / "extended/README.md"
    card.write_text(card.read_text().replace("## Use", "Mine.\n\n## Use"))
    sent = sent_files(card.parent, monkeypatch)["README.md"]
    assert b"Mine." in sent and b"its first 9 kB.\n" in sent and b"unread" not in sent
