"""This benchmark sets `encode` beside `datasets.map`, on 100 MB and on 1 GB of JSON Lines."""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder

TOKENIZER, DOCUMENT_CHARACTERS = "openai-community/gpt2", 5000
STOCK = """
import sys, datasets, transformers
corpus, cache, name, processes = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
def encode(batch):
    rows = tokenizer(batch["text"], return_attention_mask=False, verbose=False).input_ids
    return {"input_ids": [row + [tokenizer.eos_token_id] for row in rows]}
text = datasets.load_dataset("json", data_files=corpus, cache_dir=cache)
text.map(encode, batched=True, remove_columns="text", num_proc=int(processes))
"""


def save_corpus(folder: Path, size: int, path: Path) -> None:
    """Cut the folder's text into documents, again and again at other places, until it is enough."""
    text = "".join(file.read_text("utf-8", "replace") for file in sorted(folder.iterdir()))
    with path.open("w", encoding="utf-8") as file:
        for length in count(DOCUMENT_CHARACTERS):
            for start in range(0, len(text), length):
                file.write(json.dumps({"text": (document := text[start : start + length])}) + "\n")
                if (size := size - len(document.encode())) <= 0:
                    return


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="plain text files")
    arguments = parser.parse_args()

    def rows(scratch: Path) -> Iterator[list[str]]:
        corpus, cache, out = scratch / "corpus.jsonl", scratch / "cache", scratch / "ids"
        ours = *SUBWORDLAB, "encode", corpus, "-t", TOKENIZER, "--out", out
        stock = sys.executable, "-c", STOCK, corpus, cache, TOKENIZER, os.cpu_count()
        for megabytes, commands in ((100, {}), (1000, {"`datasets.map`": stock})):
            save_corpus(arguments.folder, megabytes * 10**6, corpus)
            for name, command in ({"`encode`": ours} | commands).items():
                usage = measure(*command)
                yield [name, f"{megabytes:,}", f"{usage.seconds:.0f}", f"{usage.megabytes:.0f}"]
                for folder in (cache, out):
                    shutil.rmtree(folder, ignore_errors=True)

    with scratch_folder() as scratch:
        print_table(["Tool", "Text, MB", "Seconds", "Memory, MB"], rows(scratch))


if __name__ == "__main__":
    main()
