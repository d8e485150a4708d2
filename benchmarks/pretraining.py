"""Pretraining beside nanoGPT's CPU recipe and beside a bare loop, and its memory on large text."""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import subwordlab
from benchmarks import nanogpt
from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder
from pipelines.gpt.device import best_device
from pipelines.gpt.training.throughput import bare_step, matmul_flops_per_second

# A time budget is met within a few percent, and leaves out the interpreter's start and end.
_SHARE_OF_TIME_LEFT, _SECONDS_OUTSIDE_BUDGET = 0.95, 3


def race(scratch: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    """Nothing but the scoring ever sees the last tenth of the text."""
    text = arguments.corpus.read_text(encoding="utf-8")
    cut, train = int(0.9 * len(text)), scratch / "train.txt"
    train.write_text(text[:cut], encoding="utf-8")
    baseline = measure(sys.executable, "-m", nanogpt.__name__, train, scratch / "baseline").seconds
    bits = nanogpt.bits_per_byte(scratch / "baseline", text[cut:])
    yield ["Baseline", "4 × 128, 2,000 steps", f"{baseline:.0f}", "1.00", f"{bits:.3f}"]
    limits = {"A seventh of its time": baseline / 7, "Its time": baseline}
    for name, limit in (limits | {"10 minutes": 600} if arguments.long else limits).items():
        for folder in ("cache", "tokenizer", "model"):
            shutil.rmtree(scratch / folder, ignore_errors=True)
        common = train, "--holdout", arguments.holdout
        seconds = measure(
            *(*SUBWORDLAB, "train-tokenizers", *common, "--out", scratch / "tokenizer"),
            *("--algorithm", "bpe", "--vocab-size", arguments.vocab_size),
        ).seconds
        minutes = _SHARE_OF_TIME_LEFT * (limit - seconds - _SECONDS_OUTSIDE_BUDGET) / 60
        seconds += measure(
            *(*SUBWORDLAB, "pretrain", *common, "--out", scratch / "model"),
            *("-t", scratch / "tokenizer", "--minutes", minutes),
        ).seconds
        plan = json.loads((scratch / "model/provenance.json").read_bytes())["result"]["plan"]
        (score,) = subwordlab.score(scratch / "model", [text[cut:]], stride=plan["context"]).results
        assert (score.left_out_passages, score.bytes) == (0, len(text[cut:].encode()))
        model = f"{plan['layers']} × {plan['width']}, {plan['steps']:,} steps"
        yield [
            name,
            model,
            f"{seconds:.0f}",
            f"{seconds / baseline:.2f}",
            f"{score.bits_per_byte:.3f}",
        ]


class BareLoop:
    """Takes turns with training, as its progress callback, since the machine's own speed drifts."""

    def __init__(self, step: Callable[[], object]) -> None:
        self._step, self._last_turn = step, 0.0
        self.steps, self.seconds = 0, 0.0
        step()

    def __call__(self, event: subwordlab.Note | subwordlab.Step) -> None:
        is_training = getattr(event, "task", "") == "Pretraining" and event.done < event.total
        if is_training and (started := time.perf_counter()) > self._last_turn + 2:
            while time.perf_counter() < started + 0.7:
                self._step()
                self.steps += 1
            self._last_turn = time.perf_counter()
            self.seconds += self._last_turn - started


def speed(scratch: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    """Ours includes validation and checkpoints."""
    options = subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=arguments.vocab_size)
    trained = subwordlab.train_tokenizers(
        arguments.corpus, out=scratch / "tokenizer", options=options
    )
    vocab_size = trained.tokenizers[0].vocab_size
    for size, steps in (part.split(":") for part in arguments.runs.split(",")):
        given = {
            "tokenizer": scratch / "tokenizer",
            "model": subwordlab.ModelOptions(size=size),
            "budget": subwordlab.Budget(steps=int(steps)),
        }
        plan = subwordlab.plan_pretraining(arguments.corpus, **given).plan
        bare = BareLoop(bare_step(plan, vocab_size, 1, plan.batch_size))
        result = subwordlab.pretrain(arguments.corpus, out=scratch / size, progress=bare, **given)
        seconds = result.seconds - bare.seconds
        ours = result.tokens / seconds
        theirs = bare.steps * plan.batch_size * plan.context / bare.seconds
        with_muon = result.flops + plan.steps * plan.optimizer_flops_per_step()
        rate = matmul_flops_per_second(timing_seconds=1)
        yield [
            f"`{size}`, {plan.steps:,} steps",
            f"{ours:,.0f}",
            f"{theirs:,.0f}",
            f"{ours / theirs:.0%}",
            f"{result.flops / seconds / rate:.0%} of {rate / 1e9:,.0f} GFLOP/s",
            f"{with_muon / seconds / rate:.0%}",
        ]


def memory(scratch: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    """With `--epochs 1` all the text is encoded. That run is ended at its first checkpoint."""
    tokenizer, model = scratch / "tokenizer", scratch / "model"
    measure(
        *(*SUBWORDLAB, "train-tokenizers", arguments.corpus, "--out", tokenizer),
        *("--algorithm", "bpe", "--vocab-size", arguments.vocab_size, "--max-bytes", "3MB"),
    )
    for budget in (("--steps", 100), ("--epochs", 1, "--checkpoint-steps", 100)):
        peaks = []
        for limit in (("--max-bytes", "12MB"), ()):
            for folder in (scratch / "cache", model):
                shutil.rmtree(folder, ignore_errors=True)
            command = *SUBWORDLAB, "pretrain", arguments.corpus, "-t", tokenizer, "--out", model
            until = model / ".work/checkpoint.safetensors" if "--epochs" in budget else None
            peaks.append(
                measure(*command, "--size", "tiny", *budget, *limit, until=until).megabytes
            )
        yield [f"`{budget[0]} {budget[1]}`", *(f"{peak:,.0f}" for peak in peaks)]


PARTS = {
    "race": (race, ["Run", "Layers × width", "Seconds", "Of the baseline's", "Bits per byte"]),
    "speed": (
        speed,
        ["Size", "Tokens a second", "Bare loop", "Ratio", "Of the matrix rate", "With Muon's"],
    ),
    "memory": (memory, ["Budget", "Peak MB on 12 MB", "On all"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--vocab-size", type=int, default=1024)
    parser.add_argument("--holdout", type=float, default=0, help="of the race's training text")
    parser.add_argument("--long", action="store_true", help="add a run of 10 minutes to the race")
    parser.add_argument(
        "--runs", default="nano:600,tiny:600,mini:200", help="sizes and steps to time"
    )
    arguments = parser.parse_args()
    rows, headers = PARTS[arguments.part]
    print(f"On the {best_device().type}, with {torch.get_num_threads()} threads.")
    with scratch_folder() as scratch:
        print_table(headers, rows(scratch, arguments))


if __name__ == "__main__":
    main()
