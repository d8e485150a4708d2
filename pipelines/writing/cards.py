"""The card of a tokenizer or a model. It has recorded figures, and never quotes the corpus."""

from collections.abc import Iterator

import msgspec

from model_configs import DEFAULT_PRESET, load_presets
from pipelines.results.models import PretrainResult
from pipelines.results.runs import RunResult
from pipelines.results.tokenizers import TrainedTokenizer
from pipelines.writing import card_metadata, tables, text
from pipelines.writing.markdown import facts, grid, paragraph
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.store.seals import sealed
from tokenizer_training.wording import byte_size, listed

_ALGORITHMS = {"bpe": "BPE", "wordpiece": "WordPiece", "unigram": "Unigram"}
_EXAMPLES = {
    "smiles": "CC(=O)Oc1ccccc1C(=O)O",
    "dna": "ATGGCGTACGTTAGC",
    "protein": "MKTAYIAKQRQISFVK",
    "code": "def add(a, b): return a + b",
    "cjk": "你好，世界",
}
_LIMITS = (
    "Good compression, or an exact round trip, shows no understanding of the text.",
    "The figures hold for text like the training corpus, and say nothing of downstream tasks.",
)


def card(provenance: Provenance, run: RunResult | None = None) -> str:
    """`run` is the one that the folder is part of. It adds the comparison and the test score."""
    if isinstance(saved := saved_result(provenance), PretrainResult):
        blocks = _model(provenance, saved, run)
    else:
        blocks = _tokenizer(provenance, saved, run)
    versions = ", ".join(f"{name} {number}" for name, number in provenance.libraries.items())
    return sealed("\n\n".join([*blocks, paragraph(f"Made with {versions}.")]))


def saved_result(provenance: Provenance) -> PretrainResult | TrainedTokenizer:
    if provenance.kind == "model":
        return msgspec.convert(provenance.result, PretrainResult)
    return msgspec.convert(provenance.result, TrainedTokenizer)


def _tokenizer(
    provenance: Provenance, tokenizer: TrainedTokenizer, run: RunResult | None
) -> Iterator[str]:
    corpus, settings = " + ".join(one.name for one in provenance.sources), provenance.settings
    algorithm = _ALGORITHMS.get(tokenizer.algorithm, tokenizer.algorithm)
    yield card_metadata.of_tokenizer(provenance, tokenizer)
    yield f"# {paragraph(f'A tokenizer for {corpus}')}"
    yield paragraph(
        f"{tokenizer.tokenizer} is a {algorithm} tokenizer of {tokenizer.vocab_size:,} tokens. "
        + ("It can lose text." if tokenizer.lossy else "It gives back any text exactly.")
    )
    yield "## Use"
    yield _snippet(
        "AutoTokenizer",
        f'ids = tokenizer("{_EXAMPLES.get(tokenizer.profile or "", "Hello, world!")}").input_ids',
        "print(ids, tokenizer.decode(ids))",
    )
    yield from _choice(run)
    yield "## Training"
    rows = {
        "Text": f"{byte_size(tokenizer.trained_bytes)} of {corpus}",
        "Held out": _held_out(provenance),
        "Algorithm": algorithm,
        "Style": tokenizer.style,
        "Profile": tokenizer.profile,
        "Split pattern": settings["split_pattern"],
        "Digits": settings["digits"],
        "Own special tokens": " ".join(settings["special_token"]),
        "Standardized": settings["standardize"] and "lower case, without punctuation",
    }
    yield facts({name: value for name, value in rows.items() if value})
    pieces = "all the words" if tokenizer.algorithm == "word" else "pieces"
    yield from _limits(f"Its tokens are {pieces} of the training text.")


def _model(provenance: Provenance, model: PretrainResult, run: RunResult | None) -> Iterator[str]:
    plan, corpus = model.plan, model.corpus
    yield card_metadata.of_model(provenance, model, run.score.results[0] if run else None)
    yield f"# {paragraph(f'A GPT-2 for {corpus.name}')}"
    yield paragraph(
        f"It has {model.parameters:,} parameters, and was pretrained from random weights with the "
        f"tokenizer {model.tokenizer}, which is included."
    )
    yield "## Use"
    yield _snippet(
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
        f"The prompt and the new tokens must fit in {plan.context:,} tokens together. The "
        f"presets are {listed((f'`{name}.json`' for name in load_presets()), 9)}."
    )
    yield "## Results"
    yield paragraph(" ".join(_results(model, run)))
    yield from _choice(run)
    yield "## Training"
    yield facts(
        {
            "Text": f"{byte_size(corpus.train_bytes)} of {corpus.name}",
            "Held out": _held_out(provenance),
            **text.plan_facts(plan, model.tokens, model.epochs),
            "Weights kept": f"those of step {model.kept_step:,}",
            "Seed": str(provenance.settings["seed"]),
            "Time": f"{text.duration(model.seconds)} {text.where(model.device, model.processes)}",
        }
    )
    yield from _limits(
        "Generated text is plausible at best. Nothing has checked it for truth, validity or harm.",
        "The model may repeat its training text word for word.",
        *["Its tokenizer can lose text."] * bool(provenance.result.get("lossy")),
    )


def _snippet(imports: str, *lines: str) -> str:
    start = f"from transformers import {imports}", "", card_metadata.NAME_LINE
    tokenizer = "tokenizer = AutoTokenizer.from_pretrained(name)"
    return "\n".join(["```python", *start, tokenizer, *lines, "```"])


def _results(model: PretrainResult, run: RunResult | None) -> list[str]:
    hopeful = "Choices were made on that text, so the figure is a little hopeful."
    if run:
        score = run.score.results[0]
        return [*text.scored(score), *[hopeful] * (score.split == "validation")]
    if model.validation_bytes:
        return [*text.validated(model), *[hopeful] * (model.validation_bits_per_byte is not None)]
    if model.corpus.validation_bytes:
        return ["The tokenizer had been trained on the validation text, so nothing was measured."]
    return ["No text was held out, so nothing was measured."]


def _held_out(provenance: Provenance) -> str:
    share = text.percent(provenance.settings["holdout"])
    return share + ", and another corpus for validation" * bool(provenance.settings["validation"])


def _choice(run: RunResult | None) -> Iterator[str]:
    yield "## The choice of tokenizer"
    if run is None:
        yield "No comparison with other tokenizers is on record here."
        return
    yield paragraph(f"{run.chosen_tokenizer} was chosen. {run.chosen_because}")
    if ranking := run.ranking:
        yield "### Ranked by small models"
        yield grid(tables.places_table(ranking))
        yield paragraph(f"{ranking.verdict} {text.ranking_setup(ranking)}")
    for domain in run.comparison.domains:
        yield f"### {paragraph(f'Compared on {domain.name}')}"
        yield grid(tables.summary_table(run.comparison, domain))
        size = tables.rows_of(run.comparison, domain)[0].bytes
        yield paragraph(f"{domain.verdict} {text.measured_on(domain, size)}")
    key = "Fewer bits per byte are better. In brackets are 95% intervals."
    if any(len(domain.sizes) > 1 for domain in run.comparison.domains):
        key += f" Embedding parameters are for a model of width {run.comparison.options.width:,}."
    yield key


def _limits(*own: str) -> Iterator[str]:
    yield "## Limits"
    yield "\n".join(f"- {limit}" for limit in (*own, *_LIMITS))
