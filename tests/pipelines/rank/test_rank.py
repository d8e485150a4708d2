import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import subwordlab
from pipelines.rank.trials import Trial
from pipelines.training.plan import Plan
from tests.support.commands import MAIN, needs_unix_signals, pool_workers
from tests.support.texts import sentences

QUICK = "--size", "nano", "--context", 32, "--batch-size", 8, "--processes", 1


@pytest.fixture(scope="module")
def bpe(small_run):
    return small_run / "tokenizers/bpe-600"


@pytest.fixture
def rank(cli, rows, tmp_path):
    def rank(*tokenizers, steps=3, seeds=1, flags=("--json",), corpus=rows):
        tokenizer_flags = [part for tokenizer in tokenizers for part in ("-t", tokenizer)]
        budget = "--steps", steps, "--seeds", seeds
        return cli(
            "rank", corpus, *tokenizer_flags, "--out", tmp_path / "out", *QUICK, *budget, *flags
        )

    return rank


@pytest.fixture(scope="module")
def ranked(rows, bpe, tmp_path_factory):
    out = tmp_path_factory.mktemp("ranked")
    result = subwordlab.rank(
        rows,
        tokenizers={"bytes": "bytes", "bpe": bpe, "again": bpe},
        out=out,
        options=subwordlab.RankOptions(steps=40, processes=1),
        model=subwordlab.ModelOptions(size="nano", context=32, batch_size=8),
    )
    return out, result


def test_a_tokenizer_ties_with_itself_and_beats_bytes(ranked):
    first, second, last = ranked[1].results
    assert ([first.place, second.place, last.place], last.tokenizer) == ([1, 1, 3], "bytes")
    assert {run.seed for row in (first, second) for run in row.runs} == {*range(6)}
    assert first.bits_per_byte == pytest.approx(sum(run.bits_per_byte for run in first.runs) / 3)
    assert first.interval.low < first.bits_per_byte < first.interval.high
    assert "3 seeds" in first.interval.method
    assert ranked[1].winner is None


def test_a_ranking_without_a_winner_still_recommends_one(ranked):
    result = ranked[1]
    assert (result.winner, result.recommended) == (None, result.results[0].tokenizer)
    assert f"cannot be told apart from {result.results[1].tokenizer}." in result.recommendation
    assert re.search(r"a smaller vocabulary: bytes is [\d.]+% behind", result.recommendation)


def test_flops_are_equal_with_the_output_layer_counted(ranked):
    bpe, _, byte_level = ranked[1].results
    assert (bpe.steps, byte_level.parameters) == (40, bpe.parameters - 2 * (600 - 257) * 64)
    assert byte_level.steps == round(40 * (51_200 + 600 * 64) / (51_200 + 257 * 64))
    assert byte_level.flops == pytest.approx(bpe.flops, rel=0.01)
    assert byte_level.context_bytes == pytest.approx(32, rel=0.03)
    assert byte_level.epochs == pytest.approx(
        byte_level.trained_bytes / ranked[1].corpus.train_bytes, rel=0.001
    )


@pytest.mark.slow
def test_budget_bytes_gives_equal_text(rank, bpe):
    first, second = rank(bpe, "bytes", steps=10, flags=("--budget", "bytes", "--json")).json[
        "results"
    ]
    assert first["trained_bytes"] == pytest.approx(second["trained_bytes"], rel=0.05)
    assert max(first["steps"], second["steps"]) > 25


def test_bits_per_byte_is_what_pretrain_and_score_give(cli, rank, rows, bpe, tmp_path):
    result = rank(bpe, steps=12).json
    plan = {name: value for name, value in result["plan"].items() if name != "steps"}
    subwordlab.pretrain(rows, tokenizer=bpe, out=tmp_path / "m", steps=12, **plan)
    (score,) = subwordlab.score(tmp_path / "m", rows, split="validation", count_eos=True).results
    assert result["scored_bytes"] == score.bytes
    assert result["results"][0]["bits_per_byte"] == pytest.approx(score.bits_per_byte, rel=1e-5)


def test_a_model_behind_its_bigram_makes_the_ranking_preliminary(ranked):
    result = ranked[1]
    assert result.results[0].bits_per_byte > result.results[0].bigram_bits_per_byte
    assert result.is_screen
    assert "This ranking is preliminary" in result.verdict


def test_the_terminal_and_the_files(cli, ranked, rows, bpe, tmp_path):
    out = shutil.copytree(ranked[0], tmp_path / "out")
    tokenizer_flags = "-t", "bytes", "-t", f"bpe={bpe}", "-t", f"again={bpe}"
    reports = "--report", tmp_path / "a.csv", "--report", tmp_path / "a.md"
    for _ in range(2):
        outcome = cli("rank", rows, *tokenizer_flags, "--out", out, *QUICK, "--steps", 40, *reports)
        assert "Already trained: 9 of the 9 models" in outcome.err
    *lines, page, table, text = outcome.out.splitlines()
    assert [page, table, text] == [str(out / "report.html"), *map(str, reports[1::2])]
    assert max(map(len, lines)) <= 80
    assert " ".join(outcome.out.split()).startswith(ranked[1].recommendation)
    bold = re.findall('class="best"><td.*?<bdi>(.*?)<', (out / "report.html").read_text())
    assert bold == [ranked[1].recommended]
    assert all(word in outcome.out for word in ("Text", "Tokens", "Epochs", "FLOPs", "Context"))
    assert (out / "results.json").read_bytes() == (ranked[0] / "results.json").read_bytes()
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 4
    assert "| bytes |" in (tmp_path / "a.md").read_text()
    assert str(rows.parent.parent) not in "".join(path.read_text() for path in out.rglob("*.json"))


