"""Through the real `datasets` client, in new processes, since it reads its settings on import."""

import io
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support.commands import in_new_process
from tests.support.texts import letters

CARD = b"""---
configs:
- {config_name: plain, data_files: [{split: train, path: a.csv}, {split: test, path: b.csv}]}
- {config_name: other, data_files: [{split: train, path: b.csv}]}
---
"""


def card(configs):
    configs = [{"config_name": name, **settings} for name, settings in configs.items()]
    return f"---\n{json.dumps({'configs': configs})}\n---\n".encode()


def parquet(texts):
    file = io.BytesIO()
    pa.parquet.write_table(pa.table({"text": texts}), file, row_group_size=1000)
    return file.getvalue()


def read(hub, *arguments):
    return in_new_process("read", *arguments, **hub.environment)


@pytest.mark.slow
def test_configs_and_splits_and_values_that_stay_text(hub):
    hub.repositories["lab/rows"] = {
        "README.md": CARD,
        "a.csv": b"text\nNA\n007\n",
        "b.csv": b"text\nlast\n",
    }
    assert read(hub, "hf:lab/rows:plain").documents == ["NA", "007"]
    assert read(hub, "hf:lab/rows:plain:test").documents == ["last"]
    assert "train, test" in read(hub, "hf:lab/rows:plain:dev").error
    assert "CONFIG" in read(hub, "hf:lab/rows").error


@pytest.mark.slow
def test_stored_copy_follows_the_commit(hub):
    hub.repositories["lab/rows"] = {"data/train.parquet": parquet(["one"])}
    assert read(hub, "hf:lab/rows").documents == ["one"]
    hub.bytes_served = 0
    assert read(hub, "hf:lab/rows").documents == ["one"]
    assert hub.bytes_served == 0
    hub.repositories["lab/rows"] = {"data/train.parquet": parquet(["two"])}
    assert read(hub, "hf:lab/rows").documents == ["two"]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_max_bytes_streams_only_the_start(hub, suffix):
    texts = [letters("abcdefghij ", 100, seed) for seed in range(5000)]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    shard = parquet(texts) if suffix == "parquet" else lines
    hub.repositories["lab/large"] = {f"train-{i}.{suffix}": shard for i in range(10)}
    assert read(hub, "hf:lab/large", "--max-bytes", "500").documents == texts[:5]
    assert hub.bytes_served < 3 * len(shard)


def test_missing_data_set(hub):
    assert "no such data set" in read(hub, "hf:lab/absent").error


def test_unreachable_hub(hub):
    hub.shutdown()
    hub.server_close()
    assert f"{hub.endpoint} cannot be reached" in read(hub, "hf:lab/never-read").error
    hub.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in read(hub, "hf:lab/never-read").error


@pytest.mark.slow
def test_a_stored_data_set_is_read_offline_with_any_options(hub):
    hub.repositories["lab/stored"] = {"train.csv": b"text,label\n007,a\n"}
    assert read(hub, "hf:lab/stored").documents == ["007"]
    hub.shutdown()
    hub.server_close()
    unreachable = read(hub, "hf:lab/stored")
    assert unreachable.documents == ["007"] and "the stored copy is used" in unreachable.err
    hub.environment["HF_HUB_OFFLINE"] = "1"
    assert read(hub, "hf:lab/stored", "--column", "label").documents == ["a"]


def test_a_data_set_that_needs_a_script(hub):
    hub.repositories["lab/scripted"] = {"scripted.py": b"raise SystemExit('it was run')"}
    assert "needs a loading script" in read(hub, "hf:lab/scripted").error


def test_the_builder_settings_of_the_card(hub):
    configs = {
        "names": {"data_files": "a.csv", "sep": "~", "names": ["text", "n"], "quoting": 3},
        "skip": {"data_files": "b.csv", "skiprows": 1, "encoding": "cp850"},
    }
    hub.repositories["lab/csv"] = {
        "README.md": card(configs),
        "a.csv": b'"NA, he said~1\n007~2\n',
        "b.csv": "text\ntext\nGrüße\n".encode("cp850"),
    }
    hub.repositories["lab/json"] = {
        "README.md": card({"default": {"data_files": "a.json", "field": "data"}}),
        "a.json": json.dumps({"text": "About it", "data": [{"text": "one"}]}).encode(),
    }
    hub.repositories["lab/text"] = {
        "README.md": card({"default": {"data_files": "a.txt", "sample_by": "paragraph"}}),
        "a.txt": b"a\nb\n\nc",
    }
    outcome = read(hub, "hf:lab/csv:names", "hf:lab/csv:skip", "hf:lab/json", "hf:lab/text")
    assert outcome.documents == ['"NA, he said', "007", "Grüße", "one", "a\nb", "c"]
