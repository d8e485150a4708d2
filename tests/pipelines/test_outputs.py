"""The rules of `OutputFolder`, which hold for every command that writes a folder."""

import json
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from pipelines.outputs import OutputFolder, refuse_to_replace, stage_beside
from pipelines.reporting.report import REPORT_MARK
from subwordlab import UserError
from tests.support.commands import needs_unix_signals, python
from tokenizer_training.store.fingerprints import with_checksum
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.provenance import Provenance, SourceRecord, read_provenance


@dataclass
class Made:
    files: list[str]


def expected(seed=0, text="a", kind="model"):
    return Provenance(kind=kind, settings={"seed": seed}, sources=[SourceRecord("a.txt", text)])


def make(folder, files, overwrite=False, **settings):
    """Do what a command does, and return whether it reused the folder."""
    output, provenance = OutputFolder(folder, "model", overwrite), expected(**settings)

    def card(*_):
        return with_checksum(f"Card of {files}")

    with output.lock():
        if output.reuse(provenance, Made, card):
            return True
        with output.stage() as staged:
            for name, content in files.items():
                (staged / name).parent.mkdir(exist_ok=True)
                (staged / name).write_text(content)
            provenance.result["files"] = list(files)
            output.save(staged, provenance, card)
    return False


def visible(folder):
    ours = ".work", "provenance.json", "README.md"
    return {path.name: path.read_text() for path in folder.glob("*") if path.name not in ours}


def save_results(folder, value, **options):
    output = OutputFolder(folder, "run", **options)
    with output.lock():
        output.require_replaceable(expected(kind="run"))
        output.save_results({"value": value}, expected(kind="run"))


def test_failure_before_anything_is_stored_leaves_nothing(tmp_path, write):
    mine = write("mine/notes.txt", "mine")
    for output in OutputFolder(tmp_path / "a/b", "run"), OutputFolder(mine.parent, "run", True):
        with pytest.raises(KeyboardInterrupt), output.lock(), output.stage():
            raise KeyboardInterrupt
    assert [*tmp_path.rglob("*")] == [mine.parent, mine]


def test_unfinished_work_is_still_ours(tmp_path):
    with OutputFolder(tmp_path, "run").lock():
        (tmp_path / "half").mkdir()
    with OutputFolder(tmp_path, "run").lock():
        assert (tmp_path / "half").exists()
    with pytest.raises(UserError, match="another kind"):
        OutputFolder(tmp_path, "model")


def test_another_programs_working_folder_is_not_taken_over(tmp_path, write):
    write(".work/plan.json", "mine")
    with pytest.raises(UserError, match=r"already holds \.work"):
        OutputFolder(tmp_path, "model")


def test_two_commands_cannot_write_to_one_folder(tmp_path):
    with (
        OutputFolder(tmp_path, "run").lock(),
        pytest.raises(UserError, match="Another command"),
        OutputFolder(tmp_path, "run", overwrite=True).lock(),
    ):
        pass


@pytest.mark.parametrize(
    ("change", "message"),
    [({"seed": 1}, r"--seed \(0 there, 1 now\)"), ({"text": "b"}, "differs in the corpus")],
)
def test_finished_work_is_reused_and_is_replaced_only_on_request(tmp_path, change, message):
    assert not make(tmp_path, {"weights": "first", "template": "first"})
    (tmp_path / "notes.txt").write_text("mine")
    assert make(tmp_path, {}) and make(tmp_path, {}, overwrite=True)
    with pytest.raises(UserError, match=message):
        make(tmp_path, {"weights": "second"}, **change)
    assert visible(tmp_path) == {"weights": "first", "template": "first", "notes.txt": "mine"}
    assert not make(tmp_path, {"weights": "second"}, overwrite=True, **change)
    assert visible(tmp_path) == {"weights": "second", "notes.txt": "mine"}


def test_unfinished_work_with_other_settings_is_dropped_only_on_request(tmp_path):
    with (output := OutputFolder(tmp_path, "model")).lock():
        write_json(output.work / "plan.json", expected(kind="plan"))
    with pytest.raises(UserError, match="unfinished model that differs in --seed"):
        make(tmp_path, {"weights": "new"}, seed=1)
    assert not make(tmp_path, {"weights": "new"}, overwrite=True, seed=1)


