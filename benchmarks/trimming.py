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
from pipelines.models.arguments import locate_model
from pipelines.models.loading import load_with_tokenizer
from pipelines.models.scoring import score_text
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LATIN_TOKENS, LATIN_LETTERS = r"^[▁\x00-\xff]+$", r"^[▁\x00-\xff]$"
SIZE_AT_70_PERCENT, CODE_SIZE = 35_328, 16_384


def run_trimbed(
    program: Path, base: str, corpus: Path, size: int, pattern: str, out: Path
) -> float:
    """Keep the corpus's tokens, and then those that match, up to a size. Return the seconds."""
    loader = "json" if corpus.suffix == ".jsonl" else "text"
    config = {
        "model": base,
        "output_dir": str(out),
        "overwrite": True,
        "corpus": {"datasets": [{"path": loader, "data_files": str(corpus)}]},
        "selection": {"min_count": 1, "max_vocab_size": size, "keep_patterns": [pattern]},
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
            seconds = run_trimbed(peer, MINILM, corpus, size, LATIN_TOKENS, folder)
            yield row("`trimbed`, with Latin tokens", folder, seconds)
    if peer:
        size, folder = len(base.tokenizer), out / "trimbed"
        seconds = run_trimbed(peer, MINILM, corpus, size, LATIN_LETTERS, folder)
        yield (last := row("`trimbed`, with Latin letters", folder, seconds))
        yield row(f"`trim --keep {(size := last[1].replace(',', ''))}`", *ours(size))


def code_rows(corpus: Path, peer: Path | None, out: Path) -> Iterator[list[str]]:
    """Yield the change in bits per byte on the test split, and in speed."""
    for keep, minutes in ((CODE_SIZE, 0), (CODE_SIZE // 4, 0), (CODE_SIZE // 4, 3)):
        folder = out / f"code-{keep}-{minutes}"
        result = subwordlab.trim(SMOLLM2, corpus, keep=keep, minutes=minutes, out=folder)
        (text,) = result.results
        speed = text.speed_change_interval
        spread = f"{speed.low:+.0%} to {speed.high:+.0%}"
        changes = (f"{change:+.1%}" for change in (text.token_change, text.loss_change))
        yield [
            f"`trim --keep {keep} --minutes {minutes}`",
            f"{result.saving:.1%}",
            *changes,
            spread,
        ]
    if peer:
        splits, train = read_splits([corpus], None, None, silent), out / "train.jsonl"
        train.write_text("\n".join(json.dumps({"text": c.text}) for c in splits.train.chunks()))
        run_trimbed(peer, SMOLLM2, train, CODE_SIZE, ".", folder := out / "trimbed-code")
        loaded = load_with_tokenizer(*locate_model(folder))
        loss = score_text(loaded.model, loaded.tokenizer, splits.test, 1024, 1024)
        tokens = loss.part_tokens.sum() / text.tokens_before - 1
        bits = loss.bits_per_byte / text.bits_per_byte_before - 1
        saving = 1 - loaded.model.num_parameters() / result.parameters_before
        yield [f"`trimbed`, at {CODE_SIZE}", f"{saving:.1%}", f"{tokens:+.1%}", f"{bits:+.1%}", ""]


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
            inputs = arguments.corpora / "code/python-stdlib.jsonl", arguments.trimbed
            headers = ["Tool", "Smaller by", "Tokens", "Bits per byte", "Speed"]
            print_table(headers, code_rows(*inputs, out))
        else:
            inputs = arguments.corpora / "parallel/deu.txt", arguments.other, arguments.trimbed
            headers = ["Tool", "Tokens", "Smaller by", "Cosine", "Seconds"]
            print_table(headers, embedding_rows(*inputs, out))


if __name__ == "__main__":
    main()
