"""This benchmark sets `extend --phrases` beside `pretrain --from`, on questions to a bank."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

import subwordlab
from benchmarks.extending import ADDED, SMOLLM2, save_news
from benchmarks.measuring import median_seconds, print_table, scratch_folder
from pipelines.models.arguments import locate_model
from pipelines.models.loading import load_with_tokenizer
from pipelines.models.prompts import LoadedModel, sample_prompts
from pipelines.models.scoring import score_after_cuts, score_text
from pipelines.reporting.progress import show_progress
from tokenizer_training.corpus.corpus import read_corpora
from tokenizer_training.held_out.split import read_splits
from tokenizer_training.progress import silent

CUT_QUESTIONS = 400
BATCH_SIZE, NEW_TOKENS, ROUNDS = 32, 32, 3


@torch.inference_mode()
def seconds_per_byte(loaded: LoadedModel) -> float:
    """Time stock `generate` as it writes one question after another."""
    starts, started = torch.full((BATCH_SIZE, 1), loaded.bos_id), time.perf_counter()
    options = {"do_sample": True, "top_k": 0, "max_new_tokens": NEW_TOKENS}
    ids = loaded.model.generate(starts, attention_mask=torch.ones_like(starts), **options)
    seconds = time.perf_counter() - started
    return seconds / len("".join(loaded.tokenizer.backend.decode_batch(ids.tolist())).encode())


def rows(corpora: Path, out: Path, minutes: float) -> Iterator[list[str]]:
    """Yield the base, and what the same time of training makes of it with and without phrases."""
    bank, news = corpora / "finance/banking77-train.csv", save_news(corpora, out)
    words = partial(subwordlab.continue_pretraining, out=out / "words")
    phrases = partial(subwordlab.extend, out=out / "phrases", add=ADDED, phrases=True, general=news)
    for train in (words, phrases):
        with show_progress() as progress:
            train(SMOLLM2, bank, minutes=minutes, progress=progress)
    names = {"The base": SMOLLM2, "`pretrain --from`": out / "words", "Phrases": out / "phrases"}
    models = {name: load_with_tokenizer(*locate_model(each)) for name, each in names.items()}
    seconds = median_seconds({n: partial(seconds_per_byte, m) for n, m in models.items()}, ROUNDS)
    test, (english,) = read_splits([bank], None, None, silent).test, read_corpora([news])
    questions = sample_prompts(test, CUT_QUESTIONS)
    for name, loaded in models.items():
        own, other = (
            score_text(loaded.model, loaded.tokenizer, t, 1024, 1024) for t in (test, english)
        )
        bits = own.bits_per_byte, score_after_cuts(loaded, questions), other.bits_per_byte
        yield [
            name,
            f"{own.part_tokens.sum():,}",
            *(f"{value:.3f}" for value in bits),
            f"{seconds['`pretrain --from`'] / seconds[name]:.2f}",
        ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--out", type=Path, help="keep the models here, and resume from there")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        (out := arguments.out or scratch).mkdir(parents=True, exist_ok=True)
        headers = ["Model", "Tokens", "Questions", "After a cut", "News", "Speed"]
        print_table(headers, rows(arguments.corpora, out, arguments.minutes))


if __name__ == "__main__":
    main()
