import os
import shutil
import subprocess
import sys

import platformdirs
import pytest

import subwordlab
from tests.support.texts import book
from tokenizer_training.corpus import storing
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.store.cache import cache_root, cached_entry, list_entries
from tokenizer_training.store.fingerprints import fingerprint

TEXT = book(300)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBWORDLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def put(name, size=10_000):
    def build(folder):
        (folder / name).write_bytes(bytes(size))

    return cached_entry("tokens", fingerprint(name), build)


def held():
    return {file.name for entry in list_entries() for file in entry.folder.glob("?")}


def test_the_cache_is_in_the_platforms_place_unless_a_variable_moves_it(cache, monkeypatch):
    assert cache_root() == cache
    monkeypatch.delenv("SUBWORDLAB_CACHE")
    assert cache_root() == platformdirs.user_cache_path("subwordlab")


def test_a_failed_entry_is_built_again():
    def fail(folder):
        (folder / "b").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_entry("tokens", fingerprint("a"), fail)
    assert put("a").folder == cached_entry("tokens", fingerprint("a"), fail).folder
    assert held() == {"a"}


@pytest.mark.parametrize("name", ["index.bin", "summary.json", "text.arrow", "manifest.json"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, path.stat().st_size // 4),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        os.remove,
    ],
    ids=["truncated", "zeroed", "deleted"],
)
def test_a_damaged_entry_is_rebuilt(cli, write, cache, name, damage):
    path = write("book.txt", TEXT)
    cli("read", path)
    damage(*cache.glob(f"corpora/*/{name}"))
    assert cli("read", path).documents == [TEXT]


def test_an_entry_that_was_only_copied_is_kept(cache):
    os.utime(put("a").folder / "a", (0, 0))
    assert (put("a", size=1).folder / "a").stat().st_size == 10_000


def test_a_file_that_changes_while_it_is_read(cli, write, monkeypatch):
    path, write_passages = write("log.txt", "old text"), storing.write_shard

    def edit_first(*arguments):
        path.write_text("the new text")
        return write_passages(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(storing, "write_shard", edit_first)
        outcome = cli("read", path)
    assert outcome.documents == ["the new text"] and "changed while it was read" in outcome.err
    assert cli("read", write("log.txt", "old text")).documents == ["old text"]


def test_the_least_recently_used_is_evicted_unless_it_is_in_use(monkeypatch):
    monkeypatch.setenv("SUBWORDLAB_CACHE_LIMIT", "35kB")
    in_use = put("a")
    for time, name in enumerate("abc"):
        os.utime(put(name).folder / "manifest.json", (time, time))
    put("b")
    put("d")
    assert held() == {"a", "b", "d"}
    del in_use
    large = put("e", size=50_000)
    assert held() == {"e"} and (large.folder / "e").exists()


@pytest.mark.slow
def test_clearing_spares_a_running_process_until_it_is_killed(cli, write, cache):
    code = (
        "import sys; from tokenizer_training.corpus.corpus import read_corpora\n"
        "(corpus,) = read_corpora([sys.argv[1]]); print(flush=True); input()\n"
        "print(sum(len(chunk.text) for chunk in corpus.chunks()), flush=True); input()"
    )
    command = [sys.executable, "-c", code, write("book.txt", TEXT)]
    put("a")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        cleared = cli("cache", "--clear", "--json").json
        process.stdin.write(b"\n"), process.stdin.flush()
        characters = int(process.stdout.readline())
        process.kill()
    assert characters == len(TEXT) < cleared["bytes"] == cleared["in_use_bytes"]
    assert 10_000 < cleared["freed_bytes"] < 11_000
    assert subwordlab.cache(clear=True).bytes == 0
    assert len([*cache.glob("processes/*/")]) == 1


@pytest.mark.slow
def test_cache_lists_its_sections_and_never_clears_a_file_of_the_users(cli, write, cache):
    mine = write("cache/corpora/novels/mine.txt", TEXT)
    read_corpora([mine])
    assert "Corpora, as passages" in cli("cache").out
    assert "Freed" in cli("cache", "--clear").out
    assert mine.exists() and cli("cache", "--json").json["bytes"] == 0


def test_the_cache_may_be_deleted_between_two_calls(cache):
    put("a")
    shutil.rmtree(cache)
    put("b")
    assert held() == {"b"}


def test_a_bad_limit_is_named(cli, monkeypatch):
    monkeypatch.setenv("SUBWORDLAB_CACHE_LIMIT", "lots")
    assert "SUBWORDLAB_CACHE_LIMIT must be a size" in cli("cache").error
