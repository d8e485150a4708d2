"""Time encoding against `tokenizers`, and `compare` and the n-grams against an earlier commit."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import subwordlab
from benchmarks.measuring import (
    SUBWORDLAB,
    Usage,
    check_out,
    measure,
    median_seconds,
    median_usage,
    print_table,
    scratch_folder,
)
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.loading.arguments import load_hf_tokenizer

# This is the search's own n-gram step, on the sizes and algorithms that it tries first.
NGRAM_STEP = """
import sys, tempfile, time
from pathlib import Path
from types import SimpleNamespace
from pipelines.choosing.search import NgramPredictor
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.loading.arguments import load_hf_tokenizer
from tokenizer_training.progress import silent
splits = read_splits([sys.argv[1]], None, None, silent)
files = sorted(Path(sys.argv[2]).glob("*/tokenizer.json"))
tokenizers = {file.parent.name: load_hf_tokenizer(file.parent) for file in files}
with tempfile.TemporaryDirectory() as work:
    target, held_out = SimpleNamespace(epochs=lambda *_: 1), [splits.validation, splits.test]
    started = time.perf_counter()
    NgramPredictor(target, splits.train, held_out, 0, Path(work)).predict(tokenizers, silent)
    print(time.perf_counter() - started)
"""
Tokenizers = Annotated[list[str], Parameter(name="-t")]
app = App(help=__doc__)


@app.command
def encode(corpus: Path, *, tokenizers: Tokenizers) -> None:
    """Print the time to encode the corpus. Ours includes loading gigatoken."""

    def rows() -> list[list[object]]:
        batches = list(read_corpora([corpus])[0].batches(1_500_000))

        def seconds(name: str, is_stock: bool) -> float:
            tokenizer, started = load_hf_tokenizer(name), time.perf_counter()
            for chunks in batches:
                if is_stock:
                    texts = [chunk.text for chunk in chunks]
                    tokenizer.backend.encode_batch_fast(texts, add_special_tokens=False)
                else:
                    tokenizer.chunk_ids(chunks)
            return time.perf_counter() - started

        table = []
        for name in tokenizers:
            timers = {"stock": partial(seconds, name, True), "ours": partial(seconds, name, False)}
            stock, ours = median_seconds(timers, rounds=3).values()
            tokenizer = load_hf_tokenizer(name)
            differing = sum(
                ids.tolist() != expected
                for chunks in batches
                for ids, expected in zip(
                    tokenizer.chunk_ids(chunks),
                    tokenizer.encode([chunk.text for chunk in chunks]),
                    strict=True,
                )
            )
            table.append([name, f"{stock:.1f}", f"{ours:.2f}", f"{stock / ours:.1f}", differing])
        return table

    with scratch_folder():
        headers = ["Tokenizer", "`encode_batch_fast`, s", "Ours, s", "Speed-up", "Differing chunks"]
        print_table(headers, rows())


@app.command
def compare(corpus: Path, *, tokenizers: Tokenizers, baseline: str) -> None:
    """Print the time of `compare` on 100 MB of the corpus, at a baseline commit and now."""
    with scratch_folder() as folder:
        (sample,) = read_corpora([corpus], ReadOptions(max_bytes="100MB"))
        with (text_file := folder / "text.txt").open("w", encoding="utf-8") as file:
            file.writelines(chunk.text for chunk in sample.chunks())
        options = [option for name in tokenizers for option in ("-t", name)]

        def run(source: Path) -> Usage:
            shutil.rmtree(folder / "cache")
            return measure(*SUBWORDLAB, "compare", text_file, *options, cwd=source)

        usages = median_usage(_versions(run, baseline, folder), rounds=1)
    first = usages[baseline].seconds
    rows = [
        [name, f"{usage.seconds:.1f}", f"{usage.seconds / first:.2f}", f"{usage.megabytes:.0f}"]
        for name, usage in usages.items()
    ]
    print_table(["Version", "Seconds", "Ratio", "Peak MB"], rows)


@app.command
def ngrams(*corpora: Path, baseline: str) -> None:
    """Print the time of the search's n-gram step on each corpus, at a baseline commit and now."""
    with scratch_folder() as folder:

        def run(corpus: Path, source: Path) -> float:
            command = sys.executable, "-c", NGRAM_STEP, corpus.absolute(), folder / corpus.name
            return float(subprocess.run(command, cwd=source, capture_output=True).stdout)

        def row(corpus: Path) -> list[str]:
            train = partial(subwordlab.train_tokenizers, corpus, out=folder / corpus.name)
            size = train().tokenizers[0].requested_vocab_size
            ladder = [258, 320, 384, *(2**power for power in range(9, (4 * size).bit_length()))]
            train(algorithm="bpe", vocab_size=ladder)
            timers = _versions(partial(run, corpus), baseline, folder)
            before, now = median_seconds(timers, rounds=1).values()
            return [corpus.name, f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}"]

        print_table(["Corpus", f"{baseline}, s", "Now, s", "Ratio"], map(row, corpora))


def _versions(run: Callable, baseline: str, folder: Path) -> dict[str, Callable]:
    sources = {baseline: check_out(baseline, folder), "now": Path(__file__).parents[1]}
    return {name: partial(run, source) for name, source in sources.items()}


if __name__ == "__main__":
    app()
