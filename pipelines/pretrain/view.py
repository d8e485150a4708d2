"""Plans, models and scores in the terminal."""

from pathlib import Path

from pipelines.gpt.training.plan import Plan
from pipelines.pretrain.result import PlanResult, PretrainResult
from pipelines.reporting.terminal import print_facts, print_heading, print_line, print_next_steps
from pipelines.reporting.text import describe_compressor, duration
from tokenizer_training.formatting import format_bytes, join_names, pluralize


def print_plan(result: PlanResult) -> None:
    print_heading(f"GPT-2 on {result.tokenizer}", "a dry run: nothing was trained")
    each = " for each process" * (result.processes > 1)
    print_facts(
        {
            **plan_facts(result.plan, result.tokens, result.epochs),
            "Parameters": f"{result.parameters:,}, of which {result.embedding_share:.0%} are the "
            "embedding table",
            "FLOPs": f"{result.flops:.1e}",
            "Memory": f"about {format_bytes(result.memory_bytes)} of the "
            f"{format_bytes(result.free_memory_bytes)} that is free{each}",
            "Time": f"about {duration(result.seconds)} {describe_device(result.device, result.processes)}",
        }
    )
    for warning in result.warnings:
        print_line(warning, "yellow")


def print_pretraining(result: PretrainResult, folder: Path) -> None:
    print_model_summary(result)
    for sentence in describe_validation(result):
        print_line(sentence)
    print_next_steps([["score", str(folder), "CORPUS"], ["generate", str(folder)]])


def print_model_summary(result: PretrainResult) -> None:
    print_heading(
        f"GPT-2 on {result.tokenizer}", f"size {result.plan.size}, {result.parameters:,} parameters"
    )
    amounts = [
        pluralize(result.plan.steps, "step"),
        _format_epochs(result.epochs),
        duration(result.seconds),
    ]
    print_line(
        f"Trained for {join_names(amounts)} {describe_device(result.device, result.processes)}."
    )


def describe_validation(model: PretrainResult) -> list[str]:
    if (bits := model.validation_bits_per_byte) is not None and model.compressor:
        return [
            f"On {format_bytes(model.validation_bytes)} of validation text: {bits:.3f} bits per "
            f"byte, at step {model.kept_step:,}.",
            describe_compressor(bits, model.compressor),
        ]
    return [
        f"The weights of step {model.kept_step:,} validated best. There is no figure in bits per "
        "byte, as the tokenizer may not give text back exactly."
    ] * bool(model.validation_bytes)


def plan_facts(plan: Plan, tokens: int, passes: float) -> dict[str, str]:
    shape = [
        pluralize(plan.layers, "layer"),
        pluralize(plan.heads, "head"),
        f"width {plan.width:,}",
    ]
    return {
        "Size": f"{plan.size}: {', '.join(shape)}, context {plan.context:,}",
        "Training": f"{pluralize(plan.steps, 'step')} of {pluralize(plan.batch_size, 'window')}: "
        f"{tokens:,} tokens, {_format_epochs(passes)}",
        "Learning rates": f"Muon {plan.muon_learning_rate:g}, AdamW {plan.adamw_learning_rate:g}",
        "Regularization": f"weight decay {plan.weight_decay:g}, dropout {plan.dropout:g}, "
        f"input noise {plan.input_noise:g}",
    }


def _format_epochs(passes: float) -> str:
    return f"{passes:.1f} epochs" if passes >= 0.095 else f"{passes:.1%} of an epoch"


def describe_device(device: str, processes: int) -> str:
    if device != "cpu":
        return "on the GPU" if processes == 1 else f"on {processes} GPUs"
    return "on the CPU" + f", in {processes} processes" * (processes > 1)
