import json
import shutil
from pathlib import Path

import pytest

from pipelines.training.trainer import PlanTrainer
from tests.released import interface
from tests.released.store import TINY
from tokenizer_training.store.upgrade import FORMAT_VERSION


def test_the_interface_only_grows_and_is_on_record():
    recorded = {*interface.RECORD.read_text().splitlines()}
    lost, new = recorded - interface.lines().keys(), interface.documented_lines() - recorded
    assert sorted(lost) == [], "a program written for a release would break"
    assert sorted(new) == [], "run: python -m tests.released.interface"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def manifest(request, tmp_path, monkeypatch):
    stored = Path(__file__).parent / f"format-{request.param}"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "stored"))
    return json.loads(Path("made.json").read_text())


def test_a_stored_run_gives_the_same_ids_and_score(cli, manifest):
    shown = cli("show", manifest["text"], "-t", "run", "--json").json["results"]
    assert {result["tokenizer"]: result["ids"] for result in shown} == manifest["ids"]
    (stored_score,) = json.loads(Path("run/results.json").read_text())["score"]["results"]
    scored = cli("score", "run", "corpus.csv", "--json")
    (new_score,) = scored.json["results"]
    assert (new_score["split"], new_score["bytes"], "has lost" in scored.err) == (
        "test",
        stored_score["bytes"],
        False,
    )
    assert new_score["bits_per_byte"] == pytest.approx(stored_score["bits_per_byte"], rel=1e-4)
    pushed = cli("push", "run", "owner/name", "--dry-run", "--json")
    assert 'name = "owner/name"' in pushed.json["card"] and "your edits" not in pushed.err


def test_the_commands_that_stored_it_resume_from_it(cli, manifest):
    ran, ranked, resumed = (
        cli(*manifest["commands"][name].split()) for name in ("run", "ranking", "unfinished")
    )
    assert (ran.status, ranked.status, resumed.status) == (0, 0, 0)
    assert "Already trained: bpe-450, wordpiece-450 and unigram-450" in ran.err
    assert "The model is already trained" in ran.err
    assert "Resuming from step 2 of 6" in resumed.err


@pytest.mark.parametrize("manifest", [1], indirect=True)
@pytest.mark.parametrize("has_work_folder", [True, False])
def test_a_search_replaces_a_model_of_release_1_only_on_request(cli, manifest, has_work_folder):
    # Release 1 stored this file when its command had no --choose-by.
    shutil.copy("auto-choice.json", "run/.work/choice.json")
    if not has_work_folder:
        shutil.rmtree("run/.work")
    command = manifest["commands"]["run"].replace("--choose-by bigram", "--json").split()
    kept, searched = cli(*command), cli(*command, "--overwrite")
    assert "begun without a search" in kept.err and "The model is already trained" in kept.err
    assert (kept.json["chosen_by"], searched.json["chosen_by"]) == ("bigram", "ngram")


def test_a_checkpoint_that_was_validated_on_near_duplicates_resumes(cli, tmp_path, monkeypatch):
    # Release 1 stored this when the same command was interrupted.
    stored = Path(__file__).parent / "format-1-near-duplicates"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "stored"))
    command = f"pretrain tickets.csv -t bytes --out unfinished --checkpoint-steps 2 {TINY}"
    resumed = cli(*command.split())
    assert resumed.status == 0 and "Resuming from step 2 of 6" in resumed.err
    assert "validation scores include near-duplicates" in resumed.err


@pytest.fixture
def searched(tmp_path, monkeypatch):
    """Return the manifest of what d190a79 stored, in a copy of its folder."""
    stored = Path(__file__).parent / "format-1-searched"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "stored"))
    return json.loads(Path("made.json").read_text())


def test_searched_and_extended_tokenizers_give_the_same_ids(cli, searched):
    folders = "-t", "run", "-t", "extended", "-t", "extended-tokenizer"
    shown = cli("show", searched["text"], *folders, "--json").json["results"]
    assert {result["tokenizer"]: result["ids"] for result in shown} == searched["ids"]


