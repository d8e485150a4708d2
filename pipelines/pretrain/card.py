"""Write a model's card from its provenance. It never quotes the corpus."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.pretrain.view import describe_device, describe_validation, plan_facts
from pipelines.reporting import cards
from pipelines.reporting.mix import mix_section
from pipelines.reporting.tables import markdown_facts, markdown_paragraph
from pipelines.reporting.text import escape_controls, format_duration
from pipelines.score.result import Score
from pipelines.score.view import describe_score
from pipelines.training.result import PretrainResult
from tokenizer_training.formatting import format_bytes, join_names
from tokenizer_training.store.provenance import Provenance

MODEL_LIMITS = (
    "Generated text is plausible at best. Nothing has checked it for truth, validity or harm.",
    "The model may repeat its training text word for word.",
)


def model_card(
    provenance: Provenance, folder: Path, score: Score | None = None, choice: Sequence[str] = ()
) -> str:
    """Return the card of the model in `folder`. A run adds a `score` and a tokenizer `choice`."""
    return cards.finish_card(_blocks(provenance, folder, score, choice), provenance)


def _metadata(provenance: Provenance, model: PretrainResult, score: Score | None) -> str:
    from huggingface_hub import EvalResult

    metrics = {"bits_per_byte": model.validation_bits_per_byte}
    if score:
        metrics = {"bits_per_byte": score.bits_per_byte, "perplexity": score.perplexity}
    split = score.split if score else "validation"
    (first, *others) = provenance.sources
    is_from_corpus = split == "test" or not provenance.settings["validation"]
    results = [
        EvalResult(
            task_type="text-generation",
            dataset_type=(is_from_corpus and not others and first.hub_id) or "custom",
            # Not the data set's own split of that name, so it is no `dataset_split`.
            dataset_name=escape_controls(
                f"{model.corpus.name}, held-out {split} text"
                if is_from_corpus
                else "validation text"
            ),
            metric_type=name,
            metric_name=name.replace("_", " ").capitalize(),
            metric_value=round(value, 4),
        )
        for name, value in metrics.items()
        if value is not None
    ]
    index = {"model_name": cards.UNPUBLISHED_NAME, "eval_results": results} if results else {}
    fields: dict[str, Any] = {"tags": ["gpt2"], "pipeline_tag": "text-generation", **index}
    if start := model.continued:
        fields |= {
            "tags": ["continued-pretraining"],
            "base_model": start.base.hub_id,
            **start.license,
        }
    return cards.card_metadata(provenance, **fields)


def _blocks(
    provenance: Provenance, folder: Path, score: Score | None, choice: Sequence[str]
) -> Iterator[str]:
    model = msgspec.convert(provenance.result, PretrainResult)
    plan, corpus = model.plan, model.corpus
    yield _metadata(provenance, model, score)
    name, context = "A GPT-2", plan.context
    origin = f"from random weights with the tokenizer {model.tokenizer}, which is included."
    if start := model.continued:
        name, context = start.base.name, start.base.context
        license = cards.describe_license(start.license)
        origin = f"further from {name}, whose tokenizer it keeps. {license}"
    yield f"# {markdown_paragraph(f'{name} for {corpus.name}')}"
    size = f"{model.parameters:,} parameters, embeddings included"
    yield markdown_paragraph(f"It has {size}, and was pretrained {origin}")
    if model.tokenizer_note:
        yield markdown_paragraph(f"{model.tokenizer}: {model.tokenizer_note}")
    yield "## Use"
    yield cards.usage_snippet(
        "AutoModelForCausalLM, AutoTokenizer, GenerationConfig",
        "model = AutoModelForCausalLM.from_pretrained(name)",
        f'preset = GenerationConfig.from_pretrained(name, "{DEFAULT_PRESET}.json")',
        "",
        "ids = model.generate(generation_config=preset)",
        "print(tokenizer.decode(ids[0], skip_special_tokens=True))",
    )
    yield (
        "That starts a document. To continue one, also pass "
        '`**tokenizer(text, return_tensors="pt")`. '
        f"The prompt and the new tokens must fit in {context:,} tokens together. The "
        f"presets are {join_names((f'`{name}.json`' for name in load_presets()), 9)}."
    )
    yield from cards.version_caveat(folder)
    yield from cards.special_tokens_section(folder)
    yield "## Results"
    yield markdown_paragraph(" ".join(_describe_results(model, score)))
    yield from [] if model.continued else cards.choice_section(choice)
    yield from training_section(provenance, model)
    lossy = ["Its tokenizer can lose text."] if provenance.result.get("lossy") else []
    yield from cards.limits_section(*MODEL_LIMITS, *lossy)


def training_section(provenance: Provenance, model: PretrainResult) -> Iterator[str]:
    """Yield the section of a card on how its model was trained."""
    yield "## Training"
    device = describe_device(model.device, model.processes)
    yield markdown_facts(
        {
            "Text": f"{format_bytes(model.corpus.train_bytes)} of {model.corpus.name}",
            "Held out": cards.describe_holdout(provenance),
            **plan_facts(model.plan, model.tokens, model.epochs, model.continued),
            "Weights kept": f"those of step {model.kept_step:,}",
            "Seed": str(provenance.settings["seed"]),
            "Time": f"{format_duration(model.seconds)} {device}",
        }
    )
    yield from map(markdown_paragraph, model.corpus.caveats())
    yield from mix_section(model.mix, "This model", "bits_per_byte")


def _describe_results(model: PretrainResult, score: Score | None) -> list[str]:
    caveat = ["That text also guided the choices, so the score is a little optimistic."]
    if score:
        return describe_score(score) + (caveat if score.split == "validation" else [])
    if model.validation_bytes:
        return describe_validation(model) + (caveat if model.validation_bits_per_byte else [])
    if model.corpus.validation_bytes:
        return ["All the validation text repeats training text, so nothing was measured."]
    return ["No text was held out, so nothing was measured."]
