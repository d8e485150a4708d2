"""Plans, models and scores in the terminal."""

from pathlib import Path

from pipelines.results.models import PlanResult, PretrainResult, ScoreResult
from pipelines.views.printing import facts, heading, next_steps, say
from pipelines.writing.text import (
    beside_compressor,
    duration,
    epochs,
    figure,
    plan_facts,
    split_name,
    validated,
    where,
)
from tokenizer_training.wording import byte_size, counted, listed


def print_plan(result: PlanResult) -> None:
    heading(f"GPT-2 on {result.tokenizer}", "a dry run: nothing was trained")
    each = " for each process" * (result.processes > 1)
    facts(
        {
            **plan_facts(result.plan, result.tokens, result.epochs),
            "Parameters": f"{result.parameters:,}, of which {result.embedding_share:.0%} are the "
            "embedding table",
            "FLOPs": f"{result.flops:.1e}",
            "Memory": f"about {byte_size(result.memory_bytes)} of the "
            f"{byte_size(result.free_memory_bytes)} that is free{each}",
            "Time": f"about {duration(result.seconds)} {where(result.device, result.processes)}",
        }
    )
    for warning in result.warnings:
        say(warning, "yellow")


def print_pretraining(result: PretrainResult, folder: Path) -> None:
    describe_model(result)
    for sentence in validated(result):
        say(sentence)
    next_steps([["score", str(folder), "CORPUS"], ["generate", str(folder)]])


def describe_model(result: PretrainResult) -> None:
    heading(
        f"GPT-2 on {result.tokenizer}", f"size {result.plan.size}, {result.parameters:,} parameters"
    )
    amounts = [counted(result.plan.steps, "step"), epochs(result.epochs), duration(result.seconds)]
    say(f"Trained for {listed(amounts)} {where(result.device, result.processes)}.")


def print_score(result: ScoreResult) -> None:
    heading(f"Scores of {result.model}", f"context {result.context}, stride {result.stride}")
    for score in result.results:
        heading(
            score.domain,
            f"{byte_size(score.bytes)} of {split_name(score.split)}, "
            f"{counted(score.tokens, 'token')}",
        )
        rows = {"Perplexity": figure(score.perplexity, 2)}
        if score.bits_per_byte is not None:
            interval = "too little text for an interval"
            if found := score.interval:
                interval = f"{found.level:.0%} interval {found.low:.3f} to {found.high:.3f}"
            rows = {"Bits per byte": f"{score.bits_per_byte:.4f} ({interval})"} | rows
        facts(rows)
        if score.bits_per_byte is None:
            say(score.reason or "", "yellow")
        else:
            say(beside_compressor(score.bits_per_byte, score.compressor))
