"""This benchmark compares tokenizer training with other libraries: time, memory, compression."""

import argparse
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.measuring import (
    SUBWORDLAB,
    Usage,
    check_out,
    measure,
    median_seconds,
    median_usage,
    print_table,
    ratio_rows,
    scratch_folder,
)
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent
from tokenizer_training.training.options import DEFAULT_ALGORITHMS

STOCK = [f"stock {algorithm}" for algorithm in DEFAULT_ALGORITHMS]
PEERS = [*STOCK, "sentencepiece bpe", "sentencepiece unigram", "rustbpe bpe"]


def measure_training(
    scratch: Path, corpora: Sequence[Path], *options: object, cwd: Path | None = None
) -> Usage:
    """Measure `train-tokenizers` from an empty cache, so that the time includes reading."""
    for folder in ("cache", "trained"):
        shutil.rmtree(scratch / folder, ignore_errors=True)
    return measure(
        *SUBWORDLAB, "train-tokenizers", *corpora, "--out", scratch / "trained", *options, cwd=cwd
    )


def measure_peer(scratch: Path, peer: str, size: int) -> Usage:
    """Measure another library's trainer, on the train split that has been written for it."""
    arguments = peer, scratch / "train.jsonl", size, scratch / "peer"
    return measure(sys.executable, "-m", peers.__name__, *arguments)


def usage_row(name: str, usage: Usage, *cells: str) -> list[str]:
    """Return a table row with a name, seconds, peak MB and any further cells."""
    return [name, f"{usage.seconds:.1f}", f"{usage.megabytes:,.0f}", *cells]


def compare_with_peers(
    scratch: Path, corpus: Path, size: int, peer_names: Sequence[str]
) -> Iterator[list[str]]:
    """Yield a row for each trainer. All train on the train split, and are measured on the rest."""
    splits = read_splits([corpus], None, None, silent)
    peers.write_train_split(splits, scratch / "train.jsonl")

    def bytes_per_token(peer: str, path: Path) -> str:
        return f"{peers.bytes_per_token(peer, path, splits):.3f}"

    stock_seconds = 0.0
    for peer in peer_names:
        usage = measure_peer(scratch, peer, size)
        stock_seconds += usage.seconds if peer in STOCK else 0
        yield usage_row(peer, usage, bytes_per_token(peer, scratch / "peer"))
    for algorithm in DEFAULT_ALGORITHMS:
        usage = measure_training(scratch, [corpus], "--vocab-size", size, "--algorithm", algorithm)
        path = scratch / f"trained/{algorithm}-{size}/tokenizer.json"
        yield usage_row(f"subwordlab {algorithm}", usage, bytes_per_token("subwordlab", path))
    usage = measure_training(scratch, [corpus], "--vocab-size", size)
    yield usage_row(
        f"subwordlab, all three: {usage.seconds / stock_seconds:.2f} of the stock three's time",
        usage,
        "",
    )


def one_bpe(scratch: Path, corpus: Path, size: int, baseline: str | None) -> Iterator[list[str]]:
    """Yield the median usage of one BPE with each trainer. They take turns, as speeds drift."""
    splits = read_splits([corpus], None, None, silent)
    peers.write_train_split(splits, scratch / "train.jsonl")
    options = "--vocab-size", size, "--algorithm", "bpe", "--sample-bytes", splits.train.bytes
    ours = partial(measure_training, scratch, [corpus.absolute()], *options)
    trainers = {"rustbpe": partial(measure_peer, scratch, "rustbpe bpe", size), "subwordlab": ours}
    if baseline:
        trainers[f"subwordlab at {baseline}"] = partial(ours, cwd=check_out(baseline, scratch))
    usages = median_usage(trainers, rounds=3)
    for name, usage in usages.items():
        yield usage_row(name, usage, f"{usage.seconds / usages['rustbpe'].seconds:.2f}")


def all_three(scratch: Path, corpus: Path, size: int) -> Iterator[list[str]]:
    """Return the median time of BPE, WordPiece and Unigram together, stock and ours."""
    peers.write_train_split(read_splits([corpus], None, None, silent), scratch / "train.jsonl")
    trainers = {
        "stock": lambda: sum(measure_peer(scratch, peer, size).seconds for peer in STOCK),
        "subwordlab": lambda: measure_training(scratch, [corpus], "--vocab-size", size).seconds,
    }
    return ratio_rows(median_seconds(trainers, rounds=3))


def several_sizes(scratch: Path, corpus: Path, size: int) -> Iterator[list[str]]:
    """Yield the cost of training BPE at one vocabulary size, and at four sizes at once."""
    one_size = measure_training(scratch, [corpus], "--algorithm", "bpe", "--vocab-size", size)
    four_sizes = measure_training(
        scratch,
        [corpus],
        "--algorithm",
        "bpe",
        "--vocab-size",
        ",".join(str(size >> halvings) for halvings in range(4)),
    )
    yield usage_row(f"BPE at {size:,}", one_size)
    yield usage_row(
        f"with three smaller sizes: {four_sizes.seconds / one_size.seconds:.2f} times as long",
        four_sizes,
    )


def interruptions(scratch: Path, corpus: Path, size: int) -> Iterator[list[object]]:
    """Yield how quickly and how cleanly training stops at a Ctrl-C after each delay."""
    # A background job ignores SIGINT, and its child processes would inherit that.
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
    """Print the table for one part of the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part",
        choices=["peers", "stock", "bpe", "three", "sizes", "alone", "interrupt"],
        help="stock is peers without SentencePiece and rustbpe; alone trains on all the corpora",
    )
    parser.add_argument("corpus", type=Path, nargs="+")
    parser.add_argument("--vocab-size", type=int, default=16_384)
    parser.add_argument("--baseline", help="an earlier commit that bpe also measures")
    arguments = parser.parse_args()
    corpus, size = arguments.corpus[0], arguments.vocab_size
    headers = ["Trainer", "Seconds", "Peak MB"]
    with scratch_folder() as scratch:
        if arguments.part == "sizes":
            print_table(headers, several_sizes(scratch, corpus, size))
        elif arguments.part == "bpe":
            print_table([*headers, "Ratio"], one_bpe(scratch, corpus, size, arguments.baseline))
        elif arguments.part == "three":
            print_table(["Trainers", "Seconds", "Ratio"], all_three(scratch, corpus, size))
        elif arguments.part == "alone":
            print_table(
                headers,
                [
                    usage_row(
                        "all three",
                        measure_training(scratch, arguments.corpus, "--vocab-size", size),
                    )
                ],
            )
        elif arguments.part == "interrupt":
            print_table(
                ["Ctrl-C at second", "Seconds to stop", "Status", "Folder left"],
                interruptions(scratch, corpus, size),
            )
        else:
            peer_names = PEERS if arguments.part == "peers" else STOCK
            print_table(
                [*headers, "Bytes per token"], compare_with_peers(scratch, corpus, size, peer_names)
            )


if __name__ == "__main__":
    main()
