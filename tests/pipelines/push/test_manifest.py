"""Only known, intact files are sent, and never a secret or the corpus."""

import re
import shutil

import pytest

from tests.support import texts
from tests.support.hub import READ_TOKEN, TOKEN
from tests.support.pushing import (
    INDEX_FILE,
    MODEL_FILES,
    TEMPLATES,
    files_of,
    record_files,
)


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


@pytest.mark.slow
def test_the_report_goes_only_when_asked_for(hub, push, copy):
    assert "has no report.html" in push(copy, "user/m", "--with-report").error
    page = '<meta name="generator" content="subwordlab">'
    (copy / "report.html").write_text(page)
    push(copy, "user/m", "--with-report")
    assert hub.repositories["user/m"]["report.html"] == page.encode()
    assert "Removed the earlier report.html" in push(copy, "user/m").err
    assert files_of(hub, "user/m") == MODEL_FILES


def test_words_that_are_the_corpus_are_not_sent(cli, rows, write, tmp_path):
    genes = write("a.fa", "".join(f">\n{texts.letters('ACGT', 99, n)}\n" for n in range(99)))
    outcomes = []
    for corpus in (rows, genes):
        cli("train-tokenizers", corpus, "--out", tmp_path / corpus.stem, "--algorithm", "word")
        outcomes.append(cli("push", tmp_path / corpus.stem, "user/t", "--dry-run"))
    assert outcomes[0].status == 0 and "of the corpus verbatim" in outcomes[1].error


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
