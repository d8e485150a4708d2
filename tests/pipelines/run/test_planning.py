import json
import shlex
from pathlib import Path

import msgspec
import pytest
import transformers

import subwordlab
from pipelines.choosing.candidates import RunSetup
from pipelines.choosing.planned_model import PlannedModel, parse_planned_model
from pipelines.choosing.result import ChoiceResult
from pipelines.choosing.sizes import measure_sizes, plan_for_model
from pipelines.choosing.view import candidates_table
from pipelines.outputs import OutputFolder
from pipelines.training.options import TrainingConfig
from tests.support import texts
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent

BILLION = PlannedModel.of_size(10**9)


def setup_for(corpus, folder, **options):
    splits, config = read_splits([corpus], None, None, silent), TrainingConfig.of(None, None, None)
    output = OutputFolder(folder, "run", False)
    output.work.mkdir()
    return RunSetup(splits, subwordlab.TokenizerOptions(**options), config, output, silent)


@pytest.fixture(scope="module")
def novels(corpora, tmp_path_factory):
    return measure_sizes(setup_for(corpora / "english/books", tmp_path_factory.mktemp("novels")))


@pytest.mark.parametrize("text", ["125M", "125m", "0.125B", "125_000_000", 125_000_000, "125 M"])
def test_each_usual_spelling_is_read(text):
    assert parse_planned_model(text, "2.5TB") == PlannedModel(
        parameters=125_000_000, width=768, train_bytes=2_500_000_000_000
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((["--plan-for", text], "such as 125M") for text in ("big", "125", "5T", "1e9x")),
        (["--plan-for", "./absent"], "no such file"),
        (["--plan-for", "."], "has no config.json"),
        (["--plan-text", "1GB"], "needs --plan-for"),
        (["--plan-for", "1B", "--plan-text", "20B"], "1MB or more"),
        (["--plan-for", "1B", "--algorithm", "word"], "chooses a vocabulary size"),
    ],
)
def test_a_mistake_is_refused_before_any_training(cli, rows, tmp_path, flags, message):
    assert message in cli("run", rows, "--out", tmp_path / "o", *flags).error
    assert not (tmp_path / "o").exists()


# These are the published counts, less the embeddings. Mixtral's is of its active parameters.
@pytest.mark.parametrize(
    ("name", "parameters", "width", "is_tied"),
    [
        ("GPT2Config", 124_439_808 - 50_257 * 768, 768, True),
        ("LlamaConfig", 6_738_415_616 - 2 * 32_000 * 4096, 4096, False),
        ("MixtralConfig", 12_879_925_248 - 2 * 32_000 * 4096, 4096, False),
    ],
)
def test_a_configuration_alone_gives_the_real_shape(tmp_path, name, parameters, width, is_tied):
    getattr(transformers, name)().save_pretrained(tmp_path)
    expected = PlannedModel(parameters=parameters, width=width, is_tied=is_tied)
    assert parse_planned_model(tmp_path, None) == expected


# In Tao et al. (2024), these sizes were within 3% of the best at each model's largest budget.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("millions", "width", "gigabytes", "smallest", "largest"),
    [
        (33, 512, 3.7, 4096, 48_128),
        (85, 768, 10, 24_576, 96_256),
        (151, 768, 18, 32_768, 96_256),
        (316, 1024, 41, 24_576, 96_256),
        (632, 1536, 99, 24_576, 96_256),
        (1130, 2048, 197, 24_576, 96_256),
    ],
)
def test_english_gets_a_size_that_did_well_in_real_models(
    novels, millions, width, gigabytes, smallest, largest
):
    model = PlannedModel(parameters=millions * 10**6, width=width, train_bytes=gigabytes * 10**9)
    assert smallest <= novels.plan(model).vocab_size <= largest


@pytest.mark.slow
def test_the_size_follows_the_width_and_the_text(novels):
    def size(**shape):
        return novels.plan(PlannedModel(parameters=10**9, **shape)).vocab_size

    assert size(width=512) > size(width=2048) > size(width=16_384)
    assert size(width=2048, train_bytes=10**7) < size(width=2048)


@pytest.mark.slow
def test_a_large_vocabulary_gets_a_larger_sample_unless_one_is_given(novels, corpora, tmp_path):
    planned = plan_for_model(novels.setup, BILLION)
    assert planned.options.sample_bytes == planned.plan_for.needed_bytes > 64_000_000
    given = setup_for(corpora / "english/the-verdict.txt", tmp_path, sample_bytes="1MB")
    assert plan_for_model(given, BILLION).options.sample_bytes == 1_000_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus", "algorithm", "largest"),
    [("dna/ecoli-536.fna", "kmer", 4354), ("protein/uniprot-sample.fasta", "bpe", 1024)],
)
def test_sequences_do_not_get_the_answer_for_english(corpora, tmp_path, corpus, algorithm, largest):
    plan = measure_sizes(setup_for(corpora / corpus, tmp_path)).plan(BILLION)
    assert plan.vocab_size <= largest and (plan.algorithm == algorithm or algorithm == "bpe")


