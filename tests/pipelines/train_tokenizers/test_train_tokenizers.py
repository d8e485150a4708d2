import json
import signal
import subprocess
import sys
import time

import pytest

import subwordlab
from tests.support.commands import MAIN, needs_unix_signals, pool_workers, restore_sigint
from tests.support.texts import DOMAINS, letters
from tokenizer_training.held_out.contamination import ContaminationIndex


@pytest.fixture
def train(cli, rows, tmp_path):
    return lambda *options: cli("train-tokenizers", rows, "--out", tmp_path / "out", *options)


def test_folders_are_named_after_the_options(train, tmp_path):
    options = (
        "--vocab-size 300,auto --algorithm bpe,word --style lossless --profile code --digits single"
    )
    result = train(*options.split(), "--json").json
    expected = [
        "bpe-300-lossless-code-digits-single",
        "bpe-1024-lossless-code-digits-single",
        "word-code-digits-single",
    ]
    assert [row["tokenizer"] for row in result["tokenizers"]] == expected
    assert all((tmp_path / "out" / name / "tokenizer.json").exists() for name in expected)


@pytest.mark.parametrize(
    ("algorithm", "min_size"), [("bpe", 258), ("wordpiece", 424), ("unigram", 258)]
)
def test_too_small_a_size_is_refused_with_a_minimum_that_works(
    train, tmp_path, algorithm, min_size
):
    assert (
        f"minimum is {min_size}"
        in train("--algorithm", algorithm, "--vocab-size", min_size - 1).error
    )
    assert not (tmp_path / "out").exists()
    (row,) = train("--algorithm", algorithm, "--vocab-size", min_size, "--json").json["tokenizers"]
    assert row["vocab_size"] == min_size


def test_the_minimum_that_is_named_suits_every_algorithm(train):
    assert "minimum is 424" in train("--vocab-size", 100).error


def test_auto_leaves_room_for_a_large_classic_alphabet(tmp_path):
    text = letters([chr(0x4E00 + n) for n in range(1500)], 8000)
    result = subwordlab.train_tokenizers([text], out=tmp_path, style="classic")
    assert {row.requested_vocab_size for row in result.tokenizers} == {4096}


def test_a_pattern_that_backtracks_without_end(train, cli, tmp_path):
    assert train("--algorithm", "bpe", "--split-pattern", "(x+)+y").status == 0
    assert "backtracks" in cli("show", "x" * 50 + " y", "-t", tmp_path / "out").error


def test_each_pattern_gets_a_folder_of_its_own(train, tmp_path):
    def train_with(pattern):
        options = "--algorithm", "bpe", "--vocab-size", 300, "--split-pattern", pattern, "--json"
        return train(*options).json["tokenizers"][0]["tokenizer"]

    names = [train_with(pattern) for pattern in (r"\s+", r"\w+", r"\s+")]
    assert names[0] == names[2] != names[1]
    assert {path.parent.name for path in tmp_path.glob("out/*/tokenizer.json")} == {*names}
    # Release 1 named the folder of any pattern in this way.
    (tmp_path / "out" / names[0]).rename(tmp_path / "out/bpe-300-pattern")
    train_with(r"\s+")
    assert train_with(r"\w+") == names[1]
    assert not (tmp_path / "out" / names[0]).exists()


def test_a_size_out_of_reach_is_reported(train):
    outcome = train("--vocab-size", 50_000, "--json")
    for row in outcome.json["tokenizers"]:
        assert row["requested_vocab_size"] == 50_000 > row["vocab_size"]
        assert f"{row['tokenizer']} has only {row['vocab_size']:,} tokens" in outcome.err


def test_a_custom_special_token_counts_toward_the_size_and_is_text_unless_allowed(train, tmp_path):
    result = train("--vocab-size", 500, "--special-token", "<|user|>", "--json").json
    assert {row["vocab_size"] for row in result["tokenizers"]} == {500}
    for allowed in (False, True):
        for row in subwordlab.show(
            "<|user|>", tokenizers=tmp_path / "out", allow_special=allowed
        ).results:
            assert (row.ids == [499], row.round_trip) == (allowed, True)


def test_a_large_corpus_is_sampled_by_seed(cli, rows, tmp_path):
    def sample(name, seed):
        options = [
            "--algorithm",
            "bpe",
            "--vocab-size",
            300,
            "--sample-bytes",
            "20kB",
            "--seed",
            seed,
            "--json",
        ]
        outcome = cli("train-tokenizers", rows, "--out", tmp_path / name, *options)
        assert "--sample-bytes raises" in outcome.err
        assert 19_000 < outcome.json["tokenizers"][0]["trained_bytes"] <= 20_000
        return ContaminationIndex.load(tmp_path / name / "bpe-300").trained.passages.tolist()

    assert sample("a", 1) == sample("b", 1) != sample("c", 2)


def test_finished_work_is_kept_and_other_settings_are_refused_by_name(train, tmp_path):
    options = "--algorithm", "bpe", "--vocab-size", 300
    train(*options)
    file = tmp_path / "out/bpe-300/tokenizer.json"
    before = file.read_bytes()
    assert "Already trained" in train(*options).err
    assert "--holdout (0.1 there, 0.5 now)" in train(*options, "--holdout", 0.5).error
    assert file.read_bytes() == before
    assert train(*options, "--holdout", 0.5, "--overwrite").status == 0
    assert json.loads(file.with_name("provenance.json").read_bytes())["settings"]["holdout"] == 0.5


@pytest.mark.parametrize(
    "options",
    [
        "--algorithm bep",
        "--vocab-size 1.5",
        "--style modern",
        "--profile klingon",
        "--digits fours",
        "--split-pattern (",
        "--standardize",
        "--special-token é",
        "--special-token <é>",
        "--special-token ka",
        "--special-token [Na+] --profile smiles",
        "--special-token <\udcff>",
        "--pad-token ka",
        "--pad-token <é>",
        "--chat-template llama",
        "--algorithm kmer",
        "--algorithm atom",
        "--vocab-size 1,024",
        "--vocab-size 300 --algorithm word",
        "--holdout 1",
        "--seed -1",
    ],
)
def test_faulty_option_is_named(train, options):
    assert options.split()[0] in train(*options.split()).error


@needs_unix_signals
@pytest.mark.slow
def test_ctrl_c_stops_the_trainers_and_leaves_no_folder(write, tmp_path):
    genome = write("genome.txt", letters("ACGT", 2_000_000))
    command = [sys.executable, "-c", MAIN, "train-tokenizers", genome, "--out", tmp_path / "out"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    ) as process:
        trainers = []
        while len(trainers) < 2 or min(worker.cpu_times().user for worker in trainers) < 0.3:
            assert process.poll() is None
            time.sleep(0.05)
            trainers = pool_workers(process.pid)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in stderr) == (130, False)
    assert not any(trainer.is_running() for trainer in trainers)
    assert not (tmp_path / "out").exists()


def test_two_sizes_that_give_the_same_kmers_are_pointed_out(tmp_path):
    events, options = [], subwordlab.TokenizerOptions(algorithm="kmer", vocab_size=[400, 500, 600])
    subwordlab.train_tokenizers(
        DOMAINS["dna"](), out=tmp_path, options=options, progress=events.append
    )
    notes = [event.text for event in events if "no larger" in getattr(event, "text", "")]
    assert notes == ["kmer-500 is no larger than kmer-400, so one of them will do."]
