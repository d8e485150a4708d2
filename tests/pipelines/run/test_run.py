import json
import shutil

import pytest

import subwordlab
from tests.support.commands import python

SETTINGS = "--vocab-size", 600, "--steps", 80, "--size", "nano"
WITHOUT_US = """
import json, sys
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig, pipeline
outputs = []
for folder in sys.argv[2:]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    inputs = tokenizer(sys.argv[1], return_tensors="pt")
    precise = GenerationConfig.from_pretrained(folder, "precise.json", max_new_tokens=8)
    ids = model.generate(**inputs, generation_config=precise)[0].tolist()
    text = pipeline("text-generation", folder)("Ka")[0]["generated_text"]
    outputs.append([inputs.input_ids[0].tolist(), ids, text, model.config.use_cache])
assert not {"subwordlab", "pipelines", "tokenizer_training"} & {*sys.modules}
print(json.dumps(outputs))
"""


@pytest.fixture
def copy(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "copy")


def modification_times(folder):
    return {
        path: path.stat().st_mtime_ns
        for path in folder.glob("**/*")
        if path.suffix == ".safetensors" or path.name == "tokenizer.json"
    }


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_run_stores_every_stage_and_the_model_has_learned(small_run):
    results = json.loads((small_run / "results.json").read_bytes())
    assert results["schema_version"] == 1
    assert [t["algorithm"] for t in results["tokenizers"]] == ["bpe", "wordpiece", "unigram"]
    assert results["chosen_tokenizer"] == results["pretraining"]["tokenizer"]
    assert (results["chosen_by"], results["ranking"]) == ("ngram", None)
    keys = {"tokenizer", "algorithm", "vocab_size", "pre_tokenizer", "bits_per_byte", "measured_by"}
    assert [keys <= row.keys() for row in results["search"]["candidates"]] == [True] * 4
    (score,) = results["score"]["results"]
    assert (score["split"], score["bytes"]) == ("test", results["corpus"]["test_bytes"])
    assert score["perplexity"] < 600 / 3
    assert score["interval"]["low"] < score["bits_per_byte"] < score["interval"]["high"]
    assert [s["preset"] for s in results["generation"]["samples"]] == [
        "precise",
        "balanced",
        "creative",
    ]


def test_nothing_stored_names_a_path_of_this_machine(small_run, rows):
    for file in small_run.rglob("*.json"):
        assert str(rows.parent.parent) not in file.read_text()


def test_separate_score_agrees_with_the_runs(small_run, rows):
    (stored,) = json.loads((small_run / "results.json").read_bytes())["score"]["results"]
    (again,) = subwordlab.score(small_run, rows).results
    assert (again.split, again.bits_per_byte) == ("test", pytest.approx(stored["bits_per_byte"]))
    assert vars(again.compressor) == stored["compressor"]


def test_separate_compare_agrees_with_the_runs(cli, small_run, rows):
    stored = json.loads((small_run / "results.json").read_bytes())["comparison"]["results"]
    again = cli("compare", rows, "-t", small_run, "--json").json["results"]
    assert again == sorted(stored, key=lambda row: row["tokenizer"])


def test_a_second_run_skips_every_stage(cli, copy, rows):
    before, results = modification_times(copy), (copy / "results.json").read_bytes()
    outcome = cli("run", rows, "--out", copy, *SETTINGS)
    assert outcome.err.lower().count("already") == 5
    assert (modification_times(copy), (copy / "results.json").read_bytes()) == (before, results)
    assert "subwordlab generate" in outcome.out
    assert "No other domain was measured" in (copy / "report.html").read_text()
    assert "<svg" in (copy / "report.html").read_text()


