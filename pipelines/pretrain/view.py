"""Show a plan or a trained model."""

from collections.abc import Iterator

from pipelines.reporting.blocks import Block, Heading, Line, NextSteps, PageOnly
from pipelines.reporting.charts import BLUE, new_axes, to_svg
from pipelines.reporting.mix import WEIGHTED, is_measured, mix_table, scores_table
from pipelines.reporting.report import Figure
from pipelines.reporting.text import describe_compressor, format_duration
from pipelines.training.plan import Plan
from pipelines.training.result import Continuation, PlanResult, PretrainResult
from tokenizer_training.formatting import format_bytes, join_names, pluralize


def describe_plan(result: PlanResult) -> Iterator[Block]:
    """Yield a dry run's plan, with its parameters, FLOPs, memory and time."""
    yield Heading(_title(result), "a dry run: nothing was trained")
    device = describe_device(result.device, result.processes)
    each = " for each process" if result.processes > 1 else ""
    yield {
        **plan_facts(result.plan, result.tokens, result.epochs, result.continued),
        "Parameters": f"{result.parameters:,}, with {result.embedding_share:.0%} in the "
        "embedding table",
        "FLOPs": f"{result.flops:.1e}",
        "Memory": f"about {format_bytes(result.memory_bytes)} of the "
        f"{format_bytes(result.free_memory_bytes)} that is free{each}",
        "Time": f"about {format_duration(result.seconds)} {device}",
    }
    if result.mix:
        yield mix_table(result.mix)
    yield from (Line(warning, "yellow") for warning in result.warnings)


def describe_model(result: PretrainResult) -> Iterator[Block]:
    """Yield how the model was trained, its validation score, and the commands to try next."""
    size = result.continued.base.architecture if result.continued else f"size {result.plan.size}"
    yield Heading(_title(result), f"{size}, {result.parameters:,} parameters")
    yield describe_training(result)
    yield from describe_validation(result)
    facts = plan_facts(result.plan, result.tokens, result.epochs, result.continued)
    yield PageOnly(lambda model: [learning_curve(model), facts], result)
    if mix := result.mix:
        yield from filter(None, [mix_table(mix), scores_table({"Bits/byte": mix}, "bits_per_byte")])
    yield NextSteps([["score", str(result.folder), "CORPUS"], ["generate", str(result.folder)]])


def describe_training(result: PretrainResult) -> str:
    """Say how long a model was trained, and on what."""
    amounts = [
        pluralize(result.plan.steps, "step"),
        _format_epochs(result.epochs),
        format_duration(result.seconds),
    ]
    return f"Trained for {join_names(amounts)} {describe_device(result.device, result.processes)}."


def _title(result: PlanResult | PretrainResult) -> str:
    if result.continued:
        return f"{result.continued.base.name}, continued"
    return f"GPT-2 on {result.tokenizer}"


def describe_validation(model: PretrainResult) -> list[str]:
    """Return the validation score as sentences. There are none without a validation split."""
    if not model.validation_bytes:
        return []
    size, step = format_bytes(model.validation_bytes), f"step {model.kept_step:,}"
    if (bits := model.validation_bits_per_byte) is not None and model.compressor:
        weighted = WEIGHTED if is_measured(model.mix) else ""
        score = f"On {size} of validation text{weighted}: {bits:.3f} bits per byte, at {step}."
        if before := model.continued and model.continued.validation_bits_per_byte_before:
            score += f" The base scored {before:.3f}."
        return [score, describe_compressor(bits, model.compressor)]
    reason = "There is no bits per byte, because the tokenizer can lose text."
    return [f"The weights of {step} validated best. {reason}"]


def plan_facts(
    plan: Plan, tokens: int, epochs: float, continued: Continuation | None
) -> dict[str, str]:
    """Return a plan as the rows of a two-column table."""
    shape = [
        pluralize(plan.layers, "layer"),
        pluralize(plan.heads, "head"),
        f"width {plan.width:,}",
    ]
    facts = {
        "Size": f"{plan.size}: {', '.join(shape)}, context {plan.context:,}",
        "Training": f"{pluralize(plan.steps, 'step')} of {pluralize(plan.batch_size, 'window')}: "
        f"{tokens:,} tokens, {_format_epochs(epochs)}",
        "Learning rates": f"Muon {plan.muon_learning_rate:g}, AdamW {plan.adamw_learning_rate:g}",
        "Regularization": f"weight decay {plan.weight_decay:g}, dropout {plan.dropout:g}, "
        f"input noise {plan.input_noise:g}",
    }
    if continued is None:
        return facts
    facts["Size"] = f"{', '.join(shape)}, trained on windows of {plan.context:,} tokens"
    rates = {"the new embeddings": plan.adamw_learning_rate} if continued.new_tokens else {}
    if continued.weights == "lora":
        rates["LoRA on each linear layer"] = continued.lora_learning_rate
    if continued.weights != "all":
        facts["Learning rates"] = ", ".join(f"{rate:g} for {name}" for name, rate in rates.items())
    facts["Regularization"] += f", KL weight {continued.kl_weight:g}"
    return facts | {"Weights trained": "all" if continued.weights == "all" else join_names(rates)}


def _format_epochs(epochs: float) -> str:
    return f"{epochs:.1f} epochs" if epochs >= 0.095 else f"{epochs:.1%} of an epoch"


def describe_device(device: str, processes: int) -> str:
    """Return a phrase such as "on 2 GPUs"."""
    if device != "cpu":
        return "on the GPU" if processes == 1 else f"on {processes} GPUs"
    return "on the CPU" if processes == 1 else f"on the CPU, in {processes} processes"


def learning_curve(result: PretrainResult) -> Figure:
    """Plot the validation bits per byte by step, or the training loss if there are none."""
    curve = result.curve
    has_validation = all(point.validation_bits_per_byte is not None for point in curve)
    axes = new_axes("Step", "Validation bits per byte" if has_validation else "Training loss")
    values = [(p.validation_bits_per_byte or 0) if has_validation else p.loss for p in curve]
    axes.plot([point.step for point in curve], values, "o-", color=BLUE, markersize=4)
    return Figure(to_svg(axes), f"The weights of step {result.kept_step:,} were kept.")
