"""These start a Dask scheduler and its workers on loopback, as the manual does."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

import subwordlab as lab
from pipelines.training import token_stream
from tests.support import bases
from tests.support.texts import sentences
from tokenizer_training.corpus import sources
from tokenizer_training.store import cluster as clusters
from tokenizer_training.training import counting

pytestmark = pytest.mark.slow


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def cluster(tmp_path):
    """Yield the address and the two workers, which have another folder and cache than ours."""
    from distributed import Client

    address, elsewhere = free_address(), tmp_path / "elsewhere"
    elsewhere.mkdir()
    environment = os.environ | {"SUBWORDLAB_CACHE": str(elsewhere / "cache")}
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *local]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(command, cwd=elsewhere, env=environment, **quiet)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", address.rpartition(":")[2])
        workers = [start("worker", address, "--nthreads", "2", "--no-nanny") for _ in range(2)]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, workers


@pytest.fixture
def corpus(write, tmp_path, monkeypatch):
    """Return a relative path to a corpus that has many shards at each stage."""
    for number in range(12):
        write(f"corpus/{number}.txt", "\n".join(sentences(1000, number)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sources, "_SHARD_BYTES", 1)
    monkeypatch.setattr(token_stream, "_SHARD_BYTES", 15_000)
    monkeypatch.setattr(counting, "_THREADED_SHARD_BYTES", 100_000)
    return "corpus"


def test_losing_a_worker_changes_no_byte(cluster, corpus, tmp_path, monkeypatch):
    (address, workers), run, finished = cluster, clusters.Cluster.run, []

    def kill_one_midway(self, tasks):
        for result in run(self, tasks):
            finished.append(tasks[0].args[0])
            if finished.count("token-shards") == 5:
                workers[0].kill()
            yield result

    monkeypatch.setattr(clusters.Cluster, "run", kill_one_midway)
    settings = {"tokenizer": bases.byte_level(), "to": "megatron"}
    lab.encode(corpus, out="shared", cluster=address, **settings)
    lab.train_tokenizers(corpus, out="shared-t", algorithm="bpe", vocab_size=400, cluster=address)
    assert workers[0].wait(5) and {*finished} == {"corpora", "token-shards", "words"}
    assert finished.count("token-shards") > 20 and not (tmp_path / "elsewhere/cache").exists()
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "other"))
    lab.encode(corpus, out="alone", **settings)
    lab.train_tokenizers(corpus, out="alone-t", algorithm="bpe", vocab_size=400)
    assert bases.contents(tmp_path / "shared") == bases.contents(tmp_path / "alone")
    files = (tmp_path / name / "bpe-400/tokenizer.json" for name in ("shared-t", "alone-t"))
    assert len({file.read_bytes() for file in files}) == 1


def test_a_bad_file_and_a_cache_that_is_not_shared_are_named(
    cluster, corpus, write, tmp_path, monkeypatch
):
    settings = {"tokenizer": "bytes", "out": "ids", "cluster": cluster[0]}
    bad = write("corpus/bad.jsonl", '{"text": "a"}\n{broken\n')
    with pytest.raises(lab.UserError, match=r"bad\.jsonl"):
        lab.encode(corpus, **settings)
    bad.unlink()
    monkeypatch.setattr(clusters, "cache_root", lambda: tmp_path / "theirs")
    with pytest.raises(lab.UserError, match="its cache is another one"):
        lab.encode(corpus, **settings)
    assert not (tmp_path / "ids").exists()


def test_losing_every_worker_is_reported(cluster, corpus):
    def follow(event):
        if isinstance(event, lab.Step) and event.task == "Encoding" and event.done:
            for worker in cluster[1]:
                worker.kill()
        if "has no worker" in getattr(event, "text", ""):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lab.encode(corpus, tokenizer="bytes", out="ids", cluster=cluster[0], progress=follow)


def test_an_address_without_a_scheduler(cli, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECTING_SECONDS", 0.5)
    with socket.socket() as reserved:  # It is ours, and does not listen.
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        error = cli("encode", rows, "-t", "bytes", "--out", tmp_path, "--cluster", address).error
    assert "No Dask scheduler answers" in error
