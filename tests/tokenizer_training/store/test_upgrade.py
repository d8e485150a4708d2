import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from tokenizer_training.progress import silent
from tokenizer_training.store import upgrade
from tokenizer_training.store.provenance import read_provenance

RELEASED = Path(__file__).parents[2] / "released"
SPECIAL_TOKENS = ["<|endoftext|>", "<|pad|>"]


@pytest.fixture
def first(tmp_path):
    """Return a copy of what the first release stored."""
    return shutil.copytree(RELEASED / "format-1", tmp_path / "first")


@pytest.fixture
def second(tmp_path):
    """Return a copy of what the second release stored, also in format 1."""
    return shutil.copytree(RELEASED / "format-1-searched", tmp_path / "second")


@pytest.fixture(params=["format-1", "format-1-near-duplicates", "format-1-searched"])
def checkpoint(request, tmp_path):
    """Return the path and metadata of a checkpoint at step 2 of 6."""
    work = shutil.copytree(RELEASED / request.param / "unfinished/.work", tmp_path / ".work")
    with safe_open(path := work / "checkpoint.safetensors", "numpy") as file:
        return path, file.metadata()


def read(path):
    return json.loads(path.read_bytes())


def edit(path, section, **values):
    stored = read(path)
    stored[section] |= values
    path.write_text(json.dumps(stored))


def model_key(run):
    return read(run / "model/provenance.json")["settings"]["tokenizer"]


def test_every_provenance_opens_in_the_current_format_and_is_not_rewritten(first, second):
    paths = [path for folder in (first, second) for path in folder.rglob("provenance.json")]
    before = [path.read_bytes() for path in paths]
    assert {read(path)["format_version"] for path in paths} == {1}
    opened = [read_provenance(path.parent) for path in paths]
    assert {provenance.format_version for provenance in opened} == {upgrade.FORMAT_VERSION}
    assert [path.read_bytes() for path in paths] == before


def test_only_a_run_gains_the_setting_that_it_did_not_record(first):
    run, model = read(first / "run/provenance.json"), read(first / "run/model/provenance.json")
    assert "allow_special" not in run["settings"]
    assert upgrade.upgrade_provenance(run)["settings"]["allow_special"] is False
    assert "allow_special" not in upgrade.upgrade_provenance(model)["settings"]


def test_a_recorded_setting_is_kept(second):
    edit(path := second / "run/provenance.json", "settings", allow_special=True)
    assert upgrade.upgrade_provenance(read(path))["settings"]["allow_special"] is True


def test_results_without_a_search_get_an_empty_one(first, second):
    search = upgrade.upgrade_run_results(read(first / "run/results.json"))["search"]
    assert (search["default"], search["answer"]) == ("unigram-450", ["Use unigram-450."])
    assert search["candidates"] == []
    searched = second / "run/results.json"
    assert upgrade.upgrade_run_results(read(searched)) == read(searched)


def test_a_checkpoint_of_the_same_run_is_kept_whole(checkpoint):
    path, metadata = checkpoint
    record, notes = json.loads(metadata["record"]), []
    assert upgrade.upgrade_checkpoint(path, metadata, record["key"], [], notes.append) == record
    assert notes == []


def test_a_checkpoint_with_other_validation_text_keeps_its_progress_but_no_scores(checkpoint):
    path, metadata = checkpoint
    (point,), notes = json.loads(metadata["record"])["curve"], []
    earlier_keys = [json.loads(metadata["record"])["key"]]
    record = upgrade.upgrade_checkpoint(path, metadata, "new", earlier_keys, notes.append)
    assert (record["key"], record["step"], record["curve"]) == ("new", 2, [])
    assert (record["best_step"], record["best_loss"]) == (None, None)
    assert record["summed_loss"] == pytest.approx(2 * point["loss"])
    assert len(notes) == 1 and "near-duplicates" in notes[0].text


def test_a_checkpoint_without_an_earlier_key_or_in_the_current_format_keeps_its_key(checkpoint):
    path, metadata = checkpoint
    record = json.loads(metadata["record"])
    assert upgrade.upgrade_checkpoint(path, metadata, "new", [], silent) == record
    current = metadata | {"format_version": str(upgrade.FORMAT_VERSION)}
    assert upgrade.upgrade_checkpoint(path, current, "new", [record["key"]], silent) == record


@pytest.mark.parametrize("checkpoint", ["format-1-searched"], indirect=True)
def test_a_checkpoint_of_another_run_keeps_its_key(checkpoint):
    path, metadata = checkpoint
    assert upgrade.upgrade_checkpoint(path, metadata, "new", ["other"], silent)["key"] != "new"


def test_the_checkpoint_of_a_ranking_is_known_by_its_folder(checkpoint):
    path, metadata = checkpoint
    record = json.loads(metadata["record"])
    path = path.parent / f"training-{record['key']}" / path.name
    upgraded = upgrade.upgrade_checkpoint(path, metadata, "new", [], silent)
    assert upgraded == record | {"key": "new"}


