"""This benchmark measures what a domain profile gains over `text` on the validation split."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import subwordlab
from benchmarks.measuring import print_table, scratch_folder
from tokenizer_training.training.options import DEFAULT_ALGORITHMS


def measure_rows(arguments: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    """Yield each algorithm's metrics with `text` and with the profile, then each baseline's."""
    corpus, size, profiles = arguments.corpus, arguments.vocab_size, ["text", arguments.profile]
    for profile in profiles:
        options = subwordlab.TokenizerOptions(vocab_size=[size], profile=profile)
        subwordlab.train_tokenizers(corpus, out=scratch / "out", options=options)
    pairs = {
        name: [scratch / f"out/{name}-{size}-{profile}" for profile in profiles]
        for name in DEFAULT_ALGORITHMS
    }
    for name, tokenizers in (pairs | {name: [name] for name in arguments.baseline}).items():
        results = subwordlab.compare(corpus, tokenizers=tokenizers, split="validation").results
        columns = [
            [f"{result.bytes_per_token:.3f}" for result in results],
            [f"{result.bigram_bits_per_byte:.3f}" for result in results],
        ]
        if arguments.profile == "smiles":
            columns.append([f"{result.whole_atom_rate:.1%}" for result in results])
        yield [name, *(" to ".join(values) for values in columns)]


def main() -> None:
    """Print the table for one profile and one corpus."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--vocab-size", type=int, required=True)
    parser.add_argument(
        "--baseline", action="append", default=[], help="another tokenizer to measure"
    )
    arguments = parser.parse_args()
    atom_headers = ["Whole atoms"] if arguments.profile == "smiles" else []
    with scratch_folder() as scratch:
        print_table(
            ["Tokenizer", "Bytes per token", "Bigram bits per byte", *atom_headers],
            measure_rows(arguments, scratch),
        )


if __name__ == "__main__":
    main()
