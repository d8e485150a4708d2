"""Corpus text and figures made fit to show, in a terminal or on a page."""

import regex

from pipelines.results.comparison import ComparedDomain
from pipelines.results.explanations import Cut
from pipelines.results.generation import Settings
from pipelines.results.models import Plan, PretrainResult, Score
from pipelines.results.ranking import RankResult
from tokenizer_training.analysis.compressors import Compressed
from tokenizer_training.wording import byte_size, counted

# Controls could drive a terminal, and direction marks could reorder what is around them.
UNSAFE = regex.compile(r"[[\p{Cc}\p{Cs}\u2028\u2029\u202a-\u202e\u2066-\u2069]--[\n\t]]", regex.V1)
NO_OTHER_DOMAIN = "No other domain was measured: --also LABEL=CORPUS adds one."
REPORT_MARK = '<meta name="generator" content="subwordlab">'
ENDINGS = {"eos": "EOS", "stop": "a stop string", "length": "the length limit"}
_WHITE_SPACE = str.maketrans({" ": "·", "\n": "↵", "\t": "→"})
_OTHER_INVISIBLE = regex.compile(r"[\p{Z}\p{Cf}]")


def harmless(text: str) -> str:
    """`harmless("\\x1b[2J")` is the seven characters `\\x1b[2J`."""
    return UNSAFE.sub(_escaped, text)


def visible(token: str) -> str:
    """`visible(" a\\n")` is "·a↵"."""
    return _OTHER_INVISIBLE.sub(_escaped, harmless(token).translate(_WHITE_SPACE))


def on_one_line(text: str) -> str:
    return harmless(text).replace("\n", "↵")


def figure(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:,.{digits}f}"


def three_digits(value: float) -> str:
    return figure(value, 3)


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100%: one text that is lost matters."""
    if share is None or share in (0, 1):
        return "–" if share is None else f"{share:.0%}"
    return "<0.1%" if share < 0.001 else f"{min(share, 0.999) if share < 1 else share:.1%}"


def duration(seconds: float) -> str:
    """`duration(200)` is "3.3 minutes"."""
    for unit, scale in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.1f} {unit}"
    return f"{max(1, seconds):.0f} s"


def beside_compressor(bits_per_byte: float, compressor: Compressed) -> str:
    if compressor.bytes < 2000:  # Its headers and tables would decide the figure.
        return "That is too little text to set beside a compressor."
    gain = 1 - bits_per_byte / compressor.bits_per_byte
    verdict = f"the model needs {gain:.0%} less" if gain >= 0.005 else "the model does no better"
    return f"{compressor.name} needs {compressor.bits_per_byte:.3f} on the same text, so {verdict}."


def scored(score: Score) -> list[str]:
    start = f"On {byte_size(score.bytes)} of {split_name(score.split)}:"
    perplexity = f"perplexity {score.perplexity:,.1f}."
    if score.bits_per_byte is None:
        return [f"{start} {perplexity}", score.reason or ""]
    return [
        f"{start} {score.bits_per_byte:.3f} bits per byte, {perplexity}",
        beside_compressor(score.bits_per_byte, score.compressor),
    ]


def validated(model: PretrainResult) -> list[str]:
    if (bits := model.validation_bits_per_byte) is not None and model.compressor:
        return [
            f"On {byte_size(model.validation_bytes)} of validation text: {bits:.3f} bits per "
            f"byte, at step {model.kept_step:,}.",
            beside_compressor(bits, model.compressor),
        ]
    return [
        f"The weights of step {model.kept_step:,} validated best. There is no figure in bits per "
        "byte, as the tokenizer may not give text back exactly."
    ] * bool(model.validation_bytes)


def plan_facts(plan: Plan, tokens: int, passes: float) -> dict[str, str]:
    shape = [counted(plan.layers, "layer"), counted(plan.heads, "head"), f"width {plan.width:,}"]
    return {
        "Size": f"{plan.size}: {', '.join(shape)}, context {plan.context:,}",
        "Training": f"{counted(plan.steps, 'step')} of {counted(plan.batch_size, 'window')}: "
        f"{tokens:,} tokens, {epochs(passes)}",
        "Learning rates": f"Muon {plan.muon_learning_rate:g}, AdamW {plan.adamw_learning_rate:g}",
        "Regularization": f"weight decay {plan.weight_decay:g}, dropout {plan.dropout:g}, "
        f"input noise {plan.input_noise:g}",
    }


def epochs(passes: float) -> str:
    return f"{passes:.1f} epochs" if passes >= 0.095 else f"{passes:.1%} of an epoch"


def where(device: str, processes: int) -> str:
    if device != "cpu":
        return "on the GPU" if processes == 1 else f"on {processes} GPUs"
    return "on the CPU" + f", in {processes} processes" * (processes > 1)


def script_shares(shares: dict[str, float]) -> str:
    shown = [f"{name} {share:.1%}" for name, share in shares.items() if share >= 0.001]
    if len(shares) > len(shown):
        shown.append(f"traces of {len(shares) - len(shown)} more")
    return ", ".join(shown) or "none"


def split_name(split: str) -> str:
    return {"all": "text", "train": "training text"}.get(split, f"{split} text")


def measured_on(domain: ComparedDomain, size: int) -> str:
    said = f"Counted on {byte_size(size)} of {split_name(domain.split)} (profile {domain.profile})"
    if domain.sample_bytes < size:
        said += f", and the costlier metrics on a sample of {byte_size(domain.sample_bytes)}"
    if domain.bigram_fitted_bytes and domain.bigram_scored_bytes:
        said += (
            f". The bigram was fitted on {byte_size(domain.bigram_fitted_bytes)} and scored on "
            f"{byte_size(domain.bigram_scored_bytes)}"
        )
    if domain.left_out_passages:
        said += f". Left out, as training text: {counted(domain.left_out_passages, 'passage')}"
    return f"{said}."


def ranking_setup(result: RankResult) -> str:
    plan, seeds = result.plan, counted(len(result.results[0].runs), "seed")
    shape = f"{counted(plan.layers, 'layer')}, width {plan.width}, context {plan.context}"
    equal = "FLOPs" if result.equal == "flops" else "text"
    return f"GPT-2 of size {plan.size} ({shape}), equal {equal}, {seeds}."


def in_force(settings: Settings) -> str:
    """Such as "temperature 0.8, top-k 50, top-p 0.9". What is off goes unsaid."""
    parts = [
        f"temperature {settings.temperature:g}" if settings.temperature else "greedy",
        settings.top_k and f"top-k {settings.top_k}",
        settings.top_p < 1 and f"top-p {settings.top_p:g}",
        settings.min_p and f"min-p {settings.min_p:g}",
        settings.repetition_penalty != 1 and f"repetition penalty {settings.repetition_penalty:g}",
    ]
    return ", ".join(str(part) for part in parts if part)


def kept_and_cut(cut: Cut, vocab_size: int) -> str:
    kept = f"keeps {cut.kept_tokens:,} of {counted(vocab_size, 'token')}"
    return f"{kept}, and cuts {percent(cut.cut_probability)} of the probability"


def _escaped(match: regex.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