def test_an_edited_file_is_neither_replaced_nor_removed(tmp_path):
    make(tmp_path, {"weights": "first"})
    (tmp_path / "weights").write_text("edited")
    with pytest.raises(UserError, match="weights has been edited"):
        make(tmp_path, {"weights": "first"})
    assert not OutputFolder(tmp_path, "model").remove()
    assert visible(tmp_path) == {"weights": "edited"}


def test_an_edited_card_is_kept_even_with_overwrite(tmp_path):
    make(tmp_path, {"weights": "first"})
    (tmp_path / "README.md").write_text("mine")
    make(tmp_path, {"weights": "second"}, overwrite=True, seed=1)
    OutputFolder(tmp_path, "model").update_card(lambda *_: "new")
    assert (tmp_path / "README.md").read_text() == "mine"


def test_a_missing_file_is_made_again_only_if_no_other_changes(tmp_path):
    make(tmp_path, files := {"weights": "first", "config": "first"})
    (tmp_path / "config").unlink()
    with pytest.raises(UserError, match="weights differs from the new file"):
        make(tmp_path, files | {"weights": "other"})
    assert visible(tmp_path) == {"weights": "first"}
    assert not make(tmp_path, files) and visible(tmp_path) == files


def test_a_file_that_the_user_put_among_unfinished_work_is_not_replaced(tmp_path):
    with (output := OutputFolder(tmp_path, "model")).lock():
        (output.work / "checkpoint.safetensors").write_text("hours")
    (tmp_path / "chat_template.jinja").write_text("mine")
    with pytest.raises(UserError, match=r"chat_template\.jinja differs"):
        make(tmp_path, {"weights": "new", "chat_template.jinja": "new"})
    assert visible(tmp_path) == {"chat_template.jinja": "mine"}
    assert (output.work / "checkpoint.safetensors").exists()


def test_an_output_is_finished_without_its_working_files(tmp_path):
    make(tmp_path, {"weights": "first", ".work/seen.npz": "hashes"})
    shutil.rmtree(tmp_path / ".work")
    assert make(tmp_path, {})


def test_a_deleted_card_is_made_again(tmp_path):
    make(tmp_path, {"weights": "first"})
    (tmp_path / "README.md").unlink()
    assert make(tmp_path, {}) and (tmp_path / "README.md").exists()


def test_overwriting_another_kind_leaves_none_of_its_files(tmp_path):
    make(tmp_path, {"template": "first"})
    path = tmp_path / "provenance.json"
    path.write_text(path.read_text().replace('"model"', '"tokenizer"'))
    (tmp_path / "report.html").write_text(with_checksum(REPORT_MARK))
    make(tmp_path, {"weights": "second"}, overwrite=True)
    assert visible(tmp_path) == {"weights": "second"}


def test_a_csv_report_is_copied_only_if_it_was_edited(cli, rows, tmp_path):
    arguments = "compare", rows, "-t", "bytes", "--report", (report := tmp_path / "a.csv")
    assert (cli(*arguments).status, cli(*arguments).status) == (0, 0)
    assert [*tmp_path.iterdir()] == [report]
    report.write_bytes(edited := report.read_bytes() + b"mine")
    outcome, (copy,) = cli(*arguments), tmp_path.glob("*-a.csv")
    assert copy.read_bytes() == edited and str(copy) in outcome.err


def test_removing_keeps_the_users_files(tmp_path):
    make(tmp_path, {"weights": "first"})
    (tmp_path / "notes.txt").write_text("mine")
    assert OutputFolder(tmp_path, "model").remove()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_what_a_killed_command_left_is_cleared(tmp_path, write):
    make(tmp_path, {"weights": "first"})
    before = {*tmp_path.rglob("*"), tmp_path / ".work/plan.json", tmp_path / ".work/search"}
    for name in (".unfinished-a", ".work/.unfinished-b/weights", ".work/search/.unfinished-c"):
        write(name, "half")
    write(".work/checkpoint.safetensors", "of the finished model")
    write_json(tmp_path / ".work/plan.json", expected(kind="plan"))
    assert make(tmp_path, {}) and {*tmp_path.rglob("*")} == before


