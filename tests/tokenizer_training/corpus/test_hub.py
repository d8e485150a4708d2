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


def parquet(texts):
    file = io.BytesIO()
    pa.parquet.write_table(pa.table({"text": texts}), file, row_group_size=1000)
    return file.getvalue()


def read(hub, *arguments):
    return in_new_process("read", *arguments, **hub.environment)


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
    assert f"{hub.endpoint} cannot be reached" in read(hub, "hf:lab/rows").error
    hub.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in read(hub, "hf:lab/rows").error