@pytest.mark.slow
def test_an_earlier_budget_in_the_folder_is_a_second_opinion(rank, bpe):
    assert "--steps 8," in rank(bpe, "bytes", steps=2, seeds=2).json["verdict"]
    rank(bpe, "bytes", steps=1)  # One seed is no opinion.
    later = rank(bpe, "bytes", steps=8).json
    (earlier,) = later["other_budgets"]
    assert earlier["flops"] == pytest.approx(later["results"][0]["flops"] / 4, rel=0.1)
    assert rank("bytes").json["other_budgets"] == []
    assert rank(bpe, "bytes", flags=("--dropout", 0.5, "--json")).json["other_budgets"] == []


@pytest.mark.slow
def test_another_seed_shares_no_model(rank):
    runs = rank("bytes", seeds=2, flags=("--seed", 1, "--json")).json["results"][0]["runs"]
    assert [run["seed"] for run in runs] == [1000, 1001]


def test_lossy_and_oversized_tokenizers_are_excluded(cli, rank, rows, gpt2, tmp_path):
    cli("train-tokenizers", rows, "--out", tmp_path / "t", "--algorithm", "word")
    result = rank(tmp_path / "t", gpt2, "spacy:en", "bytes").json
    assert [row["tokenizer"] for row in result["results"]] == ["bytes"]
    reasons = {row["tokenizer"]: row["reason"] for row in result["excluded"]}
    assert "Lossy" in reasons["word"]
    assert "Too large for the budget" in reasons[gpt2]
    assert "compare only" in reasons["spacy:en"]
    assert "No tokenizer can be ranked" in rank(tmp_path / "t").error


def test_a_tokenizer_that_does_not_fit_in_memory_is_excluded(rank, bpe, monkeypatch):
    monkeypatch.setattr(Plan, "peak_memory_bytes", lambda _, size, __: 10**15 if size > 300 else 0)
    assert "of memory" in rank(bpe, "bytes").json["excluded"][0]["reason"]


def test_text_that_a_tokenizer_has_seen_is_not_scored(cli, rank, rows, tmp_path):
    no_holdout = "--algorithm", "bpe", "--vocab-size", 300, "--holdout", 0
    cli("train-tokenizers", rows, "--out", tmp_path / "t", *no_holdout)
    assert "went into training bpe-300" in rank(tmp_path / "t").error
    assert "--holdout" in rank("bytes", flags=("--holdout", 0)).error
    assert not (tmp_path / "out").exists()
    result = rank("bytes", flags=("--split", "test", "--json")).json
    assert (result["split"], result["scored_bytes"]) == ("test", result["corpus"]["test_bytes"])


@pytest.mark.slow
def test_another_corpus_does_not_replace_a_ranking_without_overwrite(rank, write):
    rank("bytes")
    other = write("other.csv", "text\n" + "\n".join(sentences(200, seed=8)))
    assert "the corpus" in rank("bytes", corpus=other).error
    assert rank("bytes", corpus=other, flags=("--overwrite",)).status == 0


@pytest.mark.slow
def test_finished_models_survive_an_interruption(rank, monkeypatch):
    run_trial, started_seeds = Trial.__call__, []

    def interrupted(trial, progress):
        started_seeds.append(trial.seed)
        if len(started_seeds) == 3:
            raise KeyboardInterrupt
        return run_trial(trial, progress)

    monkeypatch.setattr(Trial, "__call__", interrupted)
    assert rank("bytes", seeds=3).status == 130
    assert len(rank("bytes", seeds=3).json["results"][0]["runs"]) == 3
    assert started_seeds == [0, 1, 2, 2]


def test_divergence_is_an_error_with_advice(rank):
    flags = "--muon-learning-rate", 1e6, "--adamw-learning-rate", 1e6
    assert "Lower the learning rates" in rank("bytes", flags=flags).error


@pytest.mark.slow
@needs_unix_signals
def test_workers_give_the_same_scores_and_end_with_a_killed_parent(rank, rows, tmp_path):
    expected = rank("bytes", steps=60, seeds=3).json["results"][0]["bits_per_byte"]
    out, options = tmp_path / "parallel", [*QUICK[:-1], 2, "--steps", 60, "--json"]
    command = [sys.executable, "-c", MAIN, "rank", rows, "-t", "bytes", "--out", out, *options]
    with subprocess.Popen(map(str, command), stderr=subprocess.DEVNULL) as process:
        while not [*out.glob(".work/scores-*")]:
            assert process.poll() is None
            time.sleep(0.02)
        workers = pool_workers(process.pid)
        os.kill(process.pid, signal.SIGKILL)
    assert len(workers) == 2
    deadline = time.monotonic() + 60
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    shutil.rmtree(tmp_path / "out")
    out.rename(tmp_path / "out")
    outcome = rank("bytes", steps=60, seeds=3)
    assert "Already trained" in outcome.err
    assert json.loads(outcome.out)["results"][0]["bits_per_byte"] == pytest.approx(expected, 1e-4)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    "option", ["--seeds=0", "--budget=time", "--minutes=1", "--processes=0", "--split=train"]
)
def test_an_option_out_of_range_is_named(cli, rows, tmp_path, option):
    outcome = cli("rank", rows, "-t", "bytes", "--out", tmp_path, "--steps", 1, option)
    assert option.partition("=")[0] in outcome.error