def test_the_checkpoint_of_an_interrupted_overwrite_is_no_leftover(tmp_path, write):
    make(tmp_path, {"weights": "first"})
    checkpoint = write(".work/checkpoint.safetensors", "of the next model")
    write_json(tmp_path / ".work/plan.json", expected(seed=1, kind="plan"))
    assert make(tmp_path, {}) and checkpoint.exists()


@pytest.mark.parametrize("is_replacing", [False, True])
def test_a_save_that_is_cut_short_anywhere_is_finished_by_the_same_command(
    tmp_path, monkeypatch, is_replacing
):
    new = {"config": "new", "weights": "new"}
    for cut in range(1, 100):
        folder, calls = tmp_path / str(cut), []
        if is_replacing:
            make(folder, {"config": "old", "weights": "old", "template": "old"}, seed=1)

        def failing(function, calls=calls, cut=cut):
            def call(*arguments, **options):
                calls.append(function)
                if len(calls) >= cut:  # A killed process cleans nothing up.
                    raise KeyboardInterrupt
                return function(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, failing(getattr(Path, name)))
            try:
                make(folder, new, overwrite=is_replacing)
                break
            except KeyboardInterrupt:
                pass
        left = {name: text for name, text in visible(folder).items() if name[0] != "."}
        assert len({*left.values()}) <= 1, "old and new files are mixed"
        make(folder, new, overwrite=is_replacing)
        assert visible(folder) == new
    assert 10 < cut < 99


@needs_unix_signals
def test_a_killed_export_is_cleared_by_the_next(tmp_path):
    kill = (
        "import os, pathlib, sys\nfrom pipelines.outputs import stage_beside\n"
        "with stage_beside(pathlib.Path(sys.argv[1])) as staged:\n"
        "    (staged / 'half').touch()\n    os.kill(os.getpid(), 9)"
    )
    file = tmp_path / "a.gguf"
    assert python(kill, file).status == -signal.SIGKILL
    assert any(tmp_path.rglob("half"))
    with stage_beside(file):
        pass
    assert not any(tmp_path.iterdir())


def test_new_results_remove_only_a_report_that_is_not_edited(tmp_path):
    report = tmp_path / "report.html"
    save_results(tmp_path, 1)
    report.write_text(with_checksum(REPORT_MARK))
    save_results(tmp_path, 1)
    assert report.exists()
    save_results(tmp_path, 2)
    assert not report.exists()
    report.write_text(with_checksum(REPORT_MARK) + "mine")
    save_results(tmp_path, 3)
    assert report.read_text().endswith("mine")


def test_edited_results_are_replaced_only_on_request(tmp_path):
    save_results(tmp_path, 1)
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(UserError, match=r"results\.json has been edited"):
        save_results(tmp_path, 1)
    save_results(tmp_path, 1, overwrite=True)
    assert json.loads((tmp_path / "results.json").read_text())["value"] == 1


@needs_unix_signals
def test_no_path_to_the_base_is_an_output(tmp_path, write):
    only = write("tokenizers/bpe-1024/tokenizer.json", "{}").parent
    model = write("run/model/config.json", "{}").parent
    (tmp_path / "link").symlink_to(only)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/tokenizer.json").symlink_to(only / "tokenizer.json")
    for base, out in [
        *((base, only) for base in (only.parent, only, tmp_path / "link", tmp_path / "links")),
        (only / "tokenizer.json", tmp_path / "link"),
        (model, model.parent),
    ]:
        with pytest.raises(UserError, match="never changed"):
            refuse_to_replace(str(base), out)
    refuse_to_replace(str(only), model)


def test_provenance_of_another_tool_is_not_ours_and_a_newer_one_is_refused(write, tmp_path):
    write("provenance.json", '{"kind": "run"}')
    assert read_provenance(tmp_path) is None
    write("provenance.json", json.dumps({"generator": "subwordlab", "format_version": 99}))
    with pytest.raises(UserError, match="newer subwordlab"):
        read_provenance(tmp_path)
