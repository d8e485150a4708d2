import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.support.commands import MAIN, needs_unix_signals, pool_workers, python, restore_sigint
from tests.support.texts import letters
from tokenizer_training.errors import UserError
from tokenizer_training.processes import process_pool
from tokenizer_training.progress import Note

# Tasks must pickle, and a worker cannot import this file.
SOURCE = """
import os, pathlib, time
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note

def identify(progress):
    print("A library's chatter", flush=True)
    progress(Note("begun"))
    folder = pathlib.Path(__file__).parent
    (folder / os.environ["PLACE"]).touch()
    while not (folder / "a").exists() or not (folder / "b").exists():  # Both workers take part.
        time.sleep(0.01)
    return os.environ["PLACE"], os.getpid()

def refuse(progress):
    raise UserError("Fix it.")

def crash(progress):
    return 1 / 0

def die(progress):
    os._exit(1)
"""


@pytest.fixture
def many_words(write):
    """Return a corpus with enough distinct words to be trained on in a worker process."""
    return write("words.txt", letters("abcdefgh ", 60_000))


@needs_unix_signals
def test_results_progress_and_faults_come_back(write, monkeypatch, capfd):
    monkeypatch.syspath_prepend(write("pool_tasks.py", SOURCE).parent)
    import pool_tasks as tasks

    with process_pool([{"PLACE": "a"}, {"PLACE": "b"}], "Try less.") as pool:
        events = list(pool.stream([tasks.identify] * 3))
        notes = [event for event in events if isinstance(event[1], Note)]
        results = dict(event for event in events if event not in notes)
        assert ({results[0][0], results[1][0]}, len(results)) == ({"a", "b"}, 3)
        assert sorted(notes) == [(index, Note("begun")) for index in range(3)]
        with pytest.raises(UserError, match="Fix it"):
            list(pool.run([tasks.refuse]))
        with pytest.raises(ZeroDivisionError) as raised:
            list(pool.run([tasks.crash]))
        assert "in crash" in str(raised.value.__cause__)
        with pytest.raises(UserError, match=r"has stopped.*Try less"):
            list(pool.run([tasks.die]))
    for _, process in results.values():
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)
    assert capfd.readouterr().out == ""


def test_workers_import_no_file_of_the_users_in_place_of_pythons(many_words, write, tmp_path):
    for name in ("tokenize", "random", "signal"):
        write(f"{name}.py", "raise SystemExit('the wrong module')")
    start = "import sys; sys.path.remove('')\n"  # The installed command has no such entry.
    options = "--out", "out", "--algorithm", "bpe"
    outcome = python(start + MAIN, "train-tokenizers", many_words, *options, cwd=tmp_path)
    assert (outcome.status, "wrong module" in outcome.err) == (0, False)


@pytest.mark.slow
def test_a_worker_that_grows_keeps_its_place(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "-1e12")  # Any worker counts as grown.

    def identify(progress):
        time.sleep(1.1)  # loky looks at a worker's memory once a second.
        return os.getpid()

    with process_pool([{}], "") as pool, ThreadPoolExecutor(1) as thread:
        results = thread.submit(dict, pool.run([identify] * 3))
        if not wait([results], 120).done:
            pool.executor.shutdown(kill_workers=True)
    assert len({*results.result().values()}) == 1
    assert os.environ["LOKY_MAX_MEMORY_LEAK_SIZE"] == "-1e12"


def test_a_worker_of_the_users_own_pool_can_train(many_words, tmp_path):
    code = """
import functools, multiprocessing, sys, subwordlab
options = subwordlab.TokenizerOptions(algorithm="bpe")
train = functools.partial(subwordlab.train_tokenizers, out=sys.argv[2], options=options)
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(train, [sys.argv[1]]).tokenizers[0].algorithm)
"""
    assert python(code, many_words, tmp_path / "out").out == "bpe\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@needs_unix_signals
def test_a_signal_while_workers_start_prints_nothing_of_theirs(write, tmp_path, number):
    genome = write("genome.txt", letters("ACGT", 500_000))
    command = [sys.executable, "-c", MAIN, "train-tokenizers", genome, "--out", tmp_path / "out"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_sigint,
        start_new_session=True,
    ) as process:
        while len(pool_workers(process.pid)) < 2:
            assert process.poll() is None
            time.sleep(0.005)
        os.killpg(process.pid, number)  # As a terminal does, to every process of the group.
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert "Traceback" not in errors and "Warning" not in errors


def test_a_worker_behind_a_launcher_lives_as_long_as_the_real_parent():
    """In a virtual environment on Windows, a launcher stands between the two."""
    watch = "from tokenizer_training.processes import _exit_with_parent as watch; print(flush=True)"
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        command = [sys.executable, "-c", f"{watch}; watch({parent.pid})"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
            worker.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                worker.wait(0.7)
            parent.kill()
            assert worker.wait(60) == 1