@pytest.mark.slow
def test_a_new_budget_retrains_the_model_alone_and_only_on_request(cli, copy, rows):
    before = modification_times(copy / "tokenizers")
    (copy / "model/notes.txt").write_text("mine")
    arguments = "run", rows, "--out", copy, "--vocab-size", 600, "--steps", 3
    assert "--steps (80 there, 3 now)" in cli(*arguments).error
    outcome = cli(*arguments, "--overwrite", "--json")
    assert outcome.json["pretraining"]["plan"]["steps"] == 3
    assert "Already done: the comparison" in outcome.err
    assert "Already done: the score" not in outcome.err
    assert modification_times(copy / "tokenizers") == before
    assert (copy / "model/notes.txt").read_text() == "mine"


def test_baselines_and_other_domains_are_compared_but_not_chosen(cli, copy, rows, write):
    before, code = modification_times(copy), write("rows.csv", "text\nx = f(1)\ny = g(2)\n")
    more = "--baseline", "bytes", "--baseline", copy / "tokenizers/bpe-600", "--also", code
    outcome = cli("run", rows, "--out", copy, *SETTINGS, *more)
    comparison = json.loads((copy / "results.json").read_bytes())["comparison"]
    assert [domain["name"] for domain in comparison["domains"]] == ["rows.csv", "also/rows.csv"]
    assert [row["tokenizer"] for row in comparison["results"][3:5]] == ["bytes", "baseline/bpe-600"]
    assert "No other domain" not in outcome.out + (copy / "report.html").read_text()
    assert modification_times(copy) == before


def test_a_mistyped_baseline_is_refused_before_any_training(cli, rows, tmp_path):
    assert "a.json" in cli("run", rows, "--out", tmp_path / "o", "--baseline", "a.json").error
    assert not (tmp_path / "o").exists()


@pytest.mark.slow
def test_a_baseline_under_an_old_label_is_measured_anew(cli, copy, rows):
    arguments = "run", rows, "--out", copy, *SETTINGS, "--json", "--baseline"
    outputs = [cli(*arguments, f"b=spacy:{code}").json["comparison"] for code in ("en", "zh")]
    assert outputs[0]["results"][3]["tokens"] < outputs[1]["results"][3]["tokens"]


@pytest.mark.slow
def test_choose_by_rank_gives_each_tokenizer_three_seeds(cli, copy, rows):
    settings = "--vocab-size", 600, "--size", "nano", "--steps", 180, "--choose-by", "rank"
    arguments = "run", rows, "--out", copy, *settings, "--overwrite"
    result = cli(*arguments, "--json").json
    ranked = result["ranking"]["results"]
    assert (result["chosen_by"], result["chosen_tokenizer"]) == ("rank", ranked[0]["tokenizer"])
    assert [len(row["runs"]) for row in ranked] == [3, 3, 3]
    assert 0 < 3 * sum(row["flops"] for row in ranked) <= 0.5 * result["pretraining"]["flops"]
    assert result["pretraining"]["plan"]["steps"] == 180
    again = cli(*arguments)
    assert "9 of the 9 models" in again.err
    assert "ranking by small models" in " ".join(again.out.split())
    assert "The same model on each tokenizer" in (copy / "report.html").read_text()


@pytest.mark.slow
def test_ranking_takes_its_share_of_a_time_budget(cli, rows, tmp_path):
    options = "--algorithm", "bpe,unigram", "--vocab-size", 400, "--minutes", 0.01
    more = "--choose-by", "rank", "--profile", "code", "--json"
    result = cli("run", rows, "--out", tmp_path, *options, *more).json
    assert result["comparison"]["domains"][0]["profile"] == "code"
    settings = [
        json.loads((tmp_path / name / "provenance.json").read_bytes())["settings"]
        for name in ("ranking", "model")
    ]
    assert [stage["minutes"] for stage in settings] == pytest.approx([0.004, 0.006])


@pytest.mark.slow
def test_a_missing_model_is_trained_again_to_the_same_weights(cli, copy, rows):
    weights = (copy / "model/model.safetensors").read_bytes()
    (copy / "model/model.safetensors").unlink()
    assert cli("run", rows, "--out", copy, *SETTINGS).status == 0
    assert (copy / "model/model.safetensors").read_bytes() == weights


