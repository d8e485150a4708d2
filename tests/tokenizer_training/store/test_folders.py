import json

import pytest

from subwordlab import UserError
from tokenizer_training.store.folders import (
    finalize_output,
    lock_output,
    remove_output,
    staging_folder,
)
from tokenizer_training.store.provenance import Provenance, read_provenance


def put(folder, content):
    with staging_folder(folder.parent) as staged:
        (staged / "ours.txt").write_text(content)
        finalize_output(staged, folder, Provenance(kind="model"))


def test_failure_before_anything_is_stored_leaves_nothing(tmp_path):
    with (
        pytest.raises(KeyboardInterrupt),
        lock_output(tmp_path / "a/b", "run", overwrite=False) as work,
        staging_folder(work),
    ):
        raise KeyboardInterrupt
    assert not any(tmp_path.iterdir())


def test_unfinished_work_is_still_ours(tmp_path):
    with lock_output(tmp_path, "run", overwrite=False):
        (tmp_path / "half").mkdir()
    with lock_output(tmp_path, "run", overwrite=False):
        assert (tmp_path / "half").exists()
    with (
        pytest.raises(UserError, match="another kind"),
        lock_output(tmp_path, "model", overwrite=False),
    ):
        pass


def test_two_commands_cannot_write_to_one_folder(tmp_path):
    with (
        lock_output(tmp_path, "run", overwrite=False),
        pytest.raises(UserError, match="Another command"),
        lock_output(tmp_path, "run", overwrite=True),
    ):
        pass


def test_finalizing_again_and_removing_keep_the_users_files(tmp_path):
    folder = tmp_path / "model"
    put(folder, "first")
    (folder / "notes.txt").write_text("mine")
    put(folder, "second")
    assert (folder / "ours.txt").read_text() == "second"
    assert remove_output(folder)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_an_edited_file_is_noticed_and_not_removed(tmp_path):
    put(tmp_path / "model", "first")
    (tmp_path / "model/ours.txt").write_text("edited")
    assert not read_provenance(tmp_path / "model").is_intact(tmp_path / "model")
    assert not remove_output(tmp_path / "model")


def test_provenance_of_another_tool_is_not_ours_and_a_newer_one_is_refused(write, tmp_path):
    write("provenance.json", '{"kind": "run"}')
    assert read_provenance(tmp_path) is None
    write("provenance.json", json.dumps({"generator": "subwordlab", "format_version": 99}))
    with pytest.raises(UserError, match="newer subwordlab"):
        read_provenance(tmp_path)
