"""Plans, models, scores and samples in the terminal."""

from pathlib import Path

from pipelines.results.models import PlanResult, PretrainResult, ScoreResult
from pipelines.views.printing import facts, heading, next_steps, say
from pipelines.writing.text import beside_compressor, duration, figure, split_name
from tokenizer_training.wording import byte_size, counted, listed


def print_plan(result: PlanResult) -> None:
    plan = result.plan
    heading(f"GPT-2 on {result.tokenizer}", "a dry run: nothing was trained")
    shape = [counted(plan.layers, "layer"), counted(plan.heads, "head"), f"width {plan.width:,}"]
    each = " for each process" * (result.processes > 1)
    facts(
        {
            "Size": f"{plan.size}: {', '.join(shape)}, context {plan.context:,}",
            "Parameters": f"{result.parameters:,}, of which {result.embedding_share:.0%} are the "
            "embedding table",
            "Training": f"{counted(plan.steps, 'step')} of {counted(plan.batch_size, 'window')}: "
            f"{result.tokens:,} tokens, {_epochs(result.epochs)}",
            "Learning rates": f"Muon {plan.muon_learning_rate:g}, "
            f"AdamW {plan.adamw_learning_rate:g}",
            "Regularization": f"weight decay {plan.weight_decay:g}, dropout {plan.dropout:g}, "
            f"input noise {plan.input_noise:g}",
            "FLOPs": f"{result.flops:.1e}",
            "Memory": f"about {byte_size(result.memory_bytes)} of the "
            f"{byte_size(result.free_memory_bytes)} that is free{each}",
            "Time": f"about {duration(result.seconds)} {_where(result.device, result.processes)}",
        }
    )
    for warning in result.warnings:
        say(warning, "yellow")


def print_pretraining(result: PretrainResult, folder: Path) -> None:
    describe_model(result)
    if (bits := result.validation_bits_per_byte) is not None and result.compressor:
        say(
            f"On {byte_size(result.validation_bytes)} of validation text: {bits:.3f} bits per "
            f"byte, at step {result.kept_step:,}."
        )
        say(beside_compressor(bits, result.compressor))
    elif result.validation_bytes:
        say(
            f"The weights of step {result.kept_step:,} validated best. There is no figure in bits "
            "per byte, as the tokenizer may not give text back exactly."
        )
    next_steps([["score", str(folder), "CORPUS"], ["generate", str(folder)]])


def describe_model(result: PretrainResult) -> None:
    heading(
        f"GPT-2 on {result.tokenizer}", f"size {result.plan.size}, {result.parameters:,} parameters"
    )
    amounts = [counted(result.plan.steps, "step"), _epochs(result.epochs), duration(result.seconds)]
    say(f"Trained for {listed(amounts)} {_where(result.device, result.processes)}.")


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


def _epochs(epochs: float) -> str:
    return f"{epochs:.1f} epochs" if epochs >= 0.095 else f"{epochs:.1%} of an epoch"


def _where(device: str, processes: int) -> str:
    if device != "cpu":
        return "on the GPU" if processes == 1 else f"on {processes} GPUs"
    return "on the CPU" + f", in {processes} processes" * (processes > 1)
