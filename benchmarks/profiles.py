"""What a domain profile gains over `text` on held-out text."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import subwordlab
from benchmarks.measuring import print_table, scratch_folder
from tokenizer_training.training.options import DEFAULT_ALGORITHMS


def rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    corpus, size, profiles = arguments.corpus, arguments.vocab_size, ["text", arguments.profile]
    for profile in profiles:
        options = subwordlab.TokenizerOptions(vocab_size=[size], profile=profile)
        subwordlab.train_tokenizers(corpus, out=scratch / "out", options=options)
    pairs = {
        name: [scratch / f"out/{name}-{size}-{profile}" for profile in profiles]
        for name in DEFAULT_ALGORITHMS
    }
    for name, pair in (pairs | {name: [name] for name in arguments.baseline}).items():
        results = subwordlab.compare(corpus, tokenizers=pair, split="validation").results
        figures = [
            [f"{result.bytes_per_token:.3f}" for result in results],
            [f"{result.bigram_bits_per_byte:.3f}" for result in results],
        ]
        if arguments.profile == "smiles":
            figures.append([f"{result.whole_atom_rate:.1%}" for result in results])
        yield [name, *(" to ".join(pair) for pair in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--vocab-size", type=int, required=True)
    parser.add_argument(
        "--baseline", action="append", default=[], help="another tokenizer to measure"
    )
    arguments = parser.parse_args()
    atoms = ["Atoms whole"] if arguments.profile == "smiles" else []
    with scratch_folder() as scratch:
        print_table(
            ["Tokenizer", "Bytes a token", "Bits per byte", *atoms], rows(arguments, scratch)
        )


if __name__ == "__main__":
    main()
