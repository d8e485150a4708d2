"""This benchmark compares pretraining with nanoGPT and a bare loop, and measures its memory."""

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
from pipelines.models.device import best_device
from pipelines.training.throughput import bare_step, matmul_flops_per_second

# A time budget is met within a few percent, and leaves out the interpreter's start and end.
_SHARE_OF_TIME_LEFT, _SECONDS_OUTSIDE_BUDGET = 0.98, 1.5


def race(scratch: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    """Yield the bits per byte of the nanoGPT baseline, and of `pretrain` at each time limit.

    The last tenth of the text is used only for scoring.
    """
    text = arguments.corpus.read_text(encoding="utf-8")
    train_length, train = int(0.9 * len(text)), scratch / "train.txt"
    train.write_text(text[:train_length], encoding="utf-8")
    baseline_seconds = measure(
        sys.executable, "-m", nanogpt.__name__, train, scratch / "baseline"
    ).seconds
    bits = nanogpt.bits_per_byte(scratch / "baseline", text[train_length:])
    yield ["Baseline", "4 × 128, 2,000 steps", f"{baseline_seconds:.0f}", "1.00", f"{bits:.3f}"]
    limits = {f"{share} of its time": share * baseline_seconds for share in (0.1, 0.7)}
    corpus_arguments = train, "--holdout", arguments.holdout
    one_step = (*SUBWORDLAB, "pretrain", *corpus_arguments, "-t", "bytes", "--steps", 1, "--out")
    start_up_seconds = min(measure(*one_step, scratch / f"start-{i}").seconds for i in range(3))
    for name, limit in (limits | {"10 minutes": 600} if arguments.long else limits).items():
        for folder in ("cache", "tokenizer", "model"):
            shutil.rmtree(scratch / folder, ignore_errors=True)
        seconds = measure(
            *(*SUBWORDLAB, "train-tokenizers", *corpus_arguments, "--out", scratch / "tokenizer"),
            *("--algorithm", "bpe", "--vocab-size", arguments.vocab_size),
        ).seconds
        left = limit - seconds
        # Half of a budget goes to training, even if the start took more than the other half.
        budget = min(left - _SECONDS_OUTSIDE_BUDGET, 2 * (left - start_up_seconds))
        minutes = _SHARE_OF_TIME_LEFT * max(budget, 1) / 60
        seconds += measure(
            *(*SUBWORDLAB, "pretrain", *corpus_arguments, "--out", scratch / "model"),
            *("-t", scratch / "tokenizer", "--minutes", minutes),
        ).seconds
        plan = json.loads((scratch / "model/provenance.json").read_bytes())["result"]["plan"]
        (score,) = subwordlab.score(
            scratch / "model", [text[train_length:]], stride=plan["context"]
        ).results
        assert (score.left_out_passages, score.bytes) == (0, len(text[train_length:].encode()))
        model = f"{plan['layers']} × {plan['width']}, {plan['steps']:,} steps"
        yield [
            name,
            model,
            f"{seconds:.1f}",
            f"{seconds / baseline_seconds:.3f}",
            f"{score.bits_per_byte:.3f}",
        ]


class BareLoop:
    """This progress callback times a bare training loop, which takes turns with `pretrain`.

    Taking turns keeps the comparison fair while the machine's speed drifts.
    """

    def __init__(self, step: Callable[[], object]) -> None:
        self._step, self._last_turn = step, 0.0
        self.steps, self.seconds = 0, 0.0
        step()

    def __call__(self, event: subwordlab.Note | subwordlab.Step) -> None:
        """Run bare steps for 0.7 seconds, if `pretrain` has had 2 seconds since the last turn."""
        is_training = getattr(event, "task", "") == "Pretraining" and event.done < event.total
        if is_training and (started := time.perf_counter()) > self._last_turn + 2:
            while time.perf_counter() < started + 0.7:
                self._step()
                self.steps += 1
            self._last_turn = time.perf_counter()
            self.seconds += self._last_turn - started


def speed(scratch: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    """Yield the throughput of `pretrain`, with validation and checkpoints, and of a bare loop."""
    options = subwordlab.TokenizerOptions(algorithm="bpe", vocab_size=arguments.vocab_size)
    trained = subwordlab.train_tokenizers(
        arguments.corpus, out=scratch / "tokenizer", options=options
    )
    vocab_size = trained.tokenizers[0].vocab_size
    for size, steps in (part.split(":") for part in arguments.runs.split(",")):
        settings = {
            "tokenizer": scratch / "tokenizer",
            "model": subwordlab.ModelOptions(size=size),
            "budget": subwordlab.Budget(steps=int(steps)),
        }
        plan = subwordlab.plan_pretraining(arguments.corpus, **settings).plan
        bare = BareLoop(bare_step(plan, vocab_size, 1, plan.batch_size))
        result = subwordlab.pretrain(
            arguments.corpus, out=scratch / size, progress=bare, **settings
        )
        seconds = result.seconds - bare.seconds
        tokens_per_second = result.tokens / seconds
        bare_tokens_per_second = bare.steps * plan.batch_size * plan.context / bare.seconds
        flops_with_muon = result.flops + plan.steps * plan.optimizer_flops_per_step()
        matmul_rate = matmul_flops_per_second(timing_seconds=1)
        yield [
            f"`{size}`, {plan.steps:,} steps",
            f"{tokens_per_second:,.0f}",
            f"{bare_tokens_per_second:,.0f}",
            f"{tokens_per_second / bare_tokens_per_second:.0%}",
            f"{result.flops / seconds / matmul_rate:.0%} of {matmul_rate / 1e9:,.0f} GFLOP/s",
            f"{flops_with_muon / seconds / matmul_rate:.0%}",
        ]


def memory(scratch: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    """Yield the peak memory of `pretrain` on 12 MB of the corpus and on all of it.

    `--epochs 1` encodes the whole text. That run is killed at its first checkpoint.
    """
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
    "race": (race, ["Run", "Layers × width", "Seconds", "Time ratio", "Bits per byte"]),
    "speed": (
        speed,
        [
            "Size",
            "Tokens per second",
            "Bare loop",
            "Ratio",
            "Share of the matmul rate",
            "With Muon's FLOPs",
        ],
    ),
    "memory": (memory, ["Budget", "Peak MB on 12 MB", "Peak MB on the whole corpus"]),
}


def main() -> None:
    """Print the table for one part of the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--vocab-size", type=int, default=1024)
    parser.add_argument(
        "--holdout", type=float, default=0, help="the share of the race's text to hold out"
    )
    parser.add_argument("--long", action="store_true", help="add a run of 10 minutes to the race")
    parser.add_argument(
        "--runs", default="nano:600,tiny:600,mini:200", help="the SIZE:STEPS pairs to time"
    )
    arguments = parser.parse_args()
    rows, headers = PARTS[arguments.part]
    print(f"On the {best_device().type}, with {torch.get_num_threads()} threads.")
    with scratch_folder() as scratch:
        print_table(headers, rows(scratch, arguments))


if __name__ == "__main__":
    main()