def test_an_index_without_a_list_of_corpora_has_those_of_its_provenance(first, second):
    own = [{"fingerprint": "own", "has_hashes": False}]
    with np.load(first / "run/model/.work/seen.npz") as index:
        assert upgrade.indexed_corpora(index, own) == [{"fingerprint": "own", "has_hashes": True}]
    with np.load(second / "run/model/.work/seen.npz") as index:
        listed = {corpus["fingerprint"] for corpus in upgrade.indexed_corpora(index, own)}
    assert listed == {read_provenance(second / "run/model").sources[0].fingerprint}


def test_only_a_card_of_format_1_is_private(second):
    folder = second / "extended"
    assert upgrade.has_private_card(folder)
    path = folder / "provenance.json"
    path.write_text(json.dumps(upgrade.upgrade_provenance(read(path))))
    assert not upgrade.has_private_card(folder)


def test_a_card_loses_the_names_of_unread_files_but_not_their_number(second):
    card = (second / "extended/README.md").read_text("utf-8")
    upgraded = upgrade.upgrade_edited_card(card)
    assert "merger" in card and "merger" not in upgraded
    assert len(upgraded.splitlines()) == len(card.splitlines())
    counted = "It was cut to its first 1 kB. That never reached 1,200 of its files."
    assert upgrade.upgrade_edited_card(counted) == counted


@pytest.mark.parametrize(
    ("folder", "file"), [("run/model", "provenance.json"), ("unfinished", ".work/plan.json")]
)
def test_a_model_keeps_the_key_by_which_it_named_its_tokenizer(first, folder, file):
    stored = read(first / folder / file)["settings"]["tokenizer"]
    assert upgrade.tokenizer_key(first / folder, stored, "with config") == stored
    assert upgrade.tokenizer_key(first / folder, "another", "with config") == "with config"


def test_a_run_that_began_without_a_search_goes_on_without_one(first, second):
    run, searched = first / "run", second / "run"
    assert upgrade.measure_without_search(run, [model_key(run)]) == "bigram"
    assert upgrade.measure_without_search(run, ["another"]) is None
    assert upgrade.measure_without_search(searched, [model_key(searched)]) is None


@pytest.mark.parametrize(("steps", "measure"), [(299, "bigram"), (300, "rank")])
def test_an_unfinished_run_goes_on_by_the_measure_that_its_budget_chose(first, steps, measure):
    (first / "run/results.json").unlink()
    choice = shutil.copy(first / "auto-choice.json", first / "run/.work/choice.json")
    edit(choice, "result", steps=steps)
    assert upgrade.measure_without_search(first / "run", []) == measure


def test_a_tokenizer_with_a_pattern_keeps_its_name_without_the_hash(first):
    folder, name = first / "run/tokenizers", "bpe-450-pattern-0a1b2c"
    earlier = (folder / "bpe-450").rename(folder / "bpe-450-pattern")
    edit(earlier / "provenance.json", "settings", split_pattern=r"\w+")
    assert upgrade.tokenizer_name(folder, name, r"\w+") == earlier.name
    assert upgrade.tokenizer_name(folder, name, r"\S+") == name
    assert upgrade.tokenizer_name(folder, "unigram-450", None) == "unigram-450"


def test_tokenizers_lack_pad_tokens_until_one_has_it(first, second):
    folder = second / "run/tokenizers"
    assert upgrade.lacks_pad_tokens(first / "run/tokenizers") and upgrade.lacks_pad_tokens(folder)
    edit(folder / "bpe-384/provenance.json", "result", special_tokens=SPECIAL_TOKENS)
    assert not upgrade.lacks_pad_tokens(folder)


def test_an_outdated_tokenizer_is_described_by_what_it_lacks(first, second):
    describe = upgrade.describe_outdated_tokenizer
    oldest, newer = first / "run/tokenizers/bpe-450", second / "run/tokenizers/bpe-384"
    note = describe(oldest, SPECIAL_TOKENS, True, True)
    assert all(fault in note for fault in ("combining marks", "as plain text", "no pad token"))
    assert "version, and has no pad token" in describe(newer, SPECIAL_TOKENS, True, True)
    assert describe(oldest, SPECIAL_TOKENS[:1], False, False) is None
    assert describe(newer, SPECIAL_TOKENS[:1], True, True) is None


@pytest.mark.parametrize("content", [None, b"{", b"[]"])
def test_a_missing_or_damaged_folder_is_not_taken_for_an_old_one(tmp_path, content):
    if content:
        (tmp_path / "provenance.json").write_bytes(content)
    assert not upgrade.has_private_card(tmp_path)
    assert not upgrade.lacks_pad_tokens(tmp_path)
    assert upgrade.measure_without_search(tmp_path, ["key"]) is None
    assert upgrade.tokenizer_key(tmp_path, "without config", "with config") == "with config"