@pytest.mark.slow
def test_each_command_in_the_table_plans_the_size_and_the_text_beside_it(cli, write, tmp_path):
    lines = [f'"{sentence}",{index}' for index, sentence in enumerate(texts.sentences(1500))]
    corpus = write("my rows.csv", "\n".join(["body,id", *lines]))
    options = "--column", "body", "--reserved", 3, "--allow-special", "--steps", 2
    first = cli("run", corpus, "--out", tmp_path / "r", *options)
    printed = first.out.splitlines()
    assert printed[0].startswith("Use ") and len(printed) + len(first.err.splitlines()) <= 25
    table = [line.split(maxsplit=4) for line in printed if "--plan-for" in line]
    assert [row[0] for row in table] == ["10M", "125M", "1B", "7B"]

    _, size, *needed, command = table[1]
    result = cli(*shlex.split(command)[1:], "--steps", 2, "--json").json
    assert f"{result['plan_for']['vocab_size']:,}" == size
    assert result["chosen_tokenizer"] == f"bpe-{result['plan_for']['vocab_size']}"
    assert "for a model of 125M parameters" in result["search"]["answer"][0]
    (saved,) = result["tokenizers"]
    assert saved["vocab_size"] < result["plan_for"]["vocab_size"]
    assert f"About {' '.join(needed)} would do." in result["search"]["answer"][2]
    assert saved["special_tokens"][1:] == ["<|pad|>", *(f"<|reserved_{i}|>" for i in range(3))]
    assert (tmp_path / "r-125M/tokenizers" / result["chosen_tokenizer"]).is_dir()


def test_a_thin_corpus_still_gets_its_tokenizer_and_is_told_how_much_would_do(cli, rows, tmp_path):
    command = "run", rows, "--out", tmp_path, "--algorithm", "bpe", "--steps", 1
    outcome = cli(*command, "--plan-for", "1B", "--plan-text", "2TB")
    result = json.loads((tmp_path / "results.json").read_bytes())
    plan, printed = result["plan_for"], " ".join(outcome.out.split())
    assert plan["filled_vocab_size"] < plan["vocab_size"] and not result["larger_models"]
    assert plan["needed_bytes"] > result["corpus"]["train_bytes"]
    assert "1B parameters that trains on 2 TB" in printed and "would do" in printed
    assert "smaller vocabulary" not in outcome.err + printed
    assert "What other sizes cost" in (tmp_path / "report.html").read_text()
    assert "--plan-for" in cli(*command).error


@pytest.mark.slow
@pytest.mark.parametrize("choose_by", ["auto", "bigram"])
def test_given_sizes_are_the_only_ones_that_are_planned(rows, tmp_path, choose_by):
    options = {"vocab_size": [450, 700], "steps": 1, "choose_by": choose_by}
    result = subwordlab.run(rows, out=tmp_path, plan_for="1B", **options)
    assert [row.vocab_size for row in result.plan_for.sizes] == [450, 700]
    assert result.chosen_tokenizer.endswith("-700")


@pytest.mark.slow
def test_the_planned_size_is_trained_and_no_other_table_judges_sizes(corpora, tmp_path):
    options = {"plan_for": "10M", "steps": 1, "baselines": ["bytes"], "max_bytes": "300kB"}
    result = subwordlab.run(corpora / "chemistry/hiv.csv", out=tmp_path, **options)
    (saved,), (baseline,) = result.tokenizers, result.search.baselines
    assert saved.vocab_size == result.plan_for.vocab_size > 1024
    assert baseline.behind is None and "fewer tokens than bytes." in result.search.answer[1]
    assert "atom" not in {row.algorithm for row in result.search.candidates}
    (atom,) = (row for row in result.plan_for.sizes if row.algorithm == "atom")
    assert (atom.behind_range, atom.is_extrapolated) == (None, False)
    assert [location.model for location in result.locations] == [None]


@pytest.mark.slow
def test_many_special_tokens_leave_room_to_plan(corpora, tmp_path):
    setup = setup_for(corpora / "parallel/eng.txt", tmp_path, reserved=1000)
    assert measure_sizes(setup).plan(BILLION).vocab_size > 4096


def test_a_stored_run_has_no_ranges_and_still_shows_its_gaps():
    stored = Path(__file__).parents[2] / "released/format-1-searched/run/results.json"
    result = msgspec.json.decode(stored.read_bytes(), type=ChoiceResult)
    rivals = [row for row in result.search.candidates if row.tokenizer != result.chosen_tokenizer]
    shown = {row[0].text: row[3].text for row in candidates_table(result).rows}
    assert rivals and all(shown[row.tokenizer] == f"{row.behind:+.1%}" for row in rivals)