def test_a_stored_search_makes_the_same_choice_and_keeps_its_files(cli, searched):
    def kept():
        names = "tokenizer.json", "tokenizer_config.json", "model.safetensors"
        return {path: path.read_bytes() for name in names for path in Path("run").rglob(name)}

    before, ran = kept(), cli(*searched["commands"]["run"].split(), "--json")
    assert ran.json["chosen_tokenizer"] == "bpe-384"
    assert "The model is already trained" in ran.err
    assert kept() == before


def test_edits_to_stored_results_and_reports_are_not_lost(cli, searched):
    files = [Path("run/results.json"), Path("run/report.html")]
    for path in files:
        path.write_bytes(path.read_bytes().replace(b"corpus.csv", b"my edit"))
    edited, ran = [path.read_bytes() for path in files], cli(*searched["commands"]["run"].split())
    copies = [next(Path("run/.work").glob(f"*-{path.name}")) for path in files]
    assert [copy.read_bytes() for copy in copies] == edited
    assert all(str(copy) in ran.err for copy in copies)


@pytest.mark.parametrize("name", ["extended", "extended-tokenizer"])
def test_a_stored_extension_is_reused(cli, searched, name):
    extended = cli(*searched["commands"][name].split(), "--json")
    assert "is already extended" in extended.err and extended.json["added"] == 20


def test_a_reused_extension_keeps_its_whole_result_and_its_label(cli, searched):
    stored = json.loads(Path("extended/provenance.json").read_text())["result"]
    for _ in range(2):
        result = cli(*searched["commands"]["extended"].split(), "--json").json
        assert [result[key] for key in ("findings", "corpus")] == [
            stored["findings"],
            stored["corpus"],
        ]
    card = Path("extended/README.md").read_text()
    assert "extended for notes" in card and "merger" not in card


def test_a_stored_tokenizer_that_lost_a_file_gets_the_same_ids_again(cli, searched):
    stored = (path := Path("run/tokenizers/bpe-1024/tokenizer.json")).read_bytes()
    path.unlink()
    assert cli(*searched["commands"]["run"].split()).status == 0
    assert path.read_bytes() == stored


def test_a_search_that_overwrites_a_stored_one_trains_with_a_pad_token(cli, searched):
    shutil.rmtree("run/tokenizers/bpe-384")
    result = cli(*searched["commands"]["run"].split(), "--overwrite", "--json").json
    assert "<|pad|>" in result["tokenizers"][-1]["special_tokens"]


def test_a_stored_extended_model_generates(cli, searched):
    (sample,) = cli("generate", "extended", "ACME", "--json").json["samples"]
    assert sample["ids"]


def test_an_interrupted_continuation_resumes(cli, searched):
    resumed = cli(*searched["commands"]["unfinished"].split())
    assert resumed.status == 0 and "Resuming from step 2 of 6" in resumed.err


def test_a_checkpoint_of_other_settings_is_never_taken_for_a_new_runs(cli, searched, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    command = [*searched["commands"]["unfinished"].split(), "--seed", "1"]
    with monkeypatch.context() as patch:
        patch.setattr(PlanTrainer, "train", interrupt)
        assert cli(*command, "--overwrite").status == 130
    repeated = cli(*command)
    assert repeated.status == 0 and "Resuming" not in repeated.err


def test_a_checkpoint_that_a_release_left_beside_another_plan_is_not_resumed(cli, searched):
    plan = json.loads((path := Path("unfinished/.work/plan.json")).read_text())
    plan["settings"]["seed"] = 1  # As if --overwrite had been stopped before its first checkpoint.
    path.write_text(json.dumps(plan))
    repeated = cli(*searched["commands"]["unfinished"].split(), "--seed", 1)
    assert repeated.status == 0 and "Resuming" not in repeated.err
