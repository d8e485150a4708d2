"""This benchmark compares compression with SentencePiece's, on one text in many languages."""

import argparse
from pathlib import Path

import subwordlab
from benchmarks import peers
from benchmarks.measuring import print_table, scratch_folder
from tokenizer_training.corpus.split import read_splits
from tokenizer_training.progress import silent

ALGORITHMS = ["bpe", "unigram"]


def measure_language(
    corpus: Path, size: int, scratch: Path, *, split_pattern: str | None
) -> list[str]:
    """Return our bytes per token, SentencePiece's and the difference, for each algorithm."""
    splits = read_splits([corpus], None, None, silent)
    peers.write_train_split(splits, scratch / "train.jsonl")
    options = subwordlab.TokenizerOptions(
        algorithm=ALGORITHMS, vocab_size=[size], split_pattern=split_pattern
    )
    out, cells = scratch / corpus.stem, [corpus.stem]
    for trained in subwordlab.train_tokenizers(corpus, out=out, options=options).tokenizers:
        peer = f"sentencepiece {trained.algorithm}"
        peers.train(peer, scratch / "train.jsonl", size, scratch / "peer")
        theirs = peers.bytes_per_token(peer, scratch / "peer", splits)
        ours = peers.bytes_per_token("stock", out / trained.tokenizer / "tokenizer.json", splits)
        cells += [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs - 1:+.1%}"]
    return cells


def main() -> None:
    """Print a row for each file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="+")
    parser.add_argument("--vocab-size", type=int, default=2048)
    parser.add_argument("--split-pattern", help="our pre-tokenizer, in place of the detected one")
    arguments = parser.parse_args()
    headers = [header for name in ALGORITHMS for header in (name, "SentencePiece", "Difference")]
    with scratch_folder() as scratch:
        rows = (
            measure_language(
                corpus, arguments.vocab_size, scratch, split_pattern=arguments.split_pattern
            )
            for corpus in arguments.corpus
        )
        print_table(["Language", *headers], rows)


if __name__ == "__main__":
    main()
