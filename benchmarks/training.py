"""Training time, memory and held-out compression, side by side with other trainers."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import peers
from benchmarks.measuring import SUBWORDLAB, Usage, measure, print_table, scratch_folder
from tokenizer_training.corpus.split import read_splits
from tokenizer_training.progress import silent
from tokenizer_training.training.options import DEFAULT_ALGORITHMS

STOCK = [f"stock {algorithm}" for algorithm in DEFAULT_ALGORITHMS]
PEERS = [*STOCK, "sentencepiece bpe", "sentencepiece unigram", "rustbpe bpe"]


def ours(scratch: Path, corpora: Sequence[Path], *options: object) -> Usage:
    """From an empty cache, so that reading the corpus is part of the time."""
    for folder in ("cache", "ours"):
        shutil.rmtree(scratch / folder, ignore_errors=True)
    return measure(*SUBWORDLAB, "train-tokenizers", *corpora, "--out", scratch / "ours", *options)


def row(name: str, usage: Usage, *more: str) -> list[str]:
    return [name, f"{usage.seconds:.1f}", f"{usage.megabytes:,.0f}", *more]


def side_by_side(
    scratch: Path, corpus: Path, size: int, others: Sequence[str]
) -> Iterator[list[str]]:
    """The others are handed our training side, and all are measured on the rest."""
    split = read_splits([corpus], None, None, silent)
    held_out = [chunk.text for side in (split.validation, split.test) for chunk in side.chunks()]
    with (scratch / "train.jsonl").open("w") as file:
        file.writelines(
            json.dumps(text) + "\n" for _, texts in split.train.passages() for text in texts
        )

    def compression(peer: str, saved: Path) -> str:
        tokens = sum(map(peers.token_counter(peer, saved), held_out))
        return f"{(split.validation.bytes + split.test.bytes) / tokens:.3f}"

    stock_seconds = 0.0
    for peer in others:
        usage = measure(
            sys.executable,
            "-m",
            peers.__name__,
            peer,
            scratch / "train.jsonl",
            size,
            scratch / "peer",
        )
        stock_seconds += usage.seconds * (peer in STOCK)
        yield row(peer, usage, compression(peer, scratch / "peer"))
    for algorithm in DEFAULT_ALGORITHMS:
        usage = ours(scratch, [corpus], "--vocab-size", size, "--algorithm", algorithm)
        saved = scratch / f"ours/{algorithm}-{size}/tokenizer.json"
        yield row(f"subwordlab {algorithm}", usage, compression("subwordlab", saved))
    usage = ours(scratch, [corpus], "--vocab-size", size)
    yield row(
        f"subwordlab, all three: {usage.seconds / stock_seconds:.2f} of the stock three's time",
        usage,
        "",
    )


def several_sizes(scratch: Path, corpus: Path, size: int) -> Iterator[list[str]]:
    alone = ours(scratch, [corpus], "--algorithm", "bpe", "--vocab-size", size)
    four = ours(
        scratch,
        [corpus],
        "--algorithm",
        "bpe",
        "--vocab-size",
        ",".join(str(size >> n) for n in range(4)),
    )
    yield row(f"BPE at {size:,}", alone)
    yield row(f"with three smaller sizes: {four.seconds / alone.seconds:.2f} times as long", four)


def interruptions(scratch: Path, corpus: Path, size: int) -> Iterator[list[object]]:
    # Started in the background, this process would hand an ignored SIGINT down.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for delay in (0.7, 2, 4, 7, 12):
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        out = scratch / f"stopped-{delay}"
        command = [*SUBWORDLAB, "train-tokenizers", corpus, "--out", out, "--vocab-size", str(size)]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            time.sleep(delay)
            process.send_signal(signal.SIGINT)
            sent = time.perf_counter()
        yield [delay, f"{time.perf_counter() - sent:.2f}", process.returncode, out.exists()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part",
        choices=["peers", "stock", "sizes", "alone", "interrupt"],
        help="stock leaves out SentencePiece and rustbpe; alone pools the corpora",
    )
    parser.add_argument("corpus", type=Path, nargs="+")
    parser.add_argument("--vocab-size", type=int, default=16_384)
    arguments = parser.parse_args()
    corpus, size = arguments.corpus[0], arguments.vocab_size
    headers = ["Trainer", "Seconds", "Peak MB"]
    with scratch_folder() as scratch:
        if arguments.part == "sizes":
            print_table(headers, several_sizes(scratch, corpus, size))
        elif arguments.part == "alone":
            print_table(
                headers, [row("all three", ours(scratch, arguments.corpus, "--vocab-size", size))]
            )
        elif arguments.part == "interrupt":
            print_table(
                ["Ctrl-C at second", "Seconds to stop", "Status", "Folder left"],
                interruptions(scratch, corpus, size),
            )
        else:
            others = PEERS if arguments.part == "peers" else STOCK
            print_table([*headers, "Bytes a token"], side_by_side(scratch, corpus, size, others))


if __name__ == "__main__":
    main()
