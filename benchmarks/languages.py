"""This benchmark compares compression with SentencePiece's, on one text in many languages."""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import subwordlab
from benchmarks import peers
from benchmarks.measuring import print_table, scratch_folder
from tokenizer_training.held_out.split import Splits, read_splits
from tokenizer_training.progress import silent

ALGORITHMS = ["bpe", "unigram"]
# SentencePiece gets the best of these character coverages: its default, and down to its minimum.
COVERAGES = 0.9995, 0.995, 0.98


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


def main() -> None:
    """Print a row for each file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="+")
    parser.add_argument("--vocab-size", type=int, default=2048)
    arguments = parser.parse_args()
    headers = [header for name in ALGORITHMS for header in (name, "SentencePiece", "Difference")]
    with scratch_folder() as scratch:
        rows = (measure_language(path, arguments.vocab_size, scratch) for path in arguments.corpus)
        print_table(["Language", *headers], rows)


if __name__ == "__main__":
    main()