@pytest.mark.parametrize("name", ["model/config.json", "tokenizers/bpe-600/tokenizer_config.json"])
@pytest.mark.slow
def test_a_file_that_the_user_edited_is_replaced_only_on_request(cli, copy, rows, name):
    original = (copy / name).read_text()
    (copy / name).write_text(original + " ")
    assert f"{name} has been edited" in cli("run", rows, "--out", copy, *SETTINGS).error
    assert (copy / name).read_text() == original + " "
    assert cli("run", rows, "--out", copy, *SETTINGS, "--overwrite").status == 0
    assert (copy / name).read_text() == original


@pytest.mark.parametrize("name", ["results.json", "report.html"])
@pytest.mark.slow
def test_edited_results_and_reports_are_replaced_only_on_request(cli, copy, rows, name):
    arguments = "run", rows, "--out", copy, *SETTINGS
    assert cli(*arguments).status == 0
    original = (copy / name).read_bytes()
    (copy / name).write_bytes(edited := original.replace(b"rows.csv", b"my rows"))
    assert f"{name} has been edited" in cli(*arguments).error
    assert (copy / name).read_bytes() == edited
    assert cli(*arguments, "--overwrite").status == 0
    assert (copy / name).read_bytes() == original


def test_the_users_own_chat_template_stays(cli, copy, rows):
    (template := copy / "model/chat_template.jinja").write_text("mine")
    error = cli("run", rows, "--out", copy, *SETTINGS, "--chat-template", "chatml").error
    assert "--chat-template" in error and template.read_text() == "mine"


def test_a_run_without_its_working_files_is_not_trained_again(cli, copy, rows):
    for work in [*copy.rglob(".work")]:
        shutil.rmtree(work, ignore_errors=True)
    before, outcome = modification_times(copy), cli("run", rows, "--out", copy, *SETTINGS)
    assert (outcome.status, modification_times(copy)) == (0, before)


def test_the_users_own_model_in_its_place_is_left_alone(cli, copy, rows):
    (copy / "model/provenance.json").unlink()
    assert "model already holds" in cli("run", rows, "--out", copy, *SETTINGS).error


def test_without_its_record_a_tokenizer_still_knows_its_training_corpus(cli, copy, rows):
    with_record = cli("compare", rows, "-t", copy, "--json").json["results"]
    for work in copy.glob("tokenizers/*/.work"):
        shutil.rmtree(work)
    outcome = cli("compare", rows, "-t", copy, "--json")
    assert outcome.json["results"] == with_record
    assert "has lost its" in outcome.err


@pytest.mark.slow
def test_custom_special_tokens_reach_the_model(cli, rows, tmp_path):
    from transformers import AutoTokenizer

    cli(
        "run",
        rows,
        "--out",
        tmp_path,
        "--algorithm",
        "bpe",
        "--steps",
        1,
        "--special-token",
        "<sep>",
    )
    assert "<sep>" in AutoTokenizer.from_pretrained(tmp_path / "model").all_special_tokens


@pytest.mark.slow
def test_new_text_and_sizes_rebuild_everything_only_on_request(cli, copy, rows, write):
    edited, before = write("rows.csv", rows.read_text() + "One more row.\n"), contents(copy)
    assert "differs in the corpus" in cli("run", edited, "--out", copy, *SETTINGS).error
    assert contents(copy) == before
    settings = "--vocab-size", 500, "--algorithm", "bpe", "--steps", 2, "--overwrite"
    outcome = cli("run", edited, "--out", copy, *settings)
    assert "already" not in outcome.err.lower()
    assert [path.parent.name for path in copy.glob("tokenizers/*/tokenizer.json")] == ["bpe-500"]


@pytest.mark.slow
def test_default_corpus_and_a_time_budget(cli, tmp_path):
    options = "--minutes", 0.01, "--algorithm", "bpe", "--vocab-size", 512, "--json"
    result = (outcome := cli("run", "--out", tmp_path / "o", *options)).json
    assert "so the run will take longer" in outcome.err
    assert result["corpus"]["name"] == "builtin:python-docs"
    assert result["pretraining"]["plan"]["size"] == "nano"


