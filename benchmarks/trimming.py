"""This benchmark trims an embedding model to one language, and a causal model to code."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer

import subwordlab
from benchmarks.extending import SMOLLM2
from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LATIN = r"^[▁\x00-\x7f\xa0-\xff]+$"
SIZE_AT_70_PERCENT, CODE_SIZE = 35_328, 16_384


def run_trimbed(program: Path, corpus: Path, size: int, out: Path, patterns: list[str]) -> float:
    """Keep the corpus's tokens and those that match, up to a size. Return the seconds."""
    config = {
        "model": MINILM,
        "output_dir": str(out),
        "corpus": {"datasets": [{"path": "text", "data_files": str(corpus)}]},
        "selection": {"min_count": 1, "max_vocab_size": size, "keep_patterns": patterns},
    }
    (file := out.with_suffix(".yaml")).write_text(json.dumps(config, ensure_ascii=False))
    return measure(program, "trim", "--config", file).seconds


def embedding_rows(corpus: Path, other: Path, peer: Path | None, out: Path) -> Iterator[list[str]]:
    """Yield each trimmed model's cosine to the base, on the lines of another text."""
    base, lines = SentenceTransformer(MINILM), other.read_text("utf-8").splitlines()
    before = base.encode(lines, normalize_embeddings=True)

    def row(name: str, folder: Path, seconds: float) -> list[str]:
        model = SentenceTransformer(str(folder))
        cosines = np.einsum("ij,ij->i", before, model.encode(lines, normalize_embeddings=True))
        counts = [sum(weight.numel() for weight in each.parameters()) for each in (model, base)]
        saving, tokens = 1 - counts[0] / counts[1], len(model.tokenizer)
        return [name, f"{tokens:,}", f"{saving:.1%}", f"{cosines.mean():.4f}", f"{seconds:.0f}"]

    def ours(keep: object) -> tuple[Path, float]:
        folder = out / f"trim-{keep}"
        usage = measure(*SUBWORDLAB, "trim", MINILM, corpus, "--keep", keep, "--out", folder)
        return folder, usage.seconds

    for keep in ("auto", SIZE_AT_70_PERCENT):
        yield row(f"`trim --keep {keep}`", *(made := ours(keep)))
        if peer:
            size, folder = len(AutoTokenizer.from_pretrained(made[0])), out / f"trimbed-{keep}"
            seconds = run_trimbed(peer, corpus, size, folder, [LATIN])
            yield row("`trimbed`, with Latin tokens", folder, seconds)
    if peer:
        seconds = run_trimbed(peer, corpus, len(base.tokenizer), folder := out / "trimbed", ["^.$"])
        yield (last := row("`trimbed`, with the corpus's tokens alone", folder, seconds))
        yield row(f"`trim --keep {(size := last[1].replace(',', ''))}`", *ours(size))


def code_rows(corpus: Path, out: Path) -> Iterator[list[str]]:
    """Yield what `trim` itself measures on the test split."""
    for keep, minutes in ((CODE_SIZE, 0), (CODE_SIZE // 2, 0), (CODE_SIZE // 2, 3)):
        folder = out / f"code-{keep}-{minutes}"
        result = subwordlab.trim(SMOLLM2, corpus, keep=keep, minutes=minutes, out=folder)
        (text,) = result.results
        speed = text.speed_change_interval
        changes = (f"{change:+.1%}" for change in (text.token_change, text.loss_change))
        spread = f"{speed.low:+.0%} to {speed.high:+.0%}"
        yield [f"{keep:,}", str(minutes), f"{result.saving:.1%}", *changes, spread]


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["embedding", "code"])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--other", type=Path, help="German from another source, a text a line")
    parser.add_argument("--trimbed", type=Path, help="that program, in its own environment")
    parser.add_argument("--out", type=Path, help="keep the models here, and resume from there")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        (out := arguments.out or scratch).mkdir(parents=True, exist_ok=True)
        if arguments.task == "code":
            headers = ["Kept", "Minutes", "Smaller by", "Tokens", "Bits per byte", "Speed"]
            print_table(headers, code_rows(arguments.corpora / "code/python-stdlib.jsonl", out))
        else:
            inputs = arguments.corpora / "parallel/deu.txt", arguments.other, arguments.trimbed
            headers = ["Tool", "Tokens", "Smaller by", "Cosine", "Seconds"]
            print_table(headers, embedding_rows(*inputs, out))


if __name__ == "__main__":
    main()
