"""This benchmark compares compression with SentencePiece's, on one text in many languages.

With `--parity`, it measures how evenly that option treats the languages of a skewed corpus.
"""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import subwordlab
from benchmarks import peers
from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder
from tokenizer_training.held_out.split import Splits, read_splits
from tokenizer_training.progress import silent
from tokenizer_training.store.provenance import read_provenance

ALGORITHMS = ["bpe", "unigram"]
# SentencePiece gets the best of these character coverages: its default, and down to its minimum.
COVERAGES = 0.9995, 0.995, 0.98
# The other lines of each file are the parallel text.
TRAINING_LINES, SCARCE_LANGUAGES = 1500, ("amh", "swa", "tam", "tha")


def measure_language(corpus: Path, size: int, scratch: Path) -> list[str]:
    """Return our bytes per token, SentencePiece's and the difference, for each algorithm."""
    splits = read_splits([corpus], None, None, silent)
    peers.write_train_split(splits, scratch / "train.jsonl")
    options = subwordlab.TokenizerOptions(algorithm=ALGORITHMS, vocab_size=[size])
    out, cells = scratch / corpus.stem, [corpus.stem]
    for trained in subwordlab.train_tokenizers(corpus, out=out, options=options).tokenizers:
        peer = f"sentencepiece {trained.algorithm}"
        theirs = max(_measure_peer(peer, size, splits, scratch))
        ours = peers.bytes_per_token("stock", out / trained.tokenizer / "tokenizer.json", splits)
        cells += [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs - 1:+.1%}"]
    return cells


def _measure_peer(peer: str, size: int, splits: Splits, scratch: Path) -> Iterator[float]:
    for coverage in COVERAGES:
        with suppress(RuntimeError):  # Chinese has more characters to cover than there are tokens.
            peers.train(peer, scratch / "train.jsonl", size, scratch / "peer", coverage)
            yield peers.bytes_per_token(peer, scratch / "peer", splits)


def write_skewed_corpus(files: list[Path], english: list[Path], scratch: Path) -> None:
    """Write a corpus with more English, and a third of the lines for the scarce languages."""
    for name in ("corpus", "parallel"):
        (scratch / name).mkdir()
    for file in files:
        lines = file.read_bytes().splitlines(keepends=True)
        kept = lines[: TRAINING_LINES // 3 if file.stem in SCARCE_LANGUAGES else TRAINING_LINES]
        kept += [path.read_bytes() for path in english if file.stem == "eng"]
        (scratch / "corpus" / file.name).write_bytes(b"".join(kept))
        (scratch / "parallel" / file.name).write_bytes(b"".join(lines[TRAINING_LINES:]))


def measure_parity(size: int, scratch: Path) -> Iterator[list[str]]:
    """Yield the cost and the time of plain BPE and of `--parity`, each from an empty cache."""
    command = [*SUBWORDLAB, "train-tokenizers", *sorted((scratch / "corpus").iterdir())]
    command += ["--algorithm", "bpe", "--vocab-size", str(size)]
    times = {}
    for name, flags in {"plain": [], "parity": ["--parity", scratch / "parallel"]}.items():
        os.environ["SUBWORDLAB_CACHE"], before = str(scratch / f"cache-{name}"), os.times()
        seconds = measure(*command, *flags, "--out", scratch / name).seconds
        times[name] = seconds, sum(os.times()[2:4]) - sum(before[2:4])
    provenance = read_provenance(next((scratch / "parity").glob("bpe-*")))
    assert provenance
    parity = provenance.result["parity"]
    for name, prefix in {"plain": "plain_bpe_", "parity": ""}.items():
        tokens = sum(language[f"{prefix}tokens"] for language in parity["languages"])
        ratio = parity[f"{prefix}cost_ratio"]
        yield [name, f"{ratio:.2f}", f"{tokens:,}", *(f"{time:.1f}" for time in times[name])]


def main() -> None:
    """Print a row for each file, or with `--parity` for each kind of BPE."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="+")
    parser.add_argument("--vocab-size", type=int, default=2048)
    parser.add_argument("--parity", action="store_true")
    parser.add_argument("--english", type=Path, nargs="+", default=[], help="more text for eng.txt")
    arguments = parser.parse_args()
    if arguments.parity:
        headers = ["BPE", "Dearest over cheapest", "All tokens", "Seconds", "CPU seconds"]
        with scratch_folder() as scratch:
            write_skewed_corpus(arguments.corpus, arguments.english, scratch)
            print_table(headers, measure_parity(arguments.vocab_size, scratch))
        return
    headers = [header for name in ALGORITHMS for header in (name, "SentencePiece", "Difference")]
    with scratch_folder() as scratch:
        rows = (measure_language(path, arguments.vocab_size, scratch) for path in arguments.corpus)
        print_table(["Language", *headers], rows)


if __name__ == "__main__":
    main()