def test_a_short_story_is_enough(cli, corpora, tmp_path):
    story = corpora / "english/the-verdict.txt"
    result = cli("run", story, "--out", tmp_path / "o", "--minutes", 0.3, "--json").json
    assert result["score"]["results"][0]["bits_per_byte"] < 4


@pytest.mark.slow
def test_lossy_tokenizers_give_a_model_without_bits_per_byte(cli, rows, tmp_path):
    options = "--style", "classic", "--algorithm", "wordpiece", "--vocab-size", 300, "--steps", 2
    (score,) = cli("run", rows, "--out", tmp_path / "o", *options, "--json").json["score"][
        "results"
    ]
    assert score["bits_per_byte"] is None
    assert "can lose text" in score["reason"]


@pytest.mark.slow
def test_faults_get_one_message_and_nothing_is_lost(cli, rows, write, tmp_path):
    out = tmp_path / "out"
    assert "absent.txt: no such file" in cli("run", tmp_path / "absent.txt", "--out", out).error
    assert "empty.txt holds no text" in cli("run", write("empty.txt", ""), "--out", out).error
    assert "--validation" in cli("run", rows, "--out", out, "--holdout", 0).error
    assert not out.exists()
    thesis = write("out/thesis.tex", "years of work")
    assert "thesis.tex" in cli("run", rows, "--out", out).error
    assert "is a file" in cli("run", rows, "--out", thesis).error
    assert list(out.iterdir()) == [thesis]
    assert (
        cli("run", rows, "--out", out, "--overwrite", "--algorithm", "bpe", "--steps", 1).status
        == 0
    )
    assert thesis.read_text() == "years of work"


@pytest.mark.slow
def test_models_load_and_generate_without_any_of_our_code(small_run, rows, tmp_path):
    text, folders = "Kalo <|endoftext|> ## 你", [small_run / "model"]
    for tokenizer in small_run.glob("tokenizers/*-600"):
        folders.append(tmp_path / tokenizer.name)
        subwordlab.pretrain(
            rows, tokenizer=tokenizer, out=folders[-1], budget=subwordlab.Budget(steps=5)
        )
    outputs = python(WITHOUT_US, text, *folders, cwd=tmp_path).json
    assert len(outputs) == 4
    for folder, (prompt_ids, ids, piped, uses_cache) in zip(folders, outputs, strict=True):
        assert prompt_ids == subwordlab.show(text, tokenizers=folder).results[0].ids
        (sample,) = subwordlab.generate(folder, text, preset="precise", max_new_tokens=8).samples
        assert ids == prompt_ids + sample.ids
        assert piped.startswith("Ka")
        assert uses_cache


@pytest.mark.slow
def test_a_baseline_with_a_lower_bigram_score_is_named(small_run, rows, tmp_path):
    result = subwordlab.run(
        rows,
        out=tmp_path / "run",
        baselines={"larger": small_run / "tokenizers/bpe-600"},
        choose_by="bigram",
        options=subwordlab.TokenizerOptions(algorithm=["bpe", "unigram"], vocab_size=[300]),
        model=subwordlab.ModelOptions(size="nano"),
        budget=subwordlab.Budget(steps=2),
    )
    *candidates, baseline = (row.bigram_bits_per_byte for row in result.comparison.results)
    assert f"larger is lower still ({baseline:.3f} against {min(candidates):.3f})" in (
        result.chosen_because
    )
    subwordlab.write_report(result, tmp_path / "run/report.html")
    report = (tmp_path / "run/report.html").read_text("utf-8")
    assert f"./tokenizers/{result.chosen_tokenizer}" in report and str(tmp_path) not in report


def test_the_weights_have_the_mode_of_the_other_files(small_run):
    files = [path for path in (small_run / "model").iterdir() if path.is_file()]
    assert len({path.stat().st_mode for path in files}) == 1 < len(files)
