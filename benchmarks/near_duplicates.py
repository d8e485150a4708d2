"""This benchmark measures what the near-duplicate check does to scores, and what it costs."""

import argparse
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import subwordlab
from benchmarks.measuring import print_table, scratch_folder
from pipelines.compare.api import compare_on_splits
from tokenizer_training.held_out.eval_text import EvalText
from tokenizer_training.held_out.split import read_splits, split_sizes, without_near_duplicates
from tokenizer_training.loading.arguments import load_tokenizers
from tokenizer_training.progress import silent

DOCUMENT_CHARACTERS, DOCUMENTS, COPIES, FRESH_DOCUMENTS = 3000, 200, 10, 150
AS_ASSIGNED = subwordlab.HoldoutOptions(keep_near_duplicates=True)


def near_copy(document: str, number: int, edited_share: float, rng: random.Random) -> str:
    """Return the document with a new first line, and with a share of its words replaced."""
    words = document.split(" ")
    edited = (rng.choice(words) if rng.random() < edited_share else word for word in words)
    return f"Copy {number}\n{' '.join(edited)}"


def score_rows(novel: Path, draws: int, scratch: Path) -> Iterator[list[str]]:
    """Yield a run's score on each draw of a corpus, with its model's score on fresh text."""
    text = novel.read_text(encoding="utf-8")
    starts = range(0, len(text) - DOCUMENT_CHARACTERS, DOCUMENT_CHARACTERS)
    for draw in range(draws):
        rng, edited_share = random.Random(draw), 0.05 * (draw % 2)
        drawn = rng.sample(starts, DOCUMENTS + FRESH_DOCUMENTS)
        documents = [text[start : start + DOCUMENT_CHARACTERS] for start in drawn]
        unique, copied = documents[: DOCUMENTS // 2], documents[DOCUMENTS // 2 : DOCUMENTS]
        corpus = unique + [
            near_copy(d, n, edited_share, rng) for d in copied for n in range(COPIES)
        ]
        run = subwordlab.run(
            corpus,
            out=(out := scratch / f"run-{draw}"),
            choose_by="bigram",
            options=subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=[2048]),
            model=subwordlab.ModelOptions(size="tiny"),
            budget=subwordlab.Budget(steps=400),
        )
        test = [
            chunk.text for chunk in read_splits([corpus], None, AS_ASSIGNED, silent).test.chunks()
        ]
        fresh, unchecked = subwordlab.score(out, documents[DOCUMENTS:], test, split="all").results
        reported = run.score.results[0]
        yield [
            "First line" + (" and 5% of words" if edited_share else ""),
            f"{fresh.bits_per_byte:.3f}",
            *(
                f"{s.bits_per_byte:.3f} ({s.bits_per_byte / fresh.bits_per_byte - 1:+.1%})"
                for s in (reported, unchecked)
            ),
            f"{reported.bytes / 1000:.0f} kB",
        ]


def removal_rows(corpora: list[Path]) -> Iterator[list[str]]:
    """Yield the share of each corpus's held-out text that the check leaves out."""
    for corpus in corpora:
        sizes = split_sizes(read_splits([corpus], None, None, silent))
        held_out = sizes.validation_bytes + sizes.test_bytes
        yield [corpus.name, f"{sizes.near_duplicate_bytes / held_out:.1%}"]


def time_row(corpus: Path, scratch: Path) -> list[str]:
    """Time `run`'s reading and comparing from an empty cache, and the check between them."""
    started = time.perf_counter()
    assigned = read_splits([corpus], None, AS_ASSIGNED, silent)
    read = time.perf_counter()
    splits = without_near_duplicates(replace(assigned, keeps_near_duplicates=False))
    checked = time.perf_counter()
    options = subwordlab.TokenizerOptions(vocab_size=[8192], sample_bytes="2MB")
    subwordlab.train_tokenizers(corpus, out=scratch / "tokenizers", options=options)
    tokenizers = load_tokenizers(scratch / "tokenizers")
    validation = EvalText(splits.validation.sample(2_000_000, 0), "validation")
    comparing = time.perf_counter()
    compare_on_splits(splits.train, validation, None, [], tokenizers, scratch / "c.json", 0, silent)
    seconds = read - started, time.perf_counter() - comparing, checked - read
    return [*(f"{part:.2f} s" for part in seconds), f"{seconds[2] / sum(seconds[:2]):.1%}"]


def main() -> None:
    """Print the three tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("novel", type=Path, help="one text file of 1.1 MB or more")
    parser.add_argument("corpora", type=Path, nargs="+", help="the first of them is timed")
    parser.add_argument("--draws", type=int, default=6)
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        timing = time_row(arguments.corpora[0], scratch)
        print_table(["Reading", "Comparing", "The check", "It adds"], [timing])
        print_table(["Corpus", "Held-out text left out"], removal_rows(arguments.corpora))
        headers = ["Copies differ in", "Fresh text", "Reported", "Without the check", "Test text"]
        print_table(headers, score_rows(arguments.novel, arguments.draws, scratch))


if __name__ == "__main__":
    main()
